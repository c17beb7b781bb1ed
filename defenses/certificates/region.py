"""The set of inputs that a certificate speaks for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attacks.norms import each
from minigrad.arrays import Array
from minigrad.checks import Bounds
from minigrad.device import beside


@dataclass(frozen=True)
class Region:
    """The points x' with ‖x' − x‖ₚ ≤ ε and low ≤ x' ≤ high, for each input x. p is 2 or ∞."""

    x: Array
    eps: Array
    p: float
    low: Array
    high: Array

    @classmethod
    def around(cls, x: Array, eps: Array, p: float, bounds: Bounds) -> Self:
        """ε is one number, or one for each input. Unlike an attack's ball, this one is never rounded inwards."""
        eps = each(beside(eps, x) + np.zeros_like(x, shape=len(x)), x)
        low, high = x - eps, x + eps
        if bounds is not None:  # an input on a limit may lie just beyond it, once the two differ in precision
            low = np.maximum(low, np.minimum(beside(bounds[0], x), x))
            high = np.minimum(high, np.maximum(beside(bounds[1], x), x))
        return cls(x, eps, p, low, high)
