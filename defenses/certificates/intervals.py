"""Interval bound propagation (IBP): push a box through the network.

(Gowal et al. 2018, "On the Effectiveness of Interval Bound Propagation for Training Verifiably Robust Models".)
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from attacks.norms import NormName, each, named_norm
from defenses.certificates.region import Region
from defenses.certificates.steps import Affine, Dense, Flatten, Rescale, Step, absolute_power, steps_of
from minigrad.arrays import Array
from minigrad.autograd import detach
from minigrad.checks import Bounds, checked_inputs, checked_labels, number_in
from minigrad.device import device_of, to_device
from minigrad.inference import Model
from minigrad.nn import Module, one_hot
from minigrad.ops import moved


def interval_margins(
    model: Model, x: Array, y: Array, eps: float, *, norm: NormName = "inf", bounds: Bounds = (0, 1)
) -> Array:
    """Lower bounds of z_y − z_j within ε of each input, of shape (inputs, classes), with 0 at j = y.

    This is for training: it is differentiable in the weights, and computes in the precision of x with no allowance
    for rounding. `certify` gives proofs. Batch norm counts with its running statistics, and dropout as the identity.
    """
    home, x = device_of(x), checked_inputs(x, bounds)
    x = to_device(x, model.device_for(x)) if isinstance(model, Module) else x
    box = Box.around(Region.around(x, number_in("eps", eps), named_norm(norm, (math.inf, 2)).p, bounds))
    steps, head = steps_of(model, x)
    for step in steps:
        box = box.through(step)
    return moved(box.through(Margins.of(head, checked_labels(y, len(x)))).lower, home)


@dataclass(frozen=True, eq=False)
class Margins(Affine):
    """z_y − z_j as one affine map, with the rows w_y − w_j. That is tighter than bounding each logit by itself."""

    head: Dense
    is_label: Array

    @classmethod
    def of(cls, head: Dense, y: Array) -> Self:
        return cls(head, one_hot(y, len(head.weight), like=head.weight).astype(head.weight.dtype))

    def at_label(self, values: Array) -> Array:
        return (values * self.is_label).sum(1, keepdims=True)

    def __call__(self, x: Array) -> Array:
        logits = self.head(x)
        return self.at_label(logits) - logits

    def spread(self, radius: Array, power: int = 1) -> Array:
        rows = (self.is_label @ self.head.weight)[:, None] - self.head.weight
        return (absolute_power(rows, power) @ radius[:, :, None])[:, :, 0]


@dataclass(frozen=True)
class Ellipsoid:
    """The points centre + ε·√squares ⊙ u + e with ‖u‖₂ ≤ 1 and |e| ≤ slack: an ℓ2 ball after rescaling."""

    centre: Array
    squares: Array
    slack: Array
    eps: Array

    def through(self, step: Affine, noise: Array) -> "Ellipsoid":
        """Once a step has mixed features, only `box` is right about the result."""
        return Ellipsoid(step(self.centre), step.spread(self.squares, 2), step.spread(self.slack) + noise, self.eps)

    def box(self) -> "Box":
        """An output moves by at most ε·‖its row of weights‖₂ (Cauchy–Schwarz)."""
        lengths = np.sqrt(np.abs(self.squares) + 1e-30)  # the root has no slope at 0
        return Box(self.centre, each(self.eps, lengths) * lengths + self.slack)


@dataclass(frozen=True)
class Box:
    """The points within `radius` of `centre` in each feature. Under ℓ2 it carries the ball as far as that is known."""

    centre: Array
    radius: Array
    ball: Ellipsoid | None = None

    @classmethod
    def between(cls, lower: Array, upper: Array, ball: Ellipsoid | None = None) -> Self:
        radius = (upper - lower) * 0.5
        return cls(lower + radius, radius, ball)

    @classmethod
    def around(cls, region: Region) -> Self:
        x = region.x
        ball = Ellipsoid(x, np.ones_like(x), np.zeros_like(x), region.eps) if region.p == 2 else None
        return cls.between(region.low, region.high, ball)

    @property
    def lower(self) -> Array:
        return self.centre - self.radius

    @property
    def upper(self) -> Array:
        return self.centre + self.radius

    @property
    def magnitude(self) -> Array:
        return np.abs(detach(self.centre)) + detach(self.radius)

    def through(self, step: Step, noise: Array = None) -> "Box":
        """c ← W·c + b and r ← |W|·r + noise. ReLU and max-pooling are monotone, so they map the two corners."""
        if not isinstance(step, Affine):
            monotone: Callable[[Array], Array] = step.forward
            return Box.between(monotone(self.lower), monotone(self.upper))
        radius = step.spread(self.radius)
        box = Box(step(self.centre), radius if noise is None else radius + noise)
        if self.ball is None:
            return box
        ball = self.ball.through(step, 0 if noise is None else noise)
        if isinstance(step, Rescale | Flatten):
            return Box(box.centre, box.radius, ball)
        other = ball.box()
        return Box.between(np.maximum(box.lower, other.lower), np.minimum(box.upper, other.upper))
