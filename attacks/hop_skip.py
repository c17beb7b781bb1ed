"""HopSkipJump: an attack that needs only the model's decisions."""

import itertools
import math
from typing import Any, Unpack

import numpy as np

from attacks.best import Best
from attacks.black_box import queries_left, query_in_chunks
from attacks.norms import L2, Linf, Norm, NormName, clip, divide, each, named_norm, unit
from attacks.task import Options, Task
from minigrad.arrays import Array
from minigrad.checks import checked_inputs
from minigrad.device import array_module, beside

_BISECTIONS, _STEP_TRIALS, _NOISE_TRIALS = 12, 6, 100
_ROWS_AT_ONCE = 250


def hop_skip_jump(
    model: Any,
    x: Array,
    y: Array,
    queries: int = 5000,
    *,
    norm: NormName = 2,
    starts: Array = None,
    **options: Unpack[Options],
) -> Array:
    """From any point that fools the model, repeat: bisect to the boundary, estimate its normal, and step along it.

    The normal is the mean of random directions, weighted by whether a tiny step along each fools the model.
    The first point is noise, or one of `starts`; a targeted attack usually needs some of the target class.
    Each input costs at most `queries` queries. Round t has 30√t probes where the paper has 100√t, and bisects
    a fixed 12 times; more and rougher rounds get nearer on a small budget.
    (Chen, Jordan and Wainwright 2020, "HopSkipJumpAttack: A Query-Efficient Decision-Based Attack".)
    """
    metric, budget = named_norm(norm, (2, math.inf)), queries_left(queries, options) - 1
    starts = None if starts is None else checked_inputs(starts, options.get("bounds", (0, 1)))
    if starts is not None and starts.shape[1:] != np.shape(x)[1:]:
        raise ValueError(f"expected starts shaped like the inputs, {np.shape(x)[1:]}, got {starts.shape[1:]}")

    def search(task: Task) -> Array:
        best = Best(task)
        task = task[~best.fooled]
        point, found, left = _first_points(task, starts, budget)
        task, point = task[found], point[found]
        for t in itertools.count(1):
            if not len(task):
                break
            if left >= _BISECTIONS:
                point, left = _bisect(task, point, metric), left - _BISECTIONS
            distance = metric.size(point - task.x)
            best.offer(task, point, fooled=np.ones_like(task.rows, dtype=bool), score=-distance.ravel())
            probes = min(int(30 * math.sqrt(t)), left - _STEP_TRIALS - _BISECTIONS)
            if probes < 2:
                break
            direction = metric.steepest(task.usable(_normal(task, point, probes), point))
            point, left = _step(task, point, distance / math.sqrt(t) * direction), left - probes - _STEP_TRIALS
        return best.result()

    return query_in_chunks(search, model, x, y, options)


def _fools(task: Task, point: Array) -> Array:
    # With scores, a clear lead is asked for, so that the result still fools the model in another batch.
    return task.goal.secured(task.logits(point))


def _first_points(task: Task, starts: Array, budget: int) -> tuple[Array, Array, int]:
    """A point for each input, whether it fools the model, and the queries left."""
    point, found = task.x.copy(), np.zeros_like(task.rows, dtype=bool)
    left = budget
    for attempt in range(min(budget, _NOISE_TRIALS + (0 if starts is None else len(starts)))):
        waiting = task[~found]
        if not len(waiting):
            break
        given = starts is not None and attempt < len(starts)
        trial = waiting.clip(beside(starts[attempt], point) if given else _noise(waiting, attempt))
        point[~found], left = trial, left - 1
        found[~found] = _fools(waiting, trial)
    return point, found, left


def _noise(task: Task, attempt: int) -> Array:
    """Within bounds, noise of varying brightness; without, noise around x that keeps growing."""
    draw = beside(task.rng.random(task.x.shape) ** (4.0 ** task.rng.normal() if attempt else 1), task.x)
    reach = (Linf().size(task.x) + 1) * 1.1**attempt
    low = np.where(np.isfinite(task.low), task.low, task.x - reach)
    high = np.where(np.isfinite(task.high), task.high, task.x + reach)
    return low + draw * (high - low)


def _bisect(task: Task, point: Array, norm: Norm) -> Array:
    """Bring a point that fools the model as near to x as it will go by shrinking its perturbation."""
    delta = point - task.x
    near, far = np.zeros_like(norm.size(delta)), norm.size(delta)
    length = far
    for _ in range(_BISECTIONS):
        middle = (near + far) / 2
        shrunk = clip(delta, -middle, middle) if isinstance(norm, Linf) else delta * divide(middle, length)
        trial = task.clip(task.x + shrunk)
        fooled = each(_fools(task, trial), trial)
        near, far, point = np.where(fooled, near, middle), np.where(fooled, middle, far), np.where(fooled, trial, point)
    return point


def _normal(task: Task, point: Array, probes: int) -> Array:
    """Σ (sₖ − s̄)·uₖ for random directions uₖ, with sₖ = ±1 as the probe along uₖ fools the model or not."""
    radius = 0.03 * L2().size(point - task.x)  # well above what the bisection leaves between point and boundary
    signed, plain, signs = np.zeros_like(point), np.zeros_like(point), np.zeros_like(radius)
    at_once = min(probes, max(1, _ROWS_AT_ONCE // len(task)))
    for done in range(0, probes, at_once):
        count = min(at_once, probes - done)
        noise = beside(unit(task.rng.standard_normal((count, *point.shape[1:]), np.float32)), point)
        tried = task.clip(point + radius * noise[:, None])  # (probe, input, ...); all inputs share the draws
        goal = task.goal[np.tile(np.arange(len(task)), count)]
        fooled = goal.secured(task.logits(tried.reshape(-1, *point.shape[1:])))
        s = 2 * fooled.astype(point.dtype).reshape(count, *radius.shape) - 1
        tried -= point
        signed, plain, signs = signed + (s * tried).sum(0), plain + tried.sum(0), signs + s.sum(0)
    return signed - np.where(np.abs(signs) < probes, signs / probes, 0) * plain


def _step(task: Task, point: Array, step: Array) -> Array:
    """The longest of step, step/2, ... that still fools the model; or no step."""
    point, waiting = point.copy(), array_module(point).arange(len(point))
    for halving in range(_STEP_TRIALS):
        part = task[waiting]
        fooled = _fools(part, trial := part.clip(point[waiting] + step[waiting] / 2**halving))
        point[waiting[fooled]], waiting = trial[fooled], waiting[~fooled]
        if not len(waiting):
            break
    return point
