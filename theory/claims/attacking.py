"""Claims about attacks, run with those of `attacks` on models for which the best attack is known."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize, special

import attacks
from minigrad.arrays import Array
from theory import linear_models
from theory.claims.measuring import SAMPLES, binary_model, distance_to_plane, finite_differences, floats, line_search
from theory.claims.registry import Comparison, at_most, claim, equal, mean_of
from theory.margins import logistic_loss
from theory.norms import dual_norm, steepest_direction


def attack_on_score(attack: Callable[..., Array], w: Array, score: float, **settings: Any) -> np.ndarray:
    """The r that an attack finds at a point where h(x + r) = score + w·r, with no bounds on the inputs."""
    return attack(binary_model(w, score), np.zeros((1, len(w))), [score > 0], bounds=None, **settings)[0]


@claim("lbfgs", "thesis 2.2.2")
def lbfgs_penalty(w: Array = (3, 4), score: float = -5.0, c: float = 1.0) -> list[Comparison]:
    """On an affine score with h(x) < 0, the minimiser of c‖r‖₂ plus the logistic loss fools the model iff c < ‖w‖/2."""
    (w,) = floats(w)
    slope, length = np.linalg.norm(w), linear_models.lbfgs_length(w, score, c)
    r = attack_on_score(attacks.lbfgs, w, score, c=c, search_steps=1, steps=100)
    searched = line_search(lambda t: c * t + logistic_loss(score + slope * t), 0, logistic_loss(score) / c)
    return [
        equal("‖r‖", length, np.linalg.norm(r), 1e-3),
        equal("‖r‖ by a line search", length, searched, 1e-5),
        equal("whether r fools the model", c < slope / 2, score + w @ r > 0),
    ]


@claim("fgm", "thesis 2.2.3")
def fast_gradient(g: Array = (3, -4, 1), eps: float = 0.1, p: float = 3.0) -> list[Comparison]:
    """The largest g·r with ‖r‖_p ≤ ε is ε‖g‖_q, at r = ε·sign(g)·(|g|/‖g‖_q)^(q−1). For p = 1, only the top entry
    moves."""
    (g,) = floats(g)
    gain, r = eps * dual_norm(g, p), attack_on_score(attacks.fgm, g, -1.0, eps=eps, norm=p)
    return [
        equal("the gain", gain, g @ r),
        equal("the gain by a solver", gain, eps / distance_to_plane(g, 1, p), 1e-5),
        equal("r", eps * steepest_direction(g, p), r),
        at_most("‖r‖_p", eps, np.linalg.norm(r, p)),
    ]


@claim("pgd", "thesis Alg 1")
def pgd_solves_a_linear_loss(
    x: Array = (0.9, 0.5, 0.2), g: Array = (3, -4, 1), eps: float = 0.3, step: float = 0.07
) -> list[Comparison]:
    """Sign steps from x, clipped to the ball and to the input range, maximise a linear loss in ⌈ε/step⌉ steps."""
    x, g = floats(x, g)
    best = optimize.linprog(-np.sign(g), bounds=np.c_[np.maximum(x - eps, 0), np.minimum(x + eps, 1)]).x
    (found,) = attacks.pgd(binary_model(g), x[None], [0], eps, math.ceil(eps / step), step, random_start=False)
    return [equal("the point, against an LP", np.where(g == 0, x, best), found)]


@claim("cw", "thesis 2.2.5")
def carlini_wagner(w: Array = (3, 4), score: float = -5.0, c: float = 1.0, confidence: float = 1.0) -> list[Comparison]:
    """On an affine score, the minimiser of ‖r‖² + c·max(−h(x + r), −κ) has the length min(c‖w‖/2, (κ − h(x))/‖w‖).

    The attack searches over c, so it must end on the second of the two.
    """
    (w,) = floats(w)
    slope = np.linalg.norm(w)
    searched = line_search(lambda t: t**2 + c * max(-score - slope * t, -confidence), 0, c * slope)
    r = attack_on_score(attacks.carlini_wagner, w, score, c=c, confidence=confidence)
    return [
        equal("‖r‖ by a line search", linear_models.carlini_wagner_length(w, score, c, confidence), searched),
        equal("‖r‖ of the attack", (confidence - score) / slope, np.linalg.norm(r), 0.02),
        at_most("κ, against the score reached", score + w @ r, confidence),
    ]


@claim("deepfool", "thesis 2.2.6")
def deepfool_is_exact(
    weights: Array = ((1, 0), (0, 1), (-1, -1)), x: Array = (2, 1), p: float = 2.0
) -> list[Comparison]:
    """On affine logits with no bounds, one step reaches the nearest boundary, which is min |Δₗ|/‖ωₗ‖_q away."""
    W, x = floats(weights, x)
    logits, label = W @ x, (W @ x).argmax()
    (point,) = attacks.deepfool(lambda x: x @ W.T, x[None], [label], norm=p, steps=1, overshoot=0, bounds=None)
    normals, distance = np.delete(W[label] - W, label, 0), linear_models.boundary_distance(W, logits, p)
    return [
        equal("the distance", distance, np.linalg.norm(point - x, p)),
        equal("the distance by a solver", distance, min(distance_to_plane(w, w @ x, p) for w in normals)),
        equal("the class's lead at the end", 0, (normals @ point).min()),
    ]


def saturating_model(x: Array) -> Array:
    """The logits (0, 2·tanh x₁ + x₂ − 2.5). At 0, x₁ is the more salient, but alone it can never change the class."""
    return binary_model([2, 0], -2.5)(np.tanh(x)) + binary_model([0, 1])(x)


@claim("jsma", "thesis (2.2.6)")
def saliency_on_softmax(
    x: Array = (0, 0), target: int = 1, model: Callable[[Array], Array] = saturating_model
) -> list[Comparison]:
    """Probabilities sum to 1, so on softmax outputs the saliency is just max(∂F_t/∂xᵢ, 0)²."""
    (x,) = floats(x)

    def probabilities(x: np.ndarray) -> np.ndarray:
        return special.softmax(model(x[None])[0])

    jacobian = finite_differences(probabilities, x)
    helps, others = jacobian[target], np.delete(jacobian, target, 0).sum(0)
    (measured,) = attacks.saliency_map(model, x[None], target, on_softmax=True)
    return [
        equal("the saliency", np.maximum(helps, 0) ** 2, measured, 1e-8),
        equal("the saliency as defined", np.where((helps < 0) | (others > 0), 0, helps * abs(others)), measured, 1e-8),
    ]


@claim("linear", "thesis 2.3.1")
def linear_explanation(n: int = 784, eps: float = 0.1, draws: int = 2000) -> list[Comparison]:
    """The worst ℓ∞ move shifts w·x by ε‖w‖₁, which grows like n. Random signs have the standard deviation ε‖w‖₂,
    which grows like √n."""
    rng = np.random.default_rng(0)
    w = rng.standard_normal((draws, n))
    # A sign step treats each feature alone, so one long input serves all the draws of w.
    r = attacks.fgsm(binary_model(w.ravel()), np.zeros((1, w.size)), [0], eps, bounds=None).reshape(w.shape)
    worst, random = (w * r).sum(1), (w * rng.choice([-eps, eps], w.shape)).sum(1)
    return [
        mean_of("the mean worst shift for w ~ N(0, I)", eps * n * math.sqrt(2 / math.pi), worst),
        equal("each worst shift", eps * np.abs(w).sum(1), worst),
        mean_of("the variance under random signs", eps**2 * n, random**2),
    ]


@claim("feature", "thesis Def 14")
def robust_usefulness(
    w: Array = 1.0, signal: Array = 0.2, eps: float = 0.3, p: float = math.inf, samples: int = SAMPLES
) -> list[Comparison]:
    """A linear feature w·x has the robust usefulness E y·w·x − ε‖w‖_q, so a useful one can be harmful under attack.

    The inputs are y·signal + N(0, I), and the feature is scaled to variance 1.
    """
    (w, signal), rng = floats(w, signal), np.random.default_rng(0)
    w = w / math.sqrt((w @ signal) ** 2 + w @ w)
    y = rng.choice([-1, 1], samples)
    x = y[:, None] * signal + rng.standard_normal((samples, len(w)))
    attacked = attacks.fgm(binary_model(w), x, y > 0, eps, norm=p, bounds=None)
    predicted = [w @ signal, linear_models.robust_margin(w, w @ signal, eps, p)]
    return [mean_of("usefulness and robust usefulness", np.array(predicted), np.c_[y * (x @ w), y * (attacked @ w)])]


@claim("gaas", "thesis 2.4")
def adversarial_subspace(g: Array = (1,) * 10, eps: float = 1.0, gain: float = 1.5) -> list[Comparison]:
    """At most min(n, ⌊(ε‖g‖₂/γ)²⌋) orthogonal r have ‖r‖₂ ≤ ε and g·r ≥ γ > 0, and GAAS finds that many."""
    (g,) = floats(g)
    sets = [eps * attack_on_score(attacks.gaas_directions, g, -1.0, k=k) for k in range(1, len(g) + 1)]
    found = max((len(r) for r in sets if (r @ g).min() >= gain * (1 - 1e-12)), default=0)
    r = sets[max(found, 1) - 1]
    return [
        equal("the number of directions", linear_models.orthogonal_attack_count(g, eps, gain), found),
        equal("their gains", eps * np.linalg.norm(g) / math.sqrt(len(r)), r @ g),
        equal("their inner products", eps**2 * np.eye(len(r)), r @ r.T),
    ]


@claim("min-pert", "lecture: Binary linear")
def minimal_perturbation(w: Array = (3, 4), x: Array = (1, 2), p: float = 2.0) -> list[Comparison]:
    """For w ≠ 0, the boundary of sign(w·x) is |w·x|/‖w‖_q away in ℓp. The slide's point is the nearest one in ℓ2."""
    w, x = floats(w, x)
    distance, r = abs(w @ x) / dual_norm(w, p), linear_models.minimal_perturbation(w, w @ x, p)
    comparisons = [
        equal("the distance by a solver", distance, distance_to_plane(w, w @ x, p), 1e-5),
        equal("the length of r, and the score at x + r", [distance, 0], [np.linalg.norm(r, p), w @ (x + r)]),
    ]
    if p in (2, math.inf):
        comparisons.append(equal("DeepFool's r", r, attack_on_score(attacks.deepfool, w, w @ x, norm=p, overshoot=0)))
    return comparisons


@claim("adv-loss", "lecture: Adv. training")
def adversarial_loss(
    w: Array = (3, 4), x: Array = (1, 2), y: int = 1, eps: float = 1.5, p: float = math.inf
) -> list[Comparison]:
    """For a non-increasing ℓ, the worst loss within ε is ℓ(y·w·x − ε‖w‖_q)."""
    w, x = floats(w, x)
    predicted = linear_models.adversarial_loss(w, y * w @ x, eps, p)
    (attacked,) = attacks.fgm(binary_model(w), x[None], [y > 0], eps, norm=p, bounds=None)
    return [
        equal("the loss under attack", predicted, logistic_loss(y * w @ attacked)),
        equal("the loss by a solver", predicted, logistic_loss(y * w @ x - eps / distance_to_plane(w, 1, p)), 1e-5),
    ]
