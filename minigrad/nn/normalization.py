"""Layers that shift and scale each channel."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from minigrad.arrays import Array, Seed, as_floats
from minigrad.autograd import detach, operation
from minigrad.channels import channel_sums, per_channel, spread
from minigrad.checks import number_in, whole_number
from minigrad.device import beside
from minigrad.lockstep import gather, is_first_chunk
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
    may_be_split = True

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
        mean, variance = self._of_batch(detach(x)) if self.training else (self.running_mean, self.running_var)
        return _normalize(x, weight, bias, mean=mean, deviation=np.sqrt(variance + self.eps), by_batch=self.training)

    def _of_batch(self, x: Array) -> tuple[Array, Array]:
        """The batch's mean and variance, which also enter the running averages."""
        count, mean, variance = _statistics(x)
        if count < 2:
            raise ValueError(
                f"batch norm in training expected more than one value for each channel, got shape {x.shape}"
            )
        if is_first_chunk():
            for name, value in (("running_mean", mean), ("running_var", variance * count / (count - 1))):
                old = getattr(self, name)
                setattr(self, name, ((1 - self.momentum) * old + self.momentum * value).astype(old.dtype))
            self.num_batches_tracked = self.num_batches_tracked + 1
        return mean, variance


class BatchNorm1d(BatchNorm):
    """Batch norm for (batch, features) or (batch, channels, length)."""

    ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    """Batch norm for (batch, channels, height, width)."""

    ranks = (4,)


@operation
def _normalize(x: Array, weight: Array, bias: Array, *, mean: Array, deviation: Array, by_batch: bool) -> tuple:
    """y = weight·z + bias with z = (x − μ)/σ.

    If μ and σ are the batch's, they depend on x too, and its gradient is (g − E[g] − z·E[g·z])·weight/σ.
    """
    centred, scale = x - spread(mean, x), weight / deviation
    y = centred * spread(scale, x)
    y += spread(bias, x)

    def through_batch(g: Array) -> Array:
        _, mean_g, mean_gz = _batch_means(g, channel_sums(g), channel_sums(g, centred) / deviation)
        gradient = centred * spread(-mean_gz / deviation, g)
        gradient += g
        gradient -= spread(mean_g, g)
        gradient *= spread(scale, g)
        return gradient

    return (
        y,
        through_batch if by_batch else lambda g: g * spread(scale, g),
        lambda g: channel_sums(g, centred) / deviation,
        channel_sums,
    )


def _statistics(x: Array) -> tuple[int, Array, Array]:
    """The count, mean and variance for each channel. Taken about a first estimate, they lose no digits to the mean."""
    estimate = _batch_means(x, channel_sums(x))[1].astype(x.dtype)
    rest = x - spread(estimate, x)
    count, error, square = _batch_means(x, channel_sums(rest), channel_sums(rest, rest))
    return count, estimate + error, np.maximum(square - error**2, 0)


def _batch_means(x: Array, *sums: Array) -> tuple:
    """The count of values in a channel and the means, from sums over x, which may be one chunk of the batch."""
    count, *totals = map(sum, zip(*gather((x.size // x.shape[1], *sums)), strict=True))
    return count, *(total / max(count, 1) for total in totals)
