"""Claims about robust optimisation. The programs maximise x₁ + x₂ with a·x ≤ 1 and x ≥ 0, for an uncertain row a."""

import math

import numpy as np
from scipy import optimize

import attacks
from minigrad.arrays import Array
from theory.claims.measuring import SAMPLES, binary_model, floats, line_search, unit_circle
from theory.claims.registry import Comparison, at_most, claim, equal, mean_of
from theory.linear_models import adversarial_loss
from theory.margins import logistic_loss
from theory.robust_lp import chance_constrained_lp, nominal_lp, robust_lp, safety_factor


@claim("robust-lp", "thesis 4.1")
def robust_counterpart(row: Array = (1, 1), radius: float = 0.1, p: float = math.inf) -> list[Comparison]:
    """a·x ≤ b holds for all ‖a − ā‖_p ≤ δ iff ā·x + δ‖x‖_q ≤ b."""
    solution, rows = robust_lp([1, 1], row, 1, radius, p), row + radius * unit_circle(p)
    spelled_out = nominal_lp([1, 1], rows, np.ones(len(rows)))
    return [
        equal("the optimum, against an LP with the ball's edge as rows", solution.value, spelled_out.value, 1e-4),
        equal("the worst row's a·x", 1, (rows @ solution.x).max(), 1e-4),
    ]


@claim("chance", "thesis (4.1.2-3)")
def chance_constraint(
    row: Array = (1, 1), covariance: Array = ((0.01, 0), (0, 0.01)), risk: float = 0.05
) -> list[Comparison]:
    """A row of covariance S fails with chance at most ε iff ā·x + z√(xᵀSx) ≤ b. For a Gaussian row and ε ≤ ½,
    z = Φ⁻¹(1 − ε). To be safe under every law with these moments, z = √(1/ε − 1)."""
    mean, S = floats(row, covariance)
    gaussian, cautious = (chance_constrained_lp([1, 1], mean, 1, S, risk, law) for law in ("gaussian", "any"))

    def best_on_a_ray(law: str) -> float:
        def load(share: float) -> float:
            x = np.array([share, 1 - share])
            return mean @ x + safety_factor(risk, law) * math.sqrt(x @ S @ x)

        return 1 / load(line_search(load, 0, 1))

    rows = np.random.default_rng(0).multivariate_normal(mean, S, SAMPLES)
    headroom = (1 - mean @ cautious.x) / math.sqrt(cautious.x @ S @ cautious.x)
    return [
        equal("the Gaussian optimum", gaussian.value, best_on_a_ray("gaussian")),
        equal("the optimum for any law", cautious.value, best_on_a_ray("any")),
        mean_of("the share of Gaussian rows that fail", risk, rows @ gaussian.x > 1),
        equal("the chance of failing under the worst law", risk, _largest_tail(headroom), 1e-4),
    ]


def _largest_tail(threshold: float) -> float:
    """max P(ξ ≥ threshold) over the laws on a grid with mean 0 and variance 1."""
    xi = np.r_[np.linspace(-3, 3, 1201), threshold * np.linspace(1, 2, 11)]
    return -optimize.linprog(-1.0 * (xi >= threshold), A_eq=[xi**0, xi, xi**2], b_eq=[1, 0, 1]).fun


@claim("shared-r", "thesis (4.1.5)")
def shared_perturbation(
    inputs: Array = (1, -1), labels: Array = (1, -1), w: float = 1.0, eps: float = 0.5
) -> list[Comparison]:
    """One perturbation for all samples is weaker than one for each: max_r E loss ≤ E max_r loss."""
    x, y = floats(inputs, labels)
    shared = logistic_loss(y * w * (x + np.linspace(-eps, eps, 101)[:, None])).mean(1).max()
    attacked = attacks.pgd(binary_model([w]), x[:, None], y > 0, eps, steps=5, random_start=False, bounds=None)
    individual = adversarial_loss(w, y * w * x, eps).mean()
    return [
        at_most("the worst loss under a shared r", individual, shared),
        equal("the loss under PGD", individual, logistic_loss(y * w * attacked[:, 0]).mean()),
    ]
