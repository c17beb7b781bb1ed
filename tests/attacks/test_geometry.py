"""Boundaries, subspaces, matched features and the attacks without gradients, against answers known in closed form."""

import itertools

import numpy as np
import pytest
from scipy import special
from scipy.spatial.distance import cdist

import attacks
import minigrad

W = np.array([3.0, -4.0, 0.0])


def linear(x):
    return x @ np.c_[np.zeros(3), W]


def test_the_distance_along_a_line_is_that_to_the_plane_over_the_cosine():
    rng = np.random.default_rng(0)
    x, directions = rng.normal(size=(2, 200, 3))
    y = (x @ W > 0).astype(int)
    y[:5] ^= 1
    crossing = -(x @ W) / (directions @ W) * np.linalg.norm(directions, axis=1)
    expected = np.where((crossing > 0) & (crossing <= 4), crossing, np.inf)
    expected[:5] = 0
    assert 20 < np.isinf(expected).sum() < 180
    for model in (linear, lambda x: linear(x).argmax(1)):
        np.testing.assert_allclose(attacks.boundary_distance(model, x, y, directions, limit=4), expected, atol=1e-4)


def test_the_first_crossing_counts_and_a_zero_direction_has_none():
    def stripe(x):
        return ((x[:, 0] > 1) & (x[:, 0] < 1.5)).astype(int)

    distances = attacks.boundary_distance(stripe, np.zeros((2, 1)), [0, 0], [[7.0], [0.0]], limit=10)
    np.testing.assert_allclose(distances, [1, np.inf], atol=1e-4)


def test_the_legitimate_direction_skips_the_own_class():
    others, labels = np.array([[0.1, 0], [0, 2], [3, 0]]), [0, 1, 2]
    np.testing.assert_allclose(
        attacks.towards_other_class([[0, 0], [0, 1.9]], [0, 1], others, labels), [[0, 2], [0.1, -1.9]]
    )
    with pytest.raises(ValueError, match="another class"):
        attacks.towards_other_class(others, labels, others[:1], [0])


def test_a_window_spans_the_orthogonalised_directions():
    x, across, up = np.array([[0.11, 0, 0]]), np.array([[2.0, 0, 0]]), np.array([[5.0, 0.1, 0]])
    h, v = np.meshgrid(*[np.linspace(-0.5, 0.5, 9)] * 2)
    (window,) = attacks.church_windows(linear, x, across, up, eps=0.5, pixels=9)
    np.testing.assert_array_equal(window, 3 * (0.11 + 2 * h) - 4 * 2 * v > 0)
    with pytest.raises(ValueError, match="span a plane"):
        attacks.church_windows(linear, x, across, -3 * across, eps=0.5)
    with pytest.raises(ValueError, match="a direction for each input"):
        attacks.church_windows(linear, x, across, up[:, :2], eps=0.5)


def test_a_linear_model_has_as_many_directions_as_the_bound_allows():
    w = np.random.default_rng(0).normal(size=30)
    w /= np.linalg.norm(w)
    distances = np.array([0.22, 0.3, 0.9, 1.1])
    x = -distances[:, None] * w
    found = attacks.adversarial_subspace(lambda x: x @ np.c_[0 * w, w], x, [0] * 4, 1, range(1, 31), bounds=None)
    assert [len(points) for points in found] == np.floor(1 / distances**2).tolist() == [20, 11, 1, 0]
    for start, points in zip(x, found, strict=True):
        np.testing.assert_allclose((points - start) @ (points - start).T, np.eye(len(points)), atol=1e-9)
        assert (points @ w > 0).all()


def test_matching_linear_features_changes_only_what_they_see():
    rng = np.random.default_rng(0)
    (x, start), seen = rng.random((2, 5, 8)), np.linalg.qr(rng.normal(size=(8, 3)))[0]
    matched = attacks.match_features(lambda x: x @ seen, x, start, steps=200, bounds=None)
    np.testing.assert_allclose(matched, start + (x - start) @ seen @ seen.T, atol=1e-3)
    bounded = attacks.match_features(lambda x: x @ seen, x, start, steps=200)
    assert bounded.min() >= 0 and bounded.max() <= 1
    np.testing.assert_allclose(bounded @ seen, x @ seen, atol=1e-2)


def test_soft_neighbours_follow_their_formula_and_harden_into_the_nearest():
    rng = np.random.default_rng(0)
    x, y, points = rng.random((30, 4)), np.arange(30) % 3, rng.random((50, 4))
    weights = special.softmax(-cdist(points, x, "sqeuclidean") / 0.5, 1)
    np.testing.assert_allclose(special.softmax(attacks.soft_neighbours(x, y, 0.5)(points), 1), weights @ np.eye(3)[y])
    hard = minigrad.predict(attacks.soft_neighbours(x, y, 1e-6), points)
    np.testing.assert_array_equal(hard, y[cdist(points, x).argmin(1)])
    with pytest.raises(ValueError, match="each class"):
        attacks.soft_neighbours(x, 2 * y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_nearest_leaf_is_as_near_as_a_search_of_the_plane_finds(dtype):
    trees, rng = pytest.importorskip("sklearn.tree"), np.random.default_rng(0)
    tree = trees.DecisionTreeClassifier(max_depth=4, random_state=0).fit(rng.random((40, 2)), rng.integers(3, size=40))
    x, y = rng.random((40, 2)).astype(dtype), rng.integers(3, size=40)
    found = attacks.nearest_leaf(tree, x, y)
    assert (tree.predict(found) != y).all() and found.min() >= 0 and found.max() <= 1
    plane = np.array(list(itertools.product(np.linspace(0, 1, 201), repeat=2)))
    searched = np.where(tree.predict(plane) != y[:, None], cdist(x, plane, "chebyshev"), np.inf).min(1)
    np.testing.assert_allclose(np.abs(found - x).max(1), searched, atol=1 / 200)
    with pytest.raises(TypeError, match="fitted"):
        attacks.nearest_leaf(trees.DecisionTreeClassifier(), x, y)
