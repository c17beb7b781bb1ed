from dataclasses import dataclass

import numpy as np
import pytest

import minigrad
import optim
from theory import jacobian, spectral_radius, spectrum
from theory.dynamics import lookahead_eigenvalues

pytestmark = pytest.mark.host_only

EQUILIBRIUM = (np.array([1.0, -2.0]), np.array([0.5]))
HESSIAN = np.array([[1, 0, 2], [0, 0.6, -1], [-2, 1, 0.5]])


@optim.game_field
def curved_game(theta, phi):
    u, v = theta - EQUILIBRIUM[0], phi[0] - EQUILIBRIUM[1][0]
    return 1 - np.cos(u[0]) + 0.3 * u[1] ** 2 + np.sin(2 * u[0] - u[1]) * np.tanh(v) - 0.25 * v**2 + u[0] ** 3


@dataclass
class HeavyBall(optim.Rule):
    """Momentum by remembering the weights, beside a float that counts and a sum that nothing reads."""

    lr: float

    def initial_memory(self, w):
        return {"last": None, "clock": 0.0, "total": np.zeros_like(w)}

    def direction(self, w, g, memory):
        last = w if memory["last"] is None else memory["last"]
        return g - 0.3 * (w - last) / self.lr, {"last": w, "clock": memory["clock"] + 1, "total": memory["total"] + g}


@dataclass
class Custom(optim.Rule):
    lr: float
    rule: object

    def direction(self, w, g, memory):
        return self.rule(g, memory)


def identity(w):
    return w


def test_the_jacobian_of_gda_on_a_curved_game():
    assert jacobian(optim.SGD(0.1), curved_game, EQUILIBRIUM) == pytest.approx(np.eye(3) - 0.1 * HESSIAN, abs=1e-8)


@pytest.mark.parametrize(
    "optimizer",
    [
        optim.SGD(0.1, momentum=0.3),
        optim.OGD(0.05),
        optim.ExtraSGD(0.1, momentum=0.2),
        optim.Alternating(optim.OGD(0.05), optim.SGD(0.1, momentum=-0.3)),
        optim.Adam(0.1, betas=(0.3, 0.9), eps=1.0),
        HeavyBall(0.1),
        *[optim.Lookahead(optim.SGD(0.1, 0.3), 3, 0.4, inner_state) for inner_state in ("keep", "reset", "average")],
        optim.Lookahead(optim.OGD(0.05), 2, 0.7, "reset"),
        optim.Lookahead(optim.ExtraAdam(0.1, betas=(0.3, 0.9), eps=1.0), 2),
        optim.Lookahead(HeavyBall(0.1), 3),
    ],
    ids=lambda optimizer: optimizer.name,
)
def test_the_radius_is_the_rate_at_which_real_runs_converge(optimizer):
    radius = spectral_radius(optimizer, curved_game, EQUILIBRIUM)
    periods = int(np.log(1e-8) / np.log(radius))
    path = optim.trajectory(optimizer, curved_game, tuple(x + 1e-3 for x in EQUILIBRIUM), periods * optimizer.period)
    errors = np.linalg.norm(np.hstack(path) - np.hstack(EQUILIBRIUM), axis=1)[:: optimizer.period]
    half = periods // 2
    assert np.polyfit(np.arange(half), np.log(errors[-half:]), 1)[0] == pytest.approx(np.log(radius), rel=0.05)


def test_copies_counters_and_averages_add_no_eigenvalues():
    of_gda = np.linalg.eigvals(np.eye(3) - 0.1 * HESSIAN)
    for optimizer, expected in [
        (optim.Lookahead(optim.SGD(0.1), 5, 0.3), lookahead_eigenvalues(of_gda, 5, 0.3)),
        (optim.Lookahead(optim.SGD(0.1), 5, 1.0), of_gda**5),
        (optim.Averaged(optim.SGD(0.1)), of_gda),
    ]:
        assert np.poly(spectrum(optimizer, curved_game, EQUILIBRIUM)) == pytest.approx(np.poly(expected), abs=1e-7)
    assert jacobian(HeavyBall(0.1), identity, 0.0) == pytest.approx(np.array([[1.2, -0.3], [1, 0]]))


def test_the_slow_weights_count_when_the_fast_ones_forget_their_start():
    assert spectrum(optim.Lookahead(optim.SGD(1.0), 3, 0.25), identity, 0.0) == pytest.approx([0.75])


def test_weight_decay_moves_the_stationary_point():
    optimizer = optim.SGD(0.1, weight_decay=1.0)
    assert spectral_radius(optimizer, lambda w: w - 2, 1.0) == pytest.approx(0.8)
    with pytest.raises(ValueError, match="stationary point"):
        spectral_radius(optimizer, lambda w: w - 2, 2.0)


def test_a_dict_of_float32_weights_is_linearised_in_float64():
    gradient = minigrad.grad(lambda w: ((w["a"] - 3) ** 2).sum() + w["b"] ** 2 / 2)
    point = {"a": np.full((2, 2), 3, np.float32), "b": np.float32(0)}
    assert spectrum(optim.SGD(0.1), gradient, point) == pytest.approx([0.9, 0.8, 0.8, 0.8, 0.8])


@pytest.mark.parametrize(
    ("optimizer", "field", "point", "message"),
    [
        (optim.SGD(1e-6), identity, 1.0, "stationary point"),
        (optim.Lookahead(optim.SGD(2.0), k=2), identity, 1.0, "stationary point"),
        (optim.SGD(0.1), identity, np.nan, "finite"),
        (optim.SGD(optim.cosine(0.1, 10)), identity, 0.0, "constant learning rate"),
        (optim.Adam(0.1), identity, 0.0, "differentiable"),
        (optim.Lookahead(optim.ExtraAdam()), identity, 0.0, "differentiable"),
        (optim.SGD(0.1), minigrad.relu, 0.0, "differentiable"),
        (Custom(0.1, lambda g, memory: (np.sign(g), memory)), identity, 0.0, "differentiable"),
        (Custom(0.1, lambda g, memory: (g, {"past": [g]})), identity, 0.0, "got a list"),
        (Custom(0.1, lambda g, m: (g / (t := m.get("t", 0) + 1), {"t": t})), identity, 0.0, "still changes"),
    ],
)
def test_there_is_no_jacobian_and_the_error_says_why(optimizer, field, point, message):
    with pytest.raises(ValueError, match=message):
        jacobian(optimizer, field, point)
