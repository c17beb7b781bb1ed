"""Claims go red when the optimizer or attack is broken, and when a hypothesis is dropped."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import attacks
import optim
from minigrad import squeezing
from theory import NoisyQuadratic, label_noise, linear_models, margins, robust_lp, robust_statistics, wasserstein
from theory.claims import CLAIMS, ERRATA
from theory.claims.convergence import as_smooth_problem, squared_gradients
from theory.claims.lookahead import UNIT, lookahead_sgd
from theory.claims.registry import at_least, at_most, equal, mean_of

pytestmark = pytest.mark.host_only

QUICK = {
    "gda": {},
    "gda-alt": {},
    "eg": {},
    "extra-adam": {},
    "ogda": {},
    "ema": {},
    "invariance": {},
    "fig51": {},
    "nq-cov": {"chains": 5000},
    "nq-sgd": {"chains": 5000},
    "nq-la": {"chains": 5000},
    "single-loop": {},
    "thm527": {"inner": optim.OGD(0.1)},
    "thm711": {},
}
OF_LOOKAHEAD = {"ema", "invariance", "fig51", "nq-la", "single-loop", "thm527"}


def failing():
    def holds(name):
        try:
            return CLAIMS[name].holds(**QUICK[name], **({"alpha": 0.3} if name in OF_LOOKAHEAD else {}))
        except (ValueError, ArithmeticError):
            return False

    return {name for name in QUICK if not holds(name)}


def uphill(self, w, g, memory):
    return -g, memory


def late(self, w, memory, step, update=optim.Lookahead.update):
    """The first synchronisation is missed."""
    return update(self, w, memory, replace(step, number=step.number - 1) if step.number == self.k - 1 else step)


def never(self, w, memory, step):
    fast, inner = self.inner.update(w, memory["inner"], step)
    return fast, memory | {"inner": inner}


def swapped(self, slow, fast, pull=optim.Lookahead._pull):
    return pull(replace(self, alpha=1 - self.alpha), slow, fast)


def from_the_trial_point(self, w, memory, step):
    return self.inner.update(*self.inner.update(w, memory, step), step)


def pessimistic(self, w, g, memory, direction=optim.OGD.direction):
    optimistic, memory = direction(self, w, g, memory)
    return 4 * g - optimistic, memory


def simultaneous(self, w, memory, step):
    return w - self.rate() * step.gradient(w), memory


def test_nothing_fails_as_it_is():
    assert failing() == set()


@pytest.mark.parametrize(
    ("owner", "method", "broken", "red"),
    [
        # On a bilinear game, a flipped sign only turns the other way, so the radii of GDA and extragradient stay.
        (optim.SGD, "direction", uphill, {"gda-alt", "nq-cov", "nq-sgd", "thm711"} | OF_LOOKAHEAD - {"thm527"}),
        (optim.Lookahead, "update", never, OF_LOOKAHEAD),
        (optim.Lookahead, "update", late, OF_LOOKAHEAD - {"thm527"}),
        (optim.Lookahead, "_pull", swapped, OF_LOOKAHEAD),
        (optim.Extragradient, "update", from_the_trial_point, {"eg", "extra-adam"}),
        (optim.OGD, "direction", pessimistic, {"ogda"}),
        (optim.Alternating, "update", simultaneous, {"gda-alt"}),
    ],
    ids=lambda value: value.__name__ if callable(value) else "",
)
def test_a_broken_optimizer_fails_just_the_claims_about_it(monkeypatch, owner, method, broken, red):
    monkeypatch.setattr(owner, method, broken)
    assert failing() == red


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("thm523", {"loops": 20}),
        ("thm524", {"steps": 100}),
        ("thm526", {"error": 1}),
        ("margin", {"steps": 100}),
        ("fig52", {"loops": 5, "winner": None}),
    ],
)
def test_the_bounds_notice_a_flipped_sign(monkeypatch, name, parameters):
    assert CLAIMS[name].holds(**parameters)
    monkeypatch.setattr(optim.SGD, "direction", uphill)
    assert not CLAIMS[name].holds(**parameters)


@pytest.mark.parametrize(
    ("attack", "name"),
    [
        ("lbfgs", "lbfgs"),
        ("fgm", "fgm"),
        ("fgm", "feature"),
        ("fgm", "adv-loss"),
        ("fgsm", "linear"),
        ("pgd", "pgd"),
        ("pgd", "shared-r"),
        ("carlini_wagner", "cw"),
        ("deepfool", "deepfool"),
        ("deepfool", "min-pert"),
        ("saliency_map", "jsma"),
        ("gaas_directions", "gaas"),
    ],
)
def test_an_attack_that_stops_halfway_fails_its_claim(monkeypatch, attack, name):
    real = getattr(attacks, attack)
    monkeypatch.setattr(attacks, attack, lambda model, x, *args, **kwargs: (x + real(model, x, *args, **kwargs)) / 2)
    assert not CLAIMS[name].holds()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("thm527", {"inner": optim.SGD(0.1, momentum=0.5), "inner_state": "keep"}),
        ("thm711", {"gain": 1.5}),
        ("lem712", {"x": 3.0, "v": 3.5, "smoothness": 0.5}),
        ("dro-lip", {"reach": 5}),
        ("fig52", {"model": UNIT, "loops": 5, "winner": "lookahead"}),
        ("fig52", {"winner": "sgd"}),
    ],
)
def test_a_claim_fails_without_its_hypothesis(name, parameters):
    assert not CLAIMS[name].holds(**parameters)


def test_wrong_squeezers_fail_their_checks(monkeypatch):
    monkeypatch.setattr(squeezing, "reduce_bit_depth", lambda x, bits: np.floor(x * (2**bits - 1)) / (2**bits - 1))
    monkeypatch.setattr(squeezing, "median_smooth", squeezing.mean_smooth)
    assert not CLAIMS["squeeze"].holds()
    assert not ERRATA["E13"].holds()


def test_beyond_the_stable_rate_the_variance_has_no_fixed_point():
    early, late = (UNIT.simulate(optim.SGD(2.1), steps, 1000, rng=0).var() for steps in (50, 100))
    assert late > 1000 * early


def test_beyond_the_largest_rate_the_nonconvex_bound_fails():
    model, rate = NoisyQuadratic(noise=0), 2.2
    bound = as_smooth_problem(model).trade_off(6, 0.5).error(rate, 100)
    assert squared_gradients(model, lookahead_sgd(rate, k=6), 100).mean() > bound


def test_rates_with_a_finite_sum_stop_short_of_a_stationary_point():
    optimizer = lookahead_sgd(lambda step: 0.1 / (1 + step // 5) ** 2)
    assert squared_gradients(NoisyQuadratic(noise=0), optimizer, 1000)[-1] > 0.4


def test_a_singular_game_has_many_saddle_points():
    field = optim.game_field(lambda theta, phi: theta @ np.diag([1.0, 0.0]) @ phi)
    assert not np.any([field((np.array([0.0, t]), np.zeros(2))) for t in (1, 2)])


def test_the_gaussian_safety_factor_fails_under_another_law():
    z = robust_lp.safety_factor(0.05) + 0.01
    values, masses = np.array([z, -1 / z]), np.array([1, z**2]) / (1 + z**2)
    assert (masses @ values, masses @ values**2) == pytest.approx((0, 1))
    assert masses[0] > 5 * 0.05


def test_a_majority_of_outliers_carries_the_median_away():
    assert robust_statistics.least_absolute_deviations(np.ones((5, 1)), [0, 1, 1e6, 1e6, 1e6]) == pytest.approx(1e6)


def test_the_lipschitz_bound_is_loose_for_a_concave_loss():
    def loss(z):
        return np.minimum(z, 0.1)

    worst = wasserstein.worst_case_risk(loss, [0.0], np.linspace(-50, 50, 1001), radius=1)
    assert (worst, wasserstein.lipschitz_risk_bound(loss, [0.0], 1, lipschitz=1)) == pytest.approx((0.1, 1))


def test_a_rising_loss_has_its_worst_case_elsewhere():
    worst = max((1 + r) ** 2 for r in (-0.5, 0.5))
    assert linear_models.adversarial_loss([1], 1, 0.5, loss=np.square) < worst


def test_bounds_on_the_input_lengthen_the_way_to_the_boundary():
    W, x = np.array([[0.0, 0.0], [1.0, 1.0]]), np.array([[1.0, 0.0]])
    point = attacks.deepfool(lambda x: x @ W.T - np.array([0, 1.5]), x, [0])
    assert np.linalg.norm(point - x) > 1.3 * linear_models.boundary_distance(W, [0, -0.5])


def test_without_separability_the_weights_stay_finite():
    assert margins.logistic_descent([[1], [1], [-1]], 1.0, 500)[-1] == pytest.approx(math.log(2))


def test_a_bounded_loss_survives_the_points_that_defeat_convex_ones():
    signed = label_noise.long_servedio_counterexample(0.1)

    def risk(w):
        return label_noise.noisy_risk(w, signed, 0.1, loss=lambda margin: 1 - np.tanh(margin))

    assert (signed @ optimize.brute(risk, [(-100, 100)] * 2, finish=None) > 0).all()


def test_comparisons_fail_on_the_wrong_side_and_on_nan():
    samples = np.random.default_rng(0).standard_normal(10_000)
    right = [equal("", 1, 1), at_most("", 1, 0), at_least("", 1, 2), mean_of("", 0, samples)]
    wrong = [equal("", 1, 1.001), at_most("", 1, 2), at_least("", 1, 0), mean_of("", 0.07, samples)]
    assert all(comparison.holds for comparison in right)
    assert not any(comparison.holds for comparison in [*wrong, equal("", 1, 1).but_printed(1)])
    assert not any(replace(comparison, measured=math.nan).holds for comparison in right)
