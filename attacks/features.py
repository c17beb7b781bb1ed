"""Inputs that share with the real ones only what a given network sees in them."""

import numpy as np

import optim
from attacks.norms import unit
from attacks.task import Task, attack_in_chunks
from minigrad.arrays import Array
from minigrad.checks import Bounds, checked_inputs, number_in, whole_number
from minigrad.inference import Model


def match_features(
    features: Model, x: Array, start: Array, steps: int = 100, step_size: float = 1.0, *, bounds: Bounds = (0, 1)
) -> Array:
    """argmin ‖g(x') − g(x)‖₂ over x' within the bounds, by descent from `start`. g gives a row for each input.

    If `start` is unrelated to the labels, all that x' says about its label has passed through g. With the last
    hidden layer of a robust network, `model[:-1]`, this makes the robust data set, and with an ordinary one's the
    non-robust data set. The steps' ℓ2 length falls from `step_size` along a cosine.
    (Ilyas et al. 2019, "Adversarial Examples Are Not Bugs, They Are Features".)
    """
    length = optim.cosine(number_in("step_size", step_size, "(0, inf)"), whole_number("steps", steps))

    def search(task: Task) -> Array:
        wanted, point = task.logits(task.x), task.start
        for t in range(steps):
            _, _, gradient = task.gradient(point, lambda found: ((found - wanted) ** 2).sum(1))
            point = task.clip(point - length(t) * unit(gradient))
        return point

    no_labels = np.zeros(len(checked_inputs(x)), int)
    return attack_in_chunks(search, features, x, no_labels, {"bounds": bounds}, start=checked_inputs(start, bounds))
