"""Linear functions of a layer's values, and how they pass backwards through its linear map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minigrad.arrays import Array
from minigrad.conv.fast import Shape, cheapest_method
from minigrad.conv.method import HWNC
from minigrad.conv.windows import blank, in_order, sweeps, taps
from minigrad.device import array_module
from minigrad.frozen import remembered

Pair = tuple[int, int]
_OUTSIDE = -(2**60)


@dataclass(frozen=True)
class Forms:
    """The functions z ↦ ⟨a, z⟩, one for each row a of `coefficients`. Each speaks of the input `owner` of a batch.

    A unit of a convolutional layer sees only a window of the layers below. Its form then holds that window alone,
    with the top left `corner` (row, column), which may lie in the padding.
    """

    coefficients: Array
    owner: Array
    corner: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, part: slice) -> "Forms":
        corner = self.corner and (self.corner[0][part], self.corner[1][part])
        return Forms(self.coefficients[part], self.owner[part], corner)

    def having(self, coefficients: Array) -> "Forms":
        return replace(self, coefficients=coefficients)

    def reader(self, shape: Shape) -> Callable[["Table"], Array]:
        """A function that lines up a table of this shape with the coefficients. Outside the image it reads 0."""
        if len(shape) != 4:
            return lambda table: table.values[self.owner]
        if self.corner is None:
            return lambda table: table.image.take(self.owner, axis=2).transpose(HWNC)
        count, _, height, width = shape
        xp, (top, left) = array_module(self.owner), self.corner
        rows = xp.arange(self.coefficients.shape[2])[:, None, None] + top
        columns = xp.arange(self.coefficients.shape[3])[:, None] + left
        down = np.where((rows >= 0) & (rows < height), rows * width * count + self.owner + 1, _OUTSIDE)
        across = np.where((columns >= 0) & (columns < width), columns * count, _OUTSIDE)
        pixel = np.maximum(down + across, 0)
        return lambda table: table.pixels.take(pixel, axis=0).transpose(HWNC)

    def through_convolution(self, weight: Array, stride: Pair, padding: Pair, image: Shape) -> "Forms":
        """a ← Wᵀ·a, which is the convolution's input gradient."""
        size, padded, corner = self._below(weight.shape[2:], stride, padding, image)
        method = cheapest_method((len(self), weight.shape[1], *size), weight.shape, stride, padded)
        kernel = remembered(weight, (method, "backward"), lambda: method.prepare_backward(weight))
        return Forms(method.input_gradient(in_order(self.coefficients, HWNC), kernel), self.owner, corner)

    def through_pooling(
        self, share: Callable[[int], Array], kernel: Pair, stride: Pair, padding: Pair, image: Shape
    ) -> "Forms":
        """Hand share(k) of the coefficients to the k-th place in each pooling window."""
        size, padded, corner = self._below(kernel, stride, padding, image)
        down, across = sweeps((1, 1, *size), kernel, stride, padded)
        below = blank(self.coefficients, (*self.coefficients.shape[:2], down.padded, across.padded), HWNC)
        for place, entries in enumerate(taps(below, down, across)):
            entries += share(place)
        return Forms(below[:, :, down.inside, across.inside], self.owner, corner)

    def _below(self, kernel: Shape, stride: Pair, padding: Pair, image: Shape) -> tuple:
        """The size, padding and corner of what the forms see one layer down."""
        if self.corner is None:
            return image[2:], padding, None
        size = [(n - 1) * s + k for n, s, k in zip(self.coefficients.shape[2:], stride, kernel, strict=True)]
        return size, (0, 0), tuple(c * s - p for c, s, p in zip(self.corner, stride, padding, strict=True))


@dataclass(frozen=True)
class Table:
    """A value for each unit of a layer, and each input."""

    values: Array

    @cached_property
    def image(self) -> Array:
        return in_order(self.values, HWNC)

    @cached_property
    def pixels(self) -> Array:
        """A row of zeros, then a row of channels for each (row, column, input)."""
        pixels = self.image.reshape(-1, self.values.shape[1])
        return np.concatenate([np.zeros_like(pixels[:1]), pixels])


def dot(a: Array, b: Array) -> Array:
    """⟨a, b⟩ for each row, without changing how either lies in memory."""
    axes = "abcdefgh"[: a.ndim - 1]
    return np.einsum(f"r{axes},r{axes}->r", a, b)
