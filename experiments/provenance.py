"""What a saved model was trained on, so that it is never scored on those inputs or with classes or columns mixed up."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from minigrad.data import Dataset, Split
from minigrad.files import PathLike, read_arrays

_FINGERPRINTS_KEPT = 2000


@dataclass(frozen=True)
class Provenance:
    """The field `trained` of a model's file.

    `seen` holds the smallest fingerprints of the training inputs: a random sample that any other data can be compared
    with (Broder 1997, "On the resemblance and containment of documents"). `repeats` is the share of the run's own
    test inputs that equal a training input, as rows of a table often do.
    """

    model: str
    data: str | None
    label: str | None
    decimal: str | None
    image_size: int | None
    input_shape: list[int]
    classes: list[str]
    norm: str
    eps: float
    seen: list[int]
    repeats: float
    features: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: PathLike) -> Self | None:
        """None for a file that `minigrad train` did not write."""
        fields = read_arrays(path, "model", foreign=True)[1].get("trained")
        try:
            return cls(**fields) if fields else None
        except TypeError as error:
            raise ValueError(f"expected a whole record of training in {path}, got a damaged one ({error})") from error

    def with_its_columns(self, data: Dataset) -> Dataset:
        """A table with the features that the model was trained on, in that order."""
        if not self.features or list(data.features) == self.features or data.train.x.ndim != 2:
            return data
        if not data.features:
            warnings.warn(f"the columns have no names, and are taken to be {listed(self.features)}", stacklevel=1)
            return data
        ours, theirs = self.features, data.features
        if unmatched := [name for name in ours if ours.count(name) != 1 or theirs.count(name) != 1]:
            raise ValueError(
                f"expected one column for each feature that the model was trained on, {listed(self.features)}, "
                f"got {listed(data.features)}, with no single match for {listed(unmatched)}"
            )
        order = [data.features.index(name) for name in self.features]
        train, test = (Split(x.take(order, axis=1), y) for x, y in data)
        return replace(data, train=train, test=test, features=tuple(self.features))

    def renumbered(self, split: Split, classes: Sequence[str]) -> Split:
        """The split, whose labels number `classes`, with the numbers that the model has for those names."""
        numbers = {name: number for number, name in enumerate(self.classes)}
        if unknown := [classes[label] for label in np.unique(split.y) if classes[label] not in numbers]:
            raise ValueError(
                f"expected the classes that the model was trained on, {listed(self.classes)}, got {listed(unknown)}"
            )
        return Split(split.x, np.array([numbers.get(name, -1) for name in classes])[split.y])

    def require_unseen(self, x: np.ndarray) -> None:
        if (share := share_seen(x, self.seen)) > min(1.25 * self.repeats, (1 + self.repeats) / 2) + 0.01:
            raise ValueError(
                f"expected test inputs that are new to the model, but it was trained on about {share:.0%} of these. "
                f"Give the data as it was for training ({self.data or 'the bundled digits'}), or other inputs."
            )


def smallest_fingerprints(x: np.ndarray, earlier: Sequence[int] = ()) -> list[int]:
    return sorted({*_fingerprints(x), *earlier})[:_FINGERPRINTS_KEPT]


def share_seen(x: np.ndarray, seen: Sequence[int]) -> float:
    """The share of x among the inputs behind `seen`, judged by those whose fingerprints are small enough to tell."""
    fingerprints = np.array(_fingerprints(x))
    telling = fingerprints if len(seen) < _FINGERPRINTS_KEPT else fingerprints[fingerprints <= seen[-1]]
    return float(np.isin(telling, seen).mean()) if len(telling) else 0.0


def _fingerprints(x: np.ndarray) -> list[int]:
    # Six bytes, so that every JSON reader holds the number exactly.
    return [int.from_bytes(hashlib.sha256(row.astype("<f4").tobytes()).digest()[:6]) for row in x]


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
