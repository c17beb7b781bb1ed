"""Filters that squeeze detail out of images, and with it perhaps an attacker's changes.

They are written in operations that have gradients, so they run on either device, and an attack can see through them.
Beyond its edges an image is mirrored, as in `scipy.ndimage`.
(Xu, Evans and Qi 2018, "Feature Squeezing: Detecting Adversarial Examples in Deep Neural Networks".)
"""

import itertools

import numpy as np

from minigrad.arrays import Array, as_floats
from minigrad.autograd import Tensor, detach
from minigrad.checks import checked_inputs, number_in, whole_number
from minigrad.device import array_module

_SHARPNESS = 6.0


def reduce_bit_depth(x: Array, bits: int) -> Array:
    """round(x·(2ᵇ − 1)) / (2ᵇ − 1): the nearest of 2ᵇ levels in [0, 1], which is at most 1/(2(2ᵇ − 1)) away.

    The gradient is 0. Within `with minigrad.straight_through():` it is that of a smooth step: 1 on the border between
    two levels, and less further away. That leads an attack to the pixels which are cheap to push across.
    """
    if whole_number("bits", bits) > 24:
        raise ValueError(f"expected bits from 1 to 24, which is all that float32 holds, got {bits}")
    x, steps = _floats(x), 2 ** int(bits) - 1
    checked_inputs(detach(x).reshape(-1, 1), (0, 1))
    if isinstance(x, Tensor):
        value = detach(x)
        to_border = (value * steps % 1 - 0.5) / steps
        x = value + (x - value) / np.cosh(_SHARPNESS * to_border) ** 2  # the same value, with the slope of a tanh
    return np.round(x * steps) / steps


def median_smooth(x: Array, size: int = 2) -> Array:
    """The median of each pixel's size × size window. Of two middle values, it takes the larger.

    An even window reaches further up and left. The gradient goes to the pixel that was chosen.
    """
    window = _window(_images(x), size)
    chosen = np.argsort(np.stack([detach(pixel) for pixel in window], -1), -1)[..., len(window) // 2]
    return sum(pixel * (chosen == place) for place, pixel in enumerate(window))


def mean_smooth(x: Array, size: int = 2) -> Array:
    """The mean of each pixel's size × size window. It spreads an outlier, where the median removes it."""
    window = _window(_images(x), size)
    return sum(window) / len(window)


def non_local_means(x: Array, search: int = 11, patch: int = 3, strength: float = 0.1) -> Array:
    """x'ᵢ = Σⱼ wᵢⱼ·xⱼ / Σⱼ wᵢⱼ over a search × search window, with wᵢⱼ = exp(−dᵢⱼ² / strength²).

    dᵢⱼ² is the mean squared difference between the patch × patch squares around i and j, over all channels.
    So a pixel is averaged with those in like surroundings, and edges stay sharp.
    (Buades, Coll and Morel 2005, "A Non-Local Algorithm for Image Denoising".)
    """
    x, strength = _images(x), number_in("strength", strength, "(0, inf)")
    search, patch = whole_number("search", search), whole_number("patch", patch)
    wide = _mirrored(x, patch)
    total: Array = 0
    weights: Array = 0
    for neighbour, shifted in zip(_window(x, search), _shifts(_mirrored(x, patch, search), search), strict=True):
        distance = sum(_shifts(((wide - shifted) ** 2).mean(1, keepdims=True), patch)) / patch**2
        weight = np.exp(-distance / strength**2)
        total, weights = total + weight * neighbour, weights + weight
    return total / weights


def _floats(x: Array) -> Array:
    return x if isinstance(x, Tensor) else as_floats(x)


def _images(x: Array) -> Array:
    x = _floats(x)
    if x.ndim != 4 or 0 in x.shape[1:]:
        raise ValueError(f"expected images of shape (inputs, channels, height, width), got shape {x.shape}")
    return x


def _window(x: Array, size: int) -> list[Array]:
    """For each place in a size × size window, the image of every pixel's neighbour at that place."""
    return _shifts(_mirrored(x, whole_number("size", size)), size)


def _shifts(x: Array, size: int) -> list[Array]:
    height, width = x.shape[2] - size + 1, x.shape[3] - size + 1
    return [x[:, :, i : i + height, j : j + width] for i, j in itertools.product(range(size), repeat=2)]


def _mirrored(x: Array, *sizes: int) -> Array:
    """x with the margin that windows of these sizes need, one after the other."""
    margin = sum(size // 2 for size in sizes), sum((size - 1) // 2 for size in sizes)
    rows, columns = (array_module(detach(x)).asarray(np.pad(np.arange(n), margin, "symmetric")) for n in x.shape[2:])
    return x[:, :, rows[:, None], columns]
