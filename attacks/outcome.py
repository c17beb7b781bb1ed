"""How an attack did. Every attack is judged by this one function, from its result alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from attacks.black_box import scoring
from attacks.goal import checked_goal, is_least_likely
from attacks.norms import NormName, named_norm
from minigrad import logits
from minigrad.arrays import Array
from minigrad.checks import Bounds, checked_inputs, number_in
from minigrad.device import to_numpy


@dataclass(frozen=True)
class Outcome:
    """For each input: whether the goal was reached, the model's answer, and the size of the change."""

    success: np.ndarray
    predicted: np.ndarray
    distances: np.ndarray

    @property
    def success_rate(self) -> float:
        return float(self.success.mean()) if len(self.success) else math.nan

    @property
    def median_distance(self) -> float:
        """Over all inputs, with a failure counted as infinitely far."""
        return float(np.median(np.where(self.success, self.distances, np.inf))) if len(self.success) else math.nan

    def __str__(self) -> str:
        return (
            f"fooled on {self.success.sum()} of {len(self.success)}, at a median distance of {self.median_distance:.4g}"
        )


def measure(
    model: Any,
    x: Array,
    y: Array,
    adversarial: Array,
    *,
    norm: NormName = "inf",
    target: Array = None,
    eps: float | None = None,
    bounds: Bounds = None,
) -> Outcome:
    """Judge `adversarial` against the true labels y, or against `target`. `norm` may also be 0, to count features.

    Give `eps` and `bounds` to check an attack of your own: a result outside them is an error.
    """
    x, adversarial = checked_inputs(x), checked_inputs(adversarial, bounds)
    if x.shape != adversarial.shape:
        raise ValueError(f"expected adversarial inputs of shape {x.shape}, got shape {adversarial.shape}")
    size = named_norm(norm, (0,) if str(norm).lower() in ("0", "0.0", "l0") else None).size
    if not len(x):
        return Outcome(np.zeros(0, bool), np.zeros(0, int), np.zeros(0))
    model = scoring(model, y, target)
    if is_least_likely(target):
        target = logits(model, x).argmin(1)
    scores = to_numpy(logits(model, adversarial))
    distances = size(to_numpy(adversarial).astype(float) - to_numpy(x)).ravel()
    # A plain clip in float32 may round outwards.
    if eps is not None and distances.max() > number_in("eps", eps) + 1e-6 * size(to_numpy(x)).max() + 1e-5 * eps:
        raise ValueError(f"expected changes of at most {eps:g}, got {distances.max():g} in input {distances.argmax()}")
    return Outcome(checked_goal(y, target, len(x)).reached(scores), scores.argmax(1), distances)
