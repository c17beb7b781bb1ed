from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import special, stats

import defenses
import minigrad
import optim
from defenses import measuring
from minigrad import models, nn

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(0.3, 0.7, (12, 6)), RNG.integers(3, size=12)


def network(seed=0, device="auto", extra=()):
    layers = nn.Linear(6, 8), *extra, nn.ReLU(), nn.Linear(8, 3)
    return nn.Sequential(*layers).astype(float).initialize(seed).to(device)


def batch(x=X, y=Y):
    return defenses.Batch(x, y, (0, 1), 1.0, np.random.default_rng(0))


OBJECTIVES = {
    "temperature": lambda: defenses.Ordinary(5),
    "mixed": lambda: defenses.Adversarial(0.3, 2, norm=1, clean_share=0.4, mask=np.arange(6) > 1),
    "fast": lambda: defenses.fast_fgsm(0.1),
    "trades": lambda: defenses.Trades(0.2, (1, 3), norm=2),
    "lipschitz": lambda: defenses.LipschitzPenalty(2.0),
    "noise": lambda: defenses.GaussianNoise(0.25),
    "distillation": lambda: defenses.Distillation(network(1), 5),
}


def assert_like_pytorch(torch, objective, formula, rtol=1e-9):
    """`formula(model, x, y)` gives the loss in PyTorch. Value and weight gradients have to agree."""
    model = network()
    twin = torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3)).double()
    twin.load_state_dict({key: torch.from_numpy(array) for key, array in model.state_dict().items()})
    expected = formula(twin, torch.from_numpy(X), torch.from_numpy(Y))
    expected.backward()
    loss, gradient = minigrad.value_and_grad(lambda w: objective(model.bind(w, training=True), batch())[0])(
        model.parameters()
    )
    assert loss == pytest.approx(expected.item(), rel=rtol)
    for name, weight in twin.named_parameters():
        assert_allclose(gradient[name], weight.grad, atol=rtol * float(weight.grad.abs().max()))


def test_trades_is_the_papers_loss(torch):
    objective, f = defenses.Trades(0.2, 5, beta=4), torch.nn.functional
    attacked = torch.from_numpy(objective.attack(network(), batch()))

    def formula(model, x, y):
        kl = f.kl_div(model(attacked).log_softmax(1), model(x).softmax(1), reduction="batchmean")
        return f.cross_entropy(model(x), y) + 4 * kl

    assert_like_pytorch(torch, objective, formula)


@pytest.mark.parametrize(("norm", "dual"), [(2, 2), ("inf", 1), (1, np.inf)])
def test_the_penalty_approaches_double_backpropagation(torch, norm, dual):
    def formula(model, x, y):
        losses = torch.nn.functional.cross_entropy(model(x.requires_grad_()), y, reduction="none")
        (slope,) = torch.autograd.grad(losses.sum(), x, create_graph=True)
        return (losses + 30 / 2 * slope.norm(dual, 1) ** 2).mean()

    assert_like_pytorch(torch, defenses.LipschitzPenalty(30, norm, h=1e-6), formula, rtol=1e-4)


def test_the_penalty_does_not_measure_dropout():
    model = network(extra=[nn.Dropout(0.5)]).bind(training=True, rng=0)
    plain, coarse, fine = (
        defenses.LipschitzPenalty(weight, h=h)(model, batch())[0] for weight, h in ((0, 1), (9, 1e-4), (9, 1e-7))
    )
    assert fine > plain
    assert fine == pytest.approx(coarse, rel=1e-3)


def test_distillation_learns_soft_labels_at_the_temperature(torch):
    teacher = network(1)
    soft = torch.from_numpy(special.softmax(teacher(X) / 0.2, 1))
    objective = defenses.Distillation(teacher, 0.2)
    teacher.initialize(2)  # too late to matter
    assert_like_pytorch(torch, objective, lambda model, x, y: torch.nn.functional.cross_entropy(model(x) / 0.2, soft))
    assert_like_pytorch(
        torch, defenses.Ordinary(7), lambda model, x, y: torch.nn.functional.cross_entropy(model(x) / 7, y)
    )


