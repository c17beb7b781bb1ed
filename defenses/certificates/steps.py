"""A model as a chain of steps that can be bounded: affine maps, ReLUs and max-pooling."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from attacks.norms import flat
from minigrad import nn
from minigrad.arrays import Array
from minigrad.autograd import detach
from minigrad.channels import per_channel
from minigrad.conv import conv2d
from minigrad.conv.method import HWNC
from minigrad.conv.windows import pad, sweeps, taps
from minigrad.device import array_module, beside, device_of
from minigrad.frozen import is_frozen, remembered, sealed
from minigrad.inference import Model, without_softmax
from minigrad.nn.fusion import kind_of


class Affine(ABC):
    """x ↦ W·x + b."""

    @abstractmethod
    def __call__(self, x: Array) -> Array: ...

    @abstractmethod
    def spread(self, radius: Array, power: int = 1) -> Array:
        """|W|ᵖ·r, with the power 1 or 2 taken entry by entry."""


@dataclass(frozen=True, eq=False)
class Dense(Affine):
    weight: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        if x.shape[1:] != self.weight.shape[1:]:
            raise ValueError(f"expected Linear to get shape (batch, {self.weight.shape[1]}), got shape {x.shape}")
        return x @ self.weight.T + self.bias

    def spread(self, radius: Array, power: int = 1) -> Array:
        return radius @ absolute_power(self.weight, power).T


@dataclass(frozen=True, eq=False)
class Convolution(Affine):
    weight: Array
    bias: Array
    stride: tuple[int, int]
    padding: tuple[int, int]
    may_be_folded: bool = False
    """Whether the model may merge the next step, a batch norm, into these weights."""

    def __call__(self, x: Array) -> Array:
        return conv2d(x, self.weight, self.bias, self.stride, self.padding)

    def spread(self, radius: Array, power: int = 1) -> Array:
        return conv2d(radius, absolute_power(self.weight, power), None, self.stride, self.padding)


@dataclass(frozen=True, eq=False)
class Rescale(Affine):
    """(x − mean)·scale + bias for each channel: `Normalize`, or batch norm with its running statistics."""

    mean: Array
    scale: Array
    bias: Array

    def __call__(self, x: Array) -> Array:
        return (x - per_channel(self.mean, x)) * per_channel(self.scale, x) + per_channel(self.bias, x)

    def spread(self, radius: Array, power: int = 1) -> Array:
        return radius * per_channel(absolute_power(self.scale, power), radius)


@dataclass(frozen=True, eq=False)
class Average(Affine):
    pool: nn.AvgPool2d

    def __call__(self, x: Array) -> Array:
        return self.pool.forward(x)

    def spread(self, radius: Array, power: int = 1) -> Array:
        return self(radius) / math.prod(self.pool.kernel_size) ** (power - 1)


class Flatten(Affine):
    def __call__(self, x: Array) -> Array:
        return flat(x)

    def spread(self, radius: Array, power: int = 1) -> Array:
        return flat(radius)


Step = Affine | nn.ReLU | nn.MaxPool2d


def absolute_power(weight: Array, power: int) -> Array:
    if power == 1 and is_frozen(weight):
        return remembered(weight, "absolute", lambda: sealed(np.abs(weight)))
    return np.abs(weight) if power == 1 else weight * weight


def pooled(pool: nn.MaxPool2d, x: Array, fill: float) -> Array:
    """The entries of each pooling window along a new first axis, with `fill` for the padding."""
    down, across = sweeps(x.shape, pool.kernel_size, pool.stride, pool.padding)
    return np.stack(taps(pad(x, down, across, HWNC, fill), down, across))


def steps_of(model: Model, x: Array) -> tuple[list[Step], Dense]:
    """The steps of the model in inference mode, in the precision of x, and apart from them its last linear map.

    If the model ends otherwise, that map is the identity.
    """
    steps = list(_steps(without_softmax(model), detach(x), "the model"))
    for place, (step, following) in enumerate(itertools.pairwise(steps)):
        if isinstance(step, Convolution) and isinstance(following, Rescale):
            steps[place] = replace(step, may_be_folded=True)
    if steps and isinstance(last := steps[-1], Dense):
        return steps[:-1], last
    logits = detach(x)[:1]
    for step in steps:
        logits = detach(step(logits))
    identity = array_module(logits).eye(logits.shape[-1], dtype=logits.dtype)
    return steps, Dense(identity, 0 * identity[0])


def _steps(layer: Any, x: Array, place: str) -> Iterator[Step]:
    def array(name: str) -> Array:
        if getattr(layer, name) is None:
            return array_module(x).zeros(len(layer.weight), x.dtype)
        if layer.device != device_of(x):
            raise ValueError(f"expected a model on one device, but {place} is on {layer.device!r}; call model.to(...)")
        return layer._matching(name, x)

    kind = kind_of(layer)  # a subclass may compute anything
    if kind is nn.Sequential:
        for position, child in enumerate(layer):
            yield from _steps(child, x, f"layer {position} of {place}")
    elif kind is nn.Linear:
        yield Dense(array("weight"), array("bias"))
    elif kind is nn.Conv2d:
        yield Convolution(array("weight"), array("bias"), layer.stride, layer.padding)
    elif kind in (nn.BatchNorm1d, nn.BatchNorm2d):
        yield Rescale(array("running_mean"), array("weight") / np.sqrt(array("running_var") + layer.eps), array("bias"))
    elif kind is nn.Normalize:
        yield Rescale(beside(layer.mean, x), 1 / beside(layer.std, x), beside([0], x))
    elif kind is nn.AvgPool2d:
        yield Average(layer)
    elif kind is nn.Flatten:
        yield Flatten()
    elif kind in (nn.ReLU, nn.MaxPool2d):
        yield layer
    elif kind is not nn.Dropout:  # the identity in inference
        raise TypeError(
            "expected a Sequential of Conv2d, Linear, BatchNorm, Normalize, ReLU, MaxPool2d, AvgPool2d, Flatten and "
            f"Dropout, but {place} is {_name(layer)}, which cannot be bounded"
        )


def _name(layer: Any) -> str:
    library = type(layer).__module__.partition(".")[0]
    return getattr(layer, "__name__", type(layer).__name__) + (" from PyTorch" if library == "torch" else "")
