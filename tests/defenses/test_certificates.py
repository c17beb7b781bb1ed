import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import attacks
import minigrad
from defenses.certificates import (
    METHODS,
    certified_margins,
    certified_radius,
    certify,
    interval_margins,
    lipschitz_bound,
    minimal_distortion,
)
from defenses.certificates.intervals import Box
from defenses.certificates.rounding import method_error, rounding_error, unit_roundoff
from defenses.certificates.steps import steps_of
from minigrad import nn
from minigrad.conv import plain_conv2d
from minigrad.conv.fast import all_methods, convolve
from minigrad.conv.windows import sweeps

BOUNDING = ["ibp", "crown", "lipschitz"]
ARCHITECTURES = {
    "mlp": lambda: [nn.Flatten(), nn.Linear(36, 6), nn.ReLU(), nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3)],
    "convolutions": lambda: [
        *(nn.Conv2d(1, 2, (3, 2), (2, 1), (1, 0)), nn.ReLU(), nn.Conv2d(2, 2, 3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(2, 2, 2, padding=(0, 1), bias=False), nn.Flatten(), nn.ReLU(), nn.Linear(8, 3)),
    ],
    "pooling": lambda: [
        *(nn.Normalize(0.4, 0.3), nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(3, 2, 1), nn.ReLU()),
        *(nn.Conv2d(2, 2, 2, padding=1), nn.AvgPool2d(2, 2, 1), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(8, 3)),
    ],
    "affine chain": lambda: [
        *(nn.AvgPool2d(2, 1), nn.Conv2d(1, 2, 3, 2, 1), nn.Conv2d(2, 1, 2, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Sequential(nn.Flatten(), nn.Linear(4, 3)), nn.BatchNorm1d(3)),
    ],
}
networks = st.tuples(st.sampled_from(sorted(ARCHITECTURES)), st.integers(0, 10_000))


def random_case(name, seed, count=4, dtype=np.float32):
    """A random network whose classes meet near the inputs, with inputs that touch the bounds, and its answers."""
    rng, model = np.random.default_rng(seed), nn.Sequential(*ARCHITECTURES[name]()).initialize(seed)
    state = {key: rng.normal(0, 0.6, value.shape) for key, value in model.state_dict().items()}
    model.load_state_dict({key: np.abs(value) + 0.1 if "var" in key else value for key, value in state.items()})
    x = rng.uniform(-0.2, 1.2, (count, 1, 6, 6)).clip(0, 1).astype(dtype)
    model[-1].bias = minigrad.to_numpy(model[-1].bias) - model(rng.random((20, 1, 6, 6))).mean(0)
    return model, x, minigrad.predict(model, x)


def margins_at(model, x, y):
    z = model(x)
    return z[np.arange(len(x)), y][:, None] - z


@given(networks, st.sampled_from(["inf", 2]), st.sampled_from([0, 0.003, 0.05, 0.4]), st.sampled_from([(0, 1), None]))
def test_no_point_of_the_ball_falls_below_the_bounds(network, norm, eps, bounds):
    model, x, y = random_case(*network)
    points = [attacks.pgd(model, x, y, eps, 8, norm=norm, bounds=bounds, target=(y + k) % 3, rng=0) for k in (1, 2)]
    lowest = np.min([margins_at(model, point, y) for point in [x, *points]], 0)
    found = {method: certified_margins(model, x, y, eps, method, norm=norm, bounds=bounds) for method in BOUNDING}
    for method, margins in found.items():
        assert (margins <= lowest).all()
        assert_array_equal(certify(model, x, y, eps, method, norm=norm, bounds=bounds), (margins > 0).sum(1) == 2)
    assert (found["crown"] >= found["ibp"]).all()
    assert (interval_margins(model, x, y, eps, norm=norm, bounds=bounds) >= found["ibp"]).all()


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize(("norm", "dual"), [("inf", 1), (2, 2)])
def test_crown_is_the_tangent_where_no_unit_changes(name, norm, dual):
    model, x, y = random_case(name, 1, dtype=np.float64)
    eps, rival = 1e-4, (np.arange(len(x)), (y + 1) % 3)
    slope = minigrad.grad(lambda x: margins_at(model, x, y)[rival].sum())(x).reshape(len(x), -1)
    fall = (margins_at(model, x, y) - certified_margins(model, x, y, eps, norm=norm, bounds=None))[rival]
    assert_allclose(fall / eps, np.linalg.norm(slope, dual, 1), rtol=0.02, atol=0.02)


@settings(max_examples=16)
@given(networks)
def test_certified_radius_then_exact_distance_then_every_attack(network):
    model, x, y = random_case(*network, count=1)
    exact = minimal_distortion(model, x, y, time_limit=1)
    assert exact.lower <= exact.upper
    for method in BOUNDING:
        radius = certified_radius(model, x, y, method, tolerance=0.05)
        assert radius <= exact.upper and (radius <= exact.lower * 1.02 or not exact.finished or exact.upper == np.inf)
    for attack in (attacks.deepfool, attacks.fmn, lambda *a, **k: attacks.carlini_wagner(*a, **k, steps=8)):
        point = attack(model, x, y, norm="inf")
        assert minigrad.predict(model, point) == y or exact.lower <= np.abs(point - x).max()
    if np.isfinite(exact.upper):
        assert minigrad.predict(model, exact.adversarial) != y
        assert 0 <= exact.adversarial.min() <= exact.adversarial.max() <= 1
        assert_allclose(np.abs(exact.adversarial - x).max(), exact.upper, rtol=1e-5)
        assert not exact.finished or exact.upper - exact.lower < 1e-3 + 0.01 * exact.upper


def distance_by_trying_every_pattern(model, x, y):
    """With each ReLU fixed to on or off, the nearest wrong answer is a linear program."""
    w, b, v, c = (array.astype(float) for array in model.state_dict().values())
    eye, ones, best = np.eye(len(x)), np.ones((len(x), 1)), np.inf
    for on, rival in itertools.product(itertools.product([0, 1], repeat=len(w)), {0, 1, 2} - {y}):
        sign, row = 1 - 2 * np.array(on), (v[y] - v[rival]) * on
        inside = np.pad(np.vstack([sign[:, None] * w, row @ w]), ((0, 0), (0, 1)))
        limits = np.r_[-sign * b, c[rival] - c[y] - row @ b, x, -x]
        matrix = np.vstack([inside, np.c_[eye, -ones], np.c_[-eye, -ones]])
        result = linprog(np.eye(len(x) + 1)[-1], matrix, limits, bounds=(0, 1))
        best = min(best, result.fun if result.success else np.inf)
    return best


@pytest.mark.parametrize("seed", range(4))
def test_the_exact_distance_is_that_of_brute_force(seed):
    model, x = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 3)).initialize(seed), np.full((1, 4), 0.5)
    model[-1].bias = minigrad.to_numpy(model[-1].bias) - model(x)[0]
    x = np.random.default_rng(seed).random((2, 4))
    y = minigrad.predict(model, x)
    truth = [distance_by_trying_every_pattern(model, *case) for case in zip(x, y, strict=True)]
    exact = minimal_distortion(model, x, y)
    assert exact.finished.all() and (exact.lower <= truth).all()
    assert_allclose([exact.lower, exact.upper], [truth, truth], atol=1e-4)
    assert [certify(model, x[:1], y[:1], truth[0] + step, "milp")[0] for step in (-1e-3, 1e-6)] == [True, False]


