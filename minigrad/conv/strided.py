"""A stride turned into channels ("space to depth").

With stride s, cut image and kernel into blocks of s×s, and call each block one pixel with s² times the
channels. What is left is a convolution of stride 1 with a kernel s times smaller.
"""

import functools
import itertools
import math
from dataclasses import dataclass

from minigrad.arrays import Array
from minigrad.conv.method import HWNC, MOVE_COST, RUN_COST, STEP_COST, Method
from minigrad.conv.windows import Sweep
from minigrad.device import array_module


def in_blocks(sweep: Sweep) -> Sweep:
    """The same sweep, counted in blocks. Its padding is part of the blocks."""
    kernel = math.ceil(sweep.kernel / sweep.stride)
    return Sweep(sweep.outputs + kernel - 1, kernel, stride=1, padding=0)


@dataclass(frozen=True, eq=False)
class SpaceToDepth(Method):
    """`inner` does the convolution of the blocks."""

    inner: Method

    def cost(self, batch: int) -> float:
        pixels = batch * self.down.length * self.across.length
        return (
            self.inner.cost(batch)
            + pixels * (4 * MOVE_COST * self.channels + RUN_COST)
            + STEP_COST * self.down.stride * self.across.stride
        )

    def prepare(self, weight: Array) -> Array:
        return self.inner.prepare(self._to_depth(weight, *self._kernel_cuts))

    def prepare_backward(self, weight: Array) -> Array:
        return self.inner.prepare_backward(self._to_depth(weight, *self._kernel_cuts))

    def forward(self, x: Array, kernel: Array) -> Array:
        return self.inner.forward(self._to_depth(x, *self._image_cuts), kernel)

    def input_gradient(self, g: Array, kernel_backward: Array) -> Array:
        return self._to_space(self.inner.input_gradient(g, kernel_backward), *self._image_cuts)

    def weight_gradient(self, x: Array, g: Array) -> Array:
        return self._to_space(self.inner.weight_gradient(self._to_depth(x, *self._image_cuts), g), *self._kernel_cuts)

    @functools.cached_property
    def _image_cuts(self) -> list["_Cut"]:
        return [_Cut(s.length, s.stride, s.padding, in_blocks(s).length) for s in (self.down, self.across)]

    @functools.cached_property
    def _kernel_cuts(self) -> list["_Cut"]:
        return [_Cut(s.kernel, s.stride, 0, in_blocks(s).kernel) for s in (self.down, self.across)]

    def _to_depth(self, x: Array, down: "_Cut", across: "_Cut") -> Array:
        xp, pixels = array_module(x), x.transpose(HWNC)
        allocate = xp.empty if down.fills_blocks and across.fills_blocks else xp.zeros
        blocks = allocate((down.blocks, across.blocks, len(x), down.size, across.size, self.channels), x.dtype)
        for (p, i, rows), (q, j, columns) in itertools.product(down.places, across.places):
            blocks[i, j, :, p, q] = pixels[rows, columns]
        return blocks.reshape(*blocks.shape[:3], -1).transpose(HWNC)

    def _to_space(self, g: Array, down: "_Cut", across: "_Cut") -> Array:
        blocks = g.transpose(HWNC).reshape(down.blocks, across.blocks, len(g), down.size, across.size, self.channels)
        pixels = array_module(g).empty((down.length, across.length, len(g), self.channels), g.dtype)
        pixels[down.covered :] = pixels[:, across.covered :] = 0  # the stride never reads these
        for (p, i, rows), (q, j, columns) in itertools.product(down.places, across.places):
            pixels[rows, columns] = blocks[i, j, :, p, q]
        return pixels.transpose(HWNC)


class _Cut:
    """An axis of `length` entries, shifted by `padding`, in `blocks` blocks of `size`."""

    def __init__(self, length: int, size: int, padding: int, blocks: int) -> None:
        self.length, self.size, self.blocks = length, size, blocks
        self.covered = max(0, min(length, blocks * size - padding))
        self.fills_blocks = self.covered == blocks * size
        self.places = []  # for each place in a block: the blocks that have an entry there, and those entries
        for first in range(min(size, self.covered)):
            block, place = divmod(first + padding, size)
            count = len(range(first, self.covered, size))
            self.places.append((place, slice(block, block + count), slice(first, self.covered, size)))
