"""Margins of a linear classifier without a bias, and the one that gradient descent finds. Lecture, "Margin story".

The data are `signed` points: a matrix with the row y·x for each input x of label y = ±1.
"""

import numpy as np
from scipy import optimize, special

import optim
from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import matrix, nonzero_vector
from theory.norms import dual_norm


def logistic_loss(margin: Array) -> Array:
    """log(1 + exp(−m)), in a form that neither overflows nor hides from `minigrad.grad`."""
    exponent = np.negative(margin)
    shift = np.maximum(exponent, 0)
    return shift + np.log(np.exp(-shift) + np.exp(exponent - shift))


def margins(w: Array, signed: Array, p: float = 2.0) -> np.ndarray:
    """y·w·x / ‖w‖_q: each point's ℓp distance to the boundary, negative on the wrong side."""
    w = nonzero_vector("w", w)
    return matrix("the signed points", signed, columns=len(w)) @ w / dual_norm(w, p)


def hard_margin_svm(signed: Array) -> np.ndarray:
    """argmin ‖w‖₂ with y·w·x ≥ 1 for all points. Its direction has the largest minimum margin.

    (Solved as a least-distance program: Lawson and Hanson 1974, "Solving Least Squares Problems".)
    """
    signed = matrix("the signed points", signed)
    scale = np.abs(signed).max() or 1.0
    system = np.vstack([signed.T / scale, np.ones(len(signed))])
    target = np.r_[np.zeros(signed.shape[1]), 1.0]
    residual = system @ optimize.lsq_linear(system, target, (0, np.inf), "bvls", tol=1e-14).x - target
    if not (signed @ residual[:-1] > 0).all() or -residual[-1] < 1e-14:
        raise ValueError("expected data that a plane through 0 separates, got points y·x whose convex hull holds 0")
    return residual[:-1] / (signed @ residual[:-1]).min()


def best_mean_margin(signed: Array) -> np.ndarray:
    """The unit w of the largest mean margin, which is the direction of the mean of y·x.

    (Wu and Yu 2019, "Understanding Adversarial Robustness: The Trade-off between Minimum and Average Margin".)
    """
    mean = nonzero_vector("the mean of y·x", matrix("the signed points", signed).mean(0))
    return mean / np.linalg.norm(mean)


def logistic_descent(signed: Array, rate: float, steps: int) -> np.ndarray:
    """The path of gradient descent from 0 on the summed logistic loss. On separable data, its length grows like
    log t, and its direction tends to that of `hard_margin_svm`.

    (Soudry et al. 2018, "The Implicit Bias of Gradient Descent on Separable Data".)
    """
    signed = matrix("the signed points", signed)
    squared_norm = np.linalg.norm(signed, 2) ** 2
    if number_in("the rate", rate, "(0, inf)") * squared_norm >= 8:
        raise ValueError(f"expected a rate below 8/‖X‖₂² = {8 / squared_norm:g}, got {rate!r}")
    start = np.zeros(signed.shape[1])
    return optim.trajectory(optim.SGD(rate), lambda w: -special.expit(-signed @ w) @ signed, start, steps)


def angle(u: Array, v: Array) -> float:
    """The angle between two vectors in radians, in a form that stays exact when it is small."""
    u = nonzero_vector("u", u)
    v = nonzero_vector("v", v, len(u))
    u, v = u / np.linalg.norm(u), v / np.linalg.norm(v)
    return float(2 * np.arctan2(np.linalg.norm(u - v), np.linalg.norm(u + v)))
