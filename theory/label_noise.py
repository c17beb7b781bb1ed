"""Wrong labels: how they defeat every convex loss, and the bounded losses that answer them.

The data are `signed` points y·x, as in `margins`. A loss is a function of the margin that `minigrad.grad` can follow.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from minigrad import value_and_grad
from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import matrix, vector
from theory.margins import logistic_loss

Loss = Callable[[Array], Array]


def noisy_risk(w: Array, signed: Array, flip_rate: float, loss: Loss = logistic_loss) -> Array:
    """The mean of (1 − η)·ℓ(y·w·x) + η·ℓ(−y·w·x): the risk if each label flips with chance η."""
    eta = number_in("the flip rate η", flip_rate, "(0, 0.5)")
    margin = matrix("the signed points", signed, columns=len(w)) @ w
    return ((1 - eta) * loss(margin) + eta * loss(-margin)).mean()


def noisy_risk_minimiser(signed: Array, flip_rate: float, loss: Loss = logistic_loss) -> np.ndarray:
    """The w at which a convex loss's `noisy_risk` has no gradient."""
    signed = matrix("the signed points", signed)
    _require_convex(loss)
    units = np.abs(signed).max(0) + ~signed.any(0)  # features of one size keep the search well conditioned
    risk = value_and_grad(lambda w: noisy_risk(w, signed / units, flip_rate, loss))
    result = optimize.minimize(risk, np.zeros(len(units)), jac=True, method="BFGS", options={"gtol": 1e-10})
    if not (slope := np.abs(result.jac).max()) < 1e-6:
        raise ValueError(f"expected a smooth convex loss, got one whose search ends on a slope of {slope:g}")
    return result.x / units


def long_servedio_points(margin: float) -> np.ndarray:
    """(1, 0), twice (γ, −γ), and (γ, 5γ). The direction (1, 0) separates them with margin γ.

    (Long and Servedio 2010, "Random Classification Noise Defeats All Convex Potential Boosters".)
    """
    gamma = number_in("the margin γ", margin, "(0, 1)")
    return np.array([[1, 0], [gamma, -gamma], [gamma, -gamma], [gamma, 5 * gamma]])


def long_servedio_counterexample(flip_rate: float, loss: Loss = logistic_loss) -> np.ndarray:
    """Separable points of which the noisy risk's minimiser gets half wrong. The margin is halved until it does."""
    for margin in 0.05 / 2.0 ** np.arange(20):
        signed = long_servedio_points(margin)
        if np.mean(signed @ noisy_risk_minimiser(signed, flip_rate, loss) > 0) == 0.5:
            return signed
    raise ValueError("expected a convex, non-increasing loss with ℓ'(0) < 0, got one that no margin defeats")


def variational_loss(loss: float, penalty: Callable[[float], float]) -> tuple[float, float]:
    """min over 0 ≤ η ≤ 1 of η·ℓ + ψ(η) for a convex ψ, and that η: the weight which the example keeps.

    The result is concave in ℓ and at most ψ(0), so no single example can cost much. (Lecture, "Variational loss".)
    """
    loss = number_in("the loss ℓ", loss)

    def weighted(eta: float) -> float:
        return eta * loss + number_in(f"the penalty ψ({eta:g})", penalty(eta), "(-inf, inf)")

    inside = optimize.minimize_scalar(weighted, bounds=(0, 1), method="bounded", options={"xatol": 1e-12}).x
    return min((weighted(eta), eta) for eta in (0.0, float(inside), 1.0))


def _require_convex(loss: Loss) -> None:
    """A spot check. Without convexity, a point with no gradient may be a plateau or a maximum."""
    margin = np.linspace(-10, 10, 201)
    values = vector("the losses", loss(margin), len(margin))
    if (bends_down := np.diff(values, 2) < -1e-9 * np.abs(values[1:-1]) - 1e-12).any():
        raise ValueError(
            f"expected a convex loss, got one that bends down at the margin {margin[1:-1][bends_down][0]:g}"
        )
