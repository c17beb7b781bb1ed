"""Layers in turn, with less work where neighbours allow it.

    convolution, batch norm  →  one convolution, in inference
    ReLU, max-pooling        →  pooling first, which leaves fewer numbers for the ReLU
    a new array, ReLU or +   →  done in place

An operation must not change its input, unless nothing else can read it: that is known here, and nowhere else.
Types are matched exactly, because a subclass may compute anything.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import Tensor, operation
from minigrad.conv import conv2d
from minigrad.frozen import adopt, remembered_for_all
from minigrad.nn.layers import Conv2d, Linear, ReLU
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d
from minigrad.nn.pooling import MaxPool2d

_MAKE_A_NEW_ARRAY = (Conv2d, Linear, BatchNorm1d, BatchNorm2d)  # and keep none of it for their pullbacks


def in_turn(layers: Iterable[Any], x: Array, shortcut: Array = None) -> Array:
    """The result of `for layer in layers: x = layer(x)`; with a shortcut, ReLU(x + shortcut) after that."""
    waiting = list(layers)
    is_new = False  # whether neither the caller nor a pullback holds x
    while waiting:
        layer = waiting.pop(0)
        kind, following = kind_of(layer), kind_of(waiting[0]) if waiting else None
        if kind is Conv2d and following is BatchNorm2d and _can_fold(layer, waiting[0]):
            x = conv2d(x, *_folded(layer, waiting.pop(0), x), layer.stride, layer.padding)
        elif kind is ReLU and following is MaxPool2d:
            x = relu_in_place(waiting.pop(0)(x))
        elif kind is ReLU and is_new:
            x = relu_in_place(x)
        else:
            x = layer(x)
        is_new = kind in _MAKE_A_NEW_ARRAY
    if shortcut is None:
        return x
    if x.shape != shortcut.shape:
        raise ValueError(f"Residual expected its layers to give the shortcut's shape {shortcut.shape}, got {x.shape}")
    return relu_in_place(_add_in_place(x, shortcut) if is_new else x + shortcut)


@operation
def _add_in_place(x: Array, other: Array) -> tuple:
    return np.add(x, other, out=x), lambda g: g, lambda g: g


def kind_of(layer: Any) -> type | None:
    """The layer's class, unless its `forward` has been replaced."""
    return None if "forward" in getattr(layer, "__dict__", ()) else type(layer)


def relu_in_place(x: Array) -> Array:
    return _relu_in_place(x) if isinstance(x, Tensor) else x.clip(0, np.inf, out=x)


@operation
def _relu_in_place(x: Array) -> tuple:
    active = x > 0
    return relu_in_place(x), lambda g: g * active


def _can_fold(conv: Conv2d, norm: BatchNorm2d) -> bool:
    if norm.training or norm.num_features != conv.out_channels:
        return False
    return not any(isinstance(array, Tensor) for array in (conv.weight, conv.bias, norm.weight, norm.bias))


def _folded(conv: Conv2d, norm: BatchNorm2d, x: Array) -> tuple[Array, Array]:
    """s·(W∗x + b − μ) + β = (s·W)∗x + s·(b − μ) + β, with s = γ/√(σ² + eps). (Jacob et al. 2018, section 3.2.)"""

    def fold() -> tuple[Array, Array]:
        scale = norm.weight / np.sqrt(norm.running_var.astype(np.float64) + norm.eps)
        bias = scale * ((0 if conv.bias is None else conv.bias) - norm.running_mean.astype(np.float64)) + norm.bias
        weight = conv._matching("weight", x) * scale.astype(x.dtype).reshape(-1, 1, 1, 1)
        return adopt(weight), bias.astype(x.dtype)

    sources = [*conv._arrays().values(), *norm._arrays().values()]
    return remembered_for_all(sources, ("folded", x.dtype, norm.eps), fold)
