from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from threadpoolctl import threadpool_limits

import attacks
import defenses
import minigrad
import optim
from minigrad import models, nn


@pytest.mark.long
def test_adversarial_training_withstands_what_breaks_ordinary_training(digits):
    x, y, robust = digits.test.x[:300], digits.test.y[:300], []
    for objective in (defenses.ordinary, defenses.Adversarial(0.2, 3)):
        model, optimizer = models.small_cnn(rng=0), optim.Lookahead(optim.Adam(optim.one_cycle(8e-3, 200)))
        history = defenses.train(
            model, *digits.train, optimizer, objective, epochs=2, validation=(x, y), progress=False
        )
        assert history[-1].validation_accuracy == minigrad.accuracy(model, x, y) > 0.9
        assert not history.collapsed
        robust.append(minigrad.accuracy(model, attacks.pgd(model, x, y, 0.2, 20, rng=0), y))
    assert robust[0] < 0.3 and robust[1] > 0.65


@dataclass(frozen=True)
class Interruptible(defenses.Adversarial):
    stop_at = np.inf

    def __call__(self, model, batch):
        if batch.progress > self.stop_at:
            raise KeyboardInterrupt
        return super().__call__(model, batch)


def train_small(digits, checkpoint=None, peak=0.01, count=150, **settings):
    model = nn.Sequential(
        nn.Conv2d(1, 4, 5, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2), nn.Linear(256, 10)
    ).initialize(0)
    optimizer = optim.Lookahead(optim.AdamW(optim.one_cycle(peak, 12)), k=3)
    settings = {"epochs": 3, "batch_size": 40, "progress": False, "checkpoint": checkpoint} | settings
    history = defenses.train(
        model, digits.train.x[:count], digits.train.y[:count], optimizer, Interruptible(0.1, (1, 3)), **settings
    )
    return model.state_dict(), [epoch.loss for epoch in history]


@pytest.mark.parametrize("stop_at", [0.1, 0.5, 0.9])
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(digits, tmp_path, monkeypatch, stop_at):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Interruptible, "stop_at", stop_at)
        train_small(digits, tmp_path / "run")
    saved = minigrad.files.read_trees(tmp_path / "run", "checkpoint")["history"] if (tmp_path / "run").exists() else []
    assert len(saved) == int(3 * stop_at)
    assert_equal(train_small(digits, tmp_path / "run"), train_small(digits))


def trained_in_float64(digits, objective, epochs):
    model = models.small_cnn(rng=0).astype(float)
    defenses.train(
        model, digits.train.x[:71], digits.train.y[:71], optim.Adam(), objective, epochs=epochs, progress=False
    )
    return model.state_dict()


@pytest.mark.host_only
def test_helper_processes_change_no_bit(digits):
    with threadpool_limits(1):
        alone = trained_in_float64(digits, defenses.Adversarial(0.1, 1), 100)
    assert_equal(trained_in_float64(digits, defenses.Adversarial(0.1, 1), 100), alone)


@pytest.mark.host_only
def test_unequal_pieces_of_a_batch_add_up_to_the_whole(digits):
    in_pieces = trained_in_float64(digits, defenses.ordinary, 30)
    for key, array in trained_in_float64(digits, lambda *both: defenses.ordinary(*both), 30).items():
        assert_allclose(array, in_pieces[key], atol=1e-8)


def test_the_seed_decides_the_result_and_threads_do_not(digits):
    with threadpool_limits(1):
        alone = train_small(digits)
    assert_equal(alone, train_small(digits))
    assert alone[1] != train_small(digits, seed=1)[1]


@pytest.mark.parametrize(
    ("change", "name"), [({"seed": 1}, "seed"), ({"peak": 0.02}, "learning rates"), ({"count": 149}, "data")]
)
def test_another_runs_checkpoint_is_refused_and_kept(digits, tmp_path, change, name):
    train_small(digits, path := tmp_path / "run")
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"differs in {name}"):
        train_small(digits, path, **change)
    assert path.read_bytes() == before


