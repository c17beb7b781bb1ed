"""The convolution that layers use: the cheapest method for the shapes at hand."""

import functools
import itertools

import numpy as np

from minigrad.arrays import Array, unbroadcast
from minigrad.autograd import operation
from minigrad.conv.method import HWNC, Method
from minigrad.conv.patches import Patches, RowPatches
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
    return convolve(x, weight, bias, cheapest_method(x.shape, weight.shape, stride, padding))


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
    tiled = [ToomCook(*shapes, *both) for both in itertools.product(tilings(down), tilings(across))]
    return [Patches(*shapes), RowPatches(*shapes), *tiled]


def convolve(x: Array, weight: Array, bias: Array, method: Method) -> Array:
    """Convolve by the given method. It is two operations, so both gradients share the work of the second."""
    return _decode(_multiply(x, weight, method=method), bias, method=method)


@operation
def _multiply(x: Array, weight: Array, *, method: Method) -> tuple:
    encoded = method.encode(x)
    kernel = remembered(weight, method, lambda: method.encode_kernel(weight))

    def input_gradient(g: Array) -> Array:
        # BLAS is up to twice as fast on small matrices that it need not transpose.
        transposed = remembered(weight, (method, "transposed"), lambda: kernel.swapaxes(-1, -2).copy())
        return method.input_gradient(g, transposed)

    def weight_gradient(g: Array) -> Array:
        return method.encode_kernel_transposed(unbroadcast(encoded.swapaxes(-1, -2) @ g, kernel.shape))

    return encoded @ kernel, input_gradient, weight_gradient


@operation
def _decode(product: Array, bias: Array, *, method: Method) -> tuple:
    y = method.decode(product)
    if bias is not None:
        # In place, as nothing else uses the product; a whole row at a time, as short loops are slow.
        row = np.empty_like(y[0])
        row[...] = bias
        y += row

    def bias_gradient(g: Array) -> Array:
        return in_order(g, HWNC).sum(0).sum(0).sum(0)

    return y.transpose(HWNC), lambda g: method.decode_transposed(in_order(g, HWNC)), bias_gradient
