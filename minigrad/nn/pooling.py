"""Pooling: one number for each window of each channel. A window is pooled along its rows, and then down."""

import functools

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import Tensor, operation
from minigrad.conv.method import HWNC
from minigrad.conv.windows import Pair, Sweep, blank, pair, sweeps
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
        down, across = self._sweeps(x)
        pool = _largest_with_gradient if isinstance(x, Tensor) else _largest
        return pool(pool(x, 3, across), 2, down)


class AvgPool2d(_Pool):
    """The mean of each window. Padding counts as zeros."""

    def forward(self, x: Array) -> Array:
        down, across = self._sweeps(x)
        return _total(_total(x, 3, across), 2, down) / (down.kernel * across.kernel)


class GlobalAvgPool2d(Module):
    """The mean of each channel, as (batch, channels). (Lin, Chen and Yan 2014, "Network in Network".)"""

    treats_inputs_separately = True

    def forward(self, x: Array) -> Array:
        sweeps(x.shape, kernel=1, stride=1, padding=0)  # checks the shape
        return _channel_means(x)


@operation
def _channel_means(x: Array) -> tuple:
    shape = x.shape

    def pullback(g: Array) -> Array:
        gradient = blank(g, shape, HWNC)
        gradient[...] = g[:, :, None, None] / (shape[2] * shape[3])
        return gradient

    return x.mean((2, 3)), pullback


def _largest(x: Array, axis: int, sweep: Sweep, leads: list[Array] | None = None) -> Array:
    """The maximum of each window along one axis. `leads` gets, for each tap, where it beat all taps before it."""
    y = blank(x, _pooled_shape(x, axis, sweep), HWNC, -np.inf)
    for outputs, inputs in _taps(axis, sweep):
        if leads is not None:
            leads.append(x[inputs] > y[outputs])
        np.maximum(y[outputs], x[inputs], out=y[outputs])
    return y


@operation
def _largest_with_gradient(x: Array, axis: int, sweep: Sweep) -> tuple:
    shape, leads = x.shape, list[Array]()

    def pullback(g: Array) -> Array:
        gradient, unclaimed = blank(g, shape, HWNC), g.copy("K")
        for (outputs, inputs), lead in zip(_taps(axis, sweep)[::-1], leads[::-1], strict=True):
            share = unclaimed[outputs] * lead
            unclaimed[outputs] -= share
            gradient[inputs] += share
        return gradient

    return _largest(x, axis, sweep, leads), pullback


@operation
def _total(x: Array, axis: int, sweep: Sweep) -> tuple:
    """The sum of each window along one axis."""
    shape, y = x.shape, blank(x, _pooled_shape(x, axis, sweep), HWNC)
    for outputs, inputs in _taps(axis, sweep):
        y[outputs] += x[inputs]

    def pullback(g: Array) -> Array:
        gradient = blank(g, shape, HWNC)
        for outputs, inputs in _taps(axis, sweep):
            gradient[inputs] += g[outputs]
        return gradient

    return y, pullback


def _pooled_shape(x: Array, axis: int, sweep: Sweep) -> tuple[int, ...]:
    return *x.shape[:axis], sweep.outputs, *x.shape[axis + 1 :]


@functools.lru_cache(maxsize=512)
def _taps(axis: int, sweep: Sweep) -> list[tuple[tuple, tuple]]:
    """For each place in the window, an index of the outputs for which it meets the input, and of those inputs."""
    before = (slice(None),) * axis
    return [((*before, outputs), (*before, inputs)) for outputs, inputs in map(sweep.meetings, range(sweep.kernel))]
