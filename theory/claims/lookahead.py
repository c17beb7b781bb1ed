"""Claims about Lookahead's steps, and about the noisy quadratic model. θ is fast, φ slow, and Q = (1 − γa)ᵏ."""

import collections

import numpy as np
from scipy import stats

import optim
from minigrad.arrays import Array
from optim import final_solution
from theory.claims.measuring import SAMPLES, floats
from theory.claims.registry import Comparison, at_most, claim, equal, mean_of
from theory.dynamics import lookahead_eigenvalues
from theory.noisy_quadratic import Moments, NoisyQuadratic, moments_of_responses
from theory.nonconvex import blended_weights

UNIT = NoisyQuadratic(curvature=1, noise=1, start=1)
SPREAD = NoisyQuadratic(curvature=1 / np.arange(1, 101), noise=np.arange(1, 101), start=1)


def lookahead_sgd(rate: optim.schedules.Rate = 0.1, k: int = 5, alpha: float = 0.5) -> optim.Lookahead:
    return optim.Lookahead(optim.SGD(rate), k, alpha)


def exact_moments(model: NoisyQuadratic, optimizer: optim.Optimizer, steps: int) -> Moments:
    (last,) = collections.deque(model.impulse_responses(optimizer, steps), maxlen=1)
    return moments_of_responses(optimizer.solution(last))


def exact_fixed_point(model: NoisyQuadratic, optimizer: optim.Optimizer) -> np.ndarray:
    """The variance V = f²V + v that a period keeps, with its factor f and its fresh variance v measured.

    It is NaN where the optimizer has none.
    """
    factor, fresh = exact_moments(NoisyQuadratic(model.curvature, model.noise, start=1), optimizer, optimizer.period)
    return np.divide(fresh, 1 - factor**2, out=np.full_like(fresh, np.nan), where=abs(factor) < 1)


@claim("ema", "thesis 5.1")
def moving_average(start: float = 4.0, ends: Array = (1, 2, 3), k: int = 5, alpha: float = 0.5) -> list[Comparison]:
    """The slow weights are a moving average of the loops' ends: φₜ = αΣⱼ(1 − α)ʲθₜ₋ⱼ + (1 − α)ᵗφ₀, for j < t."""
    (ends,) = floats(ends)
    predicted = alpha * (1 - alpha) ** np.arange(len(ends)) @ ends[::-1] + (1 - alpha) ** len(ends) * start
    targets = iter(np.repeat(ends, k))  # at rate 1, a step along w − target lands on the target
    measured = final_solution(lookahead_sgd(1.0, k, alpha), lambda w: w - next(targets), start, k * len(ends))
    return [equal("the last slow weight", predicted, measured)]


@claim("invariance", "thesis 5.2.1")
def rigid_motions(
    curvature: Array = (1, 3), rate: float = 0.1, k: int = 5, alpha: float = 0.5, loops: int = 2, seed: int = 0
) -> list[Comparison]:
    """SGD and Lookahead commute with rotations and shifts, so a diagonal quadratic centred at 0 stands for all."""
    model, rng = NoisyQuadratic(curvature, noise=0), np.random.default_rng(seed)
    rotation, optimum = stats.ortho_group.rvs(len(model.start), random_state=rng), rng.normal(size=len(model.start))
    hessian = rotation * model.curvature @ rotation.T

    def moved_run(optimizer: optim.Optimizer) -> np.ndarray:
        start = optimum + rotation @ model.start
        return final_solution(optimizer, lambda w: hessian @ (w - optimum), start, k * loops) - optimum

    upright, moved = model.moments(k * loops, rate, k, alpha).mean, moved_run(lookahead_sgd(rate, k, alpha))
    return [
        equal("Lookahead's distance to the optimum", np.linalg.norm(upright), np.linalg.norm(moved)),
        equal("Lookahead's end", rotation @ upright, moved),
        equal("SGD's end", rotation @ model.moments(k * loops, rate).mean, moved_run(optim.SGD(rate))),
    ]


