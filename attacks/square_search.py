"""The Square attack: random search that needs scores, but no gradients."""

import bisect
import functools
import math
from typing import Any, Unpack

import numpy as np

from attacks.best import Best
from attacks.black_box import queries_left, query_in_chunks
from attacks.norms import L2, Linf, NormName, divide, each, inner, named_norm
from attacks.task import Options, Task
from attacks.threat import Ball
from minigrad.arrays import Array
from minigrad.checks import number_in
from minigrad.device import beside

_HALVINGS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)  # shares of the budget at which the area halves
Window = tuple[slice, slice, slice, slice]


def square(
    model: Any,
    x: Array,
    y: Array,
    eps: float,
    queries: int = 5000,
    *,
    norm: NormName = "inf",
    first_area: float = 0.8,
    start: Array = None,
    **options: Unpack[Options],
) -> Array:
    """Redraw the perturbation in a random square, and keep the change if the margin rises.

    The squares cover the share `first_area` of the image at first, and shrink. For vectors they are runs of
    features. The search begins at a random pattern, or at `start`, such as another attack's result.
    Each input is sent to the model at most `queries` times, and no more once it fools the model.
    (Andriushchenko, Croce, Flammarion and Hein 2020, "Square Attack".)
    """
    eps, metric = number_in("eps", eps), named_norm(norm, (math.inf, 2))
    trials, first_area = queries_left(queries, options) - 1, number_in("first_area", first_area, "(0, 1]")
    pattern, propose = (_stripes, _flip_square) if isinstance(metric, Linf) else (_bumps, _move_mass)

    def search(task: Task) -> Array:
        best = Best(task)
        task = task[~best.fooled]
        ball, point, top = Ball(task, eps, metric), task.x.copy(), best.score[task.rows]
        for t in range(trials):
            if not len(task):
                break
            area = first_area / 2 ** bisect.bisect_left(_HALVINGS, t / trials)
            if t:
                trial = propose(point, ball, area, task.rng)
            else:
                trial = pattern(ball, task.rng) if task.start is None else ball.project(task.start)
            logits = task.logits(trial)
            margin = task.goal.margin(logits)
            accepted = margin >= top  # a tie is accepted too, so that the search can cross a plateau
            point[accepted], top = trial[accepted], np.maximum(margin, top)
            if t == trials - 1 or (margin >= 0).any():
                best.offer(task, point, np.where(accepted, task.goal.reached(logits), top > 0), top)
                standing = ~task.goal.secured(logits)
                task, ball, point, top = task[standing], ball[standing], point[standing], top[standing]
        return best.result()

    return query_in_chunks(search, model, x, y, options, start)


def _as_images(x: Array) -> Array:
    """A view of shape (inputs, channels, height, width). A vector is an image of one row."""
    return x.reshape(len(x), -1, x.shape[-2] if x.ndim > 2 else 1, x.shape[-1])


def _sides(images: Array, area: float, least: int = 1) -> tuple[int, int]:
    height, width = images.shape[2:]
    rows = min(max(round(math.sqrt(area * height * width)), least), height)
    return rows, min(max(round(area * height * width / rows) if rows == height else rows, least), width)


def _window(images: Array, sides: tuple[int, int], rng: np.random.Generator) -> Window:
    top, left = (int(rng.integers(length - side + 1)) for length, side in zip(images.shape[2:], sides, strict=True))
    return slice(None), slice(None), slice(top, top + sides[0]), slice(left, left + sides[1])


def _signs(images: Array, rng: np.random.Generator, columns: int = 1) -> Array:
    return beside(2 * rng.integers(2, size=(*images.shape[:2], 1, columns)) - 1, images)


def _stripes(ball: Ball, rng: np.random.Generator) -> Array:
    low, high = _as_images(ball.low), _as_images(ball.high)
    stripes: Array = np.where(_signs(low, rng, columns=low.shape[3]) > 0, high, low)
    return stripes.reshape(ball.centre.shape)


def _flip_square(point: Array, ball: Ball, area: float, rng: np.random.Generator) -> Array:
    """Under ℓ∞: move one square to a corner of the ball, up or down in each channel."""
    trial = _as_images(point.copy())
    window = _window(trial, _sides(trial, area), rng)
    low, high, up = _as_images(ball.low)[window], _as_images(ball.high)[window], _signs(trial, rng) > 0
    up ^= (np.where(up, high, low) == trial[window]).all((1, 2, 3), keepdims=True)  # never ask the same twice
    trial[window] = np.where(up, high, low)
    return trial.reshape(point.shape)


@functools.lru_cache(maxsize=256)
def _bump(height: int, width: int) -> np.ndarray:
    """A peak beside a trough, of unit length, each falling off from its centre."""

    def peak(rows: int) -> np.ndarray:
        ring = np.maximum(np.abs(np.arange(rows) - rows // 2)[:, None], np.abs(np.arange(width) - width // 2))
        levels = np.cumsum(1 / np.arange(ring.max(initial=0) + 1, 0, -1) ** 2)[::-1]
        return levels[ring] / np.linalg.norm(levels[ring]).clip(1e-30)

    both = np.vstack([peak(height // 2), -peak(height - height // 2)])
    return both / np.linalg.norm(both)


def _random_bump(images: Array, sides: tuple[int, int], rng: np.random.Generator) -> Array:
    return beside(_bump(*sides) if rng.random() < 0.5 else _bump(*sides[::-1]).T, images) * _signs(images, rng)


def _on_sphere(delta: Array, ball: Ball) -> Array:
    delta = delta.reshape(ball.centre.shape)
    return ball.at(delta * divide(ball.radius, L2().size(delta)))


def _bumps(ball: Ball, rng: np.random.Generator) -> Array:
    delta = _as_images(np.zeros_like(ball.centre))
    (height, width), (rows, columns) = delta.shape[2:], (max(1, length // 5) for length in delta.shape[2:])
    for top in range(height % rows // 2, height - rows + 1, rows):
        for left in range(width % columns // 2, width - columns + 1, columns):
            delta[:, :, top : top + rows, left : left + columns] = _random_bump(delta, (rows, columns), rng)
    return _on_sphere(delta, ball)


def _move_mass(point: Array, ball: Ball, area: float, rng: np.random.Generator) -> Array:
    """Under ℓ2: empty one square, and spend what it held, and what clipping left unspent, on a bump in another."""

    def mass(part: Array) -> Array:
        return np.square(part).sum((2, 3), keepdims=True)

    delta = _as_images(point - ball.centre)
    rows, columns = _sides(delta, area, least=3 if delta.shape[2] > 1 else 1)
    sides = min(rows | 1, delta.shape[2]), min(columns | 1, delta.shape[3])  # odd, so that the bump has a centre
    gaining, losing = _window(delta, sides, rng), _window(delta, sides, rng)
    shape = _random_bump(delta, sides, rng) + divide(delta[gaining], np.sqrt(mass(delta[gaining])))
    unspent = each(ball.radius.ravel() ** 2 - inner(delta, delta), delta).clip(0, np.inf) / delta.shape[1]
    for window in (gaining, losing):
        unspent = unspent + mass(delta[window])
        delta[window] = 0
    delta[gaining] = shape * np.sqrt(divide(unspent, mass(shape)))
    return _on_sphere(delta, ball)
