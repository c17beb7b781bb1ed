"""White-box attacks on two classifiers that have no gradient: nearest neighbours and decision trees.

(Papernot, McDaniel and Goodfellow 2016, "Transferability in Machine Learning".)
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from attacks.norms import flat
from minigrad import detach, logsumexp
from minigrad.arrays import Array
from minigrad.checks import Bounds, checked_inputs, checked_labels, number_in
from minigrad.device import beside, device_of, to_device, to_numpy
from minigrad.inference import Model


def soft_neighbours(x: Array, y: Array, temperature: float = 1.0) -> Model:
    """A differentiable stand-in for the nearest neighbour among (x, y): z_c(p) = log Σ_{yᵢ=c} exp(−‖p − xᵢ‖²/T).

    As T falls to 0, its answer becomes the nearest neighbour's. The logits omit −‖p‖²/T, which all classes share.
    """
    x, temperature = flat(checked_inputs(x)), number_in("temperature", temperature, "(0, inf)")
    y = checked_labels(y, len(x))
    if len(counts := np.bincount(y)) < 2 or not counts.all():
        raise ValueError(f"expected inputs of each class 0, 1, ..., got the classes {np.unique(y)}")
    classes = [(2 * x[y == c].T / temperature, -(x[y == c] ** 2).sum(1) / temperature) for c in range(len(counts))]

    def model(points: Array) -> Array:
        points = flat(points)
        like = detach(points)
        return np.stack([logsumexp(points @ beside(w, like) + beside(b, like), 1) for w, b in classes], 1)

    return model


def nearest_leaf(tree: Any, x: Array, y: Array, *, bounds: Bounds = (0, 1)) -> Array:
    """The point nearest to x under ℓ∞ that a scikit-learn decision tree does not call y; x itself if there is none.

    Each leaf is a box, and clipping x to a box gives its nearest point. So trying all leaves is exact.
    """
    if not hasattr(tree, "tree_") or not hasattr(tree, "classes_"):
        raise TypeError(f"expected a fitted DecisionTreeClassifier, got {type(tree).__name__}")
    device, x = device_of(x), to_numpy(checked_inputs(x, bounds))  # the tree is on the host
    y, points = checked_labels(y, len(x)), flat(x)
    if points.shape[1] != tree.n_features_in_:
        raise ValueError(f"expected inputs of the tree's {tree.n_features_in_} features, got shape {x.shape}")
    low, high = (np.broadcast_to(side, x.shape[1:]).astype(x.dtype).ravel() for side in bounds or (-np.inf, np.inf))
    nearest, distances = points.copy(), np.full(len(x), np.inf)
    for answer, box in _leaves(tree, low, high):
        inside = points.clip(*box)
        distance = np.abs(inside - points).max(1)
        better = (distance < distances) & (y != answer)
        nearest[better], distances[better] = inside[better], distance[better]
    return to_device(nearest.reshape(x.shape), device)


def _leaves(tree: Any, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The answer and the box (low, high) of each leaf that the bounds leave open."""
    nodes, waiting = tree.tree_, [(0, np.array([low, high]))]
    while waiting:
        node, box = waiting.pop()
        if (box[0] > box[1]).any():
            continue
        if nodes.children_left[node] < 0:
            yield tree.classes_[nodes.value[node].argmax()], box
            continue
        # The tree sends x to the left if float32(x) ≤ threshold, and keeps the threshold as a float64.
        feature, threshold = nodes.feature[node], nodes.threshold[node]
        last = np.float32(threshold)
        last = last if last <= threshold else np.nextafter(last, np.float32(-np.inf))
        left, right = box.copy(), box.copy()
        left[1, feature] = min(box[1, feature], last)
        right[0, feature] = max(box[0, feature], np.nextafter(last, np.float32(np.inf)))
        waiting += [(nodes.children_left[node], left), (nodes.children_right[node], right)]
