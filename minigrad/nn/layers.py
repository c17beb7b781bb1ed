"""Layers, with PyTorch's argument order, initialisation and names."""

import math
from typing import Self

import numpy as np

from minigrad import ops
from minigrad.arrays import Array, Seed
from minigrad.autograd import Tensor, detach, operation
from minigrad.checks import number_in, whole_number
from minigrad.conv import conv2d
from minigrad.conv.windows import Pair, pair
from minigrad.device import beside
from minigrad.frozen import remembered
from minigrad.nn.losses import softmax
from minigrad.nn.module import Module, Parameter
from minigrad.nn.splitting import on_all_cores
from minigrad.panels import in_panels, times_panels
from minigrad.threads import inside_chunk


class _Affine(Module):
    """A weight and a bias, both uniform in ±1/√(inputs of one unit)."""

    treats_inputs_separately = True

    def __init__(self, shape: tuple[int, ...], bias: bool, rng: Seed) -> None:
        self.weight: Array = Parameter(np.zeros(shape, np.float32))
        self.bias: Array = Parameter(np.zeros(shape[0], np.float32)) if bias else None
        self.initialize(rng)

    def initialize(self, rng: Seed = None) -> Self:
        rng, limit = np.random.default_rng(rng), math.prod(self.weight.shape[1:]) ** -0.5
        for name, array in self.parameters().items():
            setattr(self, name, rng.uniform(-limit, limit, array.shape).astype(array.dtype))
        return self


class Linear(_Affine):
    """y = x·Wᵀ + b, along the last axis."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, *, rng: Seed = None) -> None:
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features)
        super().__init__((self.out_features, self.in_features), bias, rng)

    @property
    def growth(self) -> float:
        return min(4.0, max(1.0, self.out_features / 64))  # a wide layer is worth splitting like a small convolution

    def forward(self, x: Array) -> Array:
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(f"Linear expected inputs of shape (batch, {self.in_features}), got shape {x.shape}")
        weight = self._matching("weight", x)
        is_reused = inside_chunk() and x.ndim == 2 and len(x) > 1 and not isinstance(weight, Tensor)  # as in an attack
        return (_linear_by_panels if is_reused else _linear)(x, weight, self._matching("bias", x))


@operation
def _linear(x: Array, weight: Array, bias: Array) -> tuple:
    outputs, inputs = weight.shape
    y = x @ weight.T
    return (
        y if bias is None else y + bias,
        lambda g: g @ weight,
        lambda g: g.reshape(-1, outputs).T @ x.reshape(-1, inputs),
        lambda g: g,
    )


@operation
def _linear_by_panels(x: Array, weight: Array, bias: Array) -> tuple:
    """`_linear` for a weight that stays the same long enough to repay a faster layout."""
    y = times_panels(x, remembered(weight, "forward", lambda: in_panels(weight.T)))
    if bias is not None:
        y += bias
    return y, lambda g: times_panels(g, remembered(weight, "backward", lambda: in_panels(weight))), None, lambda g: g


class Conv2d(_Affine):
    """Convolution of (batch, channels, height, width) images; `minigrad.conv.plain_conv2d` defines it."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair = 0,
        *,
        bias: bool = True,
        rng: Seed = None,
    ) -> None:
        self.in_channels = whole_number("in_channels", in_channels)
        self.out_channels = whole_number("out_channels", out_channels)
        self.kernel_size = pair("kernel_size", kernel_size)
        self.stride = pair("stride", stride)
        self.padding = pair("padding", padding, at_least=0)
        super().__init__((self.out_channels, self.in_channels, *self.kernel_size), bias, rng)

    @property
    def growth(self) -> float:
        return max(1.0, self.out_channels / self.in_channels / math.prod(self.stride))

    def forward(self, x: Array) -> Array:
        return on_all_cores(self, Conv2d._convolve, x)

    def _convolve(self, x: Array) -> Array:
        return conv2d(x, self._matching("weight", x), self._matching("bias", x), self.stride, self.padding)


class ReLU(Module):
    """max(x, 0). `inplace` is there for PyTorch's sake; Sequential works in place by itself where that is safe."""

    treats_inputs_separately = True

    def __init__(self, inplace: bool = False) -> None:
        pass

    def forward(self, x: Array) -> Array:
        return ops.relu(x)


class Softmax(Module):
    """Probabilities from logits. Training expects a model without it; attacks leave a final one off by themselves."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    @property
    def treats_inputs_separately(self) -> bool:
        return self.dim > 0 or self.dim == -1

    def forward(self, x: Array) -> Array:
        return softmax(x, self.dim)


class Flatten(Module):
    """One row for each input."""

    treats_inputs_separately = True

    def forward(self, x: Array) -> Array:
        return x.reshape(len(x), math.prod(x.shape[1:]))


class Dropout(Module):
    """In training, zero each entry with probability p and scale the others by 1/(1 − p).

    (Srivastava et al. 2014, "Dropout: A Simple Way to Prevent Neural Networks from Overfitting".)
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = number_in("p", p, "[0, 1)")

    @property
    def treats_inputs_separately(self) -> bool:
        return not self.training

    def forward(self, x: Array) -> Array:
        if not self.training:
            return x
        kept = np.random.default_rng(self.rng).random(x.shape, np.float32) >= self.p
        return x * (beside(kept, detach(x)) / (1 - self.p))
