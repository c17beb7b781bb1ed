"""Errata in the thesis's chapters 4 to 6: games, Lookahead and the experiments."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

import optim
from minigrad.arrays import Array
from optim import final_solution
from optim.state import Memory
from theory.bilinear import BilinearGame
from theory.claims import games, lookahead, optimisation
from theory.claims.convergence import as_smooth_problem, squared_gradients
from theory.claims.lookahead import UNIT, exact_moments, lookahead_sgd
from theory.claims.registry import Comparison, equal, erratum
from theory.dynamics import lookahead_eigenvalues, spectral_radius
from theory.noisy_quadratic import NoisyQuadratic
from theory.nonconvex import StepTradeOff, blended_weights

RATE, K, ALPHA = 0.1, 5, 0.5


@erratum("E14", "thesis (4.1.5), 4.2")
def maximum_inside_the_expectation() -> list[Comparison]:
    """Adversarial training takes the maximum inside the expectation. One r for all samples is a weaker problem."""
    shared, individual = optimisation.shared_perturbation()
    return [individual.but_printed(shared.measured)]


@erratum("E16", "thesis 4.3.2")
def extragradient_needs_concavity() -> list[Comparison]:
    """Extragradient needs f concave in φ, not convex, as well as a saddle point and η < 1/L."""
    convex = optim.game_field(lambda theta, phi: (theta**2 + phi**2) / 2)
    radius = spectral_radius(optim.ExtraSGD(RATE), convex, (0.0, 0.0))
    return [
        equal("ρ on (θ² + φ²)/2", 1 + RATE + RATE**2, radius).but_printed(1),
        games.extragradient(rate=1.1)[0].but_printed(1),
    ]


@erratum("E17", "thesis 4.3.2")
def epsilon_outside_the_root() -> list[Comparison]:
    """The cited ExtraAdam divides by √v + ε, not by √(v + ε)."""
    g, eps = 1e-6, 1e-8
    step = -final_solution(optim.ExtraAdam(1.0, eps=eps), lambda w: np.full_like(w, g), 0.0, steps=1)
    return [equal("step/η at g = 10⁻⁶", g / (g + eps), step).but_printed(g / math.sqrt(g**2 + eps))]


@dataclass
class MisprintedOGDA(optim.OGD):
    """OGDA for the players (θ, φ) with either wrong sign of the print: the past gradient added, or φ descending."""

    adds_the_past: bool = True
    phi_descends: bool = True

    def direction(self, w: Array, g: Array, memory: Memory) -> tuple[Array, Memory]:
        optimistic, memory = super().direction(w, g, memory)
        d = 4 * g - optimistic if self.adds_the_past else optimistic  # 2gₜ + gₜ₋₁ = 4gₜ − (2gₜ − gₜ₋₁)
        return d * [1, -1] if self.phi_descends else d, memory


@erratum("E18", "thesis 4.3.3")
def ogda_signs() -> list[Comparison]:
    """OGDA is θ ← θ − η(2gₜ − gₜ₋₁) and φ ← φ + η(2gₜ − gₜ₋₁), with each player's own gradient of f. The print has two
    wrong signs, and diverges with either."""
    right = games.optimistic_gda(rate=RATE)[0]
    misprints = (
        MisprintedOGDA(RATE),
        MisprintedOGDA(RATE, adds_the_past=False),
        MisprintedOGDA(RATE, phi_descends=False),
    )
    return [right.but_printed(games.radius_on(BilinearGame(), misprint)) for misprint in misprints]


@erratum("E19", "thesis 5.1")
def gradient_at_the_current_point() -> list[Comparison]:
    """The step to θᵢ₊₁ takes its gradient at θᵢ, not at θᵢ₋₁. Algorithm 4 has it right."""
    theta = optim.trajectory(lookahead_sgd(), lambda w: w, 1.0, steps=2)
    return [equal("θ₂ on θ²/2", (1 - RATE) ** 2, theta[2]).but_printed(theta[1] - RATE * theta[0])]


@erratum("E20", "thesis 5.1")
def moving_average_powers() -> list[Comparison]:
    """In the moving average for φₜ₊₁, the last two powers of 1 − α are t and t + 1, not t − 1 and t."""
    t = 2
    printed = ALPHA * sum((1 - ALPHA) ** j for j in [*range(t), t - 1]) + (1 - ALPHA) ** t
    (sum_of_weights,) = lookahead.moving_average(start=1, ends=np.ones(t + 1))
    return [sum_of_weights.but_printed(printed)]


@erratum("E22", "thesis 5.2.1")
def covariance_is_not_squared() -> list[Comparison]:
    """The expected loss adds Σ's diagonal itself. The print names it σᵢ and then adds σᵢ²."""
    (loss,) = lookahead.expected_loss(curvature=2, noise=4, mean=1, variance=0.25)
    return [loss.but_printed(NoisyQuadratic(curvature=2, noise=4**2).risk(1, 0.25))]


