"""The library on problems that no claim poses, and on bad input."""

import math

import numpy as np
import pytest

import optim
from theory import (
    NoisyQuadratic,
    SmoothProblem,
    label_noise,
    linear_models,
    lipschitz,
    margins,
    norms,
    robust_lp,
    robust_statistics,
    spectral_radius,
    wasserstein,
)
from theory.bilinear import BilinearGame
from theory.claims import CLAIMS
from theory.claims.lookahead import SPREAD, UNIT
from theory.nonconvex import StepTradeOff

pytestmark = pytest.mark.host_only


def test_the_equal_risk_race():
    race = SPREAD.equal_risk_race(1000, 0.1, 5, 0.5)
    assert race.sgd_rate == pytest.approx(0.0485258, rel=1e-6)
    assert SPREAD.equal_risk_race(5000, 0.1, 5, 0.5).lookahead_excess == pytest.approx(0.000579372, rel=1e-6)


def test_simulated_chains_follow_the_formula_between_synchronisations_too():
    model, chains = NoisyQuadratic([1, 3], noise=[2, 0.5], start=[1, -2]), 50_000
    ends = model.simulate(optim.Lookahead(optim.SGD(0.2), 4, 0.3), 10, chains, rng=0)
    mean, variance = model.moments(10, 0.2, 4, 0.3)
    assert (abs(ends.mean(0) - mean) < 5 * np.sqrt(variance / chains)).all()
    assert ends.var(0) == pytest.approx(variance, rel=5 * math.sqrt(2 / chains))


def test_a_tiny_excess_is_not_lost_beside_the_limit():
    expected = 0.9**1000 * (1 - 0.1 / 1.9) / 2
    assert UNIT.equal_risk_race(500, 0.1, 1, 1).sgd_excess == pytest.approx(expected, rel=1e-9, abs=0)


def test_the_tuned_step():
    terms = SmoothProblem(smoothness=1, variance=1, gap=0.5).trade_off(k=5, alpha=0.5)
    assert (terms.steps_needed(0.1), terms.tuned_step(3600)) == (3600, pytest.approx(1 / 30))


@pytest.mark.parametrize("p", [1, 1.5, 2, 4, math.inf])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e5])
def test_a_large_robust_program_is_feasible_and_meets_its_dual_bound(p, scale):
    rng = np.random.default_rng(0)
    c, A, b = rng.uniform(0.5, 1, 20), rng.uniform(0, 1, (12, 20)), scale * rng.uniform(1, 2, 12)
    x, value = robust_lp.robust_lp(c, A, b, 0.2, p)
    assert (A @ x + 0.2 * norms.dual_norm(x, p) - b).max() == pytest.approx(0, abs=1e-6 * scale)
    if 1 < p < math.inf:  # any one choice of rows relaxes the program, and the worst rows at the optimum lose nothing
        assert robust_lp.nominal_lp(c, A + 0.2 * norms.steepest_direction(x, p), b).value == pytest.approx(
            value, rel=1e-4
        )


def test_uncertainty_can_bound_a_program_that_was_not():
    assert robust_lp.robust_lp([1], [0], 1, radius=0.5, p=2).value == pytest.approx(2)


def test_variables_of_very_different_sizes():
    assert robust_lp.robust_lp([1, 1e-7], np.eye(2), [1, 1e7], radius=1e-12, p=2).value == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e-5, 1e6])
def test_the_answers_do_not_depend_on_the_unit(unit):
    problem = (lambda z: z), [0], unit * np.linspace(-5, 5, 101), unit, 2
    laws = unit * np.array([0, 1, 3]), [0.5, 0.5, 0], [0, 0.25, 0.75]
    ones, y = np.ones((5, 1)), unit * np.array([1, 2, 3, 4, 100])
    answers = [
        wasserstein.worst_case_risk(*problem),
        wasserstein.dual_risk(*problem),
        wasserstein.wasserstein_distance(*laws),
        wasserstein.kantorovich_dual(*laws),
        *robust_statistics.least_absolute_deviations(ones, y),
        *robust_statistics.huber_regression(ones, y, eta=10 * unit),
    ]
    assert np.divide(answers, unit) == pytest.approx([1, 1, 2, 2, 3, 5])


def test_a_large_offset_does_not_blur_the_median():
    fit = robust_statistics.least_absolute_deviations(np.ones((5, 1)), 1e9 + np.array([1, 2, 3, 4, 100]))
    assert fit - 1e9 == pytest.approx(3)


def test_the_logistic_loss_takes_a_list_and_does_not_overflow():
    assert margins.logistic_loss([-800, 0, 800]) == pytest.approx([800, math.log(2), 0])


def test_transport_in_the_plane():
    corners, first, second = [[0, 0], [3, 4], [0, 1]], [1, 0, 0], [0, 0.5, 0.5]
    assert wasserstein.kantorovich_dual(corners, first, second) == pytest.approx(3)
    assert wasserstein.wasserstein_distance(corners, first, second, p=2) == pytest.approx(math.sqrt(13))
    problem = (lambda z: z @ [3, 4]), [[0, 0]], corners, 1.0
    assert (wasserstein.worst_case_risk(*problem), wasserstein.dual_risk(*problem)) == pytest.approx((5, 5))


def test_huber_regression_caps_the_pull_of_an_outlier():
    assert robust_statistics.huber_regression(np.ones((5, 1)), [0, 0, 0, 0, 100], eta=2) == pytest.approx(0.5, abs=1e-6)


