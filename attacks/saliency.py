"""JSMA: change few features, chosen by a saliency map of the Jacobian."""

import math
from typing import Unpack

import numpy as np

from attacks.best import Nearest
from attacks.goal import Goal
from attacks.norms import L0, flat
from attacks.task import Options, Task, attack_in_chunks
from minigrad.arrays import Array
from minigrad.checks import number_in, require_finite, whole_number
from minigrad.device import beside, to_numpy
from minigrad.inference import Model
from minigrad.nn import softmax


def jsma(
    model: Model,
    x: Array,
    y: Array,
    *,
    theta: float = 1.0,
    gamma: float = 0.15,
    pairs: bool = True,
    on_softmax: bool = False,
    steps: int = 1000,
    **options: Unpack[Options],
) -> Array:
    """Add θ to the most salient feature, or pair, until the target wins or the share γ of features has changed.

    With α = ∂F_t/∂xᵢ and β = Σ_{j≠t} ∂F_j/∂xᵢ, summed over a pair, the saliency is α·|β| if α > 0 > β, else 0.
    A negative θ lowers features, and reverses both signs. F is the logits, or with `on_softmax` the
    probabilities. Without a target, it is the most likely wrong class.
    (Papernot et al. 2016, "The Limitations of Deep Learning in Adversarial Settings".)
    """
    theta, gamma = number_in("theta", theta, "(-inf, inf)"), number_in("gamma", gamma, "[0, 1]")
    if theta == 0:
        raise ValueError("expected theta to be above or below 0, got 0")
    steps, at_once = whole_number("steps", steps), 2 if pairs else 1

    def search(task: Task) -> Array:
        nearest = Nearest(task, L0())
        wrong = np.where(task.goal.marked(nearest.clean_logits), -np.inf, nearest.clean_logits).argmax(1)
        aim = task.goal if task.goal.targeted else Goal(task.goal.labels, to_numpy(wrong))
        budget = math.floor(gamma * task.x[0].size + 1e-9)
        task = task[~nearest.fooled]
        point = task.x
        for _ in range(steps):
            if not len(task):
                break
            changed = flat(point != task.x)
            may_spend = changed.sum(1, keepdims=True) + at_once <= budget
            allowed = flat(point < task.high if theta > 0 else point > task.low) & (changed | may_spend)
            alpha, beta = _derivatives(task, point, aim[task.rows], on_softmax)
            helps, hurts = (math.copysign(1, theta) * to_numpy(flat(slope)) for slope in (alpha, beta))
            chosen = beside((_best_pair if pairs else _best_feature)(helps, -hurts, to_numpy(allowed)), point)
            point = task.clip(point + theta * chosen.reshape(point.shape))
            going = ~nearest.consider(task, point, task.logits(point)) & (chosen.sum(1) > 0)
            task, point = task[going], point[going]
        return nearest.result()

    return attack_in_chunks(search, model, x, y, options)


def saliency_map(model: Model, x: Array, target: Array, *, on_softmax: bool = False) -> Array:
    """Each feature's saliency for raising the target class, shaped like x."""

    def of_chunk(task: Task) -> Array:
        alpha, beta = _derivatives(task, task.x, task.goal, on_softmax)
        return _saliency(alpha, -beta)

    return attack_in_chunks(of_chunk, model, x, np.zeros(len(x)), {"target": target, "bounds": None})


def _derivatives(task: Task, point: Array, aim: Goal, on_softmax: bool) -> tuple[Array, Array]:
    """α and β. Two pullbacks give them, however many classes there are."""
    logits, of_loss = task.linearize(point)
    is_target, outputs = aim.marked(logits), softmax if on_softmax else lambda z: z
    alpha = of_loss(lambda z: (outputs(z) * is_target).sum(1))[1]
    require_finite(alpha, "gradients from the model")
    return alpha, -alpha if on_softmax else of_loss(lambda z: (z * ~is_target).sum(1))[1]  # probabilities sum to 1


def _saliency(a: Array, b: Array) -> Array:
    return a.clip(0, np.inf) * b.clip(0, np.inf)


def _best_feature(a: np.ndarray, b: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A mask of the allowed feature with the largest a·b, both positive; empty if there is none."""
    saliency = _saliency(a.astype(float), b) * allowed
    return (np.arange(a.shape[1]) == saliency.argmax(1)[:, None]) & (saliency > 0)


def _best_pair(a: np.ndarray, b: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Likewise for the sums over two features.

    A feature that two others beat in both a and b can be swapped for one of them, so it is never needed.
    That leaves a few dozen features to pair instead of all.
    """
    a, b = np.where(allowed, a, -np.inf), np.where(allowed, b, -np.inf)
    order = np.argsort(-a, 1)
    sorted_b = np.pad(np.take_along_axis(b, order, 1), ((0, 0), (2, 0)), constant_values=-np.inf)
    second_largest = np.maximum.accumulate(np.minimum(sorted_b[:, 1:], np.maximum.accumulate(sorted_b, 1)[:, :-1]), 1)
    needed = sorted_b[:, 2:] > second_largest[:, :-1]
    chosen = np.zeros_like(allowed)
    for row, features in enumerate(map(np.compress, needed, order)):
        u, v = a[row, features].astype(float), b[row, features].astype(float)
        saliency = _saliency(u + u[:, None], v + v[:, None])
        np.fill_diagonal(saliency, 0)
        if saliency.any():
            chosen[row, features[list(divmod(int(saliency.argmax()), len(features)))]] = True
    return chosen
