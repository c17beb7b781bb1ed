"""MNIST (LeCun, Cortes and Burges), and data sets in its layout."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from minigrad.data.idx import read_idx
from minigrad.files import PathLike


class Split(NamedTuple):
    """Images x of shape (count, 1, height, width), as float32 in [0, 1], and their labels y."""

    x: np.ndarray
    y: np.ndarray


class Dataset(NamedTuple):
    train: Split
    test: Split


def mnist(folder: PathLike | None = None) -> Dataset:
    """The four IDX files in `folder`. Without one: MNIST's first 10,000 training and 2,000 test digits."""
    path = Path(__file__).parent / "mnist_subset" if folder is None else Path(folder).expanduser()
    if not path.is_dir():
        raise FileNotFoundError(
            f"expected a folder of IDX files at {path}, found {'a file' if path.exists() else 'nothing'}"
        )
    return Dataset(_read_split(path, "train"), _read_split(path, "t10k"))


def _read_split(folder: Path, split: str) -> Split:
    images = read_idx(_find(folder, f"{split}-images-idx3-ubyte"), axes=3)
    labels = read_idx(_find(folder, f"{split}-labels-idx1-ubyte"), axes=1)
    if len(images) != len(labels):
        raise ValueError(
            f"expected a label for each of the {len(images)} {split} images in {folder}, got {len(labels)}"
        )
    return Split(images[:, None] / np.float32(255), labels.astype(np.int64))


def _find(folder: Path, name: str) -> Path:
    """The file of this name in any letter case, gzipped or not, and also spelt with ".idx" for "-idx"."""
    for path in sorted(folder.iterdir()):
        if path.is_file() and path.name.lower().removesuffix(".gz").replace(".idx", "-idx") == name:
            return path
    raise FileNotFoundError(f"expected {name} or {name}.gz in {folder}, found neither")
