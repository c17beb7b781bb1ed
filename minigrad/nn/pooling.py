"""Pooling: one number for each window of each channel. A window is pooled along its rows, and then down."""

import functools

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import Pullback, Tensor, operation
from minigrad.conv.method import HWNC
from minigrad.conv.windows import Pair, Sweep, blank, pair, sweeps
from minigrad.nn.module import Module

_known_sweeps = functools.lru_cache(maxsize=512)(sweeps)


class _Pool(Module):
    treats_inputs_separately = True

    def __init__(self, kernel_size: Pair, stride: Pair | None = None, padding: Pair = 0) -> None:
        self.kernel_size = pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else pair("stride", stride)
        self.padding = pair("padding", padding, at_least=0)
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"expected padding of at most half the kernel {self.kernel_size}, got {self.padding}")

    def _sweeps(self, x: Array) -> tuple[Sweep, Sweep]:
        return _known_sweeps(x.shape, self.kernel_size, self.stride, self.padding)


class MaxPool2d(_Pool):
    """The largest entry of each window. Of tied entries, the first gets the gradient, as in PyTorch."""

    def forward(self, x: Array) -> Array:
        down, across = self._sweeps(x)
        if isinstance(x, Tensor):
            return _max_pool(x, down=down, across=across)
        return _largest(_largest(x, 3, across), 2, down)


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
        gradient = blank(g, shape, HWNC, None)
        gradient[...] = g[:, :, None, None] / (shape[2] * shape[3])
        return gradient

    return x.mean((2, 3)), pullback


def _largest(x: Array, axis: int, sweep: Sweep) -> Array:
    """The maximum of each window along one axis."""
    return _combine(np.maximum, -np.inf, x, axis, sweep)


@operation
def _max_pool(x: Array, *, down: Sweep, across: Sweep) -> tuple:
    rows = _largest(x, 3, across)
    y = _largest(rows, 2, down)
    to_x, to_rows = _to_first_largest(x, rows, 3, across), _to_first_largest(rows, y, 2, down)
    return y, lambda g: to_x(to_rows(g))


def _to_first_largest(x: Array, y: Array, axis: int, sweep: Sweep) -> Pullback:
    """The pullback of y = _largest(x). It holds masks, which are smaller than x."""
    *taps, (last_outputs, _) = _taps(axis, sweep)
    unclaimed, claims = np.ones_like(y, bool), []
    for outputs, inputs in taps:
        claims.append((x[inputs] == y[outputs]) & unclaimed[outputs])
        unclaimed[outputs] ^= claims[-1]
    return functools.partial(_hand_back, [*claims, unclaimed[last_outputs]], x.shape, axis, sweep)


@operation
def _total(x: Array, axis: int, sweep: Sweep) -> tuple:
    """The sum of each window along one axis."""
    claims = [True] * sweep.kernel  # every tap gets the whole gradient
    return _combine(np.add, 0, x, axis, sweep), functools.partial(_hand_back, claims, x.shape, axis, sweep)


def _combine(combine: np.ufunc, neutral: float, x: Array, axis: int, sweep: Sweep) -> Array:
    taps = _taps(axis, sweep)
    if sweep.padding or sweep.kernel == 1:
        y = blank(x, (*x.shape[:axis], sweep.outputs, *x.shape[axis + 1 :]), HWNC, neutral)
    else:  # every tap meets every window, so the first two can start
        y, taps = combine(x[taps[0][1]], x[taps[1][1]]), taps[2:]
    for outputs, inputs in taps:
        combine(y[outputs], x[inputs], out=y[outputs])
    return y


def _hand_back(claims: list[Array], shape: tuple[int, ...], axis: int, sweep: Sweep, g: Array) -> Array:
    """The input's gradient: each tap gets g where it has a claim."""
    is_tiled = sweep.kernel >= sweep.stride and sweep.outputs * sweep.stride - sweep.padding >= sweep.length
    gradient = blank(g, shape, HWNC, None if is_tiled else 0)
    for tap, ((outputs, inputs), claim) in enumerate(zip(_taps(axis, sweep), claims, strict=True)):
        if tap < sweep.stride:  # no earlier tap has met these inputs
            np.multiply(g[outputs], claim, out=gradient[inputs])
        else:
            gradient[inputs] += g[outputs] * claim
    return gradient


@functools.lru_cache(maxsize=512)
def _taps(axis: int, sweep: Sweep) -> list[tuple[tuple, tuple]]:
    """For each place in the window, an index of the outputs for which it meets the input, and of those inputs."""
    before = (slice(None),) * axis
    return [((*before, outputs), (*before, inputs)) for outputs, inputs in map(sweep.meetings, range(sweep.kernel))]
