"""Products of a small matrix with very wide ones."""

import functools

import numpy as np

from minigrad.arrays import Array
from minigrad.panels import SMALL_PRODUCT


def blocked_matmul(small: Array, wide: Array, out: Array = None) -> Array:
    """small @ wide for a stack of wide matrices, with their columns cut into blocks that stay in cache."""
    stack, _, columns = wide.shape
    blocks = _blocks(small.size, columns) if isinstance(wide, np.ndarray) else 1
    if blocks == 1:
        return np.matmul(small, wide, out=out)
    out = np.empty((stack, len(small), columns), wide.dtype) if out is None else out

    def cut(matrices: Array) -> Array:
        return matrices.reshape(stack, -1, blocks, columns // blocks).swapaxes(1, 2)

    np.matmul(small, cut(wide), out=cut(out))
    return out


@functools.lru_cache(maxsize=4096)
def _blocks(size: int, columns: int) -> int:
    """The fewest equal blocks that are small, and still at least 128 columns wide."""
    counts = range(1, columns // 128 + 1)
    return next((n for n in counts if columns % n == 0 and size * (columns // n) <= SMALL_PRODUCT), 1)
