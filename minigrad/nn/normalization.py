"""Layers that shift and scale each channel."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from minigrad.arrays import Array, Seed, as_floats
from minigrad.autograd import detach, operation
from minigrad.checks import number_in, whole_number
from minigrad.device import beside
from minigrad.nn.module import Buffer, Module, Parameter


class Normalize(Module):
    """(x − mean) / std for each channel. As a layer of the model, it leaves ε measured in pixels."""

    treats_inputs_separately = True

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self.mean = tuple(number_in("mean", value, "(-inf, inf)") for value in np.ravel(mean).tolist())
        self.std = tuple(number_in("std", value, "(0, inf)") for value in np.ravel(std).tolist())

    def forward(self, x: Array) -> Array:
        channels = max(len(self.mean), len(self.std))
        if x.ndim < 2 or channels not in (1, x.shape[1]):
            raise ValueError(f"Normalize expected inputs of shape (batch, {channels}, ...), got shape {x.shape}")
        mean, std = (per_channel(beside(v, as_floats(detach(x))), x) for v in (self.mean, self.std))
        return (x - mean) / std


class BatchNorm(Module):
    """y = weight · (x − μ) / √(σ² + eps) + bias, for each channel.

    In training, μ and σ² are the batch's, and running averages of them are kept for inference.
    (Ioffe and Szegedy 2015, "Batch Normalization".)
    """

    ranks: tuple[int, ...]

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        self.num_features = whole_number("num_features", num_features)
        self.eps = number_in("eps", eps, "(0, inf)")
        self.momentum = number_in("momentum", momentum, "[0, 1]")
        self.weight: Array = Parameter(np.ones(num_features, np.float32))
        self.initialize()

    def initialize(self, rng: Seed = None) -> Self:
        ones = np.ones(self.num_features, self.weight.dtype)
        self.weight = Parameter(ones)
        self.bias: Array = Parameter(0 * ones)
        self.running_mean: Array = Buffer(0 * ones)
        self.running_var: Array = Buffer(ones)
        self.num_batches_tracked: Array = Buffer(np.zeros((), np.int64))
        return self

    @property
    def treats_inputs_separately(self) -> bool:
        return not self.training

    def forward(self, x: Array) -> Array:
        if x.ndim not in self.ranks or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__} expected {' or '.join(map(str, self.ranks))} axes, "
                f"(batch, {self.num_features}, ...), got shape {x.shape}"
            )
        weight, bias = self._matching("weight", x), self._matching("bias", x)
        if self.training:
            return self._by_batch(x) * per_channel(weight, x) + per_channel(bias, x)
        scale = weight / np.sqrt(self._matching("running_var", x) + self.eps)
        centred = x - per_channel(self._matching("running_mean", x), x)
        return centred * per_channel(scale, x) + per_channel(bias, x)

    def _by_batch(self, x: Array) -> Array:
        count = x.size // self.num_features
        if count < 2:
            raise ValueError(
                f"batch norm in training expected more than one value for each channel, got shape {x.shape}"
            )
        mean = _channel_mean(detach(x))
        variance = _channel_mean(np.square(detach(x) - mean))
        for name, value in (("running_mean", mean), ("running_var", variance * count / (count - 1))):
            old = getattr(self, name)
            setattr(self, name, ((1 - self.momentum) * old + self.momentum * value.ravel()).astype(old.dtype))
        self.num_batches_tracked = self.num_batches_tracked + 1
        return _standardize(x, mean=mean, deviation=np.sqrt(variance + self.eps))


class BatchNorm1d(BatchNorm):
    """Batch norm for (batch, features) or (batch, channels, length)."""

    ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    """Batch norm for (batch, channels, height, width)."""

    ranks = (4,)


@operation
def _standardize(x: Array, *, mean: Array, deviation: Array) -> tuple:
    """z = (x − μ)/σ. The pullback allows for μ and σ depending on x: (g − E[g] − z·E[g·z]) / σ."""
    z = (x - mean) / deviation
    return z, lambda g: (g - _channel_mean(g) - z * _channel_mean(g * z)) / deviation


def _channel_mean(x: Array) -> Array:
    # Summed in float32, the mean of a large constant channel would differ from that constant.
    return x.mean((0, *range(2, x.ndim)), np.float64, keepdims=True).astype(x.dtype)


def per_channel(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))
