"""The threat model with a budget: which points an attacker may choose from."""

import copy

import numpy as np

from attacks.norms import Linf, Norm, clip
from attacks.task import Task
from minigrad.arrays import Array


class Ball:
    """The points x' with ‖x' − x‖ ≤ ε that the task's bounds and mask allow, around each of its inputs."""

    def __init__(self, task: Task, eps: float, norm: Norm) -> None:
        self.centre, self.low, self.high, self.norm = task.x, task.low, task.high, norm
        # Computing x + δ rounds. The radius leaves room for that, so that no result lies outside by a hair.
        rounding = float(np.finfo(task.x.dtype).eps)
        if isinstance(norm, Linf):
            self.radius = (eps - rounding * (np.abs(task.x) + 2 * eps)).clip(0, np.inf)
            self.low, self.high = (
                np.maximum(task.x - self.radius, self.low),
                np.minimum(task.x + self.radius, self.high),
            )
        else:
            self.radius = (eps - rounding * (norm.size(task.x) + 16 * eps)).clip(0, np.inf)

    def __getitem__(self, keep: Array) -> "Ball":
        ball = copy.copy(self)
        ball.centre, ball.low, ball.high, ball.radius = (
            a[keep] for a in (self.centre, self.low, self.high, self.radius)
        )
        return ball

    def project(self, point: Array) -> Array:
        """A point of the ball near `point`: under ℓ∞ and ℓ1 the nearest."""
        if not isinstance(self.norm, Linf):  # an ℓ∞ ball is a box, and already part of low and high
            x = self.centre
            point = x + self.norm.shrink(point - x, self.radius, self.low - x, self.high - x)
        return clip(point, self.low, self.high)

    def sample(self, rng: np.random.Generator) -> Array:
        """A uniform draw from the ball, clipped to the bounds."""
        return self.project(self.centre + self.radius * self.norm.sample(self.centre, rng))
