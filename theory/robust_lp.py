"""Linear programs max c·x with Ax ≤ b and x ≥ 0, whose rows are uncertain. Thesis, section 4.1.

(Ben-Tal, El Ghaoui and Nemirovski 2009, "Robust Optimization".)
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import covariance_matrix, matrix, vector
from theory.norms import dual_exponent, steepest_direction

_FAR = 1e6


class Solution(NamedTuple):
    x: np.ndarray
    value: float


def nominal_lp(c: Array, A: Array, b: Array) -> Solution:
    """The optimum if the rows are just as given."""
    c, A, b = _program(c, A, b)
    result = optimize.linprog(-c, A, b)
    if not result.success:
        raise ValueError(f"expected a feasible and bounded program, got: {result.message}")
    return Solution(result.x, float(c @ result.x))


def robust_lp(c: Array, A: Array, b: Array, radius: float, p: float = math.inf) -> Solution:
    """Each row may move by δ in the ℓp norm. It holds for all such moves iff ā·x + δ‖x‖_q ≤ b."""
    (c, A, b), radius, q = _program(c, A, b), number_in("the radius δ", radius), dual_exponent(p)
    if q == 1 or radius == 0:  # for x ≥ 0, ‖x‖₁ = Σⱼxⱼ
        return nominal_lp(c, A + radius, b)
    if q == math.inf:  # ‖x‖∞ = maxⱼ xⱼ makes one row for each j
        return nominal_lp(c, np.concatenate([A + move for move in radius * np.eye(len(c))]), np.tile(b, len(c)))
    return _against_worst_rows(c, A, b, lambda x: radius * steepest_direction(x, p) if x.any() else x)


def safety_factor(risk: float, law: str = "gaussian") -> float:
    """How many standard deviations keep the chance of a violation to ε.

    For "gaussian" rows, z = Φ⁻¹(1 − ε), and the constraint is convex for ε ≤ ½. For "any" law with the given
    mean and covariance, z = √(1/ε − 1), by Cantelli's inequality.
    """
    if law == "gaussian":
        return float(stats.norm.isf(number_in("the risk ε of a convex Gaussian constraint", risk, "(0, 0.5]")))
    if law == "any":
        return math.sqrt(1 / number_in("the risk ε", risk, "(0, 1)") - 1)
    raise ValueError(f"expected law 'gaussian' or 'any', got {law!r}")


def chance_constrained_lp(
    c: Array, A: Array, b: Array, covariance: Array, risk: float, law: str = "gaussian"
) -> Solution:
    """Each row is random with covariance S, and on its own fails with chance at most ε: ā·x + z√(xᵀSx) ≤ b."""
    c, A, b = _program(c, A, b)
    S, z = covariance_matrix(covariance, len(c)), safety_factor(risk, law)
    return _against_worst_rows(c, A, b, lambda x: z * S @ x / math.sqrt(x @ S @ x) if x @ S @ x > 0 else 0 * x)


def _program(c: Array, A: Array, b: Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    c = vector("c", c)
    A = matrix("A", A, columns=len(c))
    return c, A, vector("b", b, len(A))


def _against_worst_rows(
    c: np.ndarray, A: np.ndarray, b: np.ndarray, worst_move: Callable[[np.ndarray], np.ndarray]
) -> Solution:
    """Solve with the constraints (ā + worst_move(x))·x ≤ b. The worst row is also their gradient."""
    # SLSQP's tolerances are absolute, so measure x, each row and the objective in units of their own.
    worst_entries = A + np.array([worst_move(axis) @ axis for axis in np.eye(len(c))])
    sizes = np.maximum(np.abs(worst_entries), np.abs(A))
    unit = _units(A, b, sizes)
    row_size = (sizes * unit).max(1)
    row_size[row_size == 0] = 1
    direction = c * unit / (np.abs(c * unit).max() or 1.0)

    def rows(x: np.ndarray) -> np.ndarray:
        return (A + worst_move(unit * x)) * unit / row_size[:, None]

    def slack(x: np.ndarray) -> np.ndarray:
        return b / row_size - rows(x) @ x

    result = optimize.minimize(
        lambda x: (-direction @ x, -direction),
        np.full(len(c), 1 / len(c)),
        jac=True,
        method="SLSQP",
        bounds=[(0, _FAR)] * len(c),
        constraints={"type": "ineq", "fun": slack, "jac": lambda x: -rows(x)},
        options={"ftol": 1e-12, "maxiter": 2000},
    )
    if result.x.max() > _FAR / 2:
        limit = unit[result.x.argmax()] * _FAR / 2
        raise ValueError(f"expected a feasible and bounded program, got one whose x grows beyond {limit:g}")
    if (violation := -slack(result.x).min()) > 1e-6:
        raise ValueError(f"expected a feasible program, got one whose best x misses a row by a share of {violation:g}")
    if result.status not in (0, 8):  # 8: rounding hides any further gain
        raise ValueError(f"expected a program that SLSQP can solve, got: {result.message}")
    return Solution(unit * result.x, float(c @ (unit * result.x)))


def _units(A: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A size for each xⱼ: the cap that a row with no negative entry puts on it, or else the largest that b suggests."""
    with np.errstate(divide="ignore", invalid="ignore"):
        reach, suggested = b[:, None] / sizes, np.abs(b) / sizes.max(1)
    caps = reach[(A >= 0).all(1) & (b > 0)].min(0, initial=np.inf)
    return np.where(np.isfinite(caps), caps, suggested[np.isfinite(suggested)].max(initial=0) or 1.0)
