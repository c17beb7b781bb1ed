"""CuPy arrays in, CuPy arrays out, the CPU's results, and no waiting for the device in the loops that matter."""

import copy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import attacks
import defenses
import minigrad
import optim
import theory
from minigrad import models, nn, to_numpy
from minigrad.conv import plain_conv2d
from minigrad.conv.fast import all_methods, convolve
from minigrad.conv.windows import sweeps
from minigrad.device import device_of
from tests.attacks.test_every_attack import ATTACKS, attack
from tests.minigrad.test_ops import OF_ONE

pytestmark = pytest.mark.device_only


def gpu(x):
    return minigrad.to_device(x, "cuda")


def on_both(model):
    return copy.deepcopy(model).to("cpu"), copy.deepcopy(model).to("cuda")


def assert_agrees(on_gpu, on_cpu, atol=1e-8):
    assert (device_of(on_gpu), on_gpu.dtype) == ("cuda", on_cpu.dtype)
    assert_allclose(to_numpy(on_gpu), on_cpu, atol=atol)


@pytest.fixture
def transfers(request):
    """A function that gives the number of transfers to the host so far."""
    if request.config.getoption("device") != "stand-in":
        pytest.skip("only the stand-in counts transfers")
    return sys.modules["tests.strict_cupy"].transfers.total


def every_layer():
    features = [nn.Normalize(0.1, 0.3), nn.Conv2d(1, 16, 4, 2, 1), nn.BatchNorm2d(16), nn.ReLU()]
    features += [nn.Residual(nn.Conv2d(16, 16, 3, padding=1)), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2)]
    head = [nn.GlobalAvgPool2d(), nn.Flatten(), nn.BatchNorm1d(16), nn.Dropout(0.1), nn.Linear(16, 10)]
    return nn.Sequential(*features, *head).astype(float).initialize(0)


def boundable():
    features = [nn.Normalize(0.1, 0.3), nn.Conv2d(1, 4, 4, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    features += [nn.Conv2d(4, 4, 2), nn.ReLU(), nn.AvgPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(4, 10)).astype(float).initialize(0)


def mlp(device):
    return models.mlp(input_shape=(1, 12, 12), hidden=[4], rng=0, device=device).astype(float)


@pytest.fixture
def few():
    """Without ties for rounding to break, and so small that the CPU too takes them as one chunk, with one seed."""
    return np.random.default_rng(0).random((12, 1, 12, 12)), np.arange(12) % 10


# The engine


@pytest.mark.parametrize("name", [name for name in OF_ONE if name != "join"])  # that one mixes in a NumPy array
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_operation_and_its_gradient(name, dtype):
    x = np.random.default_rng(0).standard_normal((2, 3, 4)).astype(dtype)
    f = minigrad.value_and_grad(lambda x: (OF_ONE[name](x) ** 2).mean())
    for on_gpu, on_cpu in zip(f(gpu(x)), f(x), strict=True):
        assert_agrees(on_gpu, on_cpu, 1e3 * np.finfo(dtype).eps * np.abs(on_cpu).max())


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(3, 1, 1), (4, 2, 1), ((5, 2), (1, 2), 0)])
def test_each_way_to_convolve_keeps_the_digits_of_float32(kernel, stride, padding):
    rng, (down, across) = np.random.default_rng(0), sweeps((2, 3, 7, 9), kernel, stride, padding)
    arrays = tuple(rng.standard_normal(shape) for shape in ((2, 3, 7, 9), (5, 3, down.kernel, across.kernel), 5))
    expected = minigrad.grad(lambda a: (plain_conv2d(*a, stride, padding) ** 2).sum())(arrays)
    for method in all_methods(down, across, 3, 5):
        found = minigrad.grad(lambda a, m: (convolve(*a, m) ** 2).sum())(
            tuple(gpu(a.astype("f")) for a in arrays), method
        )
        for ours, exact in zip(found, expected, strict=True):
            assert_agrees(ours, exact.astype("f"), 1e-4 * np.abs(exact).max())


@pytest.mark.parametrize("stack", [(), (3,)])
def test_products_are_not_rounded_to_tf32(stack):
    a = np.full((*stack, 256, 256), 1 + 2.0**-14, np.float32)
    assert_allclose(to_numpy(gpu(a) @ gpu(np.ones_like(a))), 256 * a, rtol=1e-6)