def test_a_network_that_is_never_wrong_has_no_finite_distance():
    """|x − ½| − |x − ½| + 0.1 is always positive, which only the exact search can see."""
    state = {"0.weight": [[1], [-1]] * 2, "0.bias": [-0.5, 0.5] * 2, "2.weight": [[1, 1, -1, -1], [0] * 4]}
    model = nn.Sequential(nn.Linear(1, 4), nn.ReLU(), nn.Linear(4, 2)).load_state_dict(state | {"2.bias": [0.1, 0]})
    x = np.array([[0.3]])
    assert minimal_distortion(model, x, [0]).lower == np.inf
    assert certify(model, x, [0], 5, "milp") and not certify(model, x, [0], 5, "crown")


def test_out_of_time_gives_a_bracket_and_no_certificate():
    model, x, y = random_case("mlp", 3, count=2)
    exact, hurried = minimal_distortion(model, x, y), minimal_distortion(model, x, y, time_limit=1e-9)
    assert not hurried.finished.any()
    assert (hurried.lower > 0).all() and (hurried.lower <= exact.upper).all() and (exact.lower <= hurried.upper).all()
    eps = float(exact.lower[0]) * 0.995
    assert not certify(model, x, y, eps, "crown")[0] and not certify(model, x, y, eps, "milp", time_limit=1e-9)[0]
    assert certify(model, x, y, eps, "milp")[0]


@pytest.mark.parametrize("method", BOUNDING)
@pytest.mark.parametrize(("norm", "dual"), [("inf", 1), (2, 2)])
def test_a_linear_model_gets_its_true_radius(method, norm, dual):
    model, x = nn.Sequential(nn.Linear(5, 2, rng=0)), np.random.default_rng(0).normal(size=(6, 5))
    y = minigrad.predict(model, x)
    truth = margins_at(model, x, y).max(1) / float(np.linalg.norm(model[0].weight[0] - model[0].weight[1], dual))
    assert_allclose(certified_radius(model, x, y, method, norm=norm, bounds=None, tolerance=1e-6), truth, rtol=1e-5)
    assert not certified_radius(model, x, 1 - y, method, norm=norm, bounds=None).any()


