"""ℓp norms and their duals. Hölder's inequality lies behind every worst case of a linear function."""

import math

import numpy as np

from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import nonzero_vector, vector


def dual_exponent(p: float) -> float:
    """The q with 1/p + 1/q = 1."""
    p = number_in("the exponent p", p, "[1, inf]")
    return math.inf if p == 1 else 1.0 if p == math.inf else p / (p - 1)


def dual_norm(g: Array, p: float) -> float:
    """max {g·r : ‖r‖_p ≤ 1} = ‖g‖_q. (Hölder 1889.)"""
    g, q = vector("g", g), dual_exponent(p)
    largest = np.abs(g).max() or 1.0  # taken out first, because |g|^q overflows for p near 1
    return float(largest * np.linalg.norm(g / largest, q))


def steepest_direction(g: Array, p: float) -> np.ndarray:
    """An r with ‖r‖_p = 1 and g·r = ‖g‖_q: r = sign(g)·(|g|/‖g‖_q)^(q−1). For p = 1, only the top entry moves."""
    g = nonzero_vector("g", g)
    if p == 1:
        return np.sign(g) * (np.arange(len(g)) == np.abs(g).argmax())
    return np.sign(g) * (np.abs(g) / dual_norm(g, p)) ** (dual_exponent(p) - 1)
