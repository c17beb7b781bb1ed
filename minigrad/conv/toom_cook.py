"""Convolution with fewer multiplications, by the method of Toom and Cook.

Convolving is multiplying polynomials, and a product of degree n − 1 is fixed by its values at n points.
So m outputs of an r-tap filter take n = m + r − 1 multiplications instead of m·r:

    y = A·[(G·w) ⊙ (B·x)]

G evaluates the filter at the points, and B and A are the transposes of interpolation and evaluation.
Images use this along both axes. With channels, each ⊙ becomes a matrix product that dwarfs the transforms.
(Lavin and Gray 2016, "Fast Algorithms for Convolutional Neural Networks", after Winograd 1980.)
"""

import functools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from minigrad.arrays import Array
from minigrad.conv.blocked import blocked_matmul
from minigrad.conv.method import CALL_COST, HWNC, MOVE_COST, WEIGHT_COST, Method
from minigrad.conv.windows import Sweep, in_order
from minigrad.device import array_module, beside, device_of
from minigrad.panels import as_panels, times_panels
from minigrad.threads import LEAST_COST, on_spare_cores

POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)  # and ∞. More points would cost float32 too many digits.
_CACHED_NUMBERS = 300_000  # about what a core's own cache holds


class Transforms(NamedTuple):
    """The matrices B, G and A."""

    input: Array
    kernel: Array
    output: Array


def tile_transforms(outputs: int, taps: int) -> Transforms:
    """The matrices for one tile: `outputs` results of a filter with `taps` taps."""
    if taps == 1:
        return Transforms(np.eye(outputs), np.ones((outputs, 1)), np.eye(outputs))
    count = outputs + taps - 1

    def evaluate(coefficients: int) -> np.ndarray:
        at_infinity = np.eye(coefficients)[-1]  # the leading coefficient
        return np.vstack([np.vander(POINTS[: count - 1], coefficients, increasing=True), at_infinity])

    return Transforms(np.linalg.inv(evaluate(count)).T, evaluate(taps), evaluate(outputs).T)


def strided_transforms(outputs: int, taps: int, stride: int) -> Transforms:
    """With a stride, every stride-th tap meets every stride-th input. That is a sum of filters of stride 1."""
    inputs, kernel = np.eye(stride * (outputs - 1) + taps), np.eye(taps)
    phases = [(tile_transforms(outputs, len(kernel[p::stride])), p) for p in range(min(stride, taps))]
    return Transforms(
        np.vstack([tile.input @ inputs[p::stride][: len(tile.input)] for tile, p in phases]),
        np.vstack([tile.kernel @ kernel[p::stride] for tile, p in phases]),
        np.hstack([tile.output for tile, _ in phases]),
    )


@dataclass(frozen=True)
class Tiling:
    """One axis of a convolution, cut into tiles of `size` outputs."""

    sweep: Sweep
    size: int

    @functools.cached_property
    def tiles(self) -> int:
        return math.ceil(self.sweep.outputs / self.size)

    @functools.cached_property
    def points(self) -> int:
        return (self.size - 1) * min(self.sweep.stride, self.sweep.kernel) + self.sweep.kernel

    @functools.cached_property
    def products(self) -> int:
        return self.points * self.tiles

    def transforms(self) -> Transforms:
        """B, G and A for the whole axis, with the products ordered by (point, tile).

        The padding and the overlap of tiles are part of these matrices, so no image has to be copied.
        """
        tile = strided_transforms(self.size, self.sweep.kernel, self.sweep.stride)
        starts = np.arange(self.tiles) * self.size * self.sweep.stride - self.sweep.padding
        reads = (np.arange(tile.input.shape[1])[:, None] + starts)[:, :, None] == np.arange(self.sweep.length)
        b = np.einsum("pq,qtx->ptx", tile.input, reads).reshape(self.products, -1)
        a = np.einsum("yp,st->sypt", tile.output, np.eye(self.tiles)).reshape(-1, self.products)
        return Transforms(b, tile.kernel, a[: self.sweep.outputs])


def tilings(sweep: Sweep) -> list[Tiling]:
    """Every tiling that the points suffice for."""
    largest = min(sweep.outputs, len(POINTS) + 2 - math.ceil(sweep.kernel / sweep.stride))
    return [Tiling(sweep, size) for size in range(1, largest + 1)]


