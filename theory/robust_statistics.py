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
    (count, features), y = X.shape, vector("y", y, len(X))
    units = np.array([_typical_size(column) for column in X.T])
    unit = min(_typical_size(y), 1.0)  # a large y may be an offset with small differences, so it is never shrunk
    result = optimize.linprog(
        np.r_[np.zeros(features), np.ones(2 * count)],
        A_eq=sparse.hstack([X / units, sparse.eye(count), -sparse.eye(count)]),
        b_eq=y / unit,
        bounds=[(None, None)] * features + [(0, None)] * 2 * count,
    )
    if not result.success:
        raise ValueError(f"expected data that the LP solver can fit, got: {result.message}")
    return result.x[:features] * unit / units


def huber_regression(X: Array, y: Array, eta: float) -> np.ndarray:
    """argmin Σᵢ huber(xᵢ·w − yᵢ)."""
    X, eta = matrix("X", X), number_in("η", eta, "(0, inf)")
    y, start = vector("y", y, len(X)), least_absolute_deviations(X, y)
    units, residuals = np.array([_typical_size(column) for column in X.T]), X @ start - y
    scaled, unit = X / units, min(eta, np.abs(residuals).max() or eta)
    search = optimize.least_squares(
        lambda move: scaled @ move + residuals / unit,
        np.zeros_like(start),
        lambda move: scaled,
        loss="huber",
        f_scale=eta / unit,
        ftol=1e-14,
    )
    return start + search.x * unit / units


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


def _typical_size(values: np.ndarray) -> float:
    """A unit that outliers do not set. The solvers' tolerances are absolute, so they need data of about this size."""
    return float(np.median(np.abs(values[values != 0]))) if values.any() else 1.0
