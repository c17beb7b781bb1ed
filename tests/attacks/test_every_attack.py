"""What all attacks promise alike."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import attacks
import minigrad
from minigrad import models, nn

INF = np.inf
# name: (attack, its norm if it keeps to a budget, whether it draws at random)
ATTACKS = {
    **{f"fgm {p}": (partial(attacks.fgm, norm=p), p, False) for p in (1, 2, 3, INF)},
    **{f"pgd {p}": (partial(attacks.pgd, norm=p, steps=20, restarts=2), p, True) for p in (1, 2, INF)},
    **{f"bim {p}": (partial(attacks.bim, norm=p, steps=20), p, False) for p in (1, 2, INF)},
    **{
        f"apgd {p} {loss}": (partial(attacks.apgd, norm=p, steps=20, loss=loss, random_start=False), p, False)
        for p, loss in ((2, "ce"), (INF, "dlr"), (INF, "margin"))
    },
    **{f"square {p}": (partial(attacks.square, norm=p, queries=80), p, True) for p in (2, INF)},
    "gaas": (partial(attacks.gaas, k=1), 2, False),
    "transfer": (lambda model, *a, **k: attacks.transfer([model, model], *a, steps=10, **k), INF, True),
    "lbfgs": (partial(attacks.lbfgs, search_steps=4, steps=12), None, False),
    **{
        f"carlini_wagner {p}": (
            partial(attacks.carlini_wagner, norm=p, search_steps=3, steps=25, c=10, lr=0.3),
            None,
            False,
        )
        for p in (0, 2, INF)
    },
    **{f"deepfool {p}": (partial(attacks.deepfool, norm=p), None, False) for p in (2, INF)},
    **{f"fmn {p}": (partial(attacks.fmn, norm=p, steps=25), None, False) for p in (1, 2, INF)},
    **{
        f"jsma {pairs}": (partial(attacks.jsma, pairs=pairs, gamma=1, steps=10), None, False) for pairs in (False, True)
    },
    **{f"hop_skip_jump {p}": (partial(attacks.hop_skip_jump, norm=p, queries=150), None, True) for p in (2, INF)},
}
every_attack = pytest.mark.parametrize("name", ATTACKS)


def attack(name, model, x, y, eps=0.5, **options):
    function, norm, _ = ATTACKS[name]
    return function(model, x, y, *([] if norm is None else [eps]), **{"rng": 0} | options)


@every_attack
@settings(max_examples=5)
@given(
    st.integers(0, 999),
    st.sampled_from([np.float32, np.float64]),
    st.floats(0, 2),
    st.sampled_from([(5,), (2, 3, 4)]),
    st.booleans(),
    st.booleans(),
)
def test_budget_range_mask_and_untouched_arguments(name, seed, dtype, eps, shape, bounded, targeted):
    rng = np.random.default_rng(seed)
    low, high = rng.uniform(-2, 0, shape).astype(dtype), rng.uniform(0.5, 3, shape).astype(dtype)
    x, mask = rng.uniform(-2, 3, (4, *shape)).astype(dtype).clip(low, high), rng.random((4, *shape)) < 0.7
    mask.reshape(4, -1)[:, 0] = True
    model = models.mlp(4, input_shape=shape, hidden=[8], rng=seed)
    y, weights = minigrad.predict(model, x), model.state_dict()
    for array in (x, y, low, high, mask):
        array.flags.writeable = False
    options = {"bounds": (low, high) if bounded else None, "mask": mask, "target": (y + 1) % 4 if targeted else None}
    adversarial = attack(name, model, x, y, eps, **options)

    assert (adversarial.dtype, adversarial.shape) == (dtype, x.shape)
    assert np.isfinite(adversarial).all() and (not bounded or ((low <= adversarial) & (adversarial <= high)).all())
    assert_array_equal(adversarial[~mask], x[~mask])
    if norm := ATTACKS[name][1]:
        assert np.linalg.norm((adversarial.astype(float) - x).reshape(4, -1), norm, axis=1).max() <= eps
    assert_equal(model.state_dict(), weights)


def two_classes(x):
    return (
        x @ np.array([[1, 0], [1, 0], [0, 1], [0, 1.0]]) * [1, 2]
        - [0, x.shape[1] / 10]
        - x[:, 2:].sum(1, keepdims=True) * [1, 0]
    )


X = np.array([[0.6, 0.5, 0.3, 0.02], [0.1, 0.2, 0.9, 0.8]])


@every_attack
def test_two_classes_and_an_input_that_is_wrong_already(name):
    adversarial = attack(name, two_classes, X, [0, 0])
    assert minigrad.predict(two_classes, X).tolist() == [0, 1]
    assert attacks.measure(two_classes, X, [0, 0], adversarial).success.all()
    if ATTACKS[name][1] is None:
        assert_array_equal(adversarial[1], X[1])


@every_attack
def test_a_target_equal_to_the_label_and_an_empty_batch(name):
    assert minigrad.predict(two_classes, attack(name, two_classes, X, [0, 1], target=[0, 1])).tolist() == [0, 1]
    assert attack(name, two_classes, X[:0], []).shape == (0, 4)


@pytest.mark.parametrize("name", [name for name, (_, _, is_random) in ATTACKS.items() if not is_random])
def test_an_input_does_not_depend_on_its_batch(name):
    model = nn.Sequential(nn.Linear(6, 9), np.tanh, nn.Linear(9, 5), lambda z: 9 * z).astype(float).initialize(1)
    x = np.random.default_rng(0).random((5, 6))
    y = minigrad.predict(model, x)
    apart = [attack(name, model, x[i : i + 1], y[i : i + 1], 0.3) for i in range(5)]
    assert_allclose(attack(name, model, x, y, 0.3), np.concatenate(apart), atol=1e-6)


@every_attack
def test_a_constant_model_is_not_fooled_and_gives_no_nan(name):
    def constant(x):
        return np.tile([1.0, 0], (len(x), 1))

    assert not attacks.measure(constant, X, [0, 0], attack(name, constant, X, [0, 0])).success.any()


@every_attack
def test_a_model_that_changes_its_input_in_place(name):
    def shifting(x):
        x -= 5
        return two_classes(x + 5)

    assert_allclose(
        attack(name, shifting, x := X.copy(), [0, 1]), attack(name, lambda x: two_classes(x - 5 + 5), X, [0, 1])
    )
    assert_array_equal(x, X)


@pytest.mark.parametrize("name", [name for name in ATTACKS if not name.startswith(("square", "hop"))])
def test_no_gradient_or_a_nan_gradient_is_an_error_and_not_robustness(name):
    with pytest.raises(TypeError, match="leaves no gradient"):
        attack(name, lambda x: two_classes((x > 0.25).astype(float)), X, [0, 1])
    poisoned = minigrad.operation(lambda x: (x, lambda g: g * np.nan))
    with pytest.raises(FloatingPointError, match="NaN"), np.errstate(all="ignore"):
        attack(name, lambda x: two_classes(poisoned(x)), X, [0, 1])


@every_attack
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": [1, 0]}, "mask of shape"),
        ({"target": False}, "target to be classes"),
        ({"targeted": True}, "targeted"),
        ({"bounds": (0, 0.5)}, "within the bounds"),
    ],
)
def test_mistakes(name, change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attack(name, two_classes, X, [0, 1], **change)
