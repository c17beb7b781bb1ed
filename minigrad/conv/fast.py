"""The convolution that layers use: the cheapest method for the shapes at hand."""

import functools
import itertools

from minigrad.arrays import Array
from minigrad.autograd import operation
from minigrad.channels import channel_sums, spread
from minigrad.conv.bands import Bands
from minigrad.conv.matrix import Matrix
from minigrad.conv.method import HWNC, Method
from minigrad.conv.patches import Patches, RowPatches
from minigrad.conv.strided import SpaceToDepth, in_blocks
from minigrad.conv.toom_cook import ToomCook, tilings
from minigrad.conv.windows import Pair, Sweep, in_order, sweeps
from minigrad.frozen import remembered

Shape = tuple[int, ...]


def conv2d(x: Array, weight: Array, bias: Array = None, stride: Pair = 1, padding: Pair = 0) -> Array:
    """The result of `plain_conv2d`, up to rounding, in a fraction of its time."""
    if x.dtype != weight.dtype:
        raise TypeError(f"expected images and weights of one precision, got {x.dtype} and {weight.dtype}")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"expected a bias of shape {weight.shape[:1]}, got shape {bias.shape}")
    settings = (tuple(value) if isinstance(value, list) else value for value in (stride, padding))
    return convolve(x, weight, bias, cheapest_method(x.shape, weight.shape, *settings))


@functools.lru_cache(maxsize=4096)
def cheapest_method(images: Shape, weight: Shape, stride: Pair, padding: Pair) -> Method:
    """Chosen by estimate and not by timing, so that one seed always gives one result."""
    if len(weight) != 4:
        raise ValueError(f"expected a weight of shape (filters, channels, height, width), got shape {weight}")
    filters, channels, height, width = weight
    if len(images) == 4 and images[1] != channels:
        raise ValueError(f"expected images of shape (batch, {channels}, height, width), got shape {images}")
    down, across = sweeps(images, (height, width), stride, padding)
    methods = all_methods(down, across, channels, filters)
    return min(methods, key=lambda method: method.cost(images[0])) if images[0] else methods[0]


@functools.lru_cache(maxsize=512)
def all_methods(down: Sweep, across: Sweep, channels: int, filters: int) -> list[Method]:
    """Every method that can do this convolution."""
    shapes = down, across, channels, filters
    both = list(itertools.product(tilings(down), tilings(across)))
    tiled: list[Method] = [ToomCook(*shapes, *tiles) for tiles in both]
    if down.stride > 1 or across.stride > 1:
        of_blocks = all_methods(in_blocks(down), in_blocks(across), channels * down.stride * across.stride, filters)
        tiled += [SpaceToDepth(*shapes, inner) for inner in of_blocks if isinstance(inner, ToomCook)]
    elif down.padding < down.kernel and across.padding < across.kernel:  # or the gradient's padding would be negative
        tiled += [Bands(*shapes, *tiles) for tiles in both]
    return [Patches(*shapes), RowPatches(*shapes), Matrix(*shapes), *tiled]


@operation
def convolve(x: Array, weight: Array, bias: Array, method: Method) -> tuple:
    """Convolve by the given method."""
    kernel = remembered(weight, method, lambda: method.prepare(weight))
    y = method.forward(x, kernel).transpose(HWNC)
    if bias is not None:
        y += spread(bias, y)

    def input_gradient(g: Array) -> Array:
        backward = remembered(weight, (method, "backward"), lambda: method.prepare_backward(weight))
        return method.input_gradient(in_order(g, HWNC), backward)

    return (
        y,
        input_gradient,
        lambda g: method.weight_gradient(x, in_order(g, HWNC)),
        channel_sums,
    )
