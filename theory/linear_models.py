"""What attacks achieve on an affine score h(x) = w·x + b with unbounded inputs. Thesis, chapter 2."""

import math
from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import finite_array, matrix, nonzero_vector, vector
from theory.margins import logistic_loss
from theory.norms import dual_norm, steepest_direction


def minimal_perturbation(w: Array, score: float, p: float = 2.0) -> np.ndarray:
    """The shortest r in ℓp with h(x + r) = 0. Its length is |h(x)|/‖w‖_q, and under ℓ2 it is −h(x)·w/‖w‖²."""
    w = nonzero_vector("w", w)
    return -number_in("the score", score, "(-inf, inf)") / dual_norm(w, p) * steepest_direction(w, p)


def boundary_distance(weights: Array, logits: Array, p: float = 2.0) -> float:
    """min over the other classes l of (z_c − z_l)/‖w_c − w_l‖_q, for affine logits z whose top class is c.

    (Moosavi-Dezfooli, Fawzi and Frossard 2016, "DeepFool".)
    """
    weights = matrix("the weights", weights)
    z = vector("the logits", logits, len(weights))
    normals = weights[z.argmax()] - weights
    distances = [gap / dual_norm(w, p) for gap, w in zip(z.max() - z, normals, strict=True) if w.any()]
    if not distances:
        raise ValueError("expected classes with different weights, got equal ones: there is no boundary")
    return float(min(distances))


def robust_margin(w: Array, margin: Array, eps: float, p: float = math.inf) -> np.ndarray:
    """min of y·w·(x + r) over ‖r‖_p ≤ ε, which is y·w·x − ε‖w‖_q. Its mean is a feature's robust usefulness.

    (Ilyas et al. 2019, "Adversarial Examples Are Not Bugs, They Are Features".)
    """
    return finite_array("the margin", margin) - number_in("eps", eps) * dual_norm(w, p)


def adversarial_loss(
    w: Array, margin: Array, eps: float, p: float = math.inf, loss: Callable[[Array], Array] = logistic_loss
) -> np.ndarray:
    """The worst value of a non-increasing loss within ε: ℓ(y·w·x − ε‖w‖_q)."""
    return loss(robust_margin(w, margin, eps, p))


def lbfgs_length(w: Array, score: float, c: float) -> float:
    """‖r‖ at the minimum of c‖r‖₂ + log(1 + exp(−h(x + r))), for h(x) < 0: h ends at log(‖w‖/c − 1), or stays.

    So r crosses the boundary iff c < ‖w‖/2. (Szegedy et al. 2014, "Intriguing Properties of Neural Networks".)
    """
    slope, score, c = _attack_problem(w, score, c)
    return max(math.log(slope / c - 1) - score, 0.0) / slope if c < slope else 0.0


def carlini_wagner_length(w: Array, score: float, c: float, confidence: float = 0.0) -> float:
    """‖r‖ at the minimum of ‖r‖₂² + c·max(−h(x + r), −κ), for h(x) < 0: min(c‖w‖/2, (κ − h(x))/‖w‖).

    (Carlini and Wagner 2017, "Towards Evaluating the Robustness of Neural Networks".)
    """
    slope, score, c = _attack_problem(w, score, c)
    return min(c * slope / 2, (number_in("the confidence κ", confidence) - score) / slope)


def orthogonal_attack_count(g: Array, eps: float, gain: float) -> int:
    """min(n, ⌊(ε‖g‖₂/γ)²⌋): how many orthogonal r can have ‖r‖₂ ≤ ε and g·r ≥ γ.

    (Tramèr et al. 2017, "The Space of Transferable Adversarial Examples".)
    """
    g, ratio = vector("g", g), number_in("eps", eps) / number_in("the gain γ", gain, "(0, inf)")
    return min(len(g), math.floor(ratio**2 * (g @ g) * (1 + 1e-12)))


def _attack_problem(w: Array, score: float, c: float) -> tuple[float, float, float]:
    slope = dual_norm(nonzero_vector("w", w), 2)
    return slope, number_in("the score h(x)", score, "(-inf, 0)"), number_in("c", c, "(0, inf)")
