"""The threat model with a budget: which points an attacker may choose from."""

import copy

import numpy as np

from attacks.norms import Linf, Norm, clip, each
from attacks.task import Task
from minigrad.arrays import Array
from minigrad.checks import Bounds
from minigrad.device import beside, to_numpy


def rounding_slack(x: Array, eps: float) -> Array:
    """How far rounding may move each feature of x + δ. A ball leaves room for it, so no result is outside by a hair."""
    return float(np.finfo(x.dtype).eps) * (0.501 * np.abs(x) + 2 * eps)


def has_middle(bounds: Bounds) -> bool:
    return bounds is not None and all(np.isfinite(to_numpy(limit)).all() for limit in bounds)


def near_middle(x: Array, bounds: Bounds, rng: np.random.Generator) -> Array:
    """Points shaped like x, with each feature drawn uniformly from the middle 40% of its range."""
    if bounds is None or not has_middle(bounds):
        raise ValueError(f"expected finite bounds to start from their middle, got {bounds}; use a random start")
    low, high = (beside(limit, x) for limit in bounds)
    return low + (high - low) * (0.5 + 0.2 * Linf().sample(x, rng))


class Ball:
    """The points x' with ‖x' − x‖ ≤ ε that the task's bounds and mask allow, around each of its inputs."""

    def __init__(self, task: Task, eps: float, norm: Norm) -> None:
        self.centre, self.low, self.high, self.norm = task.x, task.low, task.high, norm
        just_inside = eps * (1 - 16 * np.finfo(task.x.dtype).eps)
        self.radius = np.full_like(each(task.rows, task.x), just_inside, dtype=task.x.dtype)
        self.slack = rounding_slack(task.x, eps)
        if isinstance(norm, Linf):
            reach = (eps - self.slack).clip(0, np.inf)
            self.low, self.high = np.maximum(task.x - reach, self.low), np.minimum(task.x + reach, self.high)

    def __getitem__(self, keep: Array) -> "Ball":
        ball = copy.copy(self)
        for name in ("centre", "low", "high", "radius", "slack"):
            setattr(ball, name, getattr(self, name)[keep])
        return ball

    def at(self, delta: Array) -> Array:
        """x + δ within the bounds, rounded towards x."""
        return clip(self.centre + (delta - clip(delta, -self.slack, self.slack)), self.low, self.high)

    def project(self, point: Array) -> Array:
        """A point of the ball near `point`: under ℓ∞ and ℓ1 the nearest."""
        if isinstance(self.norm, Linf):  # an ℓ∞ ball is a box, and already part of low and high
            return clip(point, self.low, self.high)
        x = self.centre
        return self.at(self.norm.shrink(point - x, self.radius, self.low - x, self.high - x))

    def usable(self, task: Task, gradient: Array, point: Array) -> Array:
        """The gradient to step along. Under ℓ1, a feature that is stuck at a bound would use up the step."""
        return task.usable(gradient, point) if self.norm.p == 1 else gradient

    def sample(self, rng: np.random.Generator) -> Array:
        """A uniform draw from the ball, clipped to the bounds."""
        return self.project(self.centre + self.radius * self.norm.sample(self.centre, rng))
