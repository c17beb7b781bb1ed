"""The threat model: which inputs an attacker may choose from."""

import numpy as np

from attacks.norms import Linf, Norm
from minigrad.arrays import Array
from minigrad.checks import Bounds
from minigrad.device import beside


class Ball:
    """The points x' with ‖x' − x‖ ≤ ε that lie within `bounds`, around each input x of a batch."""

    def __init__(self, x: Array, eps: float, norm: Norm, bounds: Bounds) -> None:
        self.centre, self.norm = x, norm
        self.low, self.high = (beside(limit, x) for limit in bounds or (-np.inf, np.inf))
        # Computing x + δ rounds. The radius leaves room for that, so that no result lies outside by a hair.
        rounding = float(np.finfo(x.dtype).eps)
        if isinstance(norm, Linf):
            self.radius = np.clip(eps - rounding * (np.abs(x) + 2 * eps), 0, np.inf)
            self.low, self.high = (
                np.maximum(x - self.radius, self.low),
                np.minimum(x + self.radius, self.high),
            )
        else:
            self.radius = np.clip(eps - rounding * (norm.size(x) + 8 * eps), 0, np.inf)

    def project(self, point: Array) -> Array:
        """Shrink the perturbation to the budget, then clip to the bounds, which can only shrink it more."""
        if not isinstance(self.norm, Linf):  # an ℓ∞ ball is a box, and already part of low and high
            point = self.centre + self.norm.shrink(point - self.centre, self.radius)
        return np.minimum(np.maximum(point, self.low), self.high)

    def sample(self, rng: np.random.Generator) -> Array:
        """A uniform draw from the ball, clipped to the bounds."""
        return self.project(self.centre + self.radius * self.norm.sample(self.centre, rng))
