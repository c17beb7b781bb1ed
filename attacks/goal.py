"""What an attacker wants, any wrong class or one chosen class, and the losses that lead there."""

from dataclasses import dataclass

import numpy as np

from minigrad import detach, operation
from minigrad.arrays import Array
from minigrad.checks import checked_labels, checked_logits
from minigrad.device import array_module, to_numpy
from minigrad.nn import one_hot
from minigrad.ops import logsumexp_rule


@dataclass
class Goal:
    """For each input, its true class; and the class to reach, if the attack is targeted. Both are on the host.

    Each loss maps logits to one number for each input, and the attacker wants it high.
    """

    labels: np.ndarray
    targets: np.ndarray | None = None
    _marked: Array = None

    def __getitem__(self, keep: Array) -> "Goal":
        on_host = keep if isinstance(keep, slice) else to_numpy(keep)
        targets = None if self.targets is None else self.targets[on_host]
        return Goal(self.labels[on_host], targets, None if self._marked is None else self._marked[keep])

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

    def rivals(self, logits: Array) -> Array:
        """For each input, the classes other than the marked one, from the likeliest down."""
        return np.argsort(-np.where(self.marked(logits), np.inf, logits), 1)[:, 1:]

    def reached(self, logits: Array) -> Array:
        """Whether the model's answer is one that the attacker wants."""
        return (self.marked(logits).argmax(1) == logits.argmax(1)) == self.targeted

    def secured(self, logits: Array, confidence: float = 0.0) -> Array:
        """Whether it is reached by more than `confidence`, and by more than another batch's rounding could undo."""
        return self.margin(logits) > confidence + rounding_of(logits)

    def margin(self, logits: Array) -> Array:
        """By how much a wanted class leads. Untargeted, that is max_{i≠y} zᵢ − z_y."""
        marked = self.marked(logits)
        rival = np.where(marked, -np.inf, detach(logits)).argmax(1)
        return self._signed(difference(logits, plus=class_mask(rival, logits), minus=marked))

    def log_odds(self, logits: Array) -> Array:
        """The log-odds of a wanted answer. Untargeted, that is log Σ_{i≠y} exp(zᵢ) − z_y.

        Cross-entropy is log(1 + exp(this)), so the two have gradients of the same direction. But for a
        confident model, cross-entropy's gradient rounds to zero, which would pass for robustness.
        """
        return self._signed(_log_odds_against(logits, marked=self.marked(logits)))

    def dlr(self, logits: Array) -> Array:
        """The difference of logits ratio, which no shift or scaling of the logits changes. With z₍₁₎ ≥ z₍₂₎ ≥ …:

            untargeted: margin / (z₍₁₎ − z₍₃₎)        targeted: (z_t − z_y) / (z₍₁₎ − (z₍₃₎ + z₍₄₎)/2)

        With too few classes for the denominator, this is the numerator alone. (Croce and Hein 2020.)
        """
        lead = self.lead(logits) if self.targeted else self.margin(logits)
        places = (2, 3) if self.targeted else (2,)
        if logits.shape[1] <= places[-1]:
            return lead
        order = np.argsort(-detach(logits), 1)
        lower = sum(class_mask(order[:, place], logits) / len(places) for place in places)
        spread = difference(logits, plus=class_mask(order[:, 0], logits), minus=lower)
        return lead / (spread + (spread == 0))

    def lead(self, logits: Array) -> Array:
        """z_t − z_y. If the target is the label, the margin stands in."""
        is_label = one_hot(self.labels, logits.shape[1], like=logits)
        lead = difference(logits, plus=self.marked(logits), minus=is_label)
        if not np.any(self.labels == self.targets):
            return lead
        return np.where((is_label & self.marked(logits)).any(1), self.margin(logits), lead)

    def _signed(self, against_marked: Array) -> Array:
        return -against_marked if self.targeted else against_marked


def is_least_likely(target: Array) -> bool:
    return isinstance(target, str) and target == "least-likely"  # an array would be compared entry by entry


def checked_goal(y: Array, target: Array, count: int) -> Goal:
    """The goal for true labels y and a target that is None, one class, or a class for each input."""
    if isinstance(target, str | bool):
        raise ValueError(f"expected target to be classes or 'least-likely', got {target!r}")
    if target is not None and np.ndim(target) == 0:
        target = np.full(count, to_numpy(target))
    return Goal(checked_labels(y, count), None if target is None else checked_labels(target, count))


def rounding_of(logits: Array) -> Array:
    """How far rounding may move a difference of these logits, for each input."""
    # A class that is switched off with a logit of −10⁹ says nothing about the precision of the others.
    scale = np.maximum(np.abs(logits.max(1)), np.minimum(np.abs(logits).max(1), 32))
    return 256 * float(np.finfo(logits.dtype).eps) * scale


@operation
def difference(logits: Array, *, plus: Array, minus: Array) -> tuple:
    """Σ (plus − minus)·z, for masks or weights of the classes."""
    weights = plus.astype(logits.dtype) - minus.astype(logits.dtype)
    return (logits * weights).sum(1), lambda g: g[:, None] * weights


def class_mask(classes: Array, logits: Array) -> Array:
    """`one_hot` without its checks, which would stall the GPU at every step."""
    return classes[:, None] == array_module(classes).arange(logits.shape[1])


@operation
def _log_odds_against(logits: Array, *, marked: Array) -> tuple:
    """One operation instead of five, because attacks call it at every step."""
    others, through_sum = logsumexp_rule(np.where(marked, -np.inf, logits), 1)
    return others - np.where(marked, logits, 0).sum(1), lambda g: through_sum(g) - g[:, None] * marked
