"""The norms that measure a perturbation. All work on a batch, with one result for each input."""

import math
from collections.abc import Sequence

import numpy as np

from minigrad.arrays import Array
from minigrad.device import array_module, beside

NormName = str | float


def flat(x: Array) -> Array:
    """One row for each input."""
    return x.reshape(len(x), math.prod(x.shape[1:]))


def each(values: Array, x: Array) -> Array:
    """One value for each input, shaped to broadcast against the batch x."""
    return values.reshape(-1, *[1] * (x.ndim - 1))


def divide(a: Array, b: Array) -> Array:
    """a / b, with 0/0 = 0."""
    return a / (b + (b == 0))


def unit(x: Array) -> Array:
    """x / ‖x‖₂, or 0."""
    x = divide(x, Linf().size(x))  # the squares of a tiny gradient would round to 0, and an attack stand still
    return divide(x, L2().size(x))


class Norm:
    """‖δ‖ₚ = (Σᵢ |δᵢ|ᵖ)^(1/p). The subclasses can also project and sample."""

    stride = 1
    """By how much to lengthen the steps of an iterative attack."""

    def __init__(self, p: float) -> None:
        self.p = p

    def __str__(self) -> str:
        return f"{self.p:g}"

    def size(self, delta: Array) -> Array:
        """‖δ‖, shaped to broadcast against δ."""
        largest = Linf().size(delta)
        return largest * each(flat(divide(np.abs(delta), largest) ** self.p).sum(1), delta) ** (1 / self.p)

    def steepest(self, gradient: Array) -> Array:
        """The d with ‖d‖ₚ ≤ 1 that maximises ⟨g, d⟩: sign(g)·(|g|/‖g‖_q)^(q−1), with 1/p + 1/q = 1 (Hölder).

        That is g/‖g‖ₚ only for p = 2. A zero gradient gives 0.
        """
        direction = np.sign(gradient) * divide(np.abs(gradient), Linf().size(gradient)) ** (1 / (self.p - 1))
        return divide(direction, self.size(direction))

    def dual_size(self, gradient: Array) -> Array:
        """‖g‖_q: how much a linear function can grow over a unit step."""
        return each(flat(gradient * self.steepest(gradient)).sum(1), gradient)

    def ascent(self, gradient: Array) -> Array:
        """The direction of one step among many."""
        return self.steepest(gradient)

    def shrink(self, delta: Array, radius: Array, low: Array, high: Array) -> Array:
        """A point near δ with ‖δ‖ ≤ radius and low ≤ δ ≤ high. Both ranges hold 0, so scaling stays inside."""
        delta = clip(delta, low, high)
        return delta * divide(radius, np.maximum(self.size(delta), radius))

    def sample(self, like: Array, rng: np.random.Generator) -> Array:
        """Uniform draws from the unit ball (Barthe et al. 2005)."""
        powers = rng.gamma(1 / self.p, size=like.shape)
        total = each(flat(powers).sum(1) + rng.exponential(size=len(like)), like)
        return beside(rng.choice([-1, 1], like.shape) * (powers / total) ** (1 / self.p), like)


class Linf(Norm):
    """‖δ‖∞ = maxᵢ |δᵢ|."""

    def __init__(self) -> None:
        super().__init__(math.inf)

    def size(self, delta: Array) -> Array:
        return each(flat(np.abs(delta)).max(1), delta)

    def steepest(self, gradient: Array) -> Array:
        return np.sign(gradient)

    def shrink(self, delta: Array, radius: Array, low: Array, high: Array) -> Array:
        return clip(clip(delta, -radius, radius), low, high)

    def sample(self, like: Array, rng: np.random.Generator) -> Array:
        return beside(2 * rng.random(like.shape, np.float32) - 1, like)


