"""The norms that measure a perturbation. All work on a batch, with one result for each input."""

import math
from abc import ABC, abstractmethod

import numpy as np

from minigrad.arrays import Array
from minigrad.device import beside


def feature_axes(x: Array) -> tuple[int, ...]:
    return tuple(range(1, x.ndim))


class Norm(ABC):
    """What an attack needs to know about a norm."""

    @abstractmethod
    def size(self, delta: Array) -> Array:
        """‖δ‖, shaped so that it broadcasts against δ."""

    @abstractmethod
    def steepest(self, gradient: Array) -> Array:
        """The d with ‖d‖ ≤ 1 that maximises ⟨gradient, d⟩. It is 0 for a zero gradient."""

    @abstractmethod
    def shrink(self, delta: Array, radius: Array) -> Array:
        """The point nearest to δ in the ball of this radius."""

    @abstractmethod
    def sample(self, like: Array, rng: np.random.Generator) -> Array:
        """Uniform draws from the unit ball. They are made on the host, so a seed means the same on a GPU."""


class Linf(Norm):
    """‖δ‖∞ = maxᵢ |δᵢ|."""

    def size(self, delta: Array) -> Array:
        return np.abs(delta).max(feature_axes(delta), keepdims=True)

    def steepest(self, gradient: Array) -> Array:
        return np.sign(gradient)

    def shrink(self, delta: Array, radius: Array) -> Array:
        return np.minimum(np.maximum(delta, -radius), radius)

    def sample(self, like: Array, rng: np.random.Generator) -> Array:
        return beside(2 * rng.random(like.shape, np.float32) - 1, like)


class L2(Norm):
    """‖δ‖₂ = √Σᵢ δᵢ²."""

    def size(self, delta: Array) -> Array:
        return np.sqrt(np.square(delta).sum(feature_axes(delta), keepdims=True))

    def steepest(self, gradient: Array) -> Array:
        # Rescaled first: the squares of a tiny gradient would round to 0, and the attack would stand still.
        gradient = _divide(gradient, Linf().size(gradient))
        return _divide(gradient, self.size(gradient))

    def shrink(self, delta: Array, radius: Array) -> Array:
        return delta * _divide(radius, np.maximum(self.size(delta), radius))

    def sample(self, like: Array, rng: np.random.Generator) -> Array:
        direction = self.steepest(rng.standard_normal(like.shape, np.float32))
        length = rng.random((len(like),) + (1,) * (like.ndim - 1)) ** (1 / math.prod(like.shape[1:]))
        return beside(direction * length, like)


def _divide(a: Array, b: Array) -> Array:
    """a / b, with 0/0 = 0."""
    return a / (b + (b == 0))


def named_norm(name: str | float) -> Norm:
    """The norm for "inf", "linf" or infinity; or for 2, "2" or "l2"."""
    norms = {"inf": Linf, "2": L2}
    key = str(name).lower().removeprefix("l").removesuffix(".0")
    if key not in norms:
        raise ValueError(f"expected norm 'inf' or 2, got {name!r}")
    return norms[key]()