def test_results_and_gradients_come_back_where_the_input_was(few):
    x, y = few
    for model in on_both(every_layer()):
        for call in (
            model,
            minigrad.grad(lambda x, model=model: nn.cross_entropy(model(x), y)),
            lambda x, model=model: attacks.pgd(lambda point: 2 * model(point), x, y, 0.1, 2, rng=0),
            lambda x, model=model: attacks.pgd(model, x, gpu(y), 0.1, 2, restarts=2, rng=0),
            lambda x, model=model: minigrad.predict(model, x),
        ):
            assert isinstance(call(x), np.ndarray)
            assert_agrees(call(gpu(x)), call(x))


def test_weight_gradients_come_back_where_the_weights_were(few):
    (on_cpu, on_gpu), (x, y) = on_both(every_layer()), few
    gradient = minigrad.grad(lambda w, model: nn.cross_entropy(model.bind(w, training=True, rng=0)(x), y))
    for name, expected in gradient(on_cpu.parameters(), on_cpu).items():
        assert_agrees(gradient(on_gpu.parameters(), on_gpu)[name], expected)
    assert_allclose(
        gradient(on_cpu.parameters(), on_gpu)["1.weight"], gradient(on_cpu.parameters(), on_cpu)["1.weight"]
    )


def test_the_parts_of_a_model_share_the_gpu(few, monkeypatch, transfers):
    monkeypatch.setattr(nn.Module, "device", "cpu")  # as it is outside the tests
    x, body = gpu(few[0]), mlp("cuda")
    model, before = nn.Sequential(nn.Flatten(), body[:-1], nn.Linear(4, 3)), transfers()
    assert model.device == device_of(model[2].weight) == "cuda"
    assert device_of(nn.MaxPool2d(2)(x)) == device_of(model(x)) == "cuda"
    assert transfers() == before


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_further_inputs_are_moved_wherever_the_first_lies(device):
    class Gated(nn.Linear):
        def forward(self, x, gate):
            return super().forward(x) * gate

    model, x, gate = Gated(2, 3).to(device), np.ones((1, 2)), np.arange(3.0)
    assert_agrees(model(gpu(x), gate), model(x, gate))
    assert_allclose(model(x, gpu(gate)), model(x, gate))


def test_a_model_with_a_part_moved_away_is_refused_by_name(few):
    model = mlp("cuda")
    model[:-1].to("cpu")  # a slice shares its layers
    for use in (lambda: train(model, few), lambda: defenses.certify(model, *few)):
        with pytest.raises(ValueError, match="on one device"):
            use()


def test_an_attack_sees_a_weight_that_was_changed_in_place(few):
    model, x = mlp("cuda"), few[0]
    before = minigrad.logits(model, x)
    model[-1].weight[...] = 0  # CuPy cannot forbid it
    assert before.std(0).all() and not minigrad.logits(model, x).std(0).round(6).any()


# Attacks and defenses


@pytest.mark.parametrize("name", ATTACKS)
def test_each_attack(name):
    rng = np.random.default_rng(0)
    on_cpu, on_gpu = on_both(models.mlp(4, input_shape=(2, 3, 4), hidden=[8], rng=0).astype(float))
    x, mask = rng.random((3, 2, 3, 4)), rng.random((2, 3, 4)) < 0.8
    y, bounds = minigrad.predict(on_cpu, x), (np.zeros((2, 3, 4)), 1)
    expected = attack(name, on_cpu, x, y, mask=mask, bounds=bounds, target=(y + 1) % 4)
    options = {"mask": gpu(mask), "bounds": (gpu(bounds[0]), 1), "target": gpu((y + 1) % 4)}
    assert_agrees(attack(name, on_gpu, gpu(x), gpu(y), **options), expected, 1e-4)


@pytest.mark.parametrize("defense", [lambda x: x, lambda x: np.round(4 * x) / 4, lambda x: 1e4 * x])
def test_evaluate_gives_a_function_only_arrays_of_its_device(defense):
    rng = np.random.default_rng(0)
    x, w = rng.random((6, 4)), rng.standard_normal((4, 3))
    y, w_on_gpu = (defense(x) @ w).argmax(1), gpu(w)
    report = attacks.evaluate(lambda x: defense(x) @ w_on_gpu, gpu(x), gpu(y), 0.3, mask=gpu(x > 0.1))
    assert device_of(report.adversarial) == "cuda"
    assert_array_equal(report.robust, attacks.evaluate(lambda x: defense(x) @ w, x, y, 0.3, mask=x > 0.1).robust)


