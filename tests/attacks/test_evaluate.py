import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

import attacks
import minigrad
from minigrad import models, nn


@pytest.fixture(scope="module")
def linear():
    """A linear model, inputs, their labels, and each input's exact distance to the boundary under ℓ∞ and ℓ2."""
    rng = np.random.default_rng(0)
    weights, x = rng.standard_normal((6, 5)), rng.standard_normal((150, 6))
    logits = x @ weights
    y = logits.argmax(1)
    gaps, normals = logits.max(1, keepdims=True) - logits, weights.T[y][:, None] - weights.T
    radii = {
        p: np.where(gaps > 0, gaps / np.linalg.norm(normals, q, axis=2).clip(1e-9), np.inf).min(1)
        for p, q in (("inf", 1), (2, 2))
    }
    return (lambda x: x @ weights), x, y, radii


@pytest.mark.parametrize("norm", ["inf", 2])
def test_it_is_exact_on_a_linear_model(linear, norm):
    model, x, y, radii = linear
    report = attacks.evaluate(model, x, y, 0.3, norm=norm, bounds=None, curve=[0, 0.1])
    assert_array_equal(report.robust, radii[norm] > 0.3)
    assert report.curve == {eps: (radii[norm] > eps).mean() for eps in (0, 0.1, 0.3)}
    assert report.robust_accuracy == minigrad.accuracy(model, report.adversarial, y, bounds=None)
    assert sum(stage.broken for stage in report.stages) == (~report.robust).sum()
    assert report.warnings == []


def test_the_report_prints_and_saves(linear, tmp_path):
    model, x, y, _ = linear
    report = attacks.evaluate(model, x[:20], np.r_[y[:18], y[18:20] - 1] % 5, 0.1, bounds=None, mask=[1, 1, 1, 0, 0, 0])
    report.save(tmp_path / "report.json")
    saved = json.loads((tmp_path / "report.json").read_text())
    assert (saved["clean_accuracy"], saved["format_version"]) == (0.9, 1)
    assert_allclose(saved["clean_interval"], binomtest(18, 20).proportion_ci())
    assert_array_equal(report.adversarial[:, 3:], x[:20, 3:])
    assert "90.00%" in str(report) and "<td>90.00%</td>" in report._repr_html_()


def faked(model):
    rng = np.random.default_rng(0)
    return {
        "scaled": (lambda x: 1000 * model(x), "zero gradients"),
        "softmax layer": (nn.Sequential(model, nn.Softmax()), "softmax"),
        "softmax function": (lambda x: nn.softmax(3 * model(x)), "softmax"),
        "saturated softmax": (lambda x: nn.softmax(1000 * model(x)), "softmax"),
        "quantised": (lambda x: model(np.round(7 * x) / 7), "zero gradients"),
        "quantised in NumPy": (lambda x: model(np.round(7 * np.asarray(x)) / 7), "zero gradients"),
        "quantised and detached": (lambda x: model(np.round(7 * minigrad.detach(x)) / 7), "zero gradients"),
        "noisy": (lambda x: model(x + 0.1 * rng.standard_normal(x.shape, np.float32)), "random"),
        "labels": (lambda x: model(np.asarray(x)).argmax(1), "no gradients"),
    }


@pytest.mark.parametrize("trick", list(faked(abs)))
@pytest.mark.long
def test_faked_robustness_is_exposed_and_named(ordinary, digits, trick):
    model, sign = faked(ordinary)[trick]
    report = attacks.evaluate(model, digits.test.x[:20], digits.test.y[:20], 0.3)
    assert report.clean_accuracy > 0.9 and report.robust_accuracy < 0.01
    assert sign in " ".join(report.warnings)


def test_gradients_that_lead_astray(linear):
    model, x, y, radii = linear
    lying = minigrad.operation(lambda x: (x, lambda g: -g))
    report = attacks.evaluate(lambda x: model(lying(x)), x, y, 0.3, bounds=None)
    assert_array_equal(report.robust, radii["inf"] > 0.3)
    assert "Black-box attacks beat white-box" in report.warnings[0]


def test_an_unbounded_attack_that_fails():
    report = attacks.evaluate(lambda x: x + np.array([9, 0]), np.full((5, 2), 0.4), [0] * 5, 0.1)
    assert report.robust_accuracy == 1 and "unbounded attack failed on 5 of 5" in report.warnings[0]


def test_a_coin_flip_is_not_counted_as_robust():
    rng = np.random.default_rng(0)
    report = attacks.evaluate(
        lambda x: x + np.array([1, 0]) + rng.normal(0, 2, x.shape), np.full((60, 2), 0.5), [0] * 60, 0.1
    )
    assert abs(report.robust_accuracy - 0.611) < 0.04  # Φ(0.8/√8)


@pytest.mark.long
def test_it_is_stronger_than_pgd_on_the_robust_model(digits):
    model, x, y = models.pretrained("mnist-robust"), digits.test.x[60:100], digits.test.y[60:100]
    under_pgd = minigrad.accuracy(model, attacks.pgd(model, x, y, 0.3, 40, 0.01, rng=0), y)
    assert 0.7 < attacks.evaluate(model, x, y, 0.3).robust_accuracy < under_pgd


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eps": -1}, "eps"),
        ({"norm": 1}, "one of inf, 2"),
        ({"curve": [-1]}, "curve"),
        ({"y": [7]}, "from 0 to 1"),
        ({"x": np.zeros((0, 2)), "y": []}, "at least one"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(ValueError, match=message):
        attacks.evaluate(**{"model": lambda x: x, "x": [[0.6, 0.4]], "y": [0], "eps": 0.1} | change)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda f, rng: lambda v: f(v + 1e-4 * np.sin(1e6 * v)) + 1e-6 * rng.normal(size=(len(v), 5)),
        lambda f, rng: lambda v: np.log(nn.softmax(1e5 * f(v)) + 1e-12),
        lambda f, rng: lambda v: 100 * nn.softmax(1e5 * f(v)),
        lambda f, rng: lambda v: f((v * 1e4 + 0.5) // 1 / 1e4),
    ],
)
def test_combined_disguises(linear, disguise):
    model, x, y, radii = linear
    report = attacks.evaluate(disguise(model, np.random.default_rng(0)), x[:40], y[:40], 0.2, bounds=None)
    assert_array_equal(report.robust, radii["inf"][:40] > 0.2)
    assert report.warnings


def test_a_large_feature_takes_nothing_from_the_budget_of_the_others():
    x = np.array([[1e6, 0.02], [1e6, 0.05]], "f")
    report = attacks.evaluate(lambda v: v[:, 1:] * np.array([-1, 1], "f"), x, [1, 1], 0.1, norm=2, bounds=None)
    assert report.robust_accuracy == 0 and "too large for float32" in report.warnings[-1]


def test_one_real_score_is_refused_as_ambiguous():
    with pytest.raises(ValueError, match="threshold is unknown"):
        attacks.evaluate(lambda v: v[:, 0], [[0.6, 0.4]], [1], 0.5)