@claim("fig51", "thesis Fig 5.1")
def damping(factor: float = -0.9, k: int = 5, alpha: float = 0.5) -> list[Comparison]:
    """If a step multiplies a mode by λ, a loop multiplies it by 1 − α + αλᵏ. That damps an oscillation, but is slower
    than the inner optimizer if 0 < λᵏ < 1."""
    inner = final_solution(optim.SGD(1 - factor), lambda w: w, 1.0, k)
    slow = final_solution(lookahead_sgd(1 - factor, k, alpha), lambda w: w, 1.0, k)
    comparisons = [
        equal("Lookahead's factor", lookahead_eigenvalues(factor, k, alpha), slow),
        equal("the inner optimizer's factor", factor**k, inner),
    ]
    if 0 < factor**k < 1:
        comparisons.append(at_most("the inner factor, which is the faster", slow, inner))
    return comparisons


@claim("nq-loss", "thesis (5.2.4)")
def expected_loss(
    curvature: Array = 2.0, noise: Array = 4.0, mean: Array = 1.0, variance: float = 0.25
) -> list[Comparison]:
    """The noisy quadratic's expected loss is ½Σᵢaᵢ(meanᵢ² + varianceᵢ + Σᵢᵢ)."""
    model, rng = NoisyQuadratic(curvature, noise, mean), np.random.default_rng(0)
    theta = rng.normal(model.start, np.sqrt(variance), (SAMPLES, len(model.start)))
    losses = (model.noisy_gradient(rng)(theta) ** 2 / model.curvature).sum(1) / 2
    return [mean_of("the expected loss", model.risk(model.start, variance), losses)]


@claim("nq-cov", "thesis Lem 5.2.1")
def covariance(model: NoisyQuadratic = UNIT, rate: float = 0.1, k: int = 5, chains: int = SAMPLES) -> list[Comparison]:
    """If θₖ lies k steps after φ, then Cov(φ, θₖ) = Q·Var φ."""
    rng = np.random.default_rng(0)
    deviation = rng.standard_normal((chains, len(model.start)))
    theta = final_solution(optim.SGD(rate), model.noisy_gradient(rng), model.start + deviation, k)
    return [mean_of("the covariance at Var φ = 1", model.mean_factor(rate, k), deviation * (theta - theta.mean(0)))]


def _fixed_point(
    model: NoisyQuadratic, optimizer: optim.Optimizer, steps: int, chains: int, *settings: Array
) -> list[Comparison]:
    """Chains that start with the predicted variance keep it, however slowly they mix. Chains from θ₀ near it."""
    variance, moments = model.stationary_variance(*settings), model.moments(steps, *settings)
    rng = np.random.default_rng(0)
    starts = rng.normal(model.start, np.sqrt(variance), (chains, len(variance)))
    ends = final_solution(optimizer, model.noisy_gradient(rng), starts, steps)
    exact = exact_moments(model, optimizer, steps)
    return [
        mean_of("the stationary variance", variance, (ends - moments.mean) ** 2),
        mean_of("the mean", moments.mean, ends),
        equal("the exact mean and variance on the way from θ₀", np.array(moments), np.array(exact), 1e-9),
    ]


@claim("nq-sgd", "thesis Prop 5.2.2")
def sgd_fixed_point(
    model: NoisyQuadratic = UNIT, rate: float = 0.1, steps: int = 100, chains: int = SAMPLES
) -> list[Comparison]:
    """For 0 < γ < 2/max a, SGD's mean tends to 0 and its variance to V_SGD = γaΣ/(2 − γa)."""
    return _fixed_point(model, optim.SGD(rate), steps, chains, rate)


