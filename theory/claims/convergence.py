"""Claims about convergence. M is the mean of E‖∇f(ψ)‖² over the steps, and r₀, b, e, d are those of `trade_off`."""

import math

import numpy as np
from scipy import optimize

import optim
from minigrad.arrays import Array
from theory.bilinear import BilinearGame
from theory.claims.lookahead import UNIT, lookahead_sgd
from theory.claims.measuring import finite_differences, line_search
from theory.claims.registry import Comparison, at_most, claim, equal, mean_of
from theory.dynamics import lookahead_eigenvalues, spectrum
from theory.noisy_quadratic import NoisyQuadratic, moments_of_responses
from theory.nonconvex import SmoothProblem, StepTradeOff, blended_weights, descent_bound


def as_smooth_problem(model: NoisyQuadratic) -> SmoothProblem:
    a = model.curvature
    return SmoothProblem(smoothness=a.max(), variance=a**2 @ model.noise, gap=a @ model.start**2 / 2)


def squared_gradients(model: NoisyQuadratic, optimizer: optim.Lookahead, steps: int) -> np.ndarray:
    """The exact E‖∇f(ψ)‖² before each of the steps."""
    states = model.impulse_responses(optimizer, steps - 1)
    moments = (moments_of_responses(blended_weights(optimizer, state)) for state in states)
    return np.array([model.curvature**2 @ (mean**2 + variance) for mean, variance in moments])


