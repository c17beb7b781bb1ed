"""The lecture's claims about robust statistics, Lipschitz constants, transport, margins and label noise."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize, special, stats

from minigrad import grad, relu
from minigrad.arrays import Array
from theory import label_noise, lipschitz, margins, robust_statistics, wasserstein
from theory.claims.measuring import SAMPLES, floats, unit_circle
from theory.claims.registry import STANDARD_ERRORS, Comparison, at_least, at_most, claim, equal
from theory.norms import dual_norm

SIGNED = ((1, 0), (0, 2), (3, 3))


@claim("exists", "lecture: Formally")
def adversarial_examples_exist(direction: Array = (1, 1), radius: float = 1.0) -> list[Comparison]:
    """On a connected set, a classifier that is not constant gives different labels to arbitrarily close points.

    The classifier asks whether a point lies in a ball. Bisection sees nothing but its labels.
    """
    (direction,) = floats(direction)
    edge = radius * direction / np.linalg.norm(direction)
    ends = {True: 0 * edge, False: 2.7 * edge}
    for _ in range(40):
        middle = (ends[True] + ends[False]) / 2
        ends[bool(middle @ middle < radius**2)] = middle
    return [equal("the point inside", edge, ends[True], 1e-9), equal("the point outside", edge, ends[False], 1e-9)]


@claim("lad", "lecture: Robustness")
def least_absolute_deviations(values: Array = (1, 2, 3, 4, 100)) -> list[Comparison]:
    """Least squares locates the mean, and least absolute deviations a median. The latter resists an outlier in y,
    but not one in X."""
    (y,) = floats(values)
    ones, fit = np.ones((len(y), 1)), robust_statistics.least_absolute_deviations
    pushed = y + 1e4 * (np.arange(len(y)) == y.argmax())
    # Points on the line y = x, and one at y = 0 whose x outweighs all of theirs.
    lever = np.r_[y, 2 * np.abs(y).sum() + 1][:, None]
    low, high = (np.quantile(y, 0.5, method=side) for side in ("lower", "higher"))  # all between them are medians
    (mean,), (median,), (resisting,) = robust_statistics.least_squares(ones, y), fit(ones, y), fit(ones, pushed)
    return [
        equal("the two fits", [y.mean(), np.clip(median, low, high)], [mean, median]),
        equal("the fit with the largest value far out", np.clip(resisting, low, high), resisting),
        equal("the slope, which one point of high leverage takes from 1", 0, fit(lever, np.r_[y, 0])),
    ]


@claim("huber", "lecture: Moreau")
def huber_is_an_envelope(t: float = 3.0, eta: float = 2.0) -> list[Comparison]:
    """For η > 0, min_s (s − t)²/2 + η|s| is Huber's loss of t, and the best s is the soft threshold."""
    envelope, proximal_point = robust_statistics.moreau_envelope(abs, t, eta)
    return [
        equal("the loss", robust_statistics.huber(t, eta), envelope),
        equal("the minimiser", robust_statistics.soft_threshold(t, eta), proximal_point, 1e-5),
    ]


@claim("contam", "lecture: Contamination")
def contamination(share: float = 0.1, outlier: float = 1e3) -> list[Comparison]:
    """Under (1 − ε)·N(0, 1) + ε·H with ε < ½, H can move the mean anywhere, but the median by Φ⁻¹(1/(2 − 2ε)) at most.

    H is a point mass at `outlier`. Beyond the bound, it attains the bound.
    """
    rng, bound = np.random.default_rng(0), robust_statistics.median_bias_bound(share)
    samples = np.where(rng.random(SAMPLES) < share, outlier, rng.standard_normal(SAMPLES))
    median_error = 1 / (2 * (1 - share) * stats.norm.pdf(bound) * math.sqrt(SAMPLES))
    mean_error = math.sqrt((1 - share) * (1 + share * outlier**2) / SAMPLES)
    median = equal("the median's bias", min(bound, abs(outlier)), abs(np.median(samples)))
    mean = equal("the mean's bias", share * outlier, samples.mean())
    return [
        replace(median, slack=STANDARD_ERRORS * median_error),
        replace(mean, slack=STANDARD_ERRORS * mean_error),
    ]


