import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from threadpoolctl import threadpool_limits

from defenses.certificates import ABSTAIN, certify_smoothed, predict_smoothed


def halves(x):
    """The class is the sign of the first feature. Smoothing changes nothing, so the true radius is |x₀|."""
    return np.stack([-x[:, 0], x[:, 0]], 1)


def test_the_radius_nears_the_true_one_from_below():
    x = np.array([[-0.8, 0], [0.3, 5], [0, 0]])
    result = certify_smoothed(halves, x, 0.5, samples=20_000, rng=0)
    assert_array_equal(result.predicted, [0, 1, ABSTAIN])
    assert (result.radius <= np.abs(x[:, 0])).all() and result.confidence == 0.999
    assert_allclose(result.radius, np.abs(x[:, 0]), atol=0.05)
    assert_array_equal(result.certified([0, 1, 0], 0.5), [True, False, False])
    assert not result.certified([1, 0, 0], 0).any()


def test_a_unanimous_vote_gives_the_closed_form():
    result = certify_smoothed(halves, np.array([[100.0]]), 0.25, samples=777, alpha=0.01)
    assert_allclose(result.radius, 0.25 * stats.norm.ppf(0.01 ** (1 / 777)))


def test_claims_are_false_no_more_often_than_alpha():
    radii = certify_smoothed(halves, np.full((1000, 1), 0.5), 1, samples=200, alpha=0.1, rng=0).radius
    assert 0.04 < np.mean(radii > 0.5) < 0.12
    answers = predict_smoothed(halves, np.zeros((1000, 1)), 1, samples=200, alpha=0.1, rng=0)
    assert 0.04 < np.mean(answers != ABSTAIN) < 0.12


def test_a_seed_means_the_same_on_any_number_of_threads():
    radii = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            radii.append(certify_smoothed(halves, np.array([[0.4], [-0.2]]), 0.5, samples=2000, rng=1).radius)
    assert_array_equal(*radii)
    assert_array_equal(predict_smoothed(halves, np.array([[0.4], [-0.2]]), 0.5, rng=1), [1, 0])


@pytest.mark.parametrize("setting", [{"sigma": 0}, {"samples": 0}, {"alpha": 1}])
@pytest.mark.parametrize("function", [certify_smoothed, predict_smoothed])
def test_bad_settings(function, setting):
    with pytest.raises(ValueError, match=f"expected {next(iter(setting))}"):
        function(halves, np.zeros((1, 1)), **{"sigma": 1} | setting)


def test_nan_is_no_vote():
    with pytest.raises(FloatingPointError):
        certify_smoothed(lambda x: halves(x) * np.nan, np.zeros((1, 1)), 1)