def test_a_black_box_may_answer_on_the_other_device(few):
    model, x = mlp("cpu"), few[0]
    y = minigrad.predict(model, x)
    expected = attacks.square(model, x, y, 0.1, 5, rng=0)
    assert_agrees(attacks.square(lambda x: model(to_numpy(x)), gpu(x), y, 0.1, 5, rng=0), expected)
    assert_allclose(attacks.square(lambda x: model(gpu(x)), x, y, 0.1, 5, rng=0), expected)


TOOLS = {
    "saliency": lambda model, x, y: attacks.saliency_map(model, x, y),
    "directions": lambda model, x, y: attacks.gaas_directions(model, x, y, 2),
    "features": lambda model, x, y: attacks.match_features(model[:-1], x, x[::-1], 2),
    "distance": lambda model, x, y: attacks.boundary_distance(model, x, y, x[::-1] - x, 50, 3),
    "other class": lambda model, x, y: attacks.towards_other_class(x, y, x, y),
    "windows": lambda model, x, y: attacks.church_windows(model, x, x, x**2, 9, 3),
    "neighbours": lambda model, x, y: attacks.fgsm(attacks.soft_neighbours(x, y % 2, 99), x / 2, y % 2, 0.1),
    "bpda": lambda model, x, y: attacks.fgsm(nn.Sequential(attacks.bpda(np.sqrt), model), x, y, 0.1),
    "substitute": lambda model, x, y: attacks.train_substitute(model, mlp(device_of(x)), x, 20, steps=1, rng=0)(x),
    "squeezers": lambda model, x, y: defenses.non_local_means(defenses.median_smooth(defenses.mean_smooth(x)), 3),
    "detector": lambda model, x, y: defenses.SqueezingDetector(model, x).adaptive_attack(x, y, 0.1, 2, rng=0),
    **{
        f"{method} {p}": lambda model, x, y, m=method, p=p: defenses.certified_margins(model, x, y, 0.01, m, norm=p)
        for method in ("ibp", "crown", "lipschitz")
        for p in (2, "inf")
    },
    "radius": lambda model, x, y: defenses.certified_radius(
        model, x[:2], minigrad.predict(model, x[:2]), tolerance=0.5
    ),
    "milp": lambda model, x, y: defenses.certify(model, x[:2], y[:2], 0.001, "milp"),
}


@pytest.mark.parametrize("name", TOOLS)
def test_each_other_tool(name, few):
    on_cpu, on_gpu = on_both(boundable())
    assert_agrees(TOOLS[name](on_gpu, *map(gpu, few)), TOOLS[name](on_cpu, *few), 1e-6)


def test_no_certificate_for_a_model_that_runs_in_tf32(few, monkeypatch):
    monkeypatch.setenv("CUPY_TF32", "1")
    with pytest.raises(RuntimeError, match="unset CUPY_TF32"):
        defenses.certify(boundable(), few[0].astype("f"), few[1])


def test_no_certificate_if_tf32_outlasts_its_variable(few, monkeypatch):
    model, kind = boundable(), sys.modules["cupy"].ndarray
    exact = kind.__matmul__
    monkeypatch.setattr(kind, "__matmul__", lambda a, b: exact(*(m.astype("e").astype(m.dtype) for m in (a, b))))
    with pytest.raises(RuntimeError, match="restart Python"):
        defenses.certify(model, few[0].astype("f"), few[1])


def test_smoothing_finds_the_distance_to_a_plane():
    found = defenses.certify_smoothed(lambda x: x, gpu(np.array([[1.0, 0.0]])), 0.5, samples=100_000, rng=0)
    assert device_of(found.radius) == "cuda" and 0.68 < float(found.radius[0]) <= 0.5**0.5


def test_the_noisy_quadratic_reaches_its_variance():
    model = theory.NoisyQuadratic(gpu(np.array([1.0, 2.0])))
    chains = model.simulate(optim.Lookahead(optim.SGD(0.3), 5, 0.5), 50, 20_000, rng=0)
    assert device_of(chains) == "cuda"
    assert_allclose(to_numpy(chains).var(0), model.stationary_variance(0.3, 5, 0.5), rtol=0.05)


# Training

