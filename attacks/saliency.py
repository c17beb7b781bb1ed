"""JSMA: change few features, chosen by a saliency map of the Jacobian."""

import math
from typing import Unpack

import numpy as np

from attacks.best import Nearest
from attacks.goal import Goal, class_mask
from attacks.norms import L0, flat
from attacks.task import Options, Task, attack_in_chunks
from minigrad.arrays import Array
from minigrad.checks import number_in, require_finite, whole_number
from minigrad.device import array_module, to_numpy
from minigrad.inference import Model
from minigrad.nn import softmax

_MOST_PAIRS = 200_000  # at a time


def jsma(
    model: Model,
    x: Array,
    y: Array,
    *,
    theta: float = 1.0,
    gamma: float = 0.15,
    pairs: bool = True,
    on_softmax: bool = False,
    steps: int = 1000,
    **options: Unpack[Options],
) -> Array:
    """Add θ to the most salient feature, or pair, until the target wins or the share γ of features has changed.

    With α = ∂F_t/∂xᵢ and β = Σ_{j≠t} ∂F_j/∂xᵢ, summed over a pair, the saliency is α·|β| if α > 0 > β, else 0.
    A negative θ lowers features, and reverses both signs. F is the logits, or with `on_softmax` the
    probabilities. Without a target, it is the most likely wrong class.
    (Papernot et al. 2016, "The Limitations of Deep Learning in Adversarial Settings".)
    """
    theta, gamma = number_in("theta", theta, "(-inf, inf)"), number_in("gamma", gamma, "[0, 1]")
    if theta == 0:
        raise ValueError("expected theta to be above or below 0, got 0")
    steps, at_once = whole_number("steps", steps), 2 if pairs else 1

    def search(task: Task) -> Array:
        nearest = Nearest(task, L0())
        wrong = np.where(task.goal.marked(nearest.clean_logits), -np.inf, nearest.clean_logits).argmax(1)
        aim = task.goal if task.goal.targeted else Goal(task.goal.labels, to_numpy(wrong))
        budget = math.floor(gamma * task.x[0].size + 1e-9)
        task = task[~nearest.fooled]
        point = task.x
        for _ in range(steps):
            if not len(task):
                break
            changed = flat(point != task.x)
            may_spend = changed.sum(1, keepdims=True) + at_once <= budget
            allowed = flat(point < task.high if theta > 0 else point > task.low) & (changed | may_spend)
            alpha, beta = _derivatives(task, point, aim[task.rows], on_softmax)
            helps, hurts = (math.copysign(1, theta) * flat(slope) for slope in (alpha, beta))
            chosen = (_best_pair if pairs else _best_feature)(helps, -hurts, allowed).astype(point.dtype)
            point = task.clip(point + theta * chosen.reshape(point.shape))
            going = ~nearest.consider(task, point, task.logits(point)) & (chosen.sum(1) > 0)
            task, point = task[going], point[going]
        return nearest.result()

    return attack_in_chunks(search, model, x, y, options)


def saliency_map(model: Model, x: Array, target: Array, *, on_softmax: bool = False) -> Array:
    """Each feature's saliency for raising the target class, shaped like x."""

    def of_chunk(task: Task) -> Array:
        alpha, beta = _derivatives(task, task.x, task.goal, on_softmax)
        return _saliency(alpha, -beta)

    return attack_in_chunks(of_chunk, model, x, np.zeros(len(x)), {"target": target, "bounds": None})


def _derivatives(task: Task, point: Array, aim: Goal, on_softmax: bool) -> tuple[Array, Array]:
    """α and β. Two pullbacks give them, however many classes there are."""
    logits, of_loss = task.linearize(point)
    is_target, outputs = aim.marked(logits), softmax if on_softmax else lambda z: z
    alpha = of_loss(lambda z: (outputs(z) * is_target).sum(1))[1]
    require_finite(alpha, "gradients from the model")
    return alpha, -alpha if on_softmax else of_loss(lambda z: (z * ~is_target).sum(1))[1]  # probabilities sum to 1


def _saliency(a: Array, b: Array) -> Array:
    return a.clip(0, np.inf) * b.clip(0, np.inf)


def _best_feature(a: Array, b: Array, allowed: Array) -> Array:
    """A mask of the allowed feature with the largest a·b, both positive; empty if there is none."""
    saliency = _saliency(a.astype(float), b) * allowed
    return class_mask(saliency.argmax(1), saliency) & (saliency > 0)


def _best_pair(a: Array, b: Array, allowed: Array) -> Array:
    """Likewise for the sums over two features.

    A feature that two others beat in both a and b can be swapped for one of them, so it is never needed.
    That leaves a few dozen features to pair instead of all.
    """
    a, b = np.where(allowed, a, -np.inf), np.where(allowed, b, -np.inf)
    order = np.argsort(-a, 1)
    sorted_b = np.take_along_axis(b, order, 1)
    second_largest = _largest_before(np.minimum(sorted_b, _largest_before(sorted_b)))
    is_needed = sorted_b > second_largest
    count = max(1, int(is_needed.sum(1).max()))
    features = np.take_along_axis(order, np.argsort(~is_needed, 1, kind="stable")[:, :count], 1)
    u, v = (np.take_along_axis(values, features, 1).astype(float) for values in (a, b))
    is_pair, size, chosen = ~array_module(a).eye(count, dtype=bool), max(1, _MOST_PAIRS // count**2), []
    for rows in (slice(first, first + size) for first in range(0, len(a), size)):
        saliency = flat(_saliency(u[rows, None] + u[rows, :, None], v[rows, None] + v[rows, :, None]) * is_pair)
        best = saliency.argmax(1)[:, None]
        one, other = (np.take_along_axis(features[rows], place, 1)[:, 0] for place in (best // count, best % count))
        chosen.append((class_mask(one, a) | class_mask(other, a)) & saliency.any(1, keepdims=True))
    return np.concatenate(chosen)


def _largest_before(values: Array) -> Array:
    """For each place in a row, the largest earlier value, or −∞. CuPy has no `maximum.accumulate`."""
    largest = np.concatenate([np.full_like(values[:, :1], -np.inf), values[:, :-1]], 1)
    for doubling in range(values.shape[1].bit_length()):
        largest[:, 2**doubling :] = np.maximum(largest[:, 2**doubling :], largest[:, : -(2**doubling)])
    return largest
