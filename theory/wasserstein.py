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
    unit = _small_unit(distance)
    return -unit * _minimum(-surplus, A_ub=differences, b_ub=distance.ravel() / unit, bounds=bounds)


def worst_case_risk(loss: Loss, samples: Array, domain: Array, radius: float, p: float = 1.0) -> float:
    """max E loss within W_p ≤ ε of the samples, as a transport LP. Mass may stay, or move to the points of `domain`."""
    losses, cost, budget = _transport_problem(loss, samples, domain, radius, p)
    n, m = cost.shape
    # Each variable is a share of the most mass that its move could carry, so no constraint has an entry above 1.
    most = budget / np.maximum(cost.ravel(), budget)
    spent, moved = most * cost.reshape(1, -1) / budget, _row_sums(n, m) @ sparse.diags(most)
    return -_minimum(-most * np.tile(losses, n), A_ub=spent, b_ub=[1], A_eq=moved, b_eq=np.full(n, 1 / n))


def dual_risk(loss: Loss, samples: Array, domain: Array, radius: float, p: float = 1.0) -> float:
    """min over γ ≥ 0 of γεᵖ + E max_z (loss(z) − γ‖z − X‖ᵖ). It equals `worst_case_risk`."""
    losses, cost, budget = _transport_problem(loss, samples, domain, radius, p)

    def dual(price: float) -> float:
        return price * budget + (losses - price * cost).max(1).mean()

    dearest = np.ptp(losses) / budget  # at a higher price, the first term alone costs more than γ = 0 does
    precision = {"xatol": 1e-12 * _small_unit(dearest)}
    search = optimize.minimize_scalar(dual, bounds=(0, dearest), method="bounded", options=precision)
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
    points = np.concatenate([samples, np.reshape(domain, (-1, *np.shape(samples)[1:]))], dtype=float)
    losses = vector("the losses", loss(points), cost.shape[1])
    return losses, cost, number_in("the radius ε", radius, "(0, inf)") ** p


def _costs(sources: Array, destinations: Array, p: float) -> np.ndarray:
    def rows(points: Array, columns: int | None) -> np.ndarray:
        points = finite_array("the points", points)
        return matrix("the points", points[:, None] if points.ndim == 1 else points, columns=columns)

    sources = rows(sources, None)
    return cdist(sources, rows(destinations, sources.shape[1])) ** number_in("the order p", p, "[1, inf)")


def _row_sums(rows: int, columns: int) -> Array:
    return sparse.kron(sparse.eye(rows), np.ones((1, columns)))


def _small_unit(values: np.ndarray) -> float:
    """The LP solver's tolerances are absolute, so it would take values that are all tiny for 0."""
    return min(float(np.abs(values).max()), 1.0) or 1.0


def _minimum(cost: np.ndarray, **constraints: Array) -> float:
    unit = _small_unit(cost)
    result = optimize.linprog(cost / unit, **constraints)
    if not result.success:
        raise ValueError(f"expected distances and losses that the LP solver can handle, got: {result.message}")
    return unit * float(result.fun)
