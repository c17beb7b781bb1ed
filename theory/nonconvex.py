"""How fast Lookahead around SGD nears a stationary point of a smooth loss. Thesis, section 5.2.2.

The bounds are on M, the mean of E‖∇f(ψ)‖² over the steps, at the blend ψ = αθ + (1 − α)φ of fast and slow weights.
(Wang, Tantia, Ballas and Rabbat 2020, "Lookahead Converges to Stationary Points of Smooth Non-convex Functions".)
"""

import math
from dataclasses import dataclass

import numpy as np

import optim
from minigrad.arrays import Array
from minigrad.checks import number_in, whole_number
from theory.checks import vector


def blended_weights(lookahead: optim.Lookahead, state: optim.State) -> Array:
    """ψ = αθ + (1 − α)φ. Every step moves it by −αγ·g(θ), whether or not the step synchronises."""
    return lookahead.alpha * lookahead.fast_weights(state) + (1 - lookahead.alpha) * lookahead.slow_weights(state)


def descent_bound(gradient: Array, step: Array, smoothness: float) -> float:
    """f(x + s) − f(x) ≤ ∇f(x)·s + L‖s‖²/2, if ∇f is L-Lipschitz. (Thesis, Lemma 7.1.2.)"""
    gradient = vector("the gradient", gradient)
    step = vector("the step", step, len(gradient))
    return float(gradient @ step + number_in("the smoothness L", smoothness) * (step @ step) / 2)


@dataclass(frozen=True)
class StepTradeOff:
    """The error r₀/(γN) + bγ + eγ² after N steps of size γ, and a γ ≤ 1/d that nearly minimises it.

    (Koloskova et al. 2020, "A Unified Theory of Decentralized SGD with Changing Topology and Local Updates".)
    """

    r0: float
    b: float
    e: float
    d: float

    def __post_init__(self) -> None:
        number_in("r₀", self.r0, "(0, inf)")
        if not number_in("b", self.b) + number_in("e", self.e) + number_in("d", self.d):
            raise ValueError("expected one of b, e and d to be above 0, got all 0: no step is then the best")

    def error(self, rate: float, steps: int) -> float:
        rate = number_in("the rate γ", rate, "(0, inf)")
        return self.r0 / (rate * whole_number("steps", steps)) + self.b * rate + self.e * rate**2

    def tuned_step(self, steps: int) -> float:
        """γ = min(√(r₀/(bN)), ∛(r₀/(eN)), 1/d)."""
        share = self.r0 / whole_number("steps", steps)
        return 1 / max(math.sqrt(self.b / share), math.cbrt(self.e / share), self.d)

    def tuned_bound(self, steps: int) -> float:
        """At the tuned step, the error is at most 2√(br₀/N) + 2∛(er₀²/N²) + dr₀/N."""
        share = self.r0 / whole_number("steps", steps)
        return 2 * math.sqrt(self.b * share) + 2 * math.cbrt(self.e * share**2) + self.d * share

    def steps_needed(self, error: float) -> int:
        """N = max(4br₀/t², r₀√(8e/t³), dr₀/t) holds each term of `tuned_bound` to t, a third of the error."""
        t = number_in("the error ε", error, "(0, inf)") / 3
        needed = self.r0 * max(4 * self.b / t**2, math.sqrt(8 * self.e / t**3), self.d / t)
        return math.ceil(needed * (1 - 1e-12))  # rounding must not add a step to a whole number


@dataclass(frozen=True)
class SmoothProblem:
    """A loss whose gradient is L-Lipschitz, seen through unbiased gradients of variance at most σ².

    `smoothness` is L, `variance` σ², and `gap` f(θ₀) − inf f, which must be finite.
    """

    smoothness: float
    variance: float
    gap: float

    def __post_init__(self) -> None:
        number_in("the smoothness L", self.smoothness, "(0, inf)")
        number_in("the variance σ²", self.variance)
        number_in("the gap f(θ₀) − inf f", self.gap, "(0, inf)")

    def trade_off(self, k: int, alpha: float) -> StepTradeOff:
        """r₀ = 2·gap/α, b = αLσ², e = (1 − α)²L²σ²(k − 1) and d = L·max(2α, √2(1 − α)k). (Thesis, Theorem 5.2.6.)"""
        k, alpha, L = whole_number("k", k), number_in("alpha", alpha, "(0, 1]"), self.smoothness
        return StepTradeOff(
            r0=2 * self.gap / alpha,
            b=alpha * L * self.variance,
            e=(1 - alpha) ** 2 * L**2 * self.variance * (k - 1),
            d=L * max(2 * alpha, math.sqrt(2) * (1 - alpha) * k),
        )

    def largest_rate(self, k: int, alpha: float) -> float:
        """The largest γ with αγL + (1 − α)²γ²L²k(k − 1) ≤ 1."""
        k, alpha = whole_number("k", k), number_in("alpha", alpha, "(0, 1]")
        return 2 / (self.smoothness * (alpha + math.sqrt(alpha**2 + 4 * (1 - alpha) ** 2 * k * (k - 1))))

    def fixed_rate_bound(self, steps: int, rate: float, k: int, alpha: float) -> float:
        """M ≤ r₀/(γK) + bγ + eγ² after K steps. (Thesis, Theorem 5.2.4.)"""
        self._require_admissible(rate, k, alpha)
        return self.trade_off(k, alpha).error(rate, steps)

    def varying_rate_bound(self, rates: Array, k: int, alpha: float) -> float:
        """With the rate γₜ in loop t, the γ-weighted M ≤ (r₀/k + bΣγ² + eΣγ³) / Σγ. (Thesis, Theorem 5.2.3.)"""
        rates, terms = vector("the rates", rates), self.trade_off(k, alpha)
        for extreme in (rates.min(), rates.max()):
            self._require_admissible(float(extreme), k, alpha)
        return float((terms.r0 / k + terms.b * np.sum(rates**2) + terms.e * np.sum(rates**3)) / rates.sum())

    def _require_admissible(self, rate: float, k: int, alpha: float) -> None:
        largest = self.largest_rate(k, alpha)
        if number_in("the rate γ", rate, "(0, inf)") > largest * (1 + 1e-12):
            raise ValueError(f"expected αγL + (1 − α)²γ²L²k(k − 1) ≤ 1, that is γ ≤ {largest:g}, got γ = {rate:g}")
