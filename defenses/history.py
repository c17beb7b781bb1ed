"""The record of a training run, and the two ways in which a run goes wrong."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Epoch:
    """`loss` and `accuracy` are means over the inputs as training saw them, perturbed or not."""

    loss: float
    accuracy: float
    validation_accuracy: float | None
    rate: float
    seconds: float
    collapsed_onto: int | None

    def __str__(self) -> str:
        text = f"loss {self.loss:.3f}, accuracy {self.accuracy:.1%}"
        text += "" if self.validation_accuracy is None else f", validation {self.validation_accuracy:.1%}"
        return text + ("" if self.collapsed_onto is None else f", collapsed onto class {self.collapsed_onto}")


class History(list[Epoch]):
    """One Epoch for each that has finished."""

    @property
    def collapsed(self) -> bool:
        """Whether the model ended up giving one answer to nearly every input."""
        return bool(self) and self[-1].collapsed_onto is not None

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds for epoch in self)

    def __str__(self) -> str:
        return "\n".join(f"epoch {number}: {epoch}" for number, epoch in enumerate(self, 1))


class DivergedError(FloatingPointError):
    """The loss or the weights stopped being finite. `history` holds the epochs before that."""

    history: History


class CollapseWarning(UserWarning):
    """The trained model gives one answer to nearly every input."""


def collapsed_onto(predictions: np.ndarray, labels: np.ndarray) -> int | None:
    """The favourite class, if others are predicted under a tenth as often as they occur."""
    favourite = int(np.bincount(predictions).argmax())
    return favourite if 10 * np.sum(predictions != favourite) < np.sum(labels != favourite) else None
