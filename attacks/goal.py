"""What an attacker wants: any wrong class, or one chosen class."""

from dataclasses import dataclass

import numpy as np

from minigrad import operation
from minigrad.arrays import Array


@dataclass(frozen=True)
class Goal:
    """For each input, a class to leave; or, if `targeted`, a class to reach. `marked` is its one-hot mask."""

    marked: Array
    targeted: bool

    def __getitem__(self, inputs: Array) -> "Goal":
        return Goal(self.marked[inputs], self.targeted)

    def reached(self, logits: Array) -> Array:
        """Whether the model's answer is one that the attacker wants."""
        return (logits.argmax(1) == self.marked.argmax(1)) == self.targeted

    def log_odds(self, logits: Array) -> Array:
        """The log-odds of a wanted answer. Untargeted, that is log Σ_{i≠y} exp(zᵢ) − z_y.

        Cross-entropy is log(1 + exp(this)), so the two have gradients of the same direction. But for a
        confident model, cross-entropy's gradient rounds to zero, which would pass for robustness.
        """
        against = _log_odds_against(logits, marked=self.marked)
        return -against if self.targeted else against


@operation
def _log_odds_against(logits: Array, *, marked: Array) -> tuple:
    others = np.where(marked, -np.inf, logits)
    top = others.max(1, keepdims=True)
    shifted = np.exp(others - top)
    mass = shifted.sum(1, keepdims=True)
    value = (top + np.log(mass))[:, 0] - np.where(marked, logits, 0).sum(1)
    return value, lambda g: g[:, None] * (shifted / mass - marked)
