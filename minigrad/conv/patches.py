"""Convolution by im2col: copy each patch into a row of a matrix, and multiply that by the filters.

(Chellapilla, Puri and Simard 2006, "High Performance Convolutional Neural Networks for Document
Processing".) A copy is fast when its innermost run is long, so there are two layouts.
"""

import math

from minigrad.arrays import Array, unbroadcast
from minigrad.conv.method import HWNC, MOVE_COST, RUN_COST, Method
from minigrad.conv.windows import add_windows, blank, in_order, pad, windows


class Patches(Method):
    """For many channels: each run that is copied is the channels of one pixel."""

    @property
    def patch_shape(self) -> tuple[int, int, int]:
        return self.down.kernel, self.across.kernel, self.channels

    def cost(self, batch: int) -> float:
        pixels, taps = self.down.outputs * self.across.outputs * batch, self.down.kernel * self.across.kernel
        moved = taps * self.channels * (3 * pixels + self.filters)
        return pixels * taps * (self.channels * self.filters + RUN_COST) + MOVE_COST * moved

    def patches(self, x: Array) -> Array:
        """One row for each output pixel (H, W, N), and one column for each (u, v, C)."""
        if self.down.padding or self.across.padding:
            x = pad(x, self.down, self.across, HWNC)
        patches = windows(windows(x, 3, self.across), 2, self.down)  # (N, C, H, u, W, v)
        return in_order(patches, (2, 4, 0, 3, 5, 1)).reshape(-1, math.prod(self.patch_shape))

    def prepare(self, weight: Array) -> Array:
        return weight.transpose(2, 3, 1, 0).copy().reshape(-1, self.filters)

    def forward(self, x: Array, kernel: Array) -> Array:
        return (self.patches(x) @ kernel).reshape(self.down.outputs, self.across.outputs, len(x), self.filters)

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        down, across, batch = self.down, self.across, g.shape[2]
        patches = (g.reshape(-1, self.filters) @ kernel_backward).reshape(*g.shape[:3], *self.patch_shape)
        rows = blank(g, (batch, self.channels, down.padded, across.outputs, across.kernel), (2, 3, 0, 4, 1))
        return self._to_image(add_windows(patches.transpose(2, 5, 0, 3, 1, 4), 2, down, into=rows), HWNC)

    def weight_gradient(self, x: Array, g: Array) -> Array:
        patches = self.patches(x)
        products = patches.swapaxes(-1, -2) @ g.reshape(*patches.shape[:-1], self.filters)
        return unbroadcast(products, products.shape[-2:]).reshape(*self.patch_shape, -1).transpose(3, 2, 0, 1)

    def _to_image(self, rows: Array, order: tuple[int, ...]) -> Array:
        """Add up the windows along each row, from (N, C, H, W, v), and drop the padding."""
        padded = blank(rows, (*rows.shape[:3], self.across.padded), order)
        return add_windows(rows, 3, self.across, into=padded)[:, :, self.down.inside, self.across.inside]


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
        return pixels * patch * self.filters + MOVE_COST * moved + RUN_COST * runs

    def patches(self, x: Array) -> Array:
        """One matrix for each output row."""
        rows = windows(pad(x, self.down, self.across, self.CHWN), 3, self.across)  # (N, C, H, W, v)
        patches = windows(in_order(rows, (2, 4, 1, 3, 0)), 0, self.down)  # (H, u, v, C, W, N)
        return patches.reshape(self.down.outputs, -1, self.across.outputs * len(x)).swapaxes(1, 2)

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        # The product is taken transposed, so that the batch comes out innermost.
        patches = kernel_backward.T @ g.reshape(len(g), -1, self.filters).swapaxes(1, 2)
        patches = patches.reshape(len(g), *self.patch_shape, *g.shape[1:3])  # (H, u, v, C, W, N)
        rows = blank(g, (self.down.padded, *patches.shape[2:]), (0, 1, 2, 3, 4))
        return self._to_image(add_windows(patches, 0, self.down, into=rows).transpose(4, 2, 0, 3, 1), self.CHWN)
