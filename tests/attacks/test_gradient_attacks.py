import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import attacks
import minigrad
from attacks.norms import L2
from minigrad import models, nn

P = np.array([[0.6, 0.4]])


def identity(x):
    return x


def test_l2_projection_leaves_short_perturbations_alone():
    assert_allclose(L2().shrink(np.array([[0.03, 0.04], [0.6, 0.8]]), 0.5, -1, 1), [[0.03, 0.04], [0.3, 0.4]])


def test_a_start_is_projected_and_replaces_the_random_one():
    found = attacks.pgd(identity, P, [0], 0.1, 1, 0.01, start=np.array([[1.0, 0.45]]), keep_best=False)
    assert_allclose(found, [[0.69, 0.46]])
    with pytest.raises(ValueError, match="all runs would be alike"):
        attacks.pgd(identity, P, [0], 0.1, start=P, restarts=2)
    with pytest.raises(ValueError, match="finite start"):
        attacks.pgd(identity, P, [0], 0.1, start=P * np.nan)


@pytest.mark.parametrize("attack", [attacks.fgsm, attacks.pgd])
def test_a_zero_gradient_moves_nothing(attack):
    assert_array_equal(attack(lambda x: np.tile([1.0, 0], (len(x), 1)), P, [0], 0.1, norm=2, random_start=False), P)


def test_a_random_start_does_not_overspend():
    x = P.repeat(100, 0)
    assert np.abs(attacks.fgsm(identity, x, [0] * 100, 0.05, random_start=True, rng=0) - x).max() <= 0.05


def test_restarts_keep_the_best_for_each_input():
    def model(x):
        return np.concatenate([0 * x + 0.05, minigrad.relu(x - 0.5)], 1)

    x, y = np.full((64, 1), 0.5), np.zeros(64)
    fooled = [
        minigrad.predict(model, attacks.pgd(model, x, y, 0.1, 10, 0.02, restarts=n, rng=0)).sum() for n in (1, 30)
    ]
    assert 20 < fooled[0] < 44 and fooled[1] == 64


def test_a_view_in_training_mode_is_attacked_in_inference_mode():
    model, x = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2, rng=0)), np.array([[0.6, 0.4], [0.8, 0.1]])
    view, before = model.bind(training=True), model.state_dict()
    assert_array_equal(*(attacks.pgd(m, x, [0, 0], 0.1, 3, random_start=False) for m in (model, view)))
    assert view.training and not model.training
    np.testing.assert_equal(model.state_dict(), before)


def test_closed_forms_on_a_linear_model():
    weights, x = np.array([[0, 3], [0, -4], [0, 1.0]]), np.array([[0.9, 0.5, 0.2]])
    assert_allclose(attacks.pgd(lambda x: x @ weights, x, [0], 0.3, 30, 0.01, random_start=False), [[1, 0.2, 0.5]])
    assert_allclose(attacks.fgsm(lambda x: x @ weights, x, [0], 0.1, norm=2) - x, [0.1 * weights[:, 1] / 26**0.5])


@pytest.mark.parametrize("norm", ["inf", 2])
def test_a_targeted_attack_passes_the_nearer_class(norm):
    assert attacks.pgd(identity, np.array([[0.7, 0.5, 0.2]]), [0], 0.5, norm=norm, target=2, rng=0).argmax() == 2


@pytest.mark.parametrize("norm", ["inf", 2])
@pytest.mark.parametrize("scale", [1e-30, 1e3, 1e6])
def test_the_scale_of_the_logits_hides_nothing(norm, scale):
    assert attacks.pgd(lambda x: scale * x, P.astype("f"), [0], 0.15, norm=norm, random_start=False).argmax() == 1


def test_the_true_label_is_attacked_and_a_wrong_answer_stays_wrong():
    def model(x):  # wrong only in a speck around x
        return np.concatenate([abs(x - 0.5), 0 * x + 1e-9], 1)

    assert minigrad.accuracy(model, attacks.pgd(model, np.full((9, 1), 0.5), [0] * 9, 0.1, 3, rng=0), [0] * 9) == 0


