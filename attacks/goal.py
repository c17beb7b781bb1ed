"""What an attacker wants: any wrong class, or one chosen class."""

from dataclasses import dataclass

import numpy as np

from minigrad import operation
from minigrad.arrays import Array
from minigrad.checks import checked_labels, checked_logits
from minigrad.device import to_numpy
from minigrad.nn import one_hot


@dataclass
class Goal:
    """For each input, its true class; and the class to reach, if the attack is targeted. Both are on the host."""

    labels: np.ndarray
    targets: np.ndarray | None = None
    _marked: Array = None

    def __getitem__(self, inputs: Array) -> "Goal":
        inputs = inputs if isinstance(inputs, slice) else to_numpy(inputs)
        return Goal(self.labels[inputs], None if self.targets is None else self.targets[inputs])

    @property
    def targeted(self) -> bool:
        return self.targets is not None

    def marked(self, logits: Array) -> Array:
        """A mask of the class to leave or to reach. The first logits tell how many classes there are."""
        if self._marked is None:
            classes = checked_logits(logits, len(self.labels)).shape[1]
            labels = checked_labels(self.labels, len(logits), classes)
            self._marked = one_hot(labels if self.targets is None else self.targets, classes, like=logits)
        return self._marked

    def reached(self, logits: Array) -> Array:
        """Whether the model's answer is one that the attacker wants."""
        return (self.marked(logits).argmax(1) == logits.argmax(1)) == self.targeted

    def log_odds(self, logits: Array) -> Array:
        """The log-odds of a wanted answer. Untargeted, that is log Σ_{i≠y} exp(zᵢ) − z_y.

        Cross-entropy is log(1 + exp(this)), so the two have gradients of the same direction. But for a
        confident model, cross-entropy's gradient rounds to zero, which would pass for robustness.
        """
        against = _log_odds_against(logits, marked=self.marked(logits))
        return -against if self.targeted else against


@operation
def _log_odds_against(logits: Array, *, marked: Array) -> tuple:
    others = np.where(marked, -np.inf, logits)
    top = others.max(1, keepdims=True)
    shifted = np.exp(others - top)
    mass = shifted.sum(1, keepdims=True)
    value = (top + np.log(mass))[:, 0] - np.where(marked, logits, 0).sum(1)
    return value, lambda g: g[:, None] * (shifted / mass - marked)
