"""The best point that an attack has seen, for each input on its own."""

from dataclasses import dataclass

import numpy as np

from minigrad.arrays import Array


@dataclass
class Best:
    """A point that fools the model beats one that does not. Between equals, the higher score wins."""

    points: Array
    fooled: Array
    score: Array

    @classmethod
    def starting_at(cls, x: Array, fooled: Array) -> "Best":
        """x itself has the lowest score. It is kept only if it fools the model and no later point does."""
        return cls(x.copy(), fooled, np.full_like(fooled, -np.inf, dtype=x.dtype))

    def offer(self, points: Array, fooled: Array, score: Array) -> None:
        better = np.where(fooled == self.fooled, score >= self.score, fooled)
        self.points = np.where(better.reshape(-1, *[1] * (points.ndim - 1)), points, self.points)
        self.fooled, self.score = self.fooled | fooled, np.where(better, score, self.score)

    def __getitem__(self, inputs: Array) -> "Best":
        return Best(self.points[inputs], self.fooled[inputs], self.score[inputs])

    def __setitem__(self, inputs: Array, other: "Best") -> None:
        self.points[inputs], self.fooled[inputs], self.score[inputs] = other.points, other.fooled, other.score
