"""Matrix products that OpenBLAS does in place.

It usually copies both factors into a layout of its own first, and with few rows that takes as long as the product.
On processors with AVX-512, it skips the copies for small products. So large ones are cut into small ones here, and a
weight, which is used many times, is stored already cut: as panels of 64 columns.
"""

import functools

import numpy as np

from minigrad.arrays import Array
from minigrad.threads import blas_architectures

SMALL_PRODUCT = 1_000_000  # multiply-adds; see sgemm_small_kernel_permit_skylakex.c
_WIDTH, _ROWS = 64, 6  # the block that fits in the registers


@functools.cache
def _multiplies_in_place() -> bool:
    return bool(blas_architectures() & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def in_panels(matrices: Array) -> Array:
    """A stack of (K, F) matrices as a stack of (panels, K, F/panels)."""
    return as_panels(matrices).copy()


def as_panels(matrices: Array) -> Array:
    """`in_panels` as a view. There is one panel where more would not help."""
    *stack, inner, columns = matrices.shape
    is_cut = isinstance(matrices, np.ndarray) and _multiplies_in_place() and columns % _WIDTH == 0
    width = _WIDTH if is_cut and _ROWS * inner * _WIDTH <= SMALL_PRODUCT else columns
    return matrices.reshape(*stack, inner, -1, width).swapaxes(-2, -3)


def times_panels(x: Array, panels: Array, out: Array = None) -> Array:
    """x @ matrices, for the matrices behind `in_panels`."""
    *stack, rows, inner = x.shape
    count, _, width = panels.shape[-3:]
    size = (
        SMALL_PRODUCT // (inner * width) // _ROWS * _ROWS if isinstance(x, np.ndarray) and _multiplies_in_place() else 0
    )
    if count == 1 and (rows <= size or not size):
        return np.matmul(x, panels[..., 0, :, :], out=out)
    out = np.empty((*stack, rows, count * width), x.dtype) if out is None else out
    whole = rows // size * size
    for part, height in (slice(whole), size), (slice(whole, rows), rows - whole):
        if part.stop > (part.start or 0):
            blocks = out[..., part, :].reshape(*stack, -1, height, count, width).swapaxes(-2, -3).swapaxes(-3, -4)
            np.matmul(x[..., part, :].reshape(*stack, 1, -1, height, inner), panels[..., None, :, :], out=blocks)
    return out