def test_the_svm_and_the_certified_radius():
    assert margins.hard_margin_svm([[1, 0], [0, 2], [3, 3]]) == pytest.approx([1, 0.5])
    constant = lipschitz.relu_lipschitz_constant([[1, 2], [3, -1]], [1, -1])
    assert lipschitz.certified_radius(2, constant) == pytest.approx(0.554700)


def test_the_dual_norm_does_not_overflow_near_p_of_1():
    assert norms.dual_norm([300, -400], 1.0001) == pytest.approx(400)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: UNIT.stationary_variance(2.0), "γ < 2/max a = 2, got 2.0"),
        (lambda: UNIT.moments(10, 0.1, 5, alpha=0), r"alpha to be a number in \(0, 1\], got 0"),
        (lambda: UNIT.limit_risk(0.1, k=0), "k to be a whole number"),
        (lambda: UNIT.risk(0, -1), "variance ≥ 0"),
        (lambda: UNIT.risk([1, 2, 3], 0), r"mean of shape \(1,\), got shape \(3,\)"),
        (lambda: spectral_radius(optim.SGD(0), lambda w: w, 1.0), "learning rate"),
        (lambda: label_noise.noisy_risk_minimiser([[1]], 0.1, lambda m: 1 - np.tanh(m)), "convex loss"),
        (lambda: label_noise.noisy_risk([1, 2], [[1]], 0.1), "signed points of shape"),
        (lambda: lipschitz.layer_norm_product([np.eye(2), np.eye(3)]), "feed one another"),
        (lambda: CLAIMS["batch"].check(size=9), "n ≤ N"),
        (lambda: CLAIMS["fig52"].check(winner="adam"), "winner"),
        (lambda: NoisyQuadratic(noise=-1), "Σ ≥ 0, got -1"),
        (lambda: NoisyQuadratic(curvature=[1, 0]), "a > 0, got 0"),
        (lambda: NoisyQuadratic([1, 2], [1, 2, 3]), "one length"),
        (lambda: NoisyQuadratic(np.eye(2)), r"shape \(any,\), got shape \(2, 2\)"),
        (lambda: NoisyQuadratic("steep"), "array of numbers"),
        (lambda: NoisyQuadratic(noise=0).equal_risk_rate(0.1, 5, 0.5), "some noise"),
        (lambda: list(UNIT.impulse_responses(optim.ExtraSGD(0.1), 4)), "one gradient a step"),
        (lambda: SmoothProblem(1, 1, math.inf), "inf f"),
        (lambda: SmoothProblem(1, 1, 1).fixed_rate_bound(4, 0.5, 5, 0.5), "γ ≤ 0.4, got γ = 0.5"),
        (lambda: SmoothProblem(1, 1, 1).varying_rate_bound([0.1, 0.5], 5, 0.5), "γ ≤ 0.4"),
        (lambda: StepTradeOff(0, 1, 1, 1), "r₀"),
        (lambda: StepTradeOff(1, 0, 0, 0), "one of b, e and d"),
        (lambda: BilinearGame([[1, 1], [1, 1]]), "invertible"),
        (lambda: BilinearGame().ogda_radius(-1), "rate η"),
        (lambda: norms.dual_exponent(0.5), "exponent p"),
        (lambda: robust_lp.chance_constrained_lp([1, 1], [1, 1], 1, -np.eye(2), 0.1), "positive semidefinite"),
        (lambda: robust_lp.chance_constrained_lp([1, 1], [1, 1], 1, [[1, 1], [0, 1]], 0.1), "symmetric"),
        (lambda: robust_lp.safety_factor(0.6), "convex"),
        (lambda: robust_lp.safety_factor(0.1, "cauchy"), "'gaussian' or 'any'"),
        (lambda: robust_lp.robust_lp([1, 1], [1, 1], -1, 0.1), "feasible"),
        (lambda: robust_lp.robust_lp([1, 1], [1, 1], -1, 0.1, p=2), "feasible"),
        (lambda: robust_lp.robust_lp([1, 1], [1, -1], 1, 0.1, p=2), "bounded"),
        (lambda: robust_statistics.median_bias_bound(0.5), "contamination"),
        (lambda: robust_statistics.huber(1, 0), "η"),
        (lambda: wasserstein.kantorovich_dual([0, 1], [1, 1], [1, 0]), "sum to 1, got 2"),
        (lambda: wasserstein.dual_risk(abs, [0], [1], 1, p=0.5), "order p"),
        (lambda: margins.hard_margin_svm([[1, 0], [-1, 0], [0, 1]]), "separates"),
        (lambda: margins.logistic_descent([[1]], 8, 10), "below 8/"),
        (lambda: margins.margins([0, 0], [[1, 2]]), "w ≠ 0"),
        (lambda: label_noise.noisy_risk_minimiser([[1]], 0.5), "flip rate"),
        (lambda: lipschitz.layer_norm_product([np.eye(2)], p=3), "operator norm"),
        (lambda: linear_models.lbfgs_length([3, 4], 1, 1), "score"),
        (lambda: linear_models.boundary_distance([[1], [1]], [0, 1]), "no boundary"),
    ],
)
def test_bad_input_names_the_broken_condition(call, message):
    with pytest.raises(ValueError, match=message):
        call()