@given(
    st.sampled_from([np.inf, 2, 1]),
    st.sampled_from([np.float32, np.float64]),
    st.floats(0, 3),
    st.sampled_from([1, 1000]),
    st.integers(1, 3),
    st.integers(0, 99),
)
def test_budget_range_and_callers_arrays(norm, dtype, eps, top, restarts, seed):
    rng = np.random.default_rng(seed)
    x, y = (top * rng.uniform(-0.3, 1.3, (6, 5)).clip(0, 1)).astype(dtype), rng.integers(3, size=6)
    x.flags.writeable = y.flags.writeable = False
    model = models.mlp(3, input_shape=[5], hidden=[8], rng=seed)
    adversarial = attacks.pgd(model, x, y, eps, 4, norm=norm, restarts=restarts, bounds=(0, top), rng=seed)
    assert (adversarial.dtype, adversarial.shape) == (dtype, x.shape)
    assert adversarial.min() >= 0 and adversarial.max() <= top
    assert np.linalg.norm(adversarial.astype(float) - x, norm, axis=1).max() <= eps


@pytest.mark.parametrize("norm", ["inf", 2])
def test_steps_agree_with_cross_entropy_pgd_in_pytorch(torch, norm):
    rng = np.random.default_rng(0)
    a, b, x, y = rng.standard_normal((6, 9)), rng.standard_normal((9, 4)), rng.random((20, 6)), rng.integers(4, size=20)
    point, centre = torch.tensor(x), torch.tensor(x)
    for _ in range(8):
        logits = torch.tanh(point.requires_grad_() @ torch.tensor(a)) @ torch.tensor(b)
        (g,) = torch.autograd.grad(torch.nn.functional.cross_entropy(logits, torch.tensor(y)), point)
        delta = point.detach() - centre + 0.05 * (g.sign() if norm == "inf" else g / g.norm(dim=1, keepdim=True))
        delta = delta.clamp(-centre, 1 - centre)
        point = (centre + (delta.clamp(-0.2, 0.2) if norm == "inf" else delta.renorm(2, 0, 0.2))).clamp(0, 1)
    ours = attacks.pgd(lambda x: np.tanh(x @ a) @ b, x, y, 0.2, 8, 0.05, norm=norm, random_start=False, keep_best=False)
    assert_allclose(ours, point, atol=1e-5)


def test_one_seed_gives_one_result_on_any_number_of_threads(digits):
    model, results = models.small_cnn(rng=0), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(attacks.pgd(model, digits.test.x[:130], digits.test.y[:130], 0.3, 3, rng=5))
    assert_array_equal(*results)


def test_an_empty_batch():
    assert attacks.pgd(identity, np.zeros((0, 2)), [], 0.1).shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eps": -0.1}, r"eps to be a number in \[0, inf\), got -0.1"),
        ({"eps": np.nan}, "eps"),
        ({"steps": 0}, "steps"),
        ({"step_size": 0}, "step_size"),
        ({"norm": 7}, "got 7"),
        ({"x": 255 * P}, "divide pixels by 255"),
        ({"x": np.nan * P}, "NaN or infinity in input 0"),
        ({"x": P[0]}, r"got shape \(2,\)"),
        ({"y": [2]}, "from 0 to 1"),
        ({"y": [[1, 0]]}, r"got shape \(1, 2\)"),
        ({"target": 5}, "from 0 to 1"),
        ({"bounds": (1, 0)}, "low ≤ high"),
        ({"model": lambda x: x.sum(1)}, "logits of shape"),
        ({"model": lambda x: x * np.nan}, "NaN or infinity"),
        ({"model": np.asarray}, "lose that gradient"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError, FloatingPointError), match=message):
        attacks.pgd(**{"model": identity, "x": P, "y": [0], "eps": 0.1} | change)
