"""Toom-Cook for large images, one band of tiles at a time.

A matrix for a whole axis is mostly zeros once the axis is long. Here each tile meets its own small matrices, and a
band stays in the cache from its first transform to its last. The tiles, and so the rounding errors, are the same.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from minigrad.arrays import Array
from minigrad.conv.blocked import blocked_matmul
from minigrad.conv.method import CALL_COST, HWNC, MOVE_COST, STEP_COST, WEIGHT_COST
from minigrad.conv.toom_cook import Tiling, ToomCook, Transforms, tile_transforms
from minigrad.conv.windows import Sweep, in_order, windows
from minigrad.device import array_module, beside
from minigrad.panels import times_panels
from minigrad.threads import on_spare_cores

_CACHED_NUMBERS = 350_000


@dataclass(frozen=True, eq=False)
class Bands(ToomCook):
    """For stride 1, and less padding than the kernel is long."""

    def cost(self, batch: int) -> float:
        return (self._forward_cost(batch) + self._mirror._forward_cost(batch)) / 2

    def _forward_cost(self, batch: int) -> float:
        rows, columns = self.rows.products, self.columns.products
        moved = self.channels * rows * (self.across.length + columns)
        moved += self.filters * rows * (self.across.outputs + columns)
        transforms = (MOVE_COST + self.rows.points + self.columns.points) * moved
        each_input = transforms + rows * columns * self.channels * self.filters
        kernel = self.rows.points * self.columns.points * self.channels * self.filters
        calls = 2 * rows * self.columns.tiles
        return batch * each_input + self.rows.tiles * (WEIGHT_COST * kernel + 5 * STEP_COST) + CALL_COST * calls

    def prepare_backward(self, weight: Array) -> Array:
        return self._mirror.prepare(weight[:, :, ::-1, ::-1].swapaxes(0, 1))

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        """The convolution of g with the kernel turned by 180°."""
        return self._mirror.forward(g.transpose(HWNC), kernel_backward).transpose(HWNC)

    def forward(self, x: Array, kernel: Array) -> Array:
        y = array_module(x).empty((self.down.outputs, self.across.outputs, len(x), self.filters), x.dtype)
        work = functools.partial(self._fill, y, in_order(x, HWNC), kernel)
        on_spare_cores(work, range(self.rows.tiles), self._load(x, len(x)))
        return y

    def _fill(self, y: Array, image: Array, kernel: Array, bands: range) -> None:
        xp, (down, across) = array_module(y), self._tile_matrices(y)
        rows, columns, batch = self.rows, self.columns, y.shape[2]
        reader = _Reader(image, self._input_tiles, down.input)
        band = xp.empty((rows.points, columns.tiles, columns.size, batch * self.filters), y.dtype)
        # A few points at a time, the largest arrays never leave the cache.
        step = min(rows.points, max(1, _CACHED_NUMBERS // (columns.products * batch * (self.channels + self.filters))))
        values = xp.empty((columns.points, step, columns.tiles * batch, self.channels), y.dtype)
        products = xp.empty((*values.shape[:3], self.filters), y.dtype)
        kernel = kernel.reshape(columns.points, rows.points, *kernel.shape[1:])
        for number in bands:
            tiles = reader.tiles_of(number)
            for a in range(0, rows.points, step):
                some, used = slice(a, a + step), slice(rows.points - a)
                np.matmul(across.input, tiles[some], out=self._by_tile(values[:, used]))
                times_panels(values[:, used], kernel[:, some], out=products[:, used])
                np.matmul(across.output, self._by_tile(products[:, used]), out=band[some])
            result = y[number * rows.size : (number + 1) * rows.size].reshape(1, -1, y[0].size)
            blocked_matmul(down.output[: result.shape[1]], band.reshape(1, rows.points, -1)[..., : y[0].size], result)

    def weight_gradient(self, x: Array, g: Array) -> Array:
        down, across = self._tile_matrices(x)
        inputs = _Reader(in_order(x, HWNC), self._input_tiles, down.input)
        outputs = _Reader(
            g, [Sweep(t.tiles * t.size, t.size, t.size, 0) for t in (self.rows, self.columns)], down.output.T.copy()
        )
        shape = self.columns.points, self.rows.points, self.columns.tiles * len(x)
        values, pulls = (array_module(g).empty((*shape, count), g.dtype) for count in (self.channels, self.filters))
        products = 0
        for number in range(self.rows.tiles):
            np.matmul(across.input, inputs.tiles_of(number), out=self._by_tile(values))
            np.matmul(across.output.T.copy(), outputs.tiles_of(number), out=self._by_tile(pulls))
            products += pulls.swapaxes(2, 3) @ values
        return self._to_taps(products)

    def _by_tile(self, values: Array) -> Array:
        """A view of (point across, point down, tile · N, C) as (point down, tile, point across, N · C)."""
        return values.reshape(*values.shape[:2], self.columns.tiles, -1).transpose(1, 2, 0, 3)

    @functools.cached_property
    def _mirror(self) -> "Bands":
        down, across = (Sweep(s.outputs, s.kernel, 1, s.kernel - 1 - s.padding) for s in (self.down, self.across))
        tilings = replace(self.rows, sweep=down), replace(self.columns, sweep=across)
        return Bands(down, across, self.filters, self.channels, *tilings)

    @functools.cached_property
    def _input_tiles(self) -> list[Sweep]:
        def of(tiling: Tiling) -> Sweep:
            length = (tiling.tiles - 1) * tiling.size + tiling.points - 2 * tiling.sweep.padding
            return Sweep(length, tiling.points, tiling.size, tiling.sweep.padding)

        return [of(self.rows), of(self.columns)]

    def _tile_matrices(self, like: Array) -> list[Transforms]:
        key = type(like), like.dtype, "tile"
        if key not in self._prepared:
            tiles = (tile_transforms(tiling.size, tiling.sweep.kernel) for tiling in (self.rows, self.columns))
            self._prepared[key] = [Transforms(*(beside(m.copy(), like) for m in tile)) for tile in tiles]
        return self._prepared[key]


class _Reader:
    """Transforms the columns of an (H, W, N, C) image, band by band. The sweeps give tiles, which may overhang it."""

    def __init__(self, image: Array, sweeps: list[Sweep], down: Array) -> None:
        self.rows, self.down, self.image = sweeps[0], down, image.reshape(1, len(image), -1)
        padded = array_module(image).zeros((len(down), sweeps[1].padded, image[0, 0].size), image.dtype)
        self.inside = padded[:, sweeps[1].padding :][:, : image.shape[1]].reshape(1, len(down), -1)
        self.tiles = windows(padded, 1, sweeps[1])

    def tiles_of(self, band: int) -> Array:
        """(point down, tile, column of the tile, N · C). The next call overwrites it."""
        top = band * self.rows.stride - self.rows.padding
        first, last = max(top, 0), min(top + self.rows.kernel, self.image.shape[1])
        blocked_matmul(self.down[:, first - top : last - top], self.image[:, first:last], self.inside)
        return self.tiles
