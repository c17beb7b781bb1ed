"""The best point that an attack has seen, for each input on its own."""

import numpy as np

from attacks.norms import Norm, each
from attacks.task import Task
from minigrad.arrays import Array


class Best:
    """A point that fools the model beats one that does not. Between equals, the higher score wins.

    It starts at x with the lowest score, so x is kept only if it fools the model and no later point does.
    """

    def __init__(self, task: Task) -> None:
        self.clean_logits = task.logits(task.x)
        self.points, self.fooled = task.x.copy(), task.goal.reached(self.clean_logits)
        self.score = np.full_like(self.fooled, -np.inf, dtype=task.x.dtype)

    def offer(self, part: Task, points: Array, fooled: Array, score: Array) -> None:
        """Consider a point for each input of `part`."""
        rows = slice(None) if len(part) == len(self.points) else part.rows
        # A NaN wins, and so ends in an error instead of passing for robustness.
        better = np.where(fooled == self.fooled[rows], score >= self.score[rows], fooled) | np.isnan(score)
        if not isinstance(points, np.ndarray):  # a mask as an index would stall the GPU
            self.points[rows] = np.where(each(better, points), points, self.points[rows])
        elif np.count_nonzero(better) == len(better):
            self.points[rows] = points
        else:
            self.points[part.rows[better]] = points[better]
        self.score[rows] = np.where(better, score, self.score[rows])
        self.fooled[rows] |= fooled

    def result(self) -> Array:
        return np.where(each(np.isnan(self.score), self.points), np.nan, self.points)


class Nearest(Best):
    """For attacks that minimise the distance: the nearest point that fools the model by `confidence`, or else
    the one that came closest to it. An input that fools the model already is its own answer."""

    def __init__(self, task: Task, norm: Norm, confidence: float = 0.0) -> None:
        super().__init__(task)
        self.norm, self.confidence = norm, confidence
        if confidence:
            self.fooled = task.goal.secured(self.clean_logits, confidence)
        self.score = np.where(self.fooled, 0, task.goal.margin(self.clean_logits)).astype(task.x.dtype)

    def consider(self, part: Task, points: Array, logits: Array, failures_too: bool = True) -> Array:
        """Offer the points, and return which of them fool the model."""
        fooled = part.goal.secured(logits, self.confidence)
        shortfall = part.goal.margin(logits) if failures_too else -np.inf
        self.offer(part, points, fooled, np.where(fooled, -self.norm.size(points - part.x).ravel(), shortfall))
        return fooled