@claim("nq-la", "thesis Prop 5.2.2")
def lookahead_fixed_point(
    model: NoisyQuadratic = UNIT,
    rate: float = 0.1,
    k: int = 5,
    alpha: float = 0.5,
    loops: int = 20,
    chains: int = SAMPLES,
) -> list[Comparison]:
    """A loop multiplies Lookahead's mean by 1 − α + αQ. Its variance tends to V_SGD·α(1 + Q)/(α(1 + Q) + 2(1 − α)),
    which is below V_SGD iff α < 1."""
    optimizer = lookahead_sgd(rate, k, alpha)
    factor = final_solution(optimizer, lambda w: model.curvature * w, np.ones_like(model.start), k)
    noisy = NoisyQuadratic(model.curvature)  # the ratio does not depend on Σ, which may be 0
    ratio = exact_fixed_point(noisy, optimizer) / exact_fixed_point(noisy, optim.SGD(rate))
    return [
        *_fixed_point(model, optimizer, k * loops, chains, rate, k, alpha),
        equal("the mean's factor", model.mean_factor(rate, k, alpha), factor),
        equal("the variance as a share of SGD's", model.variance_ratio(rate, k, alpha), ratio),
        equal("whether it is below SGD's", alpha < 1, ratio < 1 - 1e-9),
    ]


@claim("fig52", "thesis Fig 5.2")
def equal_risk_race(
    model: NoisyQuadratic = SPREAD,
    rate: float = 0.1,
    k: int = 5,
    alpha: float = 0.5,
    loops: int = 200,
    winner: str | None = "lookahead",
) -> list[Comparison]:
    """At rates matched to one limit risk, Lookahead can be nearer to it after the same number of gradients. This is
    no theorem: in one dimension with γa < 1, SGD is the nearer.

    `winner` is "lookahead", "sgd", or None to check the two excess risks only.
    """
    if winner not in ("lookahead", "sgd", None):
        raise ValueError(f"expected winner 'lookahead', 'sgd' or None, got {winner!r}")
    race = model.equal_risk_race(k * loops, rate, k, alpha)
    optimizers = {"lookahead": lookahead_sgd(rate, k, alpha), "sgd": optim.SGD(race.sgd_rate)}
    excess = {name: model.risk(*exact_moments(model, o, k * loops)) - race.limit for name, o in optimizers.items()}
    limits = [model.curvature @ (exact_fixed_point(model, o) + model.noise) / 2 for o in optimizers.values()]
    comparisons = [
        equal("the excess risks of Lookahead and SGD", [race.lookahead_excess, race.sgd_excess], list(excess.values())),
        equal("their limit risks", race.limit, limits),
    ]
    if winner is not None:
        comparisons.append(at_most(f"the excess of {winner}", min(map(abs, excess.values())), abs(excess[winner])))
    return comparisons


@claim("single-loop", "thesis (5.2.10)")
def single_loop(
    curvature: float = 1.0, noise: float = 0.0, rate: float = 0.1, k: int = 5, alpha: float = 0.5, loops: int = 1
) -> list[Comparison]:
    """Every step moves ψ = αθ + (1 − α)φ by −αγ·g(θ), and after each k steps ψ = θ = φ."""
    model, optimizer = NoisyQuadratic(curvature, noise), lookahead_sgd(rate, k, alpha)
    states = list(optim.iterate(optimizer, model.noisy_gradient(rng=0), model.start, k * loops))
    same_draws = model.noisy_gradient(rng=0)
    predicted = model.start - alpha * rate * np.cumsum([same_draws(state.weights) for state in states[:-1]])
    psi = np.ravel([blended_weights(optimizer, state) for state in states[1:]])
    synchronised = [[state.weights[0], optimizer.slow_weights(state)[0]] for state in states[k::k]]
    return [
        equal("the last ψ", predicted[-1], psi[-1]),
        equal("every ψ", predicted, psi),
        equal("θ and φ after each loop", predicted[k - 1 :: k, None], synchronised),
    ]
