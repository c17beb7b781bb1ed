"""Feature squeezing's joint detector, its ROC curve, and the attack that knows about it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Unpack

import numpy as np

import minigrad
from attacks.best import Best
from attacks.goal import Goal, is_least_likely
from attacks.norms import NormName, named_norm
from attacks.task import Options, Task, attack_in_chunks
from attacks.threat import Ball
from defenses.ascent import ascend
from minigrad.arrays import Array
from minigrad.checks import checked_inputs, checked_logits, number_in, whole_number
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model, for_inference, without_softmax
from minigrad.nn import softmax
from minigrad.squeezing import median_smooth, reduce_bit_depth

Squeezer = Callable[[Array], Array]
_FOR_DIGITS = (functools.partial(reduce_bit_depth, bits=1), functools.partial(median_smooth, size=2))


class SqueezingDetector:
    """Flags an input x if its score, the largest ‖p(x) − p(squeeze(x))‖₁ over the squeezers, exceeds a threshold.

    p is the model's softmax. The threshold is the lowest that flags at most the share `false_positive_rate` of
    the inputs `clean`. The model should not have been trained on those, or it flags more of other inputs.
    The default squeezers are the paper's for digits: one bit, and a 2 × 2 median.
    (Xu, Evans and Qi 2018, "Feature Squeezing: Detecting Adversarial Examples in Deep Neural Networks".)
    """

    def __init__(
        self,
        model: Model,
        clean: Array,
        false_positive_rate: float = 0.05,
        squeezers: Sequence[Squeezer] = _FOR_DIGITS,
    ) -> None:
        rate = number_in("false_positive_rate", false_positive_rate, "[0, 1)")
        if not isinstance(squeezers, Sequence) or not squeezers or not all(map(callable, squeezers)):
            raise TypeError(f"expected a list of one or more functions as squeezers, got {squeezers!r}")
        self.model, self.squeezers = without_softmax(model), tuple(squeezers)
        if not len(scores := np.sort(self.scores(clean))):
            raise ValueError("expected at least one clean input to set the threshold on, got none")
        may_flag = min(math.floor(rate * len(scores) + 1e-9), len(scores) - 1)
        self.threshold = float(scores[-1 - may_flag])

    def scores(self, x: Array) -> np.ndarray:
        """Each input's score, from 0 to 2."""
        views, inputs = self._views_at(x)
        return to_numpy(self._score(minigrad.logits(views, inputs))) if len(inputs) else np.zeros(0)

    def flags(self, x: Array) -> np.ndarray:
        """Whether each input is taken for adversarial."""
        return self.scores(x) > self.threshold

    def adaptive_attack(
        self,
        x: Array,
        y: Array,
        eps: float,
        steps: int = 100,
        *,
        norm: NormName = "inf",
        candidates: int = 3,
        **options: Unpack[Options],
    ) -> Array:
        """Inputs within ε of x that the model gets wrong and the detector lets pass, wherever PGD finds some.

        The score is near 0 if all views v, squeezed or not, are sure of one class t. So PGD climbs the softened
        minimum −log Σᵥ exp(−log-odds of t in v), straight through any rounding. Without a target, it tries the
        `candidates` likeliest wrong classes. The keywords are those of every attack.
        (After He et al. 2017, "Adversarial Example Defenses: Ensembles of Weak Defenses are not Strong".)
        """
        eps, steps, measure = number_in("eps", eps), whole_number("steps", steps), named_norm(norm, (math.inf, 2, 1))
        candidates = whole_number("candidates", candidates)
        views, inputs = self._views_at(x)
        if is_least_likely(options.get("target")):
            options["target"] = minigrad.logits(self.model, x).argmin(1)
        # Long steps carry a pixel across a level of the rounding, and short ones settle it.
        sizes = measure.stride * eps / 2 * (1 - np.arange(steps + 1) / steps)

        def climb(task: Task, aim: Goal, best: Best) -> None:
            def agreement(logits: Array) -> Array:
                return -minigrad.logsumexp(np.stack([-aim.log_odds(z) for z in self._split(logits)], 1), 1)

            ball, point, goal = Ball(task, eps, measure), task.x, Goal(task.goal.labels, task.goal.targets)
            for size in sizes.tolist():
                ahead, logits, loss = ascend(task, ball, point, agreement, size)
                best.offer(task, point, self._is_evaded(goal, logits), loss)
                point = ahead

        def search(task: Task) -> Array:
            best, goal = Best(task), Goal(task.goal.labels, task.goal.targets)  # task.goal marks a class of all views
            best.fooled = self._is_evaded(goal, best.clean_logits)
            for targets in _targets_to_try(goal, self._split(best.clean_logits)[0])[:candidates]:
                if len(standing := task[~best.fooled]):
                    climb(standing, Goal(goal.labels, targets)[standing.rows], best)
            return best.result()

        with minigrad.straight_through():
            return to_device(attack_in_chunks(search, views, inputs, y, options), device_of(x))

    def _views_at(self, x: Array) -> tuple[Model, Array]:
        """A model whose logits are those of x and of each squeezed x, side by side; and x on its device."""
        model, inputs = for_inference(self.model, checked_inputs(x))

        def views(batch: Array) -> Array:
            seen = [batch.copy(), *(squeeze(batch.copy()) for squeeze in self.squeezers)]
            return np.concatenate([checked_logits(model(view), len(batch)) for view in seen], 1)

        return views, inputs

    def _split(self, logits: Array) -> list[Array]:
        classes = logits.shape[1] // (1 + len(self.squeezers))
        return [logits[:, first : first + classes] for first in range(0, logits.shape[1], classes)]

    def _score(self, logits: Array) -> Array:
        # In float32, a confident model's probabilities would differ by rounding alone.
        plain, *squeezed = map(softmax, self._split(logits.astype(np.float64)))
        return np.stack([np.abs(plain - p).sum(1) for p in squeezed]).max(0)

    def _is_evaded(self, goal: Goal, logits: Array) -> Array:
        return goal.secured(self._split(logits)[0]) & (self._score(logits) <= self.threshold)


def _targets_to_try(goal: Goal, logits: Array) -> list[np.ndarray]:
    """The goal's own targets, or else the wrong classes from the likeliest down."""
    return list(to_numpy(goal.rivals(logits)).T) if goal.targets is None else [goal.targets]


class Roc(NamedTuple):
    """The shares of clean and of adversarial inputs that are flagged, as the threshold falls."""

    false_positive_rates: np.ndarray
    detection_rates: np.ndarray

    @property
    def area(self) -> float:
        """The chance that an adversarial input scores above a clean one, with a tie as half. Guessing gives ½."""
        return float(np.trapezoid(self.detection_rates, self.false_positive_rates))


def roc_curve(clean_scores: Array, adversarial_scores: Array) -> Roc:
    """The receiver operating characteristic of any detector that flags high scores."""
    groups = [to_numpy(scores).astype(float) for scores in (clean_scores, adversarial_scores)]
    for name, scores in zip(("clean_scores", "adversarial_scores"), groups, strict=True):
        if scores.ndim != 1 or not len(scores) or not np.isfinite(scores).all():
            came = f"shape {scores.shape} with {np.sum(~np.isfinite(scores))} not finite"
            raise ValueError(f"expected {name} to be a list of one or more finite numbers, got {came}")
    thresholds = np.append(np.unique(np.concatenate(groups))[::-1], -np.inf)
    return Roc(*(1 - np.searchsorted(np.sort(scores), thresholds, "right") / len(scores) for scores in groups))
