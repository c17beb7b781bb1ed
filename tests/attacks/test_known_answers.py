"""Each attack against a closed form, a solver, or a case worked out by hand."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import attacks
import minigrad
from attacks.carlini import TanhSpace
from attacks.goal import Goal
from attacks.norms import L1, named_norm
from attacks.saliency import _best_pair
from minigrad import models, nn

P = np.array([[0.6, 0.4]])


def identity(x):
    return x


def affine(weights, bias):
    return lambda x: x @ np.array(weights, float) + bias


@pytest.mark.parametrize(("p", "gain"), [(1, 0.4), (2, 0.509902), (3, 0.586292), ("inf", 0.8)])
def test_fgm_gains_eps_times_the_dual_norm(p, gain):
    step = attacks.fgm(affine([[0, 3], [0, -4], [0, 1]], [1, 0]), np.zeros((1, 3)), [0], 0.1, norm=p, bounds=None)
    assert_allclose(step @ [3, -4, 1], gain, atol=1e-6)


@given(st.integers(0, 999), st.floats(0, 6))
def test_the_l1_projection_is_the_nearest_point(seed, radius):
    rng = np.random.default_rng(seed)
    delta, low, high = (
        rng.integers(-8, 9, (1, 6)) / 4,
        -rng.integers(3, size=(1, 6)) / 2,
        rng.integers(3, size=(1, 6)) / 2,
    )
    ours = L1().shrink(delta, radius, low, high)[0]
    # A point is the projection onto a convex set if no point of the set lies further along δ − it.
    pull = delta[0] - ours
    limits = [(0, limit) for limit in (*high[0], *-low[0])]
    furthest = -optimize.linprog(np.r_[-pull, pull], [np.ones(12)], [radius], bounds=limits).fun
    assert np.abs(ours).sum() <= radius + 1e-12 and (low <= ours).all() and (ours <= high).all()
    assert furthest <= pull @ ours + 1e-6


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_random_starts_fill_the_ball_evenly(p):
    sizes = np.linalg.norm(named_norm(p).sample(np.zeros((20_000, 3)), np.random.default_rng(0)), p, axis=1)
    assert sizes.max() <= 1 + 1e-6 and abs((sizes < 0.5).mean() - 1 / 8) < 0.01


@pytest.mark.parametrize("target", [None, 1])
def test_the_raw_gradient_is_cross_entropys_whatever_the_batch(target):
    for copies in (1, 4):
        x = P.repeat(copies, 0)
        moved = attacks.bim(identity, x, [0] * copies, 1, 1, 0.1, raw_gradient=True, target=target) - x
        assert_allclose(
            moved / 0.1, np.tile([-1, 1], (copies, 1)) * (0.45017 if target is None else 0.54983), atol=1e-5
        )


def test_least_likely():
    x = np.array([[0.7, 0.5, 0.2]])
    adversarial = attacks.bim(identity, x, [0], 0.3, target="least-likely")
    assert_allclose(adversarial, [[0.4, 0.2, 0.5]])
    assert attacks.measure(identity, x, [0], adversarial, target="least-likely").success.all()


def test_a_final_softmax_is_left_off():
    layer = nn.Linear(2, 2).load_state_dict({"weight": 1e4 * np.eye(2), "bias": np.zeros(2)})
    assert attacks.bim(nn.Sequential(nn.Sequential(layer, nn.Softmax())), P, [0], 0.11).argmax() == 1


@pytest.mark.parametrize(
    ("attack", "p", "slack"),
    [
        *((attacks.fmn, p, 1.005) for p in (1, 2, np.inf)),
        *((attacks.deepfool, p, 1.021) for p in (2, np.inf)),
        (attacks.carlini_wagner, 2, 1.005),
        (attacks.carlini_wagner, np.inf, 1.03),
        (attacks.hop_skip_jump, 2, 1.02),
        (attacks.hop_skip_jump, np.inf, 1.1),
        (lambda *a, norm, **k: attacks.lbfgs(*a, **k), 2, 1.02),
    ],
)
def test_the_distance_to_a_plane(attack, p, slack):
    w, x = np.array([3, -4, 1, 2.0]), np.random.default_rng(0).uniform(-1, 1, (4, 4))
    model = affine(np.c_[0 * w, w], [0, -7])
    outcome = attacks.measure(model, x, [0] * 4, attack(model, x, [0] * 4, norm=p, bounds=None, rng=0), norm=p)
    ratios = outcome.distances / ((7 - x @ w) / np.linalg.norm(w, {1: np.inf, 2: 2, np.inf: 1}[p]))
    assert outcome.success.all() and ratios.min() > 1 and ratios.max() < slack


def test_lbfgs_finds_scipys_minimum_in_the_box():
    rng = np.random.default_rng(0)
    weights, x = 3 * rng.standard_normal((8, 3)), rng.uniform(-0.5, 1.5, (1, 8)).clip(0, 1)
    label, target = np.argsort(-(x @ weights)[0])[:2]

    def objective(point):
        return 0.3 * np.linalg.norm(point - x[0]) - special.log_softmax(point @ weights)[target]

    theirs = optimize.minimize(objective, np.full(8, 0.5), bounds=[(0, 1)] * 8, method="L-BFGS-B")
    ours = attacks.lbfgs(affine(weights, 0), x, [label], c=0.3, search_steps=1, target=target)
    assert_allclose(objective(ours[0]), theirs.fun, rtol=1e-4)


def test_targeted_carlini_wagner_passes_the_nearer_class():
    x = np.array([[0.7, 0.5, 0.2]])
    adversarial = attacks.carlini_wagner(identity, x, [0], target=2)
    assert adversarial.argmax() == 2 and 0.3559 <= np.linalg.norm(adversarial - x) <= 0.37


def test_carlini_wagner_with_confidence_under_l0_and_at_the_edge():
    assert_allclose(np.diff(attacks.carlini_wagner(identity, P, [0], confidence=0.3)), 0.3, atol=0.005)
    model, x = affine(np.c_[np.zeros(6), [1, 5, 1, 4, 1, 1]], [7, 0]), np.zeros((1, 6))
    assert np.flatnonzero(attacks.carlini_wagner(model, x, [0], norm=0)).tolist() == [1, 3]
    assert_array_equal(TanhSpace(np.zeros(3), np.ones(3)).decode(np.array([-20.0, 0, 20]))[0], [0, 0.5, 1])
    adversarial = attacks.carlini_wagner(identity, np.array([[1, 0]], "f"), [0])
    assert adversarial.argmax() == 1 and 0 <= adversarial.min() <= adversarial.max() <= 1


@pytest.mark.parametrize(("overshoot", "expected"), [(0.02, [0.498, 0.502]), (0.5, [0.45, 0.55])])
def test_deepfool_overshoots(overshoot, expected):
    assert_allclose(attacks.deepfool(identity, P, [0], overshoot=overshoot), [expected], atol=1e-3)


@pytest.mark.parametrize("pairs", [False, True])
def test_jsma_keeps_to_its_share_of_features(pairs):
    model, x = affine([[-1, 1]] * 10, [9, 0]), np.zeros((1, 10))
    few, enough = (attacks.jsma(model, x, [0], target=1, gamma=gamma, pairs=pairs) for gamma in (0.2, 1))
    assert np.count_nonzero(few) <= 2 and model(few).argmax() == 0
    assert np.count_nonzero(enough) in (5, 6) and model(enough).argmax() == 1


def test_jsma_stops_without_a_useful_pair_and_follows_the_published_rule():
    x = np.full((1, 4), 0.5)
    assert_array_equal(attacks.jsma(affine(np.zeros((4, 2)), [1, 0]), x, [0], target=1, theta=0.1, gamma=1), x)
    model = affine([[5, 3], [-1, 2], [-1, 1]], [1, 0])
    assert_array_equal(attacks.jsma(model, np.zeros((1, 3)), [0], target=1, gamma=1), [[0, 1, 1]])
    assert_array_equal(attacks.jsma(lambda x: model(1 - x), np.ones((1, 3)), [0], theta=-1, gamma=1), [[1, 0, 0]])


@given(st.integers(0, 9999))
def test_the_pruned_pair_search_equals_trying_all_pairs(seed):
    rng = np.random.default_rng(seed)
    a, b, allowed = *rng.integers(-5, 6, (2, 1, 12)).astype(float), rng.random((1, 12)) < 0.7

    def saliency(pair):
        return max(a[0, pair].sum(), 0) * max(b[0, pair].sum(), 0)

    best = max((saliency(list(pair)) for pair in itertools.combinations(np.flatnonzero(allowed), 2)), default=0)
    assert saliency(_best_pair(a, b, allowed)[0]) == best


@pytest.mark.parametrize("k", [1, 4, 10])
def test_gaas_directions_are_orthonormal_and_equally_aligned(k):
    g = np.random.default_rng(k).standard_normal(10)
    (directions,) = attacks.gaas_directions(affine(np.c_[0 * g, g], 0), np.zeros((1, 10)), [0], k)
    assert_allclose(directions @ directions.T, np.eye(k), atol=1e-12)
    assert_allclose(directions @ g, np.linalg.norm(g) / k**0.5)


def test_dlr():
    logits = np.array([[3.0, 5, 1, 0]] * 2)
    assert_allclose(Goal(np.array([0, 1])).dlr(logits), [0.5, -0.5])
    assert_allclose(Goal(np.array([1, 1]), np.array([0, 3])).dlr(logits), [-2 / 4.5, -5 / 4.5])
    assert_allclose(Goal(np.array([1, 1]), np.array([0, 2])).dlr(logits[:, :3]), [-2, -4])


def test_apgd_shrinks_its_step_for_each_input_alone():
    def model(x):
        return np.concatenate([0 * x + 1, -abs(x - 0.53)], 1)

    x = np.array([[0.5], [0.1]])
    together = attacks.apgd(model, x, [0, 0], 0.1, 50, random_start=False)
    assert_array_equal(together, [attacks.apgd(model, [one], [0], 0.1, 50, random_start=False)[0] for one in x])
    assert_allclose(together, [[0.53], [0.2]], atol=1e-3)


class Counting:
    def __init__(self, function):
        self.function, self.rows = function, 0

    def __call__(self, x):
        self.rows += len(x)
        return self.function(np.asarray(x))


def test_square_stops_at_a_start_that_fools():
    model = Counting(lambda x: np.stack([np.full(len(x), 0.01), np.abs(x - 0.5).mean((1, 2, 3))], 1))
    change = attacks.square(model, np.full((1, 1, 4, 4), 0.5), [0], 0.1, rng=0) - 0.5
    assert_allclose(np.abs(change), 0.1)
    assert (change == change[:, :, :1]).all() and model.rows == 2


@pytest.mark.parametrize("queries", [3, 14, 60, 333])
@pytest.mark.parametrize("target", [None, "least-likely"])
def test_black_box_attacks_keep_to_their_queries(queries, target):
    for attack in (lambda *a, **k: attacks.square(*a, eps=0.01, **k), attacks.hop_skip_jump):
        attack(model := Counting(identity), P, [0], queries=queries, target=target, rng=0)
        assert queries / 5 <= model.rows <= queries


def test_scikit_learn_models():
    linear = pytest.importorskip("sklearn.linear_model")
    x = np.random.default_rng(0).random((60, 5))
    for y in (x[:, :3].argmax(1), (x[:, 0] > x[:, 1]).astype(int)):
        estimator = linear.LogisticRegression().fit(x, y)
        for model in (estimator, estimator.predict_proba, estimator.predict):
            for adversarial in (
                attacks.square(model, x, y, 0.9, 300, rng=0),
                attacks.hop_skip_jump(model, x, y, 200, rng=0),
            ):
                assert (estimator.predict(adversarial) != y).all() and attacks.measure(
                    model, x, y, adversarial
                ).success.all()
    with pytest.raises(ValueError, match="classes are 0, 1, 2"):
        attacks.square(linear.LogisticRegression().fit(x, y + 1), x, y, 0.1)


def test_targeted_hop_skip_jump_from_given_starts(ordinary, digits):
    x, y = digits.test.x[:4], digits.test.y[:4]
    adversarial = attacks.hop_skip_jump(ordinary, x, y, 400, target=4, starts=digits.test.x[:10], rng=0)
    assert minigrad.predict(ordinary, adversarial).tolist() == [4] * 4


def test_a_substitute_learns_from_labels_and_its_attack_transfers(ordinary, digits):
    black_box, x, y = Counting(lambda x: ordinary(x).argmax(1)), digits.test.x[:100], digits.test.y[:100]
    substitute, untrained = models.small_cnn(width=8, rng=0), models.small_cnn(width=8, rng=0)
    attacks.train_substitute(black_box, substitute, digits.test.x[-150:], queries=500, steps=100, rng=0)
    left = [minigrad.accuracy(ordinary, attacks.transfer(m, x, y, 0.3, 10, rng=0), y) for m in (substitute, untrained)]
    assert black_box.rows == 500 and left[0] < 0.55 and left[1] > 0.7


@pytest.mark.parametrize(
    "attack", [lambda *a: attacks.pgd(*a, 0.3, 20, rng=0), lambda *a: attacks.apgd(*a, 0.3, 20, rng=0)]
)
def test_bpda_sees_through_rounding(ordinary, digits, attack):
    def rounded(x):
        return np.round(4 * x) / 4

    x, y, defended = digits.test.x[:40], digits.test.y[:40], nn.Sequential(rounded, ordinary)
    plain, seen_through = (attack(model, x, y) for model in (defended, nn.Sequential(attacks.bpda(rounded), ordinary)))
    assert minigrad.accuracy(defended, plain, y) > 0.8 and minigrad.accuracy(defended, seen_through, y) < 0.1


def test_eot_finds_the_mean_direction():
    rng = np.random.default_rng(0)

    def noisy(x):
        return x @ (np.array([[0, 1.0]] * 50) + rng.normal(0, 3, (50, 2)))

    x = np.full((1, 50), 0.5)
    agreeing = [
        (attacks.fgsm(model, x, [0], 0.1, mask=np.ones(50)) >= x).mean()
        for model in (
            lambda x: noisy(x) + np.array([999, 0]),
            attacks.eot(lambda x: noisy(x) + np.array([999, 0]), 200),
        )
    ]
    assert agreeing[0] < 0.8 and agreeing[1] == 1


def test_measure():
    outcome = attacks.measure(identity, P.repeat(3, 0), [0, 0, 0], [[0.3, 0.8], [0.6, 0.5], [0.6, 0.7]], norm=2)
    assert (outcome.success.tolist(), outcome.predicted.tolist()) == ([True, False, True], [1, 0, 1])
    assert_allclose([*outcome.distances, outcome.median_distance], [0.5, 0.1, 0.3, 0.5])
    assert attacks.measure(identity, P, [0], [[0.6, 0.7]], norm=0).distances == 1


@pytest.mark.parametrize("attack", [attacks.deepfool, attacks.fmn, attacks.carlini_wagner, attacks.hop_skip_jump])
@pytest.mark.parametrize(("scale", "bounded"), [(1, True), (1e4, True), (1e4, False), (1e-4, False)])
def test_neither_units_nor_a_switched_off_class_matter(attack, scale, bounded):
    def model(v):
        return np.concatenate([v / scale, 0 * v[:, :1] - 1e9], 1)

    x = (scale * P).astype("f")
    outcome = attacks.measure(
        model, x, [0], attack(model, x, [0], bounds=(0, scale) if bounded else None, rng=0), norm=2
    )
    assert_allclose(outcome.median_distance / scale, 0.14142, rtol=0.04)


def test_a_softmax_inside_an_ensemble_or_eot_is_left_off():
    model = nn.Sequential(lambda x: 1e5 * x, nn.Softmax())
    assert attacks.transfer([model, model], P, [0], 0.11, attack=attacks.bim).argmax() == 1
    assert attacks.bim(attacks.eot(model, 2), P, [0], 0.11).argmax() == 1


def test_bounds_hold_in_a_coarser_precision_and_a_flat_model_is_pointed_out():
    assert attacks.fgsm(identity, P.astype("f"), [0], 0.5, bounds=(0.1, 0.8)).astype(float).max() <= 0.8
    with pytest.warns(UserWarning, match="zero gradient"):
        attacks.pgd(np.round, P, [0], 0.01)


def test_measure_refuses_a_result_outside_the_threat_model():
    x = np.random.default_rng(0).random((50, 2), np.float32)
    attacks.measure(identity, x, [0] * 50, (x + np.float32(0.003)).clip(0, 1), eps=0.003, bounds=(0, 1))
    with pytest.raises(ValueError, match="changes of at most"):
        attacks.measure(identity, x, [0] * 50, x + np.float32(0.0031), eps=0.003)
    with pytest.raises(ValueError, match="within the bounds"):
        attacks.measure(identity, x, [0] * 50, x + 1, bounds=(0, 1))
