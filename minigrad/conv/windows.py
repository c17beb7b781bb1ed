"""Sliding windows along one axis: the geometry that convolution and pooling share."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.arrays import Array
from minigrad.checks import whole_number
from minigrad.device import array_module

Pair = int | tuple[int, int]


@dataclass(frozen=True)
class Sweep:
    """A kernel moving along an axis of `length` entries, with `padding` more at each end."""

    length: int
    kernel: int
    stride: int
    padding: int

    @functools.cached_property
    def outputs(self) -> int:
        return (self.length + 2 * self.padding - self.kernel) // self.stride + 1

    @functools.cached_property
    def padded(self) -> int:
        return self.length + 2 * self.padding

    @functools.cached_property
    def inside(self) -> slice:
        """Where the input lies on the padded axis."""
        return slice(self.padding, self.padding + self.length)

    def under(self, tap: int) -> slice:
        """The entries of the padded axis that one tap of the kernel meets, one for each output."""
        return slice(tap, tap + self.stride * (self.outputs - 1) + 1, self.stride)

    def meetings(self, tap: int) -> tuple[slice, slice]:
        """The outputs for which one tap meets the input and not its padding, and the entries that it meets."""
        first = max(0, -((tap - self.padding) // self.stride))
        count = max(0, min(self.outputs, (self.length - 1 + self.padding - tap) // self.stride + 1) - first)
        start = first * self.stride + tap - self.padding
        return slice(first, first + count), slice(start, start + count * self.stride, self.stride)


def pair(name: str, value: Any, at_least: int = 1) -> tuple[int, int]:
    """(height, width) from one number or two."""
    values = value if isinstance(value, tuple | list) else (value, value)
    if len(values) != 2:
        raise ValueError(f"expected {name} to be one number or two, got {value!r}")
    return whole_number(name, values[0], at_least), whole_number(name, values[1], at_least)


def sweeps(shape: tuple[int, ...], kernel: Pair, stride: Pair, padding: Pair) -> tuple[Sweep, Sweep]:
    """The sweeps down and across a batch of images, if the kernel fits."""
    if len(shape) != 4:
        raise ValueError(f"expected images of shape (batch, channels, height, width), got shape {shape}")
    settings = pair("kernel_size", kernel), pair("stride", stride), pair("padding", padding, at_least=0)
    down, across = map(Sweep, shape[2:], *settings)
    if down.outputs < 1 or across.outputs < 1:
        raise ValueError(
            f"expected images at least as large as the {down.kernel}×{across.kernel} kernel, "
            f"got size {down.padded}×{across.padded} with padding"
        )
    return down, across


def blank(like: Array, shape: tuple[int, ...], order: tuple[int, ...], fill: float | None = 0) -> Array:
    """An array of this shape whose axes lie in memory in `order`, the outermost first. None leaves it unfilled."""
    memory = array_module(like).empty([shape[axis] for axis in order], like.dtype)
    if fill is not None:
        memory.fill(fill)
    return memory.transpose(_inverse(order))


@functools.cache
def _inverse(order: tuple[int, ...]) -> list[int]:
    return np.argsort(order).tolist()


def in_order(x: Array, order: tuple[int, ...]) -> Array:
    """x with its axes permuted and contiguous. It is copied only if it is not laid out so already."""
    return array_module(x).ascontiguousarray(x.transpose(order))


def pad(x: Array, down: Sweep, across: Sweep, order: tuple[int, ...], fill: float = 0) -> Array:
    """The images x with their padding, laid out in memory in `order`."""
    padded = blank(x, (*x.shape[:2], down.padded, across.padded), order, fill)
    padded[:, :, down.inside, across.inside] = x
    return padded


def taps(padded: Array, down: Sweep, across: Sweep) -> list[Array]:
    """For each place in the window, a view of the entries of padded images that it meets."""
    return [padded[:, :, down.under(u), across.under(v)] for u, v in np.ndindex(down.kernel, across.kernel)]


def windows(x: Array, axis: int, sweep: Sweep) -> Array:
    """A view of x in which the padded `axis` is replaced by two: (output, tap)."""
    step = x.strides[axis]
    shape = (*x.shape[:axis], sweep.outputs, sweep.kernel, *x.shape[axis + 1 :])
    strides = (*x.strides[:axis], step * sweep.stride, step, *x.strides[axis + 1 :])
    if isinstance(x, np.ndarray) and x.flags.c_contiguous:
        return np.ndarray(shape, x.dtype, x, 0, strides)  # ten times as fast
    return array_module(x).lib.stride_tricks.as_strided(x, shape, strides)


def add_windows(parts: Array, axis: int, sweep: Sweep, into: Array) -> Array:
    """The transpose of `windows`: add each window back to where it was read from."""
    before = (slice(None),) * axis
    for tap in range(sweep.kernel):
        target = into[(*before, sweep.under(tap))]
        np.add(target, parts[(*before, slice(None), tap)], out=target)
    return into