def test_l2_crown_uses_ball_and_range_together():
    """Of four features, two cannot go down. The margin 1 + Σx falls by ε·√2, not by 2ε."""
    model = nn.Sequential(nn.Linear(4, 2)).load_state_dict({"0.weight": [[1] * 4, [0] * 4], "0.bias": [1, 0]})
    margins = certified_margins(model, np.array([[0, 0, 0.5, 0.5]]), [0], 0.3, norm=2)
    assert_allclose(margins, [[0, 2 - 0.3 * 2**0.5]], atol=1e-6)


@pytest.mark.parametrize("method", ["ibp", "crown"])
def test_the_bounds_agree_with_pytorch(torch, digits, method):
    from benchmarks.certificates import pytorch_margins, twin

    model = minigrad.models.pretrained("mnist-robust")
    x, y = digits.test.x[:2].astype(float), digits.test.y[:2]
    theirs = pytorch_margins(twin(model).double(), x, y, 0.02, method)
    assert_allclose(certified_margins(model, x, y, 0.02, method), theirs, atol=5e-3)


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("norm", ["inf", 2])
def test_interval_margins_are_differentiable(name, norm):
    model, x, y = random_case(name, 0, dtype=np.float64)

    def loss(weights):
        return (interval_margins(model.bind(weights, training=True), x, y, 0.05, norm=norm) ** 2).sum()

    weights, rng = model.astype(np.float64).parameters(), np.random.default_rng(0)
    direction = {k: minigrad.to_device(rng.normal(size=w.shape), model.device) for k, w in weights.items()}
    gradient = minigrad.grad(loss)(weights)
    ahead, behind = (loss({k: w + h * direction[k] for k, w in weights.items()}) for h in (1e-7, -1e-7))
    assert_allclose(sum((gradient[k] * direction[k]).sum() for k in weights), (ahead - behind) / 2e-7, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_what_only_rounding_breaks_is_not_certified(method):
    """In exact arithmetic the first logit is x + 1e8 − 1e8 = 1. In float32 it is 0, and loses to 0.5."""
    state = {"0.weight": [[1]], "0.bias": [1e8], "2.weight": [[1], [0]], "2.bias": [-1e8, 0.5]}
    model, x = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 2)).load_state_dict(state), np.ones((1, 1))
    assert minigrad.predict(model, x) == 0 and minigrad.predict(model, x.astype(np.float32)) == 1
    assert certify(model, x, [0], 0.01, method) and not certify(model, x.astype(np.float32), [0], 0.01, method)


@pytest.mark.parametrize(("kernel", "stride", "channels"), [(3, 1, 16), (5, 1, 2), (4, 2, 16), (3, 2, 1)])
@pytest.mark.parametrize("background", [0, 0.7])  # a flat image makes B·x cancel, but not its error
def test_the_allowance_covers_every_way_to_convolve(kernel, stride, channels, background):
    rng, unit = np.random.default_rng(0), unit_roundoff(np.float32)
    layer = nn.Conv2d(channels, 32, kernel, stride, 1, bias=False, rng=0)
    shape = (3, channels, 14, 14)  # a few large values among zeros, whose error spills over to their neighbours
    x = (background + rng.lognormal(0, 3, shape) * (rng.random(shape) < 0.1 / channels)).astype(np.float32)
    x = minigrad.to_device(x, layer.device)
    precise, weight = x.astype(float), layer.weight.astype(float)
    exact, box = plain_conv2d(precise, weight, None, stride, 1), Box(precise, 0 * precise)
    for method in all_methods(*sweeps(shape, kernel, stride, 1), channels, 32):
        error = np.abs(convolve(x, layer.weight, None, method) - exact)
        assert (
            error
            <= method_error(method, weight, box, np.full_like(precise[:, :1, :1, :1], channels), unit) + 1e-13 * x.max()
        ).all()
    allowance = rounding_error(steps_of(layer, precise)[0][0], box, unit)
    for copies in (1, 2, 30):
        assert (np.abs(layer(np.tile(x, (copies, 1, 1, 1)))[:3] - exact) <= allowance).all()


