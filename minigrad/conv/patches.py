"""Convolution by im2col: copy each patch into a row of a matrix, and multiply that by the filters.

(Chellapilla, Puri and Simard 2006, "High Performance Convolutional Neural Networks for Document
Processing".) A copy is fast when its innermost run is long, so there are two layouts.
"""

import math

import numpy as np

from minigrad.arrays import Array, unbroadcast
from minigrad.conv.method import HWNC, MOVE_COST, RUN_COST, STEP_COST, WEIGHT_COST, Method
from minigrad.conv.windows import add_windows, blank, in_order, pad, windows
from minigrad.device import array_module
from minigrad.panels import in_panels, times_panels


class Patches(Method):
    """For many channels: each run that is copied is the channels of one pixel."""

    @property
    def patch_shape(self) -> tuple[int, int, int]:
        return self.down.kernel, self.across.kernel, self.channels

    def cost(self, batch: int) -> float:
        pixels, taps = self.down.outputs * self.across.outputs * batch, self.down.kernel * self.across.kernel
        each_pixel = self.channels * (self.filters + 5 * MOVE_COST) + RUN_COST
        return taps * (pixels * each_pixel + WEIGHT_COST * self.channels * self.filters + 2 * STEP_COST)

    def patches(self, x: Array) -> Array:
        """One row for each output pixel (H, W, N), and one column for each (u, v, C)."""
        if self.down.padding or self.across.padding:
            x = pad(x, self.down, self.across, HWNC)
        patches = windows(windows(x, 3, self.across), 2, self.down)  # (N, C, H, u, W, v)
        return in_order(patches, (2, 4, 0, 3, 5, 1)).reshape(-1, math.prod(self.patch_shape))

    def matrix(self, weight: Array) -> Array:
        return in_order(weight, (0, 2, 3, 1)).reshape(self.filters, -1).T

    def prepare(self, weight: Array) -> Array:
        return in_panels(self.matrix(weight))

    def prepare_backward(self, weight: Array) -> Array:
        return in_panels(weight.transpose(2, 3, 0, 1))

    def forward(self, x: Array, kernel: Array) -> Array:
        y = times_panels(self.patches(x), kernel)
        return y.reshape(self.down.outputs, self.across.outputs, len(x), self.filters)

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        """Each tap sends g back to the pixels that it met."""
        down, across, batch = self.down, self.across, g.shape[2]
        gradient = array_module(g).zeros((down.length, across.length, batch, self.channels), g.dtype)
        for u, v in np.ndindex(down.kernel, across.kernel):
            (rows, met_rows), (columns, met_columns) = down.meetings(u), across.meetings(v)
            if g[rows, columns].size:
                sent = times_panels(g[rows].reshape(-1, self.filters), kernel_backward[u, v])
                gradient[met_rows, met_columns] += sent.reshape(-1, *g.shape[1:3], self.channels)[:, columns]
        return gradient.transpose(HWNC)

    def weight_gradient(self, x: Array, g: Array) -> Array:
        patches = self.patches(x)
        products = patches.swapaxes(-1, -2) @ g.reshape(*patches.shape[:-1], self.filters)
        return unbroadcast(products, products.shape[-2:]).reshape(*self.patch_shape, -1).transpose(3, 2, 0, 1)


class RowPatches(Patches):
    """For few channels, as in a first layer: the batch is innermost, and only windows along a row are copied.

    With those laid out as (H, v, C, W, N), the patches of one output row are a contiguous (u·v·C, W·N)
    matrix, which matmul reads in place.
    """

    CHWN = (1, 2, 3, 0)

    def cost(self, batch: int) -> float:
        down, across = self.down, self.across
        pixels, patch = down.outputs * across.outputs * batch, math.prod(self.patch_shape)
        runs = down.padded * across.kernel * self.channels * (across.outputs if across.stride > 1 else 1)
        image = down.padded * across.padded * batch * self.channels
        moved = patch * (2 * pixels + down.outputs * self.filters) + 4 * image
        return pixels * patch * self.filters + 1.2 * MOVE_COST * moved + RUN_COST * runs

    def patches(self, x: Array) -> Array:
        """One matrix for each output row."""
        rows = windows(
            pad(x, self.down, self.across, self.CHWN).transpose(self.CHWN), 2, self.across
        )  # (C, H, W, v, N)
        patches = windows(in_order(rows, (1, 3, 0, 2, 4)), 0, self.down)  # (H, u, v, C, W, N)
        return patches.reshape(self.down.outputs, -1, self.across.outputs * len(x)).swapaxes(1, 2)

    def prepare(self, weight: Array) -> Array:
        return self.matrix(weight).copy()[None]  # one panel

    def prepare_backward(self, weight: Array) -> Array:
        return self.matrix(weight).T.copy()

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        # The product is taken transposed, so that the batch comes out innermost.
        patches = kernel_backward.T @ g.reshape(len(g), -1, self.filters).swapaxes(1, 2)
        patches = patches.reshape(len(g), *self.patch_shape, *g.shape[1:3])  # (H, u, v, C, W, N)
        rows = blank(g, (self.down.padded, *patches.shape[2:]), (0, 1, 2, 3, 4))
        rows = add_windows(patches, 0, self.down, into=rows).transpose(4, 2, 0, 3, 1)  # (N, C, H, W, v)
        padded = blank(rows, (*rows.shape[:3], self.across.padded), self.CHWN)
        return add_windows(rows, 3, self.across, into=padded)[:, :, self.down.inside, self.across.inside]
