"""Ways to measure that know none of the closed forms: differences, searches and solvers."""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize

from minigrad.arrays import Array
from minigrad.inference import Model

SAMPLES = 100_000


def floats(*values: Array) -> list[np.ndarray]:
    return [np.array(value, float, ndmin=1) for value in values]


def finite_differences(f: Callable[[np.ndarray], Array], x: np.ndarray, step: float = 1e-5) -> np.ndarray:
    """The gradient or Jacobian of f at the vector x, by central differences."""
    return np.stack([(f(x + nudge) - f(x - nudge)) / (2 * step) for nudge in step * np.eye(len(x))], axis=-1)


def line_search(f: Callable[[float], float], low: float, high: float) -> float:
    """Where a function with a single valley is lowest."""
    inside = optimize.minimize_scalar(f, bounds=(low, high), method="bounded", options={"xatol": 1e-12}).x
    return min((low, float(inside), high), key=f)


def unit_circle(p: float = 2.0, count: int = 2048) -> np.ndarray:
    """Points of the plane with ‖r‖_p = 1. The corners of the ℓ1 and ℓ∞ balls are among them."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return points / np.linalg.norm(points, p, axis=1, keepdims=True)


def distance_to_plane(w: np.ndarray, level: float, p: float) -> float:
    """min ‖r‖_p with w·r = level, by a solver. By symmetry it takes |w| and r ≥ 0."""
    scale, n = np.abs(w).max(), len(w)
    normal = np.abs(w) / scale
    if p == 1:
        result = optimize.linprog(np.ones(n), A_eq=[normal], b_eq=[1])
    elif p == math.inf:  # the last variable bounds all others
        limits = np.c_[np.eye(n), -np.ones(n)]
        result = optimize.linprog(np.eye(n + 1)[n], limits, np.zeros(n), A_eq=[np.r_[normal, 0]], b_eq=[1])
    else:
        result = optimize.minimize(
            lambda r: np.linalg.norm(r, p),
            np.ones(n) / normal.sum(),
            method="SLSQP",
            bounds=[(0, None)] * n,
            constraints=optimize.LinearConstraint(normal, 1, 1),
            options={"ftol": 1e-14, "maxiter": 500},
        )
    return float(abs(level) * result.fun / scale)


def binary_model(w: Array, bias: float = 0.0) -> Model:
    """The logits (0, w·x + bias): class 1 wins where the score is positive."""
    weights = np.stack([np.zeros(len(w)), w], axis=1)
    return lambda x: x @ weights + np.array([0, bias])
