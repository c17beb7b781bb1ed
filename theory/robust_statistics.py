"""Estimates that outliers cannot carry away. (Huber 1964, "Robust Estimation of a Location Parameter".)"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse, stats

from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import finite_array, matrix, vector


def least_squares(X: Array, y: Array) -> np.ndarray:
    """argmin ‖Xw − y‖₂. For a column of ones, that is the mean."""
    X = matrix("X", X)
    return np.linalg.lstsq(X, vector("y", y, len(X)))[0]


def least_absolute_deviations(X: Array, y: Array) -> np.ndarray:
    """argmin ‖Xw − y‖₁, as the LP min Σ(u + v) with Xw + u − v = y and u, v ≥ 0. For a column of ones, a median."""
    X = matrix("X", X)
    count, features = X.shape
    result = optimize.linprog(
        np.r_[np.zeros(features), np.ones(2 * count)],
        A_eq=sparse.hstack([X, sparse.eye(count), -sparse.eye(count)]),
        b_eq=vector("y", y, count),
        bounds=[(None, None)] * features + [(0, None)] * 2 * count,
    )
    if not result.success:
        raise ValueError(f"expected data that the LP solver can fit, got: {result.message}")
    return result.x[:features]


def huber_regression(X: Array, y: Array, eta: float) -> np.ndarray:
    """argmin Σᵢ huber(xᵢ·w − yᵢ)."""
    X, eta = matrix("X", X), number_in("η", eta, "(0, inf)")
    y, start = vector("y", y, len(X)), least_absolute_deviations(X, y)
    return optimize.least_squares(lambda w: X @ w - y, start, lambda w: X, loss="huber", f_scale=eta, ftol=1e-14).x


def huber(t: Array, eta: float) -> np.ndarray:
    """t²/2 for |t| ≤ η, and η|t| − η²/2 beyond."""
    t, eta = finite_array("t", t), number_in("η", eta, "(0, inf)")
    return np.where(np.abs(t) <= eta, t**2 / 2, eta * np.abs(t) - eta**2 / 2)


def soft_threshold(t: Array, eta: float) -> np.ndarray:
    """sign(t)·max(|t| − η, 0), the proximal point of η|·|."""
    t = finite_array("t", t)
    return np.sign(t) * np.maximum(np.abs(t) - number_in("η", eta, "(0, inf)"), 0)


def moreau_envelope(f: Callable[[float], float], t: float, eta: float) -> tuple[float, float]:
    """min_s (s − t)²/2 + η·f(s) for a finite convex f, and the s that attains it.

    (Moreau 1962, "Fonctions convexes duales et points proximaux dans un espace hilbertien".)
    """
    t, eta = number_in("t", t, "(-inf, inf)"), number_in("η", eta, "(0, inf)")
    result = optimize.minimize_scalar(lambda s: (s - t) ** 2 / 2 + eta * f(s), (t - 1, t + 1), tol=1e-12)
    if not result.success:
        raise ValueError(f"expected a finite convex f, got one for which the search fails: {result.message}")
    return float(result.fun), float(result.x)


def median_bias_bound(contamination: float) -> float:
    """Φ⁻¹(1/(2 − 2ε)): the farthest that any H moves the median of (1 − ε)·N(0, 1) + ε·H. The mean has no bound."""
    return float(stats.norm.ppf(1 / (2 - 2 * number_in("the contamination ε", contamination, "[0, 0.5)"))))