@claim("thm523", "thesis Thm 5.2.3")
def diminishing_rate(
    model: NoisyQuadratic = UNIT,
    rate: float = 0.3,
    power: float = 0.75,
    k: int = 5,
    alpha: float = 0.5,
    loops: int = 1000,
) -> list[Comparison]:
    """With the rate γₜ in loop t, the γ-weighted M ≤ (r₀/k + bΣγ² + eΣγ³)/Σγ. So if Σγ = ∞ and Σγ² < ∞, then
    liminf E‖∇f(ψ)‖² = 0."""
    rates = rate / np.arange(1, loops + 1) ** power
    squares = squared_gradients(model, lookahead_sgd(lambda step: rates[int(step) // k], k, alpha), k * loops)
    bound = as_smooth_problem(model).varying_rate_bound(rates, k, alpha)
    return [at_most("the weighted M", bound, np.average(squares, weights=np.repeat(rates, k)))]


@claim("thm524", "thesis Thm 5.2.4")
def fixed_rate(
    model: NoisyQuadratic = UNIT, rate: float = 0.1, k: int = 5, alpha: float = 0.5, steps: int = 1000
) -> list[Comparison]:
    """For unbiased gradients and a constant rate with αγL + (1 − α)²γ²L²k(k − 1) ≤ 1, M ≤ r₀/(γK) + bγ + eγ²."""
    problem, optimizer = as_smooth_problem(model), lookahead_sgd(rate, k, alpha)
    bound = problem.fixed_rate_bound(steps, rate, k, alpha)

    # f = L·(1 − cos θ) is not convex. It is as smooth as the quadratic, and from this start falls no farther.
    L, rng = problem.smoothness, np.random.default_rng(0)
    start = np.full(1000, math.sqrt(2 * problem.gap / L))
    states = optim.iterate(optimizer, lambda w: rng.normal(L * np.sin(w), problem.variance**0.5), start, steps - 1)
    wavy = np.mean([(L * np.sin(blended_weights(optimizer, state))) ** 2 for state in states], axis=0)
    return [
        at_most("M on the quadratic", bound, squared_gradients(model, optimizer, steps).mean()),
        mean_of("M on a cosine", bound, wavy, relation="<="),
    ]


@claim("lem525", "thesis Lem 5.2.5")
def tuned_step(r0: float = 1.0, b: float = 1.0, e: float = 1.0, d: float = 1.0, steps: int = 100) -> list[Comparison]:
    """At γ = min(√(r₀/(bN)), ∛(r₀/(eN)), 1/d), r₀/(γN) + bγ + eγ² ≤ 2√(br₀/N) + 2∛(er₀²/N²) + dr₀/N."""
    terms = StepTradeOff(r0, b, e, d)
    rate = terms.tuned_step(steps)
    best = line_search(lambda rate: terms.error(rate, steps), rate / 10, 1 / d if d else 10 * rate)
    return [
        at_most("the error at the tuned step", terms.tuned_bound(steps), terms.error(rate, steps)),
        at_most("that error, against thrice the least", 3 * terms.error(best, steps), terms.error(rate, steps)),
    ]


@claim("thm526", "thesis Thm 5.2.6")
def steps_to_reach(
    model: NoisyQuadratic = UNIT, error: float = 0.1, k: int = 5, alpha: float = 0.5
) -> list[Comparison]:
    """At the tuned step, M ≤ ε once K ≥ max(4br₀/t², r₀√(8e/t³), dr₀/t), with t = ε/3."""
    problem = as_smooth_problem(model)
    terms = problem.trade_off(k, alpha)
    steps = terms.steps_needed(error)
    rate = terms.tuned_step(steps)
    return [
        at_most("M", error, squared_gradients(model, lookahead_sgd(rate, k, alpha), steps).mean()),
        at_most("the bound on M", error, problem.fixed_rate_bound(steps, rate, k, alpha)),
    ]


@claim("thm527", "thesis Thm 5.2.7")
def lookahead_minmax(
    inner: optim.Optimizer | None = None, A: Array = 1.0, k: int = 5, alpha: float = 0.5, inner_state: str = "average"
) -> list[Comparison]:
    """If Lookahead averages the inner optimizer's whole state, it maps each eigenvalue λ to 1 − α + αλᵏ. So it
    converges locally wherever the inner optimizer does. The converse is false."""
    game, inner = BilinearGame(A), inner or optim.ExtraSGD(0.1)
    base = spectrum(inner, game.field, game.saddle_point)
    measured = spectrum(optim.Lookahead(inner, k, alpha, inner_state), game.field, game.saddle_point)
    predicted = lookahead_eigenvalues(base, k, alpha)
    radius, misses = np.abs(predicted).max(), np.abs(measured[:, None] - predicted).min(1)
    return [
        equal("ρ", radius, abs(measured[0])),
        equal("each eigenvalue's distance to its prediction", 0, misses / max(1, radius)),
        at_most("ρ, against 1 − α + α·ρ_innerᵏ", 1 - alpha + alpha * abs(base[0]) ** k, abs(measured[0]), 1e-6),
    ]


@claim("thm711", "thesis Thm 7.1.1")
def local_convergence(gain: float = 1.0, offset: float = 0.01) -> list[Comparison]:
    """Near a fixed point where a C¹ map has ρ < 1, its iterates converge at any rate above ρ.

    The map is x ↦ gain·cos x, which is a step of SGD at rate 1 along x − gain·cos x.
    """
    fixed = optimize.brentq(lambda x: x - gain * math.cos(x), -2, 2, xtol=1e-15)
    radius = abs(gain * math.sin(fixed))
    path = optim.trajectory(optim.SGD(1.0), lambda x: x - gain * np.cos(x), fixed + offset, steps=300)
    errors = np.abs(path - fixed)
    near = (errors[:-1] > 1e-6).sum() - 1  # close enough for the map to be linear, and far above rounding
    return [
        equal("the rate", radius, errors[near + 1] / errors[near], 1e-3),
        equal("the limit", fixed, path[-1]),
        at_most("each error", abs(offset) * ((1 + min(radius, 1)) / 2) ** np.arange(len(path)), errors),
    ]


@claim("lem712", "thesis Lem 7.1.2")
def descent_lemma(
    x: float = 1.0, v: float = 2.0, frequency: float = 1.0, smoothness: float | None = None
) -> list[Comparison]:
    """If ∇f is L-Lipschitz, then f(v) − f(x) ≤ ∇f(x)·(v − x) + L‖v − x‖²/2.

    f is cos(ωx), for which L = ω² unless another is given.
    """
    gradient = finite_differences(lambda x: math.cos(frequency * x[0]), np.array([x]))
    bound = descent_bound(gradient, v - x, frequency**2 if smoothness is None else smoothness)
    return [at_most("f(v) − f(x)", bound, math.cos(frequency * v) - math.cos(frequency * x), 1e-7)]
