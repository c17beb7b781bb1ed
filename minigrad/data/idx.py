"""The IDX format of MNIST: a magic number, the shape as big-endian integers, and then the bytes."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

MAX_BYTES = 1 << 30  # over 20 times MNIST's largest file


def read_idx(path: Path, axes: int) -> np.ndarray:
    """The array of unsigned bytes with this many axes in an IDX file, plain or named *.gz."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            magic, expected = file.read(4), bytes([0, 0, 8, axes])
            if magic != expected:
                raise ValueError(
                    f"expected {path} to start with the IDX mark {expected.hex()}, got {magic.hex() or 'nothing'}"
                )
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            size = math.prod(shape)
            if size > MAX_BYTES:
                raise ValueError(f"expected at most {MAX_BYTES:,} bytes in {path}, but its header promises {size:,}")
            # In pieces, so that memory follows what the file holds and not what it promises.
            content = bytearray()
            while len(content) <= size and (piece := file.read(1 << 20)):
                content += piece
    except (EOFError, gzip.BadGzipFile, struct.error, zlib.error) as error:
        raise ValueError(f"expected {path} to be a whole IDX file, but it is cut off or damaged ({error})") from error
    if len(content) != size:
        came = "more" if len(content) > size else f"{len(content):,}; it is cut off"
        raise ValueError(f"expected {size:,} bytes in {path} for its shape {shape}, got {came}")
    return np.frombuffer(content, np.uint8).reshape(shape)
