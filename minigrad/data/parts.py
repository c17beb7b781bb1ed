"""What the readers share. Each returns parts: a training split and perhaps a test split, with the file's own labels."""

import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from minigrad.data.dataset import Dataset, Split, hold_out, interleaved

MAX_VALUES = 1 << 31  # 8 GiB as float32, and 14 times CIFAR-10's training images
TEST_SHARE = 0.2


def entries(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without the hidden files that operating systems and tools leave."""
    return [folder / name for name in sorted(path.name for path in folder.iterdir()) if not is_hidden(name)]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "__pycache__", "@eaDir")


def read_capped(file: IO[bytes], most: int) -> bytearray:
    """The rest of a file, or somewhat over `most` bytes if it has more. `file.read(most)` would allocate them all."""
    content = bytearray()
    while len(content) <= most and (piece := file.read(1 << 20)):
        content += piece
    return content


def read_promised(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, name: object) -> np.ndarray:
    """The rest of a file as the flat array that its header promised. Memory follows what the file really holds."""
    size = math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or math.prod(shape) > MAX_VALUES:
        raise ValueError(f"expected at most {MAX_VALUES:,} values in {name}, but its header promises the shape {shape}")
    content = read_capped(file, size)
    if len(content) != size:
        came = "more" if len(content) > size else f"{len(content):,}; it is cut off"
        raise ValueError(f"expected {size:,} bytes in {name} for its shape {shape}, got {came}")
    return np.frombuffer(content, dtype)


def pixel_scale(parts: Sequence[Split]) -> int | None:
    """The value of white: 1, or 255 or 65,535 for whole numbers. None if the values are not pixels."""
    highest = max(x.max(initial=0) for x, _ in parts)
    if not all(x.min(initial=0) >= 0 for x, _ in parts):
        return None
    if highest <= 1:
        return 1
    if highest <= 255:
        blocks = (x[start : start + 1000] for x, _ in parts if x.dtype.kind == "f" for start in range(0, len(x), 1000))
        return 255 if all((block == np.floor(block)).all() for block in blocks) else None
    return 65535 if all(x.dtype == np.uint16 for x, _ in parts) else None


def scaled(x: np.ndarray, white: int = 255) -> np.ndarray:
    """x / white as float32, in place where x is float32 already."""
    x = x.astype(np.float32, order="C", copy=False)
    x /= np.float32(white)
    return x


def images_if_pixels(parts: list[Split], named_pixels: bool = False) -> list[Split]:
    """Rows of 784 pixels as 28×28 images, and other squares too if their columns are named as pixels."""
    width = parts[0].x.shape[1]
    side = math.isqrt(width)
    could_be = side == 28 or (named_pixels and parts[0].x.max() > 16)  # scikit-learn's digits count from 0 to 16
    if could_be and all(x.shape[1:] == (side * side,) for x, _ in parts) and (white := pixel_scale(parts)):
        return [Split(scaled(x, white).reshape(-1, 1, side, side), y) for x, y in parts]
    return parts


def assemble(
    parts: list[Split], source: object, seed: int = 0, classes: tuple[str, ...] = (), features: tuple[str, ...] = ()
) -> Dataset:
    """Number the classes, the same way in each part, and hold out a test part if there is none."""
    shapes = [x.shape for x, _ in parts]
    if len({shape[1:] for shape in shapes}) > 1 or not all(map(math.prod, shapes)):
        raise ValueError(f"expected training and test inputs of one shape in {source}, and some of each, got {shapes}")
    labels, names = _number_classes(np.concatenate([y for _, y in parts]), source)
    if len(names) > len(classes) > 0:
        raise ValueError(f"expected labels from 0 to {len(classes) - 1} in {source}, got {labels.max()}")
    if len(classes or names) < 2:
        raise ValueError(f"expected at least 2 classes in {source}, got only {names[0]!r}")
    train = Split(parts[0].x, labels[: len(parts[0].x)])
    if len(parts) == 1:
        train, test = hold_out(train, TEST_SHARE, seed)
    else:
        test = Split(parts[1].x, labels[len(train.x) :])
        if parts[1].y.dtype.kind in "UO" and not np.isin(test.y, train.y).any():
            raise ValueError(
                f"expected the test part of {source} to have classes of the training part, such as "
                f"{names[train.y[0]]!r}, got only others, such as {names[test.y[0]]!r}"
            )
        if np.count_nonzero(np.diff(test.y)) < len(np.unique(test.y)):
            order = interleaved(test.y)  # class after class: an evaluation of the first few would see only one
            test = Split(test.x[order], test.y[order])
    return Dataset(train, test, classes or names, (0.0, 1.0) if train.x.ndim == 4 else None, features)


def class_key(name: str) -> str:
    """One for "Cat" and "cat.", and for two encodings of "é", but two for the letters "A" and "a"."""
    key = unicodedata.normalize("NFKC", name)
    return key.casefold().removesuffix(".") if len(key) > 1 else key


def _number_classes(labels: np.ndarray, source: object) -> tuple[np.ndarray, tuple[str, ...]]:
    """Class numbers keep their values, so they match a model that was trained elsewhere. All else is sorted."""
    values, index = np.unique(labels, return_inverse=True)
    if values.dtype.kind in "UO":
        keys = list(map(class_key, values.tolist()))
        spelling = dict(zip(keys[::-1], values.tolist()[::-1], strict=True))
        names, merged = np.unique(np.array([spelling[key] for key in keys], object), return_inverse=True)
        return merged[index].astype(np.int64), tuple(names)
    odd = ~np.isfinite(values) | (values != np.floor(values.astype(float)))
    if odd.any():
        raise ValueError(f"expected labels in {source} that are whole numbers or names, got {values[odd][0]}")
    if values[0] >= 0 and values[-1] < max(1000, 2 * len(values)):
        return labels.astype(np.int64), tuple(map(str, range(int(values[-1]) + 1)))
    return index.astype(np.int64), tuple(str(int(value)) for value in values)
