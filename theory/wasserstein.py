"""Wasserstein distances, and the worst risk within such a distance of the data. Lecture, "Lipschitz regularization".

Points are numbers, or the rows of a matrix; the distance between two of them is Euclidean.
(Gao and Kleywegt 2016, "Distributionally Robust Stochastic Optimization with Wasserstein Distance".)
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse
from scipy.spatial.distance import cdist

from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import finite_array, matrix, probabilities, vector

Loss = Callable[[np.ndarray], np.ndarray]
"""A function from points to the loss at each."""


def wasserstein_distance(points: Array, first: Array, second: Array, p: float = 1.0) -> float:
    """W_p = (min E‖X − Z‖ᵖ)^(1/p), over all couplings of two distributions on the same points."""
    cost = _costs(points, points, p)
    n = len(cost)
    marginals = sparse.vstack([_row_sums(n, n), sparse.kron(np.ones((1, n)), sparse.eye(n))])
    masses = np.r_[probabilities("first", first, n), probabilities("second", second, n)]
    return max(_minimum(cost.ravel(), A_eq=marginals, b_eq=masses), 0.0) ** (1 / p)


def kantorovich_dual(points: Array, first: Array, second: Array) -> float:
    """max E_first f − E_second f over all 1-Lipschitz f. It equals W₁. (Kantorovich and Rubinstein 1958.)"""
    distance = _costs(points, points, 1)
    n = len(distance)
    differences = sparse.kron(sparse.eye(n), np.ones((n, 1))) - sparse.kron(np.ones((n, 1)), sparse.eye(n))
    surplus = probabilities("first", first, n) - probabilities("second", second, n)
    bounds = [(0, 0)] + [(None, None)] * (n - 1)  # adding a constant to f changes nothing
    return -_minimum(-surplus, A_ub=differences, b_ub=distance.ravel(), bounds=bounds)


def worst_case_risk(loss: Loss, samples: Array, domain: Array, radius: float, p: float = 1.0) -> float:
    """max E loss within W_p ≤ ε of the samples, as a transport LP. Mass may stay, or move to the points of `domain`."""
    losses, cost, budget = _transport_problem(loss, samples, domain, radius, p)
    n, m = cost.shape
    gain = np.tile(losses, n)
    return -_minimum(-gain, A_ub=cost.reshape(1, -1), b_ub=[budget], A_eq=_row_sums(n, m), b_eq=np.full(n, 1 / n))


def dual_risk(loss: Loss, samples: Array, domain: Array, radius: float, p: float = 1.0) -> float:
    """min over γ ≥ 0 of γεᵖ + E max_z (loss(z) − γ‖z − X‖ᵖ). It equals `worst_case_risk`."""
    losses, cost, budget = _transport_problem(loss, samples, domain, radius, p)

    def dual(price: float) -> float:
        return price * budget + (losses - price * cost).max(1).mean()

    dearest = np.ptp(losses) / budget  # at a higher price, the first term alone costs more than γ = 0 does
    search = optimize.minimize_scalar(dual, bounds=(0, dearest), method="bounded", options={"xatol": 1e-12})
    return float(min(search.fun, dual(0.0)))


def lipschitz_risk_bound(loss: Loss, samples: Array, radius: float, lipschitz: float) -> float:
    """E loss + ε·Lip(loss) bounds the worst risk for every p. For p = 1 and a convex loss on all of ℝⁿ, it is exact."""
    samples = finite_array("the samples", samples)
    risk = vector("the losses", loss(samples), len(samples)).mean()
    return float(risk + number_in("the radius ε", radius) * number_in("the Lipschitz constant", lipschitz))


def _transport_problem(
    loss: Loss, samples: Array, domain: Array, radius: float, p: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The loss at each destination, the cost of each move, and the budget εᵖ."""
    cost = np.hstack([_costs(samples, samples, p), _costs(samples, domain, p)])
    losses = vector("the losses", loss(np.concatenate([samples, domain], dtype=float)), cost.shape[1])
    return losses, cost, number_in("the radius ε", radius, "(0, inf)") ** p


def _costs(sources: Array, destinations: Array, p: float) -> np.ndarray:
    def rows(points: Array, columns: int | None) -> np.ndarray:
        points = finite_array("the points", points)
        return matrix("the points", points[:, None] if points.ndim == 1 else points, columns=columns)

    sources = rows(sources, None)
    return cdist(sources, rows(destinations, sources.shape[1])) ** number_in("the order p", p, "[1, inf)")


def _row_sums(rows: int, columns: int) -> Array:
    return sparse.kron(sparse.eye(rows), np.ones((1, columns)))


def _minimum(cost: np.ndarray, **constraints: Array) -> float:
    result = optimize.linprog(cost, **constraints)
    if not result.success:
        raise ValueError(f"expected distances and losses that the LP solver can handle, got: {result.message}")
    return float(result.fun)