class L2(Norm):
    """‖δ‖₂ = √Σᵢ δᵢ²."""

    def __init__(self) -> None:
        super().__init__(2)

    def size(self, delta: Array) -> Array:
        return each(np.sqrt(inner(delta, delta)), delta)

    def steepest(self, gradient: Array) -> Array:
        return unit(gradient)

    def sample(self, like: Array, rng: np.random.Generator) -> Array:
        length = rng.random(len(like)) ** (1 / math.prod(like.shape[1:]))
        return beside(unit(rng.standard_normal(like.shape, np.float32)) * each(length, like), like)


class L1(Norm):
    """‖δ‖₁ = Σᵢ |δᵢ|."""

    stride = 4  # the projection takes most of a step back

    def __init__(self) -> None:
        super().__init__(1)

    def size(self, delta: Array) -> Array:
        return each(flat(np.abs(delta)).sum(1), delta)

    def steepest(self, gradient: Array) -> Array:
        """All on the one feature with the largest |g|."""
        rows = flat(gradient)
        is_top = np.abs(rows).argmax(1)[:, None] == array_module(rows).arange(rows.shape[1])
        return (np.sign(rows) * is_top).reshape(gradient.shape)

    def ascent(self, gradient: Array) -> Array:
        """The gradient's own direction. One feature at a time would be slow; the projection makes δ sparse."""
        return unit(gradient)

    def shrink(self, delta: Array, radius: Array, low: Array, high: Array) -> Array:
        """The nearest point of ball and box together: |δᵢ| ← clip(|δᵢ| − λ, 0, roomᵢ), for the least λ that fits.

        (Duchi et al. 2008 for the ball; Croce and Hein 2021, "Mind the Box", with the box.)
        """
        length, room = np.abs(delta), np.abs(clip(delta, low, high))
        # The size after shrinking is piecewise linear in λ: one term starts to grow at |δᵢ|, and stops at |δᵢ| − roomᵢ.
        kinks = np.concatenate([flat(length), flat(length - room)], 1)
        order = np.argsort(-kinks, 1)
        kinks = np.take_along_axis(kinks, order, 1)
        slopes = np.cumsum(1 - 2 * (order >= kinks.shape[1] // 2).astype(delta.dtype), 1)
        sizes = np.cumsum(slopes[:, :-1] * (kinks[:, :-1] - kinks[:, 1:]), 1)  # at kinks 1, 2, ...
        budget = flat(radius + 0 * self.size(length))
        piece = np.minimum((sizes <= budget).sum(1, keepdims=True), sizes.shape[1] - 1)
        size, kink, slope = (np.take_along_axis(a, piece, 1) for a in (sizes, kinks[:, 1:], slopes))
        threshold = each(np.where(size > budget, kink + divide(size - budget, slope), 0), delta)
        shrunk = np.copysign(np.minimum((length - threshold).clip(0, np.inf), room), delta)
        return super().shrink(shrunk, radius, low, high)  # only rounding is left to remove


class L0(Norm):
    """The number of features that changed. It is no norm, and only measures."""

    def __init__(self) -> None:
        super().__init__(0)

    def size(self, delta: Array) -> Array:
        return each(flat(delta != 0).sum(1).astype(delta.dtype), delta)


def inner(a: Array, b: Array) -> Array:
    """⟨a, b⟩ for each input."""
    return (flat(a)[:, None] @ flat(b)[:, :, None]).reshape(len(a))


def clip(x: Array, low: Array, high: Array) -> Array:
    """np.clip, which is several times slower when the limits are arrays."""
    return np.minimum(np.maximum(x, low), high)


def named_norm(name: NormName, among: Sequence[float] | None = None) -> Norm:
    """The norm for p as a number, or as text such as "inf" or "L2". `among` lists the p allowed, else any p ≥ 1."""
    try:
        p = float(str(name).lower().removeprefix("l"))
    except ValueError:
        p = math.nan
    if not (p >= 1 if among is None else p in among):
        allowed = (
            "a number of at least 1, or 'inf'" if among is None else f"one of {', '.join(f'{p:g}' for p in among)}"
        )
        raise ValueError(f"expected norm to be {allowed}, got {name!r}")
    special = {0: L0, 1: L1, 2: L2, math.inf: Linf}
    return special[p]() if p in special else Norm(p)
