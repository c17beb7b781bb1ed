"""Randomized smoothing: g(x) is the class that the model most often gives x + N(0, σ²I).

If that class has probability p > ½, then g is constant within the ℓ2 radius σ·Φ⁻¹(p), whatever the model is.
(Cohen, Rosenfeld and Kolter 2019, "Certified Adversarial Robustness via Randomized Smoothing".)
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from attacks.goal import class_mask
from minigrad.arrays import Array, Seed
from minigrad.checks import checked_inputs, checked_labels, checked_logits, number_in, require_finite, whole_number
from minigrad.device import device_of, generator_beside, to_device, to_numpy
from minigrad.inference import Model, chunks_for, for_inference
from minigrad.statistics import lowest_probability
from minigrad.threads import run_all
from minigrad.verdicts import verdicts_at_the_end

ABSTAIN = -1


@dataclass(frozen=True)
class Smoothed:
    """The smoothed classifier's class for each input or ABSTAIN, and the ℓ2 radius within which it keeps it.

    Each input's claim is true with probability `confidence`. It is about the smoothed classifier, not the model.
    """

    predicted: Array
    radius: Array
    confidence: float

    def certified(self, y: Array, eps: float) -> Array:
        """For each input, whether the class is y and the radius exceeds ε."""
        labels = to_device(checked_labels(y, len(self.predicted)), device_of(self.predicted))
        return (self.predicted == labels) & (self.radius > number_in("eps", eps))


def certify_smoothed(
    model: Model,
    x: Array,
    sigma: float,
    *,
    samples: int = 10_000,
    selection_samples: int = 100,
    alpha: float = 0.001,
    rng: Seed = None,
) -> Smoothed:
    """Guess the class from a few draws, and bound its probability from fresh ones (Clopper and Pearson 1934)."""
    alpha, rng = number_in("alpha", alpha, "(0, 1)"), np.random.default_rng(rng)
    samples = whole_number("samples", samples)
    guess = _votes(model, x, sigma, whole_number("selection_samples", selection_samples), rng).argmax(1)
    hits = _votes(model, x, sigma, samples, rng)[np.arange(len(guess)), guess]
    p = np.array([lowest_probability(k, samples, alpha) for k in hits])
    predicted, radius = np.where(p > 0.5, guess, ABSTAIN), sigma * stats.norm.ppf(np.maximum(p, 0.5))
    return Smoothed(to_device(predicted, device_of(x)), to_device(radius, device_of(x)), 1 - alpha)


def predict_smoothed(
    model: Model, x: Array, sigma: float, *, samples: int = 1000, alpha: float = 0.001, rng: Seed = None
) -> Array:
    """The smoothed classifier's class, or ABSTAIN unless a two-sided binomial test at level α tells it from the second.

    The chance of a class other than g(x) is at most α.
    """
    alpha = number_in("alpha", alpha, "(0, 1)")
    votes = _votes(model, x, sigma, whole_number("samples", samples), np.random.default_rng(rng))
    second, first = np.sort(votes, 1)[:, -2:].T
    is_clear = 2 * stats.binom.cdf(second, first + second, 0.5) <= alpha
    return to_device(np.where(is_clear, votes.argmax(1), ABSTAIN), device_of(x))


def _votes(model: Model, x: Array, sigma: float, samples: int, rng: np.random.Generator) -> np.ndarray:
    """How often each class wins, of shape (inputs, classes). Noisy inputs are not clipped."""
    sigma = number_in("sigma", sigma, "(0, inf)")
    model, x = for_inference(model, checked_inputs(x))
    if not len(x):
        return np.zeros((0, 2), int)
    parts = chunks_for(model, np.broadcast_to(x[:1], (samples, *x.shape[1:])))

    def count(job: tuple[Array, slice, np.random.Generator]) -> Array:
        point, part, own_rng = job
        noisy = generator_beside(own_rng, x).standard_normal((part.stop - part.start, *point.shape), x.dtype)
        noisy *= sigma
        noisy += point
        z = checked_logits(model(noisy), len(noisy))
        require_finite(z, "logits from the model")
        return class_mask(z.argmax(1), z).sum(0)

    def votes_of(point: Array) -> Array:
        # Each part has its own generator, so that the result does not depend on the number of threads.
        jobs = [(point, part, own_rng) for part, own_rng in zip(parts, rng.spawn(len(parts)), strict=True)]
        return sum(run_all(count, jobs, device_of(x)))

    with verdicts_at_the_end():
        return to_numpy(np.stack([votes_of(point) for point in x]))
