"""The IDX format of MNIST: a magic number, the shape as big-endian integers, and then the bytes."""

import gzip
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.data.dataset import Split
from minigrad.data.parts import entries, read_promised, scaled

NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")


def find(folder: Path) -> dict[str, Path]:
    """MNIST's files in a folder: in any letter case, gzipped or not, and also spelt with ".idx" for "-idx"."""
    files = {
        path.name.lower().removesuffix(".gz").replace(".idx", "-idx"): path
        for path in entries(folder)[::-1]
        if "idx" in path.name.lower() and path.is_file()
    }
    return {name: files[name] for name in NAMES if name in files}


def read(folder: Path) -> list[Split]:
    """The training and test images of a folder in MNIST's layout."""
    files = find(folder)
    if missing := [name for name in NAMES if name not in files]:
        raise FileNotFoundError(f"expected {', '.join(missing)} in {folder}, plain or as .gz, found neither")
    parts = []
    for split in ("train", "t10k"):
        images = read_idx(files[f"{split}-images-idx3-ubyte"], axes=3)
        labels = read_idx(files[f"{split}-labels-idx1-ubyte"], axes=1)
        if len(images) != len(labels):
            raise ValueError(
                f"expected a label for each of the {len(images)} {split} images in {folder}, got {len(labels)}"
            )
        parts.append(Split(scaled(images[:, None]), labels))
    return parts


def read_idx(path: Path, axes: int) -> np.ndarray:
    """The array of unsigned bytes with this many axes in an IDX file, plain or named *.gz."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            magic, expected = file.read(4), bytes([0, 0, 8, axes])
            if magic != expected:
                raise ValueError(
                    f"expected {path} to start with the IDX mark {expected.hex()}, got {magic.hex() or 'nothing'}"
                )
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            if not all(shape):
                raise ValueError(f"expected data in {path}, got the empty shape {shape}")
            return read_promised(file, shape, np.dtype(np.uint8), path).reshape(shape)
    except (EOFError, gzip.BadGzipFile, struct.error, zlib.error) as error:
        raise ValueError(f"expected {path} to be a whole IDX file, but it is cut off or damaged ({error})") from error