@claim("lipschitz", "lecture: Score classifier")
def lipschitz_constant(
    hidden: Array = ((1, 2), (3, -1)), output: Array = (1, -1), x: Array = (0, 1), p: float = 2.0
) -> list[Comparison]:
    """On a convex open domain, the Lipschitz constant L is sup ‖∇f‖_q, and at most the product of the layers' norms.
    The sign of f is fixed within |f(x)|/L.

    f is v·relu(Wx) on the plane, so it is linear between the rays on which a unit switches.
    """
    W, v, x = floats(hidden, output, x)

    def f(points: Array) -> Array:
        return relu(points @ W.T) @ v

    switches = np.sort(np.arctan2(np.r_[W[:, 0], -W[:, 0]], np.r_[-W[:, 1], W[:, 1]]))
    widths = np.diff(switches, append=switches[0] + 2 * np.pi)
    between = (switches + widths / 2)[widths > 1e-9]
    gradients = grad(lambda points: f(points).sum())(np.c_[np.cos(between), np.sin(between)])
    constant = lipschitz.relu_lipschitz_constant(W, v, p)
    steepest = max(dual_norm(gradient, p) for gradient in gradients)
    nearby = x + lipschitz.certified_radius(f(x), constant) * unit_circle(p)
    return [
        equal("L", constant, steepest),
        at_most("L, against the layers' norms", lipschitz.layer_norm_product([W, v], p), steepest),
        at_least("the signed score at the certified radius", 0, (np.sign(f(x)) * f(nearby)).min()),
    ]


@claim("kantorovich", "lecture: Lipschitz reg.")
def kantorovich_duality(
    points: Array = (0, 1, 3), first: Array = (0.5, 0.5, 0), second: Array = (0, 0.25, 0.75)
) -> list[Comparison]:
    """W₁(F, G) is the largest E_F f − E_G f over all 1-Lipschitz f. On the line, it is the area between the CDFs."""
    area = stats.wasserstein_distance(points, points, first, second)
    return [
        equal("the best f", area, wasserstein.kantorovich_dual(points, first, second)),
        equal("the cheapest transport", area, wasserstein.wasserstein_distance(points, first, second)),
    ]


def _logistic_of(w: float) -> wasserstein.Loss:
    return lambda z: margins.logistic_loss(w * z)


@claim("dro", "lecture: Lipschitz reg.")
def wasserstein_duality(
    samples: Array = (-1, 1), w: float = 2.0, radius: float = 0.5, p: float = 2.0, grid: int = 4001
) -> list[Comparison]:
    """The worst risk within W_p ≤ ε is the minimum over γ ≥ 0 of γεᵖ + E sup_z (ℓ(w·z) − γ‖z − X‖ᵖ)."""
    problem = _logistic_of(w), samples, np.linspace(-5, 5, grid), radius, p
    return [equal("the worst risk", wasserstein.dual_risk(*problem), wasserstein.worst_case_risk(*problem))]


@claim("dro-lip", "lecture: Lipschitz reg.")
def lipschitz_regularisation(
    samples: Array = (-1, 1), w: float = 2.0, radius: float = 0.5, p: float = 1.0, reach: float = 1e6
) -> list[Comparison]:
    """That worst risk is at most E ℓ + ε·Lip(ℓ)·‖w‖. The two are equal for p = 1 and a convex ℓ on all of ℝⁿ.

    Mass may move out to ±`reach`, which stands for infinity.
    """
    loss, outwards = _logistic_of(w), np.geomspace(1e-2, reach, 200)
    worst = wasserstein.worst_case_risk(loss, samples, np.r_[-outwards, outwards], radius, p)
    bound = wasserstein.lipschitz_risk_bound(loss, samples, radius, lipschitz=abs(w))
    return [(equal if p == 1 else at_most)("the worst risk", bound, worst, 1e-5)]


