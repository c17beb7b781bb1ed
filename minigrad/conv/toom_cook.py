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
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from minigrad.arrays import Array
from minigrad.conv.method import HWNC, MOVE_COST, Method
from minigrad.conv.separable import gather, spread
from minigrad.conv.windows import Sweep, in_order
from minigrad.device import beside

POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)  # and ∞. More points would cost float32 too many digits.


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


@dataclass(frozen=True)
class Tiling:
    """One axis of a convolution, cut into tiles of `size` outputs.

    With stride s, the taps p, p + s, p + 2s, ... meet only every s-th input. Each such phase p is a short
    filter of stride 1, and the phases' results add up.
    """

    sweep: Sweep
    size: int

    @property
    def tiles(self) -> int:
        return math.ceil(self.sweep.outputs / self.size)

    @property
    def phases(self) -> list[range]:
        return [
            range(p, self.sweep.kernel, self.sweep.stride) for p in range(min(self.sweep.stride, self.sweep.kernel))
        ]

    @functools.cached_property
    def points(self) -> int:
        return sum(self.size + len(taps) - 1 for taps in self.phases)

    @property
    def products(self) -> int:
        return self.points * self.tiles

    def transforms(self) -> Transforms:
        """B, G and A for the whole axis, with the products ordered by (point, tile).

        Padding, stride and the overlap of tiles are all in these matrices, so no image is ever copied.
        """
        sweep = self.sweep
        tile = [tile_transforms(self.size, len(taps)) for taps in self.phases]
        offsets = np.concatenate([p + sweep.stride * np.arange(len(t.input)) for p, t in enumerate(tile)])
        starts = np.arange(self.tiles) * self.size * sweep.stride - sweep.padding
        reads = (offsets[:, None] + starts)[:, :, None] == np.arange(sweep.length)
        b = np.einsum("pq,qtx->ptx", block_diag(*(t.input for t in tile)), reads)
        g = np.vstack([t.kernel @ np.eye(sweep.kernel)[taps] for t, taps in zip(tile, self.phases, strict=True)])
        a = np.einsum("yp,st->sypt", np.hstack([t.output for t in tile]), np.eye(self.tiles))
        return Transforms(b.reshape(self.products, -1), g, a.reshape(-1, self.products)[: sweep.outputs])


def tilings(sweep: Sweep) -> Iterator[Tiling]:
    """Every tiling that the points suffice for."""
    longest_phase = math.ceil(sweep.kernel / sweep.stride)
    for size in range(1, min(sweep.outputs, len(POINTS) + 2 - longest_phase) + 1):
        yield Tiling(sweep, size)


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
            return 1.3 * multiplications + MOVE_COST * columns * (height + rows)  # thin products run slower

        each_input = (
            self.channels * transform(self.down.length, self.across.length)
            + self.filters * transform(self.down.outputs, self.across.outputs)
            + rows * columns * self.channels * self.filters
        )
        return batch * each_input + MOVE_COST * self.rows.points * self.columns.points * self.channels * self.filters

    def _matrices(self, like: Array, transposed: bool = False) -> list[Transforms]:
        """The transforms down and across, in the precision and on the device of `like`."""
        key = type(like), like.dtype, transposed
        if key not in self._prepared:
            self._prepared[key] = [
                Transforms(*(beside(m.T.copy() if transposed else m, like) for m in tiling.transforms()))
                for tiling in (self.rows, self.columns)
            ]
        return self._prepared[key]

    def _by_point(self, values: Array, channels: int) -> Array:
        return values.reshape(self.columns.points * self.rows.points, -1, channels)

    def _by_row(self, product: Array) -> Array:
        return product.reshape(self.columns.points, self.rows.products, -1)

    def encode(self, x: Array) -> Array:
        down, across = self._matrices(x)
        image = in_order(x, HWNC).reshape(*x.shape[2:], -1)
        return self._by_point(spread(down.input, across.input, image, self.columns.points), self.channels)

    def encode_transposed(self, g: Array) -> Array:
        down, across = self._matrices(g, transposed=True)
        image = gather(down.input, across.input, self._by_row(g))
        return image.reshape(*image.shape[:2], -1, self.channels).transpose(HWNC)

    def encode_kernel(self, weight: Array) -> Array:
        down, across = self._matrices(weight)
        taps = in_order(weight, (2, 3, 1, 0)).reshape(*weight.shape[2:], -1)
        return self._by_point(spread(down.kernel, across.kernel, taps, self.columns.points), self.filters)

    def encode_kernel_transposed(self, g: Array) -> Array:
        down, across = self._matrices(g, transposed=True)
        taps = gather(down.kernel, across.kernel, g.reshape(self.columns.points, self.rows.points, -1))
        return super().encode_kernel_transposed(taps)

    def decode(self, product: Array) -> Array:
        down, across = self._matrices(product)
        return super().decode(gather(down.output, across.output, self._by_row(product)))

    def decode_transposed(self, g: Array) -> Array:
        down, across = self._matrices(g, transposed=True)
        image = g.reshape(*g.shape[:2], -1)
        return self._by_point(spread(down.output, across.output, image, self.columns.points), self.filters)