def test_the_model_ends_at_the_slow_weights_with_statistics_measured_there():
    rng = np.random.default_rng(0)
    x, y = rng.random((50, 3)), rng.integers(2, size=50)
    model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).astype(float).initialize(0)
    optimizer, twin = (
        optim.Lookahead(optim.SGD(1.0), k=2),
        minigrad.grad(lambda w: nn.cross_entropy(model.bind(w)(x, training=True), y)),
    )
    state = optimizer.init(model.parameters())
    for _ in range(3):
        state = optimizer.step(state, twin)
    defenses.train(model, x, y, optimizer, epochs=3, progress=False)
    assert_allclose(model[0].weight, optimizer.solution(state)["0.weight"])
    assert not np.allclose(model[0].weight, state.weights["0.weight"])
    assert_allclose(model[1].running_mean, model[0](x).mean(0))
    assert_allclose(model[1].running_var, model[0](x).var(0, ddof=1))


@pytest.mark.parametrize("objective", [defenses.ordinary, defenses.Adversarial(0.1, 2)])
def test_a_nan_stops_training_and_spares_the_model(digits, objective):
    model = models.mlp(rng=0)
    before = model[1].weight
    with pytest.raises(defenses.DivergedError, match=r"diverged in epoch 1.*NaN"):
        defenses.train(model, *digits.test, optim.SGD(1e12), objective, epochs=2, progress=False)
    assert_array_equal(model[1].weight, before)


def test_a_collapse_is_reported(digits):
    model = models.mlp(hidden=[8], rng=0)
    model[1].bias = np.full(8, -100, "f")  # every unit is dead
    with pytest.warns(defenses.CollapseWarning, match="for nearly every input"):
        history = defenses.train(model, *digits.test, optim.SGD(0.1), epochs=1, progress=False)
    assert history.collapsed and "collapsed onto class" in str(history)


def test_a_rare_class_is_no_collapse():
    y = np.array([0] * 990 + [1] * 10)
    assert not defenses.train(
        nn.Linear(1, 2, rng=0), y[:, None], y, optim.Adam(0.3), epochs=5, progress=False
    ).collapsed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.full((4, 2), 255)}, "divide pixels by 255"),
        ({"x": np.full((4, 2), np.nan)}, "finite inputs"),
        ({"x": np.ones((4, 3))}, r"\(batch, 2\)"),
        ({"y": [0, 1, 2, 3]}, "from 0 to 2"),
        ({"y": [0, 1]}, "each of 4 inputs"),
        ({"validation": (np.ones((1, 2)), [9])}, "from 0 to 2"),
        ({"epochs": 0}, "epochs"),
        ({"optimizer": optim.Lookahead(optim.SGD(1))}, "at least 5 steps"),
    ],
)
def test_bad_input(change, message):
    call = {"model": nn.Linear(2, 3), "x": np.ones((4, 2)), "y": [0] * 4, "optimizer": optim.SGD(1), "epochs": 1}
    with pytest.raises(ValueError, match=message):
        defenses.train(**call | change)


def train_tiny(model, objective=defenses.ordinary, **settings):
    return defenses.train(model, np.eye(2), [0, 1], optim.SGD(1), objective, epochs=1, progress=False, **settings)


def test_a_checkpoint_notices_a_closures_numbers_and_other_first_weights(tmp_path):
    def objective(eps):
        return lambda model, batch: defenses.Adversarial(eps)(model, batch)

    train_tiny(nn.Linear(2, 2, rng=0), objective(0.1), checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="differs in objective"):
        train_tiny(nn.Linear(2, 2, rng=0), objective(0.2), checkpoint=tmp_path / "run")
    with pytest.warns(UserWarning, match="other weights"):
        train_tiny(nn.Linear(2, 2, rng=1), objective(0.1), checkpoint=tmp_path / "run")


def test_wiring_that_would_train_badly_is_named():
    class Hidden(nn.Module):
        def __init__(self):
            self.first, self.second = nn.Linear(2, 2, rng=0), nn.Linear(2, 2, rng=1)
            self.body = lambda x: self.first(x)

        def forward(self, x):
            return self.second(self.body(x))

    with pytest.warns(UserWarning, match=r"no gradient for first\.weight, first\.bias;"):
        train_tiny(Hidden())
    with pytest.raises(ValueError, match="ends in Softmax"):
        train_tiny(nn.Sequential(nn.Linear(2, 2), nn.Softmax()))
    outer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="depend on the weights"):
        train_tiny(outer, lambda model, batch: defenses.ordinary(outer, batch))