OBJECTIVES = {
    "ordinary": lambda: defenses.ordinary,
    **{f"pgd {p}": lambda p=p: defenses.Adversarial(0.1, 2, norm=p, clean_share=0.2) for p in (1, 2, "inf")},
    "middle": lambda: defenses.Adversarial(0.1, 2, from_middle=True),
    "trades": lambda: defenses.Trades(0.1, 2, mask=np.ones((1, 12, 12), bool)),
    "ibp": lambda: defenses.IntervalBounds(0.01),
    "noise": lambda: defenses.Augmented(defenses.GaussianNoise(0.1)),
    "penalty": lambda: defenses.LipschitzPenalty(0.1),
    "distillation": lambda: defenses.Distillation(boundable(), 2),
}
OPTIMIZERS = [
    optim.Lookahead(optim.SGD(0.01, 0.9), 2, inner_state="average"),
    optim.Averaged(optim.OGD(0.01)),
    optim.ExtraAdam(eps=1e-4),
    optim.PastExtragradient(optim.AdamW(eps=1e-4)),
]


def train(model, data, optimizer=OPTIMIZERS[0], objective=defenses.ordinary, **settings):
    return defenses.train(
        model, *data, optimizer, objective, **{"epochs": 1, "batch_size": 4} | settings, progress=False
    )


@pytest.mark.filterwarnings("ignore::defenses.CollapseWarning")
@pytest.mark.parametrize(("number", "name"), list(enumerate(OBJECTIVES)))
def test_training_agrees_between_devices(few, number, name):
    # Max-pooling leaves pixels without a gradient. A step under ℓ∞ would follow the sign of their rounding errors.
    model = mlp("cpu") if name in ("pgd inf", "middle", "trades") else boundable() if name == "ibp" else every_layer()
    on_cpu, on_gpu = on_both(model)
    settings = OPTIMIZERS[number % len(OPTIMIZERS)], OBJECTIVES[name]()
    (expected,), (found,) = train(on_cpu, few, *settings), train(on_gpu, map(gpu, few), *settings)
    assert_allclose([found.loss, found.accuracy], [expected.loss, expected.accuracy], rtol=1e-6)
    assert_agrees(on_gpu(gpu(few[0])), on_cpu(few[0]), 1e-6)


@pytest.mark.filterwarnings("ignore::defenses.CollapseWarning")
@pytest.mark.parametrize("name", OBJECTIVES)
def test_no_training_step_waits_for_the_device(few, name, transfers):
    counts, objective = [], OBJECTIVES[name]()

    def counting(model, batch):
        counts.append(transfers())
        return objective(model, batch)

    train(boundable() if name == "ibp" else every_layer(), map(gpu, few), optim.ExtraAdam(), counting)
    assert len(counts) == 6 and counts[0] == counts[-1] < transfers()


@pytest.mark.parametrize("norm", [1, 2, "inf"])
@pytest.mark.parametrize("keep_best", [False, True])
def test_no_pgd_step_waits_for_the_device(few, norm, keep_best, transfers):
    counts, model = [], every_layer()

    def counting(x):
        counts.extend([transfers()] * isinstance(x, minigrad.Tensor))
        return model(x + defenses.reduce_bit_depth(x, 2))  # which checks its input

    attacks.pgd(counting, *map(gpu, few), 0.1, 5, norm=norm, keep_best=keep_best)
    assert len(counts) == 5 and counts[0] == counts[-1] < transfers()


def test_a_check_that_waits_still_fails_and_names_the_first_fault(few):
    def outside(model, batch):
        attacks.pgd(model, batch.x + 1, batch.y, 0.1, 1, keep_best=False)
        return defenses.ordinary(lambda x: model(x) * np.nan, batch)

    with pytest.raises(ValueError, match="within the bounds"):
        train(boundable(), few, objective=outside)
    model = mlp("cuda").astype("f")
    before = model.state_dict()
    with pytest.raises(defenses.DivergedError, match="epoch 1"):
        train(model, few, optim.SGD(1e30), defenses.Adversarial(0.1, 1))
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.filterwarnings("ignore::defenses.CollapseWarning")
@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["to the GPU", "to the CPU"])
def test_a_run_goes_on_and_its_weights_open_on_the_other_device(few, tmp_path, order):
    (first, second), unbroken = on_both(every_layer())[order], every_layer()

    class Stopping:
        is_armed = True

        def __call__(self, model, batch):
            if self.is_armed and batch.progress > 0.5:
                raise KeyboardInterrupt
            return defenses.ordinary(model, batch)

    settings = {"objective": Stopping(), "epochs": 2, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        train(first, few, **settings)
    Stopping.is_armed = False
    train(second, few, **settings)
    train(unbroken, few, epochs=2)
    minigrad.save(second, tmp_path / "model")
    assert_allclose(minigrad.load(tmp_path / "model", device=first.device)(few[0]), unbroken(few[0]), atol=1e-8)