@erratum("E23", "thesis Prop 5.2.2")
def curvature_must_be_positive() -> list[Comparison]:
    """A must be positive definite, not just semidefinite, and 0 < α ≤ 1. Otherwise the mean stays at θ₀."""
    end = final_solution(lookahead_sgd(), lambda w: 0 * w, 1.0, steps=1000)
    return [equal("the mean's limit at a = 0", lookahead_eigenvalues(1.0, K, ALPHA) ** 200, end).but_printed(0)]


@erratum("E24", "thesis (5.2.8)")
def missing_rate() -> list[Comparison]:
    """Line 3 needs (I − γA)² for (I − A)²."""
    (a,), (right,) = UNIT.curvature, UNIT.stationary_variance(RATE, K, ALPHA)
    printed = right * (1 - (1 - RATE * a) ** 2) / (1 - (1 - a) ** 2)
    return [equal("V_LA", right, exact_moments(UNIT, lookahead_sgd(), 500).variance[0]).but_printed(printed)]


@erratum("E25", "thesis Fig 5.2")
def no_negative_covariance() -> list[Comparison]:
    """Σ = −A is no covariance. Σ = A⁻¹ is probably meant."""
    (a,), (right,) = UNIT.curvature, UNIT.stationary_variance(RATE)
    measured = exact_moments(UNIT, optim.SGD(RATE), 500).variance[0]
    return [equal("V_SGD", right, measured).but_printed(RATE * a * -a / (2 - RATE * a))]


@erratum("E26", "thesis Thms 5.2.3-6")
def bounded_below() -> list[Comparison]:
    """The loss must be bounded below, and α > 0."""
    path = optim.trajectory(lookahead_sgd(), np.ones_like, 0.0, steps=1000)
    slope = (path[-K - 1] - path[-1]) / (ALPHA * RATE * K)
    return [equal("the last loop's gradient on f(x) = x", 1, slope).but_printed(0)]


@erratum("E27", "thesis Thms 5.2.4, 5.2.6")
def unbiased_gradients() -> list[Comparison]:
    """The gradients must be unbiased."""
    loops, optimizer = 200, lookahead_sgd()
    states = optim.iterate(optimizer, lambda w: w + 1, 1.0, K * loops - 1)  # off by 1, so within σ² = 1
    measured = np.mean([blended_weights(optimizer, state) ** 2 for state in states])
    # The run heads for −1 instead of 0, from 2 away.
    within_a_loop = 1 - ALPHA + ALPHA * (1 - RATE) ** np.arange(K)
    psi = -1 + 2 * np.outer(UNIT.mean_factor(RATE, K, ALPHA) ** np.arange(loops), within_a_loop)
    bound = as_smooth_problem(UNIT).fixed_rate_bound(K * loops, RATE, K, ALPHA)
    return [equal("M under a bias of 1", np.mean(psi**2), measured).but_printed(bound)]


