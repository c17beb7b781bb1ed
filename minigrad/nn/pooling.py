"""Pooling: one number for each window of each channel."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import operation
from minigrad.conv.method import HWNC
from minigrad.conv.windows import Pair, Sweep, blank, in_order, pad, pair, sweeps
from minigrad.nn.module import Module


class _Pool(Module):
    treats_inputs_separately = True

    def __init__(self, kernel_size: Pair, stride: Pair | None = None, padding: Pair = 0) -> None:
        self.kernel_size = pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else pair("stride", stride)
        self.padding = pair("padding", padding, at_least=0)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"expected padding of at most half the kernel {self.kernel_size}, got {self.padding}")

    def _sweeps(self, x: Array) -> tuple[Sweep, Sweep]:
        return sweeps(x.shape, self.kernel_size, self.stride, self.padding)


class MaxPool2d(_Pool):
    """The largest entry of each window. Of tied entries, the first gets the gradient, as in PyTorch."""

    def forward(self, x: Array) -> Array:
        return _max_pool(x, *self._sweeps(x))


class AvgPool2d(_Pool):
    """The mean of each window. Padding counts as zeros."""

    def forward(self, x: Array) -> Array:
        return _average_pool(x, *self._sweeps(x))


@operation
def _max_pool(x: Array, down: Sweep, across: Sweep) -> tuple:
    taps = _taps(_padded(x, down, across, -np.inf), down, across)
    y = functools.reduce(np.maximum, taps)

    def pullback(g: Array) -> Array:
        unclaimed = in_order(g, HWNC).copy().transpose(HWNC)

        def claim(tap: int) -> Array:
            share = unclaimed * (taps[tap] == y)
            np.subtract(unclaimed, share, out=unclaimed)
            return share

        return _add_up(claim, g, down, across)

    return y, pullback


@operation
def _average_pool(x: Array, down: Sweep, across: Sweep) -> tuple:
    taps = _taps(_padded(x, down, across, 0), down, across)
    count = len(taps)

    def pullback(g: Array) -> Array:
        share = g / count
        return _add_up(lambda tap: share, g, down, across)

    return functools.reduce(np.add, taps) / count, pullback


def _padded(x: Array, down: Sweep, across: Sweep, fill: float) -> Array:
    return pad(x, down, across, HWNC, fill) if down.padding or across.padding else x


def _taps(padded: Array, down: Sweep, across: Sweep) -> list[Array]:
    """For each place in the window, a view of the entries that it meets."""
    places = itertools.product(range(down.kernel), range(across.kernel))
    return [padded[:, :, down.under(u), across.under(v)] for u, v in places]


def _add_up(share_of: Callable[[int], Array], g: Array, down: Sweep, across: Sweep) -> Array:
    """The input's gradient, from the share of g that goes to each place in the window."""
    padded = blank(g, (*g.shape[:2], down.padded, across.padded), HWNC)
    for tap, entries in enumerate(_taps(padded, down, across)):
        entries += share_of(tap)
    return padded[:, :, down.inside, across.inside]