def test_the_noise_is_gaussian_and_not_clipped():
    _, seen = defenses.GaussianNoise(0.5)(lambda x: x, batch(np.ones((2000, 2)), np.zeros(2000)))
    assert stats.kstest(seen.ravel(), stats.norm(1, 0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize("kind", [defenses.Adversarial, defenses.Trades])
@pytest.mark.parametrize(("norm", "p", "dual"), [("inf", np.inf, 1), (2, 2, 2), (1, 1, np.inf)])
def test_the_attack_reaches_a_linear_models_worst_case_within_the_mask(kind, norm, p, dual):
    model, mask = nn.Linear(6, 2).astype(float), np.arange(6) > 1
    model.weight = np.array([np.zeros(6), w := np.array([5, 1, -2, 1, 0.5, 1])])
    delta = kind(0.2, 40, 0.2, norm, mask=mask).attack(model, batch(y=Y % 2)) - X
    assert not delta[:, ~mask].any()
    assert np.linalg.norm(delta, p, 1).max() <= 0.2
    assert_allclose(np.abs(delta @ w), 0.2 * np.linalg.norm(w[mask], dual), rtol=1e-3)


def test_a_start_from_the_middle_finds_the_slope_beyond_a_flat_end():
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU(), nn.Linear(1, 2)).astype(float)
    model.load_state_dict({"0.weight": [[1]], "0.bias": [-0.27], "2.weight": [[0], [1]], "2.bias": [0, 0]})
    black = batch(np.zeros((200, 1)), np.zeros(200))
    assert np.mean(defenses.Adversarial(0.3, 5).attack(model, black) > 0.29) < 0.15  # 5% of starts lie past the kink
    assert_allclose(defenses.Adversarial(0.3, 5, from_middle=True).attack(model, black), 0.3)
    with pytest.raises(ValueError, match="norm 'inf'"):
        defenses.Adversarial(0.3, norm=2, from_middle=True)
    for bounds in (None, (0, np.inf)):
        with pytest.raises(ValueError, match="finite bounds"):
            defenses.Adversarial(0.3, from_middle=True).attack(model, replace(black, bounds=bounds))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_clean_share_holds_on_average_even_for_tiny_batches(share):
    objective, model, pair = defenses.fast_fgsm(0.1, clean_share=share), network(), batch(X[:2], Y[:2])
    untouched = [(objective.attack(model, pair) == X[:2]).all(1) for _ in range(200)]
    assert np.mean(untouched) == pytest.approx(share, abs=0.05 * (0 < share < 1))


def test_fast_fgsm_takes_one_long_step():
    assert defenses.fast_fgsm(0.2).settings_at(1) == (0.2, 1, 0.25)


def trained(objective, device="auto", seed=0, extra=(), **settings):
    model, optimizer = network(0, device, extra), optim.Lookahead(optim.Adam(0.01), k=2)
    defenses.train(model, X, Y, optimizer, objective, epochs=3, batch_size=6, seed=seed, progress=False, **settings)
    return model.state_dict()


@pytest.mark.filterwarnings("ignore::defenses.CollapseWarning")
@pytest.mark.parametrize("make", OBJECTIVES.values(), ids=OBJECTIVES)
class TestEveryObjective:
    def test_a_resumed_run_equals_an_unbroken_one(self, make, tmp_path, monkeypatch):
        def run(**settings):
            return trained(make(), extra=[nn.BatchNorm1d(8), nn.Dropout(0.1)], **settings)

        save = defenses.checkpoint.Checkpoint.save

        def save_and_stop(*arguments):
            save(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(defenses.checkpoint.Checkpoint, "save", save_and_stop)
            run(checkpoint=tmp_path / "run")
        assert_equal(run(checkpoint=tmp_path / "run"), run())
        assert not np.array_equal(run(seed=1)["0.weight"], run()["0.weight"])

    @pytest.mark.device_only
    def test_both_devices_agree(self, make):
        assert_allclose(trained(make(), "cuda")["0.weight"], trained(make(), "cpu")["0.weight"], atol=1e-6)


@pytest.mark.filterwarnings("ignore::defenses.CollapseWarning")
@pytest.mark.parametrize(
    "make",
    [lambda n: defenses.Distillation(network(n)), lambda n: defenses.Trades(0.1, 1, mask=np.arange(6) > n)],
    ids=["teacher", "mask"],
)
def test_a_checkpoint_notices_another(make, tmp_path):
    trained(make(1), checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="differs in objective"):
        trained(make(2), checkpoint=tmp_path / "run")


@dataclass(frozen=True)
class Inherits(defenses.Adversarial):
    pass


@dataclass(frozen=True)
class Declares(defenses.Adversarial):
    is_mean_over_inputs = True


@pytest.mark.parametrize(
    ("objective", "pieces", "processes"),
    [
        (defenses.Trades(0.1, 1), 2, 2),
        (defenses.LipschitzPenalty(1), 2, 2),
        (defenses.GaussianNoise(0.1), 2, 1),
        (Declares(0.1, 1), 2, 1),
        (Inherits(0.1, 1), 1, 1),
    ],
)
def test_only_a_declared_mean_is_split(digits, monkeypatch, objective, pieces, processes):
    calls = []

    def runner(count):
        return lambda work, items: calls.append((items, count)) or list(map(work, items))

    monkeypatch.setattr(measuring.helpers, "run_all", runner(2))
    monkeypatch.setattr(measuring, "run_all", runner(1))
    model, x, y = models.small_cnn(rng=0, device="cpu"), digits.train.x[:100], digits.train.y[:100]
    with measuring.measuring(model, objective) as measure:
        measure(model.parameters(), batch(x, y))
    of_batches = [(len(items), count) for items, count in calls if isinstance(items[0], defenses.Batch)]
    assert (of_batches or [(1, 1)]) == [(pieces, processes)]


def test_pieces_of_a_penalised_batch_add_up_to_the_whole(digits):
    model, objective = models.small_cnn(rng=0, device="cpu").astype(float), defenses.LipschitzPenalty(50)
    x, y = digits.train.x[:71].astype(float), digits.train.y[:71]
    with measuring.measuring(model, objective) as measure:
        pieces = measure(model.parameters(), batch(x, y)).gradient
    whole = minigrad.grad(lambda w: objective(model.bind(w), batch(x, y))[0])(model.parameters())
    assert_allclose(pieces["0.weight"], whole["0.weight"], atol=1e-10)


def test_a_mask_is_copied():
    objective = defenses.Adversarial(0.1, mask=(mask := np.ones(6, bool)))
    mask[:] = False
    assert_array_equal(objective.mask, True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: defenses.Adversarial(0.1, norm=3), "one of inf, 2, 1, got 3"),
        (lambda: defenses.Adversarial(0.1, clean_share=2), "clean_share"),
        (lambda: defenses.Adversarial(0.1, step_size=-1), "step_size"),
        (lambda: defenses.Adversarial(0.1, mask=np.ones((6, 6))), "one mask for all inputs"),
        (lambda: defenses.Trades(0.1, mask=np.ones(5)), r"mask of shape \(6,\)"),
        (lambda: defenses.Trades(0.1, beta=-1), "beta"),
        (lambda: defenses.LipschitzPenalty(1, h=0), "expected h"),
        (lambda: defenses.GaussianNoise(-1), "sigma"),
        (lambda: defenses.Ordinary(0), "temperature"),
        (lambda: defenses.Distillation(nn.Linear(6, 4)), "3 classes, got one with 4"),
        (lambda: defenses.Distillation(np.ones(3)), "teacher to be an nn.Module"),
        (lambda: defenses.Trades, "expected an objective"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        trained(make())
