"""A data set and its splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from minigrad.checks import checked_labels, number_in


class Split(NamedTuple):
    """Float32 inputs x and their labels y. Images are (count, channels, height, width), a table (count, features)."""

    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """Unpacks as `train, test`. Label k is named `classes[k]`. `bounds` is (0, 1) for images and None for a table.

    `features` names the columns of a table that has a header, in lower case.
    """

    train: Split
    test: Split
    classes: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = (0.0, 1.0)
    features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.classes:
            count = max(int(y.max(initial=0)) for _, y in self) + 1
            object.__setattr__(self, "classes", tuple(map(str, range(count))))

    def __iter__(self) -> Iterator[Split]:
        return iter((self.train, self.test))

    def __getitem__(self, index: int) -> Split:
        return (self.train, self.test)[index]


def hold_out(split: Split, share: float = 0.1, seed: int = 0) -> tuple[Split, Split]:
    """(rest, held_out): a seeded random `share` of each class is held out, but never a class's last input."""
    x, y = split
    labels = checked_labels(y, len(x))
    spare = len(labels) - len(np.unique(labels))
    count = min(max(1, round(number_in("share", share, "(0, 1)") * len(labels))), spare)
    if not count:
        raise ValueError(f"expected a class with at least 2 inputs, so as to hold one out, got {len(x)} with 1 each")
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    order = shuffled[interleaved(labels[shuffled])]
    rest, held = np.sort(order[count:]), order[:count]
    return Split(x[rest], y[rest]), Split(x[held], y[held])


def interleaved(labels: np.ndarray) -> np.ndarray:
    """An order of which every beginning has the classes in proportion. The last input of each class is at the end."""
    progress = np.empty(len(labels))
    sizes = np.unique(labels, return_counts=True)[1]
    rank = np.arange(len(labels)) - np.repeat(sizes.cumsum() - sizes, sizes)
    size = np.repeat(sizes, sizes)
    progress[np.argsort(labels, kind="stable")] = np.where(rank == size - 1, 1, (rank + 0.5) / size)
    return np.argsort(progress, kind="stable")
