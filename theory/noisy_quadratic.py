"""The noisy quadratic model, in which SGD and Lookahead can be solved exactly. Thesis, section 5.2.1.

(Zhang, Lucas, Hinton and Ba 2019, "Lookahead Optimizer: k steps forward, 1 step back", Proposition 2.)
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

import optim
from minigrad.arrays import Array, Seed
from minigrad.checks import number_in, whole_number
from minigrad.device import device_of, generator_beside, to_device
from theory.checks import nonnegative, vector
from theory.dynamics import lookahead_eigenvalues


class Moments(NamedTuple):
    """The mean and the variance of each weight."""

    mean: np.ndarray
    variance: np.ndarray


class Race(NamedTuple):
    """The risk at which both methods end, SGD's rate for that, and how far above it each method still is."""

    limit: float
    sgd_rate: float
    sgd_excess: float
    lookahead_excess: float


class NoisyQuadratic:
    """The loss ½·Σᵢ aᵢ(θᵢ − cᵢ)², with a fresh c ~ N(0, diag Σ) at each step.

    `curvature` is a, `noise` the variances Σᵢᵢ, and `start` θ₀: each a number, or one for each coordinate.
    The formulas are for Lookahead around SGD with rate γ. Their defaults, k = 1 and α = 1, are plain SGD.
    If one of the three is a CuPy array, `simulate` runs on the GPU.
    """

    def __init__(self, curvature: Array = 1.0, noise: Array = 1.0, start: Array = 1.0) -> None:
        given = vector("the curvature", curvature), vector("the noise", noise), vector("the start", start)
        if len({len(array) for array in given} - {1}) > 1:
            raise ValueError(f"expected curvature, noise and start of one length, got {[len(a) for a in given]}")
        self.device = "cuda" if "cuda" in map(device_of, (curvature, noise, start)) else "cpu"
        self.curvature, self.noise, self.start = np.broadcast_arrays(*given)
        nonnegative("the noise variances Σ", self.noise)
        if self.curvature.min() <= 0:
            raise ValueError(f"expected every curvature a > 0, got {self.curvature.min():g}")

    def risk(self, mean: Array, variance: Array) -> float:
        """E loss = ½·Σᵢ aᵢ(meanᵢ² + varianceᵢ + Σᵢᵢ)."""
        mean, variance = self._per_weight("the mean", mean), self._per_weight("the variance", variance)
        return float(self.curvature @ (mean**2 + nonnegative("the variance", variance) + self.noise) / 2)

    def mean_factor(self, rate: float, k: int = 1, alpha: float = 1.0) -> np.ndarray:
        """What one loop of k steps multiplies the mean by: 1 − α + αQ, with Q = (1 − γa)ᵏ."""
        limit = 2 / self.curvature.max()
        if number_in("the rate γ", rate, "(0, inf)") >= limit:
            raise ValueError(f"expected a stable rate, γ < 2/max a = {limit:g}, got {rate!r}")
        return lookahead_eigenvalues(1 - rate * self.curvature, k, alpha)

    def variance_ratio(self, rate: float, k: int, alpha: float) -> np.ndarray:
        """V_Lookahead / V_SGD = α(1 + Q) / (α(1 + Q) + 2(1 − α))."""
        Q, alpha = self.mean_factor(rate, k), number_in("alpha", alpha, "(0, 1]")
        return alpha * (1 + Q) / (alpha * (1 + Q) + 2 * (1 - alpha))

    def stationary_variance(self, rate: float, k: int = 1, alpha: float = 1.0) -> np.ndarray:
        """The fixed point of the slow weights' variance: `variance_ratio` times V_SGD = γaΣ / (2 − γa)."""
        return self.variance_ratio(rate, k, alpha) * rate * self.curvature * self.noise / (2 - rate * self.curvature)

    def moments(self, steps: int, rate: float, k: int = 1, alpha: float = 1.0) -> Moments:
        """The slow weights after this many gradients, so t = ⌊steps/k⌋ loops: mean fᵗθ₀ and variance (1 − f²ᵗ)V."""
        decay = self._decay(steps, rate, k, alpha)
        return Moments(decay * self.start, (1 - decay**2) * self.stationary_variance(rate, k, alpha))

    def limit_risk(self, rate: float, k: int = 1, alpha: float = 1.0) -> float:
        """The risk after infinitely many steps."""
        return self.risk(0.0, self.stationary_variance(rate, k, alpha))

    def excess_risk(self, steps: int, rate: float, k: int = 1, alpha: float = 1.0) -> float:
        """The risk after this many gradients, less `limit_risk`: ½·Σᵢ aᵢfᵢ²ᵗ(θ₀ᵢ² − Vᵢ). It is negative for a start
        that is nearer to the optimum than the noise will let the weights stay."""
        head_start = self.start**2 - self.stationary_variance(rate, k, alpha)
        return float(self.curvature @ (self._decay(steps, rate, k, alpha) ** 2 * head_start) / 2)

    def equal_risk_rate(self, rate: float, k: int, alpha: float) -> float:
        """The rate at which SGD has the same limit risk as this Lookahead."""
        wanted = self.curvature @ self.stationary_variance(rate, k, alpha)
        if not wanted:
            raise ValueError("expected some noise Σ > 0, got none: every stable rate then has the limit risk 0")

        def surplus(sgd_rate: float) -> float:
            return self.curvature @ self.stationary_variance(sgd_rate) / wanted - 1 if sgd_rate else -1.0

        return rate if surplus(rate) <= 0 else brentq(surplus, 0, rate, xtol=1e-15 * rate)

    def equal_risk_race(self, steps: int, rate: float, k: int, alpha: float) -> Race:
        """Lookahead against the SGD that ends at the same risk, after the same number of gradients."""
        limit, sgd_rate = self.limit_risk(rate, k, alpha), self.equal_risk_rate(rate, k, alpha)
        return Race(limit, sgd_rate, self.excess_risk(steps, sgd_rate), self.excess_risk(steps, rate, k, alpha))

    def noisy_gradient(self, rng: Seed = None) -> Callable[[Array], Array]:
        """θ ↦ a(θ − c), with a fresh c at each call and for each row of θ."""
        curvature, spread = (to_device(values, self.device) for values in (self.curvature, np.sqrt(self.noise)))
        generator = generator_beside(np.random.default_rng(rng), spread)
        return lambda theta: curvature * (theta - spread * generator.standard_normal(theta.shape))

    def simulate(self, optimizer: optim.Optimizer, steps: int, chains: int, rng: Seed = None) -> Array:
        """The solutions of independent runs, one in each row. They run as one array, so the optimizer must treat
        each weight on its own, as all in `optim` do."""
        start = np.tile(to_device(self.start, self.device), (whole_number("chains", chains), 1))
        return optim.final_solution(optimizer, self.noisy_gradient(rng), start, steps)

    def impulse_responses(self, optimizer: optim.Optimizer, steps: int) -> Iterator[optim.State]:
        """The states of a run that gives exact moments without sampling, if the optimizer is linear in its gradients.

        Row 0 starts at θ₀ and meets no noise. Row t starts at 0 and meets c = √Σ at step t only. A linear
        method's weights are row 0 plus the other rows times independent N(0, 1) draws: see `moments_of_responses`.
        """
        start = np.zeros((whole_number("steps", steps, at_least=0) + 1, len(self.start)))
        start[0], rows = self.start, itertools.count(1)

        def gradient(theta: Array) -> Array:
            if (row := next(rows)) > steps:
                raise ValueError(f"expected an optimizer that takes one gradient a step, got {optimizer.name}")
            g = self.curvature * theta
            g[row] -= self.curvature * np.sqrt(self.noise)
            return g

        return optim.iterate(optimizer, gradient, start, steps)

    def _decay(self, steps: int, rate: float, k: int, alpha: float) -> np.ndarray:
        return self.mean_factor(rate, k, alpha) ** (whole_number("steps", steps, at_least=0) // k)

    def _per_weight(self, name: str, value: Array) -> np.ndarray:
        return vector(name, value, 1 if np.size(value) == 1 else len(self.start))


def moments_of_responses(rows: np.ndarray) -> Moments:
    """The mean is the row without noise. The variance is the sum of the other rows' squares."""
    return Moments(rows[0], np.einsum("ti,ti->i", rows[1:], rows[1:]))
