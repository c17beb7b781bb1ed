"""Convolution of tiny images as one dense matrix, which spends nothing on the padding."""

import functools
import itertools

from minigrad.arrays import Array
from minigrad.conv.method import HWNC, MOVE_COST, WEIGHT_COST, Method
from minigrad.conv.windows import Sweep, in_order
from minigrad.device import array_module
from minigrad.panels import in_panels, times_panels


class Matrix(Method):
    """One row for each number of an image (H, W, C), and one column for each output (H, W, F)."""

    @functools.cached_property
    def _shape(self) -> tuple[int, ...]:
        down, across = self.down, self.across
        return down.length, across.length, self.channels, down.outputs, across.outputs, self.filters

    def cost(self, batch: int) -> float:
        rows, columns = self._matrix_shape
        return batch * (1.3 * rows * columns + MOVE_COST * (rows + columns)) + 1.3 * WEIGHT_COST * rows * columns

    @functools.cached_property
    def _matrix_shape(self) -> tuple[int, int]:
        height, width, channels, *_ = self._shape
        return height * width * channels, self.down.outputs * self.across.outputs * self.filters

    @functools.cached_property
    def _blocks(self) -> list[tuple[tuple, tuple]]:
        """The index of each (C, F) block of the matrix that is not zero, and that of its tap in the weight."""

        def meetings(sweep: Sweep) -> list[tuple[int, int, int]]:
            pairs = itertools.product(range(sweep.length), range(sweep.outputs))
            return [(i, o, tap) for i, o in pairs if 0 <= (tap := i + sweep.padding - o * sweep.stride) < sweep.kernel]

        both = itertools.product(meetings(self.down), meetings(self.across))
        return [((i, j, slice(None), p, q), (u, v)) for (i, p, u), (j, q, v) in both]

    def prepare(self, weight: Array) -> Array:
        return in_panels(self._matrix(weight))

    def prepare_backward(self, weight: Array) -> Array:
        return in_panels(self._matrix(weight).T)

    def _matrix(self, weight: Array) -> Array:
        matrix = array_module(weight).zeros(self._shape, weight.dtype)
        taps = in_order(weight, (2, 3, 1, 0))
        for block, tap in self._blocks:
            matrix[block] = taps[tap]
        return matrix.reshape(self._matrix_shape)

    def forward(self, x: Array, kernel: Array) -> Array:
        y = times_panels(self._rows(x), kernel)
        return in_order(y.reshape(len(x), *self._shape[3:]), (1, 2, 0, 3))

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        gradient = times_panels(self._rows(g.transpose(HWNC)), kernel_backward).reshape(-1, *self._shape[:3])
        return in_order(gradient, (1, 2, 0, 3)).transpose(HWNC)

    def weight_gradient(self, x: Array, g: Array) -> Array:
        matrix = (self._rows(x).T @ self._rows(g.transpose(HWNC))).reshape(self._shape)
        taps = array_module(g).zeros((self.down.kernel, self.across.kernel, self.channels, self.filters), g.dtype)
        for block, tap in self._blocks:
            taps[tap] += matrix[block]
        return taps.transpose(3, 2, 0, 1)

    @staticmethod
    def _rows(images: Array) -> Array:
        return in_order(images, (0, 2, 3, 1)).reshape(len(images), -1)
