import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special, stats

import attacks
import defenses
import minigrad

IMAGES = np.random.default_rng(0).random((2, 3, 5, 6))
FILTERS = [defenses.median_smooth, defenses.mean_smooth, lambda x: defenses.non_local_means(x, 3, 3, 0.5)]


@pytest.mark.parametrize("size", [1, 2, 3, 4, 7])
def test_local_smoothing_equals_scipys(size):
    assert_array_equal(defenses.median_smooth(IMAGES, size), ndimage.median_filter(IMAGES, (1, 1, size, size)))
    assert_allclose(defenses.mean_smooth(IMAGES, size), ndimage.uniform_filter(IMAGES, (1, 1, size, size)))


@pytest.mark.parametrize("bits", [1, 4, 8])
def test_bit_depth_takes_the_nearest_level_with_or_without_a_gradient(bits):
    levels = np.linspace(0, 1, 2**bits)
    nearest = levels[np.abs(IMAGES[..., None] - levels).argmin(-1)]
    assert_allclose(defenses.reduce_bit_depth(IMAGES, bits), nearest)
    assert_allclose(minigrad.vjp(lambda x: defenses.reduce_bit_depth(x, bits), IMAGES)[0], nearest)


def test_the_straight_through_slope_is_steepest_at_the_border():
    slope, x = minigrad.grad(lambda x: defenses.reduce_bit_depth(x, 1).sum()), np.array([0, 0.3, 0.5, 0.7, 1])
    assert not slope(x).any()
    with minigrad.straight_through():
        far, near, border, *mirrored = slope(x)
    assert 0 < far < near < border == 1
    assert_allclose(mirrored, [near, far])


def test_non_local_means_equals_its_definition_pixel_by_pixel():
    padded, expected = np.pad(IMAGES[0], ((0, 0), (3, 3), (3, 3)), "symmetric"), np.zeros_like(IMAGES[0])

    def patch(i, j):
        return padded[:, i + 2 : i + 5, j + 2 : j + 5]

    for i, j in np.ndindex(5, 6):
        others = [patch(i + a, j + b) for a, b in itertools.product(range(-2, 3), repeat=2)]
        weights = [np.exp(-np.mean((other - patch(i, j)) ** 2) / 0.4**2) for other in others]
        expected[:, i, j] = np.average([other[:, 1, 1] for other in others], 0, weights)
    assert_allclose(defenses.non_local_means(IMAGES, 5, 3, 0.4)[0], expected)


@pytest.mark.parametrize("smooth", FILTERS)
def test_filters_have_gradients_and_keep_the_precision(smooth):
    minigrad.check_grad(smooth, IMAGES[:1, :2, :3, :4])
    assert smooth(IMAGES.astype("f")).dtype == np.float32


@pytest.fixture(scope="module")
def detector(digits):
    return defenses.SqueezingDetector(minigrad.models.pretrained("mnist-ordinary"), digits.test.x[1000:])


def test_the_score_is_the_papers(detector, digits):
    x = digits.test.x[:50]
    plain, *squeezed = (
        special.softmax(detector.model(view.astype("f")).astype(float), 1)
        for view in (x, x > 0.5, ndimage.median_filter(x, (1, 1, 2, 2)))
    )
    assert_allclose(detector.scores(x), np.abs(plain - np.array(squeezed)).sum(2).max(0), atol=1e-4)
    assert detector.flags(x[:0]).shape == (0,)


@pytest.mark.parametrize(("rate", "flagged"), [(0, 0), (0.055, 5), (0.29, 29)])
def test_the_threshold_is_the_lowest_that_meets_the_rate(detector, digits, rate, flagged):
    clean = digits.test.x[:100]
    assert defenses.SqueezingDetector(detector.model, clean, rate).flags(clean).sum() == flagged


def test_the_adaptive_attack_passes_where_pgd_is_caught(detector, digits):
    x, y = digits.test.x[:40], digits.test.y[:40]

    def share_unnoticed(adversarial):
        outcome = attacks.measure(detector.model, x, y, adversarial, norm=2)
        assert outcome.distances.max() <= 2.5 and adversarial.min() >= 0 and adversarial.max() <= 1
        return np.mean(outcome.success & ~detector.flags(adversarial))

    assert share_unnoticed(attacks.pgd(detector.model, x, y, 2.5, norm=2, rng=0)) < 0.3
    assert share_unnoticed(detector.adaptive_attack(x, y, 2.5, 30, norm=2)) > 0.8


@pytest.mark.parametrize("target", [3, "least-likely"])
def test_the_adaptive_attack_takes_a_target_and_a_mask(detector, digits, target):
    x, y, mask = digits.test.x[:4], digits.test.y[:4], np.arange(28) > 3
    adversarial = detector.adaptive_attack(x, y, 1.0, 40, target=target, mask=mask)
    assert attacks.measure(detector.model, x, y, adversarial, target=target).success.all()
    assert not detector.flags(adversarial).any()
    assert_array_equal(adversarial[..., :4], x[..., :4])


@pytest.mark.device_only
def test_both_devices_agree(digits):
    x, y, results = digits.test.x[:3].astype(float), digits.test.y[:3], []
    for device in ("cpu", "cuda"):
        model = minigrad.models.pretrained("mnist-ordinary", device=device)
        detector = defenses.SqueezingDetector(model, x, 0, [*FILTERS, lambda x: defenses.reduce_bit_depth(x, 2)])
        results.append(detector.scores(detector.adaptive_attack(x, y, 1.0, 2, norm=2, candidates=2)))
    assert_allclose(*results, atol=1e-6)


def test_the_area_under_the_curve_is_the_mann_whitney_statistic():
    rng = np.random.default_rng(0)
    clean, adversarial = rng.integers(10, size=70), rng.integers(4, 12, size=30)
    curve = defenses.roc_curve(clean, adversarial)
    assert curve.area == pytest.approx(stats.mannwhitneyu(adversarial, clean).statistic / (70 * 30))
    assert_array_equal(np.array(curve)[:, [0, -1]], [[0, 1], [0, 1]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: defenses.reduce_bit_depth(255 * IMAGES, 1), "divide pixels by 255"),
        (lambda: defenses.reduce_bit_depth(IMAGES, 0), "bits"),
        (lambda: defenses.median_smooth(IMAGES[0]), r"height, width\), got shape \(3, 5, 6\)"),
        (lambda: defenses.mean_smooth(IMAGES, 1.5), "size"),
        (lambda: defenses.non_local_means(IMAGES, strength=0), "strength"),
        (lambda: defenses.SqueezingDetector(np.ravel, IMAGES, 5), "false_positive_rate"),
        (lambda: defenses.SqueezingDetector(np.ravel, IMAGES, squeezers=[]), "one or more functions"),
        (lambda: defenses.SqueezingDetector(np.ravel, IMAGES[:0]), "at least one clean input"),
        (lambda: defenses.roc_curve([1.0], []), "adversarial_scores"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