@claim("margin", "lecture: Margin story")
def implicit_bias(signed: Array = SIGNED, rate: float = 0.1, steps: int = 100_000) -> list[Comparison]:
    """On separable data, gradient descent on the summed logistic loss at a rate below 8/‖X‖₂² makes ‖w‖ grow without
    end, and turns w towards the hard-margin SVM without a bias.

    A limit cannot be run, so this checks a bound on the angle that tends to 0. With γ the SVM's margin, a step of
    length s lowers the logarithm of the loss L by at least γs·(1 − rate·β/2)/(1 + L), where the curvature
    β ≤ ‖X‖₂²·min(¼, L). A small loss forces a large minimum margin m, and cos(angle) ≥ m/(γ‖w‖).
    """
    (signed,) = floats(signed)
    svm, path = margins.hard_margin_svm(signed), margins.logistic_descent(signed, rate, steps)
    gamma, losses = 1 / np.linalg.norm(svm), margins.logistic_loss(path @ signed.T).sum(1)
    curvature = np.linalg.norm(signed, 2) ** 2 * np.minimum(0.25, losses[:-1])
    progress = gamma * np.linalg.norm(np.diff(path, axis=0), axis=1) * (1 - rate * curvature / 2) / (1 + losses[:-1])
    loss_bound = losses[steps // 100] * np.exp(-progress[steps // 100 :].sum())  # the earliest steps prove little
    cosine = -np.log(np.expm1(loss_bound)) / (gamma * np.linalg.norm(path[-1]))
    return [
        at_most("the angle to the SVM", np.arccos(np.clip(cosine, -1, 1)), margins.angle(path[-1], svm), 1e-6),
        at_most("the loss", loss_bound, losses[-1]),
        equal("whether every step gains length along the SVM", True, (np.diff(path @ svm) > 0).all()),
    ]


@claim("trade-off", "lecture: Observation")
def minimum_against_mean_margin(signed: Array = SIGNED) -> list[Comparison]:
    """The SVM has the best minimum margin, and the mean of y·x the best mean margin. The two can differ."""
    svm = margins.margins(margins.hard_margin_svm(signed), signed)
    average = margins.margins(margins.best_mean_margin(signed), signed)
    every_direction = unit_circle(count=2**16) @ np.transpose(signed)
    resolution = np.linalg.norm(signed, axis=1).max() * np.pi / 2**16
    searched = [every_direction.min(1).max(), every_direction.mean(1).max()]
    return [
        equal("the best minimum and the best mean", [svm.min(), average.mean()], searched, resolution),
        at_most("the SVM's mean margin", average.mean(), svm.mean()),
        at_most("the other's minimum margin", svm.min(), average.min()),
    ]


@claim("long-servedio", "lecture: Negative result")
def convex_losses_fail(flip_rate: float = 0.1, loss: label_noise.Loss = margins.logistic_loss) -> list[Comparison]:
    """For each convex, non-increasing C¹ loss with ℓ'(0) < 0 and ℓ(∞) = 0, and each flip rate in (0, ½), there are
    separable data on which the linear minimiser of the noisy risk gets half of the clean labels wrong."""
    signed = label_noise.long_servedio_counterexample(flip_rate, loss)
    units = np.abs(signed).max(0)
    search = optimize.minimize(
        lambda w: label_noise.noisy_risk(w / units, signed, flip_rate, loss),
        np.zeros(2),
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-15, "initial_simplex": np.eye(3, 2), "maxiter": 2000},
    )
    w = search.x / units
    return [
        equal("the minimiser", label_noise.noisy_risk_minimiser(signed, flip_rate, loss), w, 1e-4),
        equal("its clean accuracy", 0.5, np.mean(signed @ w > 0)),
        equal("the SVM's clean accuracy", 1, np.mean(signed @ margins.hard_margin_svm(signed) > 0)),
    ]


@claim("variational", "lecture: Variational loss")
def variational_losses(loss: float = 2.0, other: float = 0.5) -> list[Comparison]:
    """min over 0 ≤ η ≤ 1 of ηℓ + ψ(η) is concave in ℓ and at most ψ(0). The penalties 1 − η, η·ln η − η + 1 and
    (√η − 1)² give min(ℓ, 1), 1 − exp(−ℓ) and ℓ/(1 + ℓ)."""
    penalties: list[Callable[[float], float]] = [
        lambda eta: 1 - eta,
        lambda eta: special.xlogy(eta, eta) - eta + 1,
        lambda eta: (math.sqrt(eta) - 1) ** 2,
    ]
    here, midway, there = (
        np.array([label_noise.variational_loss(value, penalty)[0] for penalty in penalties])
        for value in (loss, (loss + other) / 2, other)
    )
    return [
        equal("the three losses", [min(loss, 1), 1 - math.exp(-loss), loss / (1 + loss)], here),
        at_least("the losses midway, against the chord", (here + there) / 2, midway, 1e-6),
        at_most("the losses, against ψ(0)", [penalty(0) for penalty in penalties], here),
    ]
