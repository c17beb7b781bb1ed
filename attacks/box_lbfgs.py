"""The first attack: a penalty for distance, minimised by L-BFGS within the bounds."""

from collections import deque
from collections.abc import Callable
from typing import Unpack

import numpy as np

from attacks.best import Nearest
from attacks.constant_search import search_weight
from attacks.norms import L2, divide, each, inner
from attacks.task import Options, Task, attack_in_chunks
from minigrad import sigmoid
from minigrad.arrays import Array
from minigrad.checks import number_in, whole_number
from minigrad.inference import Model

_PAIRS_KEPT = 6


def lbfgs(
    model: Model,
    x: Array,
    y: Array,
    *,
    c: float = 1.0,
    search_steps: int = 10,
    steps: int = 50,
    **options: Unpack[Options],
) -> Array:
    """Minimise c·‖r‖₂ − log P(a wanted class | x + r), and search for the largest c that still fools the model.

    With `search_steps=1`, the result is the minimiser for the given c, whether it fools the model or not.
    (Szegedy et al. 2014, "Intriguing Properties of Neural Networks".)
    """
    c = number_in("c", c, "(0, inf)")
    rounds, steps = whole_number("search_steps", search_steps), whole_number("steps", steps)

    def search(task: Task) -> Array:
        nearest = Nearest(task, L2())
        standing = task[~nearest.fooled]

        def succeeds(weight: Array) -> Array:
            def objective(point: Array) -> tuple[Array, Array]:
                _, odds, gradient = standing.gradient(point, standing.goal.log_odds)
                distance = L2().size(r := point - standing.x)
                value = distance.ravel() / weight + np.logaddexp(0, -odds)
                return value, divide(r, distance * each(weight, r)) - each(sigmoid(-odds), r) * gradient

            point = minimize_in_box(objective, standing, steps)
            return nearest.consider(standing, point, standing.logits(point))

        if len(standing):
            search_weight(succeeds, np.full_like(standing.rows, 1 / c, dtype=task.x.dtype), rounds)
        return nearest.result()

    return attack_in_chunks(search, model, x, y, options)


def minimize_in_box(objective: Callable[[Array], tuple[Array, Array]], task: Task, steps: int) -> Array:
    """Projected L-BFGS from task.x, for all inputs at once. `objective` gives each one's value and gradient.

    Each step makes one trial. An input that gains nothing stays where it was, and tries a shorter step next.
    (Nocedal and Wright 2006, "Numerical Optimization", algorithm 7.4.)
    """
    point = task.x
    value, gradient = objective(point)
    pairs: deque[tuple[Array, Array, Array]] = deque(maxlen=_PAIRS_KEPT)
    length, scale = np.ones_like(value), divide(np.ones_like(value), L2().size(gradient).ravel())
    reach = np.ones_like(value)  # where the loss is flat, the estimated curvature would ask for an endless step
    for _ in range(steps):
        downhill = task.usable(-gradient, point)
        direction = _times_inverse_hessian(downhill, pairs, scale) * (downhill != 0)
        length = np.minimum(length, divide(reach, L2().size(direction).ravel()))
        trial = task.clip(point + each(length, point) * direction)
        trial_value, trial_gradient = objective(trial)
        s, change = trial - point, (trial_gradient - gradient) * (downhill != 0)
        curvature, change_size = inner(s, change), inner(change, change)
        is_convex = curvature > 1e-4 * np.sqrt(inner(s, s) * change_size) + 1e-20
        pairs.append((s, change, is_convex / np.where(is_convex, curvature, 1)))
        scale = np.where(is_convex, curvature / np.where(is_convex, change_size, 1), scale)
        gains = ~(trial_value >= value)  # a NaN is let through, to end in an error
        length = np.where(gains, np.where(is_convex, np.minimum(4 * length, 1), 2 * length), length / 4)
        moves, step_length = each(gains, s), L2().size(s).ravel()
        point, gradient = np.where(moves, trial, point), np.where(moves, trial_gradient, gradient)
        reach = np.where(gains, np.maximum(reach, 2 * step_length), step_length / 2)
        value = np.where(gains, trial_value, value)
    return point


def _times_inverse_hessian(q: Array, pairs: deque[tuple[Array, Array, Array]], scale: Array) -> Array:
    """The two-loop recursion over (step, change of the gradient, 1/their product)."""
    alphas = []
    for s, change, rho in reversed(pairs):
        alphas.append(rho * inner(s, q))
        q = q - each(alphas[-1], q) * change
    q = each(scale, q) * q
    for (s, change, rho), alpha in zip(pairs, reversed(alphas), strict=True):
        q = q + each(alpha - rho * inner(change, q), q) * s
    return q