@pytest.mark.parametrize(
    "layer",
    [nn.Conv2d(2, 3, 3, s, p, rng=0) for s, p in ((1, 0), (1, 1), (2, 1), ((4, 2), 2))]
    + [nn.AvgPool2d(2), nn.AvgPool2d(3, 2, 1), nn.Normalize(0, (0.5, 0.2))],
    ids=repr,
)
@pytest.mark.parametrize("p", [2, np.inf])
def test_lipschitz_bounds_lie_just_above_the_matrix_norm(layer, p):
    model, units = nn.Sequential(layer, nn.Flatten()), np.eye(200).reshape(200, 2, 10, 10)
    truth = np.linalg.norm((model(units) - model(0 * units)).T, p)
    assert truth * (1 - 1e-12) <= lipschitz_bound(model, units, norm=p) <= 1.4 * truth


def test_overlapping_max_pooling_stretches_a_spike():
    model, spike = nn.Sequential(nn.MaxPool2d(3, 1), nn.Flatten()), np.eye(25)[12].reshape(1, 1, 5, 5)
    assert 3 == np.linalg.norm(model(spike)) <= lipschitz_bound(model, spike) < 3.001


class Leaky(nn.ReLU):
    def forward(self, x):
        return np.maximum(x, x / 10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("layer", "name"), [(Leaky(), "Leaky"), (np.tanh, "tanh"), (nn.Softmax(), "Softmax")])
def test_a_layer_that_cannot_be_bounded_is_refused_by_name(method, layer, name):
    with pytest.raises(TypeError, match=f"layer 1 of the model is {name}"):
        certify(nn.Sequential(nn.Linear(2, 2), layer, nn.Linear(2, 2)), np.zeros((1, 2)), [0], method=method)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "magic"}, "got 'magic'"),
        ({"eps": -0.1}, "expected eps"),
        ({"norm": 1}, "expected norm"),
        ({"norm": 2, "method": "milp"}, "one of inf, got 2"),
        ({"y": [3]}, "from 0 to 2"),
        ({"x": np.full((1, 1, 6, 6), 255.0)}, "divide pixels"),
        ({"x": np.zeros((1, 5))}, "expected"),
    ],
)
def test_bad_arguments(change, message):
    model, x, y = random_case("mlp", 0, count=1)
    with pytest.raises(ValueError, match=message):
        certify(model, **{"x": x, "y": y} | change)


@pytest.mark.parametrize("method", METHODS)
def test_edge_cases(method):
    model, x, y = random_case("pooling", 0)
    assert certify(model, x[:0], y[:0], method=method).shape == (0,)
    assert certify(nn.Sequential(model, nn.Softmax()).bind(training=True), x, y, 0, method).all()
    assert not certify(model, x, (y + 1) % 3, 0, method).any()
    model[-1].weight, model[-1].bias = 0 * model[-1].weight, np.ones(3)
    assert not certify(model, x[:1], [0], 0, method).any()  # a tie
    model[1].weight = 1e35 * model[1].weight
    with pytest.raises(FloatingPointError, match="overflow"):
        certify(model, x, y, method=method)


@pytest.mark.parametrize("norm", ["inf", 2])
@pytest.mark.parametrize("name", ["pooling", "convolutions"])
@pytest.mark.device_only
def test_devices_agree(name, norm):
    model, x, y = random_case(name, 2, count=2)

    def results(x):
        return [
            *(certified_margins(model, x, y, 0.05, method, norm=norm) for method in BOUNDING),
            certified_radius(model, x, y, norm=norm, tolerance=0.2),
            certify(model, x, y, 0.05, "milp" if norm == "inf" else "crown", norm=norm),
            interval_margins(model, x, y, 0.05, norm=norm),
        ]

    model.to("cpu")
    expected = results(x)
    model.to("cuda")
    for on_gpu, on_cpu in zip(results(minigrad.to_device(x, "cuda")), expected, strict=True):
        assert_allclose(on_gpu.get(), on_cpu, rtol=1e-4, atol=1e-4)


@pytest.mark.host_only
def test_the_allowance_covers_a_folded_batch_norm():
    rng = np.random.default_rng(0)
    model = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, rng=0), nn.BatchNorm2d(16))
    model[1].running_mean, model[1].running_var = (rng.uniform(0.01, 30, 16).astype(np.float32) for _ in range(2))
    x, unit = rng.random((40, 16, 8, 8), np.float32), unit_roundoff(np.float32)
    exact = x.astype(np.float64)
    (conv, norm, _), _ = steps_of(nn.Sequential(*model, nn.Flatten()), exact)
    first = rounding_error(conv, Box(exact, 0 * exact), unit)
    allowed = norm.spread(first) + rounding_error(norm, Box(conv(exact), first), unit)
    assert conv.may_be_folded
    assert (np.abs(model(x) - norm(conv(exact))) <= allowed).all()
