"""One number for each channel, spread over a batch and summed from it, in the order that is fast."""

import numpy as np

from minigrad.arrays import Array

_FEWEST_TO_SPREAD = 4000


def per_channel(values: Array, x: Array) -> Array:
    """`values` in the shape that broadcasts along the channels of x."""
    return values.reshape(-1, *[1] * (x.ndim - 2))


def spread(values: Array, x: Array) -> Array:
    """`per_channel`, written out for a whole row of the images, because NumPy's short inner loops are slow."""
    if x.ndim < 4 or x.size < _FEWEST_TO_SPREAD:
        return per_channel(values.astype(x.dtype, copy=False), x)
    row = np.empty_like(x[:, :, :1])
    row[...] = per_channel(values.astype(x.dtype, copy=False), x)
    return row


def channel_sums(x: Array, factor: Array = None) -> Array:
    """The sum of x, or of x·factor, for each channel. One axis at a time keeps float32's error small."""
    if factor is not None:
        x = np.einsum("nchw,nchw->ncw", x, factor) if x.ndim == 4 else x * factor
    while x.ndim > 2:
        x = x.sum(2)
    return x.sum(0, np.float64)
