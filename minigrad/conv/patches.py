"""Convolution by im2col: copy each patch into a row of a matrix, and multiply that by the filters.

(Chellapilla, Puri and Simard 2006, "High Performance Convolutional Neural Networks for Document
Processing".) A copy is fast when its innermost run is long, so there are two layouts.
"""

from minigrad.arrays import Array
from minigrad.conv.method import HWNC, MOVE_COST, RUN_COST, Method
from minigrad.conv.windows import add_windows, blank, in_order, pad, windows


class Patches(Method):
    """For many channels: each run that is copied is the channels of one pixel."""

    def cost(self, batch: int) -> float:
        pixels, taps = self.down.outputs * self.across.outputs * batch, self.down.kernel * self.across.kernel
        moved = taps * self.channels * (3 * pixels + self.filters)
        return pixels * taps * (self.channels * self.filters + RUN_COST) + MOVE_COST * moved

    def encode(self, x: Array) -> Array:
        if self.down.padding or self.across.padding:
            x = pad(x, self.down, self.across, HWNC)
        patches = windows(windows(x, 3, self.across), 2, self.down)  # (N, C, H, u, W, v)
        return in_order(patches, (2, 4, 0, 3, 5, 1)).reshape(-1, self.down.kernel * self.across.kernel * self.channels)

    def encode_transposed(self, g: Array) -> Array:
        down, across = self.down, self.across
        patches = g.reshape(down.outputs, across.outputs, -1, down.kernel, across.kernel, self.channels)
        batch = patches.shape[2]
        rows = blank(g, (batch, self.channels, down.padded, across.outputs, across.kernel), (2, 3, 0, 4, 1))
        add_windows(patches.transpose(2, 5, 0, 3, 1, 4), 2, down, into=rows)
        padded = blank(g, (batch, self.channels, down.padded, across.padded), HWNC)
        return add_windows(rows, 3, across, into=padded)[:, :, down.inside, across.inside]

    def decode_transposed(self, g: Array) -> Array:
        return g.reshape(-1, self.filters)


class RowPatches(Method):
    """For few channels, as in a first layer: the batch is innermost, and only windows along a row are copied.

    With those laid out as (H, v, C, W, N), the patches of one output row are a contiguous (u·v·C, W·N)
    matrix, which matmul reads in place.
    """

    CHWN = (1, 2, 3, 0)

    def cost(self, batch: int) -> float:
        down, across = self.down, self.across
        pixels, patch = down.outputs * across.outputs * batch, down.kernel * across.kernel * self.channels
        runs = down.padded * across.kernel * self.channels * (across.outputs if across.stride > 1 else 1)
        moved = (
            patch * (2 * pixels + down.outputs * self.filters) + 4 * down.padded * across.padded * batch * self.channels
        )
        return pixels * patch * self.filters + MOVE_COST * moved + RUN_COST * runs

    def encode(self, x: Array) -> Array:
        rows = windows(pad(x, self.down, self.across, self.CHWN), 3, self.across)  # (N, C, H, W, v)
        patches = windows(in_order(rows, (2, 4, 1, 3, 0)), 0, self.down)  # (H, u, v, C, W, N)
        return patches.reshape(self.down.outputs, -1, self.across.outputs * len(x)).swapaxes(1, 2)

    def input_gradient(self, g: Array, kernel_transposed: Array) -> Array:
        # The product is taken transposed, so that the batch comes out innermost.
        return self.encode_transposed((kernel_transposed.T @ g.swapaxes(1, 2)).swapaxes(1, 2))

    def encode_transposed(self, g: Array) -> Array:
        down, across = self.down, self.across
        patches = g.swapaxes(1, 2).reshape(down.outputs, down.kernel, across.kernel, self.channels, across.outputs, -1)
        rows = blank(g, (down.padded, *patches.shape[2:]), (0, 1, 2, 3, 4))
        add_windows(patches, 0, down, into=rows)
        padded = blank(g, (patches.shape[-1], self.channels, down.padded, across.padded), self.CHWN)
        return add_windows(rows.transpose(4, 2, 0, 3, 1), 3, across, into=padded)[:, :, down.inside, across.inside]

    def decode_transposed(self, g: Array) -> Array:
        return g.reshape(self.down.outputs, -1, self.filters)