@dataclass(frozen=True, eq=False)
class ToomCook(Method):
    """One product for each pair of points: (tiles · batch, channels) @ (channels, filters)."""

    rows: Tiling
    columns: Tiling
    _prepared: dict[tuple, list[Transforms]] = field(default_factory=dict, repr=False)

    def cost(self, batch: int) -> float:
        rows, columns = self.rows.products, self.columns.products

        def transform(height: int, width: int) -> float:
            multiplications = columns * height * (width + rows)
            return 1.2 * multiplications + MOVE_COST * columns * (height + rows)  # thin products run slower

        each_input = (
            self.channels * transform(self.down.length, self.across.length)
            + self.filters * transform(self.down.outputs, self.across.outputs)
            + rows * columns * self.channels * self.filters
        )
        points = self.rows.points * self.columns.points
        return batch * each_input + points * (WEIGHT_COST * self.channels * self.filters + CALL_COST)

    def _load(self, like: Array, batch: int) -> float:
        """A quick `cost`, for sharing work among cores. A GPU shares it by itself."""
        rows = self.rows.tiles * self.columns.tiles * batch + WEIGHT_COST
        points = self.rows.points * self.columns.points
        return points * rows * self.channels * self.filters if device_of(like) == "cpu" else 0

    def _matrices(self, like: Array, transposed: bool = False) -> list[Transforms]:
        """The transforms down and across, in the precision and on the device of `like`."""
        key = type(like), like.dtype, transposed
        if key not in self._prepared:
            self._prepared[key] = [
                Transforms(*(beside(m.T.copy() if transposed else m, like) for m in tiling.transforms()))
                for tiling in (self.rows, self.columns)
            ]
        return self._prepared[key]

    def prepare(self, weight: Array) -> Array:
        down, across = self._matrices(weight)
        taps = as_panels(weight.transpose(2, 3, 1, 0))  # (u, v, panel, C, F)
        kernel = array_module(weight).empty((self.columns.points, self.rows.points, *taps.shape[2:]), weight.dtype)

        def fill(panels: range) -> None:
            for p in panels:
                columns = self._across(across.kernel, taps[:, :, p].copy())
                blocked_matmul(down.kernel, columns, out=kernel[:, :, p].reshape(*kernel.shape[:2], -1))

        on_spare_cores(fill, range(taps.shape[2]), 4 * MOVE_COST * kernel.size, awaited=True)
        return kernel.reshape(-1, *taps.shape[2:])

    def prepare_backward(self, weight: Array) -> Array:
        return self.prepare(weight.swapaxes(0, 1))

    def forward(self, x: Array, kernel: Array) -> Array:
        down, across = self._matrices(x)
        return self._through(down.input, across.input, in_order(x, HWNC), kernel, down.output, across.output)

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        """The same computation backwards, with every matrix transposed."""
        down, across = self._matrices(g, transposed=True)
        return self._through(down.output, across.output, g, kernel_backward, down.input, across.input).transpose(HWNC)

    def weight_gradient(self, x: Array, g: Array) -> Array:
        down, across = self._matrices(x)
        inputs = self._to_points(down.input, across.input, in_order(x, HWNC))
        down, across = self._matrices(x, transposed=True)
        pulls = self._to_points(down.output, across.output, g).swapaxes(1, 2)
        gradient = array_module(g).empty((self.filters, self.channels, self.down.kernel, self.across.kernel), g.dtype)
        # For a few filters at a time, a large gradient at the points never leaves the cache.
        is_large = device_of(g) == "cpu" and len(inputs) * self.channels * self.filters > 10 * _CACHED_NUMBERS
        step = 48 if is_large else self.filters
        for f in range(0, self.filters, step):
            gradient[f : f + step] = self._to_taps(pulls[:, f : f + step] @ inputs)
        return gradient

    def _to_taps(self, products: Array) -> Array:
        """The transpose of `prepare`: from (points, F, C) to (F, C, u, v)."""
        down, across = self._matrices(products, transposed=True)
        rows = blocked_matmul(down.kernel, products.reshape(self.columns.points, self.rows.points, -1))
        taps = blocked_matmul(across.kernel, rows.swapaxes(0, 1))
        return taps.reshape(*taps.shape[:2], -1, self.channels).transpose(2, 3, 0, 1)

    def _across(self, across: Array, image: Array) -> Array:
        """Transform each row: from (H, W, N, C) to (point across, H, tile across · N · C)."""
        rows = blocked_matmul(across, image.reshape(*image.shape[:2], -1))
        return rows.reshape(len(image), self.columns.points, -1).swapaxes(0, 1)

    def _down(self, down: Array, columns: Array, channels: int) -> Array:
        """Then each column, which gives one (tiles · N, C) matrix for each pair of points."""
        return blocked_matmul(down, columns).reshape(len(columns) * self.rows.points, -1, channels)

    def _to_points(self, down: Array, across: Array, image: Array) -> Array:
        return self._down(down, self._across(across, image), image.shape[3])

    def _through(
        self, down: Array, across: Array, image: Array, kernel: Array, back_down: Array, back_across: Array
    ) -> Array:
        """Transform the image to the points, multiply by the kernel there, and transform back."""
        columns, channels, filters = self._across(across, image), image.shape[3], kernel.shape[1] * kernel.shape[3]
        width, points = self.columns.tiles * image.shape[2], self.rows.points
        rows = array_module(image).empty((len(back_down), len(columns), width * filters), image.dtype)
        # The values at the points are the largest arrays. A few columns at a time, they never leave the cache.
        each = self.rows.products * width * (channels + filters)
        on_cpu, cost = device_of(image) == "cpu", self._load(image, image.shape[2])
        step = max(1, _CACHED_NUMBERS // each) if on_cpu else len(columns)
        step = min(step, math.ceil(len(columns) / 2)) if cost > 2 * LEAST_COST else step

        def fill(starts: range) -> None:
            for a in starts:
                values = self._down(down, columns[a : a + step], channels)
                products = times_panels(values, kernel[a * points : (a + step) * points])
                products = products.reshape(-1, self.rows.products, width * filters)
                blocked_matmul(back_down, products, out=rows[:, a : a + step].swapaxes(0, 1))

        on_spare_cores(fill, range(0, len(columns), step), cost)
        result = blocked_matmul(back_across, rows.reshape(len(rows), self.columns.products, -1))
        return result.reshape(*result.shape[:2], -1, filters)