@erratum("E28", "thesis Lem 5.2.5")
def positive_start() -> list[Comparison]:
    """The lemma needs r₀ > 0, and one of b, e and d above 0. At r₀ = 0, no step meets its bound of 0."""
    terms, steps = StepTradeOff(r0=1e-300, b=1, e=0, d=1), 100
    return [
        equal("the error at γ = 0.1", terms.b * RATE, terms.error(RATE, steps)).but_printed(terms.tuned_bound(steps))
    ]


@erratum("E29", "thesis Thm 5.2.6")
def only_the_tuned_step() -> list[Comparison]:
    """The rate of convergence holds at the tuned γ, not at every γ in (5.2.18). It is about ψ, and the proof's three
    terms add up to 3ε."""
    Q = (1 - RATE) ** np.arange(K)
    carried = (1 - ALPHA + ALPHA * Q) ** 2 * UNIT.stationary_variance(RATE, K, ALPHA)
    fresh = ALPHA**2 * (1 - Q**2) * UNIT.stationary_variance(RATE)
    measured = squared_gradients(UNIT, lookahead_sgd(), 500)[-K:].mean()
    return [equal("M's limit at γ = 0.1", np.mean(carried + fresh), measured).but_printed(0)]


@erratum("E30", "thesis Def 19")
def radius_one_is_not_stable() -> list[Comparison]:
    """Iterates are sure to stay near a fixed point if ρ < 1, but not if ρ = 1."""
    game, optimizer, t = BilinearGame(), optim.Alternating(optim.SGD(2.0)), 100
    end = final_solution(optimizer, game.field, (np.ones(1), np.zeros(1)), t)
    distance = np.linalg.norm(end)
    return [
        equal("the distance after 100 steps from (1, 0)", math.hypot(2 * t - 1, 2 * t), distance).but_printed(1),
        equal("ρ of alternating steps at η = 2", game.alternating_radius(2.0), games.radius_on(game, optimizer), 1e-4),
    ]


@erratum("E31", "thesis Thm 5.2.7")
def eigenvalues_of_lookahead() -> list[Comparison]:
    """Lookahead's eigenvalue is 1 − α + αλᵏ. The proof drops the second α, and then takes ρ for the inner one."""
    factor, measured = 1 - RATE, spectral_radius(lookahead_sgd(), lambda w: w, 0.0)
    right = equal("ρ at λ = 0.9", lookahead_eigenvalues(factor, K, ALPHA), measured)
    return [right.but_printed(1 - ALPHA + factor**K), right.but_printed(factor)]


@erratum("E32", "thesis Thm 5.2.7")
def inner_state_must_be_averaged() -> list[Comparison]:
    """If Lookahead keeps the inner momentum instead of averaging it, it can diverge though SGD converges."""
    rate, momentum, k = 2.5, 0.9, 2
    step = np.array([[1 - rate, -rate * momentum], [1, momentum]])  # of the weight and its velocity, on w²/2
    loop = np.diag([1 - ALPHA, 0]) + np.diag([ALPHA, 1]) @ np.linalg.matrix_power(step, k)
    inner = optim.SGD(rate, momentum)
    kept, alone = (spectral_radius(o, lambda w: w, 0.0) for o in (optim.Lookahead(inner, k, ALPHA, "keep"), inner))
    return [
        equal("Lookahead's ρ", np.abs(np.linalg.eigvals(loop)).max(), kept).but_printed(1),
        equal("the inner ρ", math.sqrt(momentum), alone),
    ]


@erratum("E33", "thesis 6.2")
def standard_deviation() -> list[Comparison]:
    """The standard deviations lack their square root."""
    first, second = runs = 30, 34
    measured = statistics.pstdev(runs)
    return [equal("the spread of 30 and 34", (second - first) / 2, measured).but_printed(statistics.pvariance(runs))]
