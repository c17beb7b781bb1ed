"""The attacks of Carlini and Wagner 2017, "Towards Evaluating the Robustness of Neural Networks"."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Unpack

import numpy as np

import optim
from attacks.best import Nearest
from attacks.constant_search import search_weight
from attacks.norms import Linf, NormName, clip, divide, each, flat, named_norm
from attacks.task import Options, PerInput, Task, attack_in_chunks
from minigrad.arrays import Array
from minigrad.checks import number_in, whole_number
from minigrad.inference import Model


def carlini_wagner(
    model: Model,
    x: Array,
    y: Array,
    *,
    norm: NormName = 2,
    confidence: float = 0.0,
    c: float | None = None,
    search_steps: int | None = None,
    steps: int = 100,
    lr: float = 0.1,
    **options: Unpack[Options],
) -> Array:
    """Minimise distance(δ) + c·max(confidence − margin(x + δ), 0) with Adam, for `search_steps` rounds.

    ℓ2 (8 rounds): the distance is ‖δ‖₂², and the rounds search for the least c that succeeds.
    ℓ∞ (24 rounds): it is Σ max(|δᵢ| − τ, 0). A success lowers τ, and a failure raises c.
    ℓ0 (24 rounds): it is ‖δ‖₂². After each success, the features that helped least are fixed at x.
    The rate falls from `lr` along a cosine in each round. c starts at 1 for inputs in [0, 1], and follows
    the scale of others.
    """
    metric = named_norm(norm, (2, math.inf, 0))
    rounds = whole_number("search_steps", (8 if metric.p == 2 else 24) if search_steps is None else search_steps)
    confidence, c = number_in("confidence", confidence), None if c is None else number_in("c", c, "(0, inf)")
    adam = optim.Adam(optim.cosine(number_in("lr", lr, "(0, inf)"), whole_number("steps", steps)))
    run_rounds = {2: _under_l2, math.inf: _under_linf, 0: _under_l0}[metric.p]

    def search(task: Task) -> Array:
        nearest = Nearest(task, metric, confidence)
        standing = task[~nearest.fooled]
        if len(standing):
            length = standing.typical_length(confidence)
            scale = length.ravel() ** (1 if metric.p == math.inf else 2)
            weight = scale if c is None else np.full_like(scale, c)
            run_rounds(standing, _Descent(nearest, adam, steps, length), weight, rounds)
        return nearest.result()

    return attack_in_chunks(search, model, x, y, options)


class TanhSpace:
    """x = middle + half·tanh(w), so that any w gives a valid input. A feature without two bounds is w·length/2."""

    def __init__(self, low: Array, high: Array, length: Array = 1) -> None:
        self.length = length / 2  # as the half range is for a bounded feature
        self.low, self.high, self.bounded = low, high, np.isfinite(low) & np.isfinite(high)
        low, high = np.where(self.bounded, low, 0), np.where(self.bounded, high, 0)
        self.middle, self.half, self.all_bounded = (low + high) / 2, (high - low) / 2, bool(self.bounded.all())

    def encode(self, x: Array) -> Array:
        # A feature at its bound would need an infinite w, so it starts just inside.
        return np.where(self.bounded, np.arctanh(divide(x - self.middle, self.half).clip(-0.99, 0.99)), x / self.length)

    def decode(self, w: Array) -> tuple[Array, Array]:
        """x, and its derivative with respect to w."""
        tanh = np.tanh(w)
        offset = self.half * tanh
        x, slope = self.middle + offset, self.half - offset * tanh
        if not self.all_bounded:
            x, slope = np.where(self.bounded, x, self.length * w), np.where(self.bounded, slope, self.length)
        return clip(x, self.low, self.high), slope


@dataclass
class _Descent:
    """One round: Adam in tanh space. Each point on the way is offered to `nearest`."""

    nearest: Nearest
    adam: optim.Adam
    steps: int
    length: Array

    def __call__(self, task: Task, start: Array, c: Array, distance_gradient: Callable[[Array], Array]) -> PerInput:
        """The last point to succeed (or else the very last), its margin's gradient, and whether it succeeded."""
        space = TanhSpace(task.low, task.high, self.length)
        state = self.adam.init(space.encode(start))
        found = PerInput(point=start.copy(), gradient=np.zeros_like(start), success=np.zeros_like(c, dtype=bool))

        def gradient_at(w: Array) -> Array:
            point, slope = space.decode(w)
            logits, _, gradient = task.gradient(point, task.goal.margin)
            fooled = self.nearest.consider(task, point, logits, failures_too=state.steps == self.steps - 1)
            # A round that starts from a success must still have one late in its run, to show that c is enough.
            counts = fooled & (2 * state.steps >= self.steps - 1)
            fresh, found.success = counts | ~found.success, found.success | counts
            found.point[fresh], found.gradient[fresh] = point[fresh], gradient[fresh]
            return (distance_gradient(point - task.x) - each(c * ~fooled, w) * gradient) * slope

        for _ in range(self.steps):
            state = self.adam.step(state, gradient_at)
        return found


def _under_l2(task: Task, descend: _Descent, c: Array, rounds: int) -> None:
    """Each round goes on from the nearest success so far, which short rounds need. The paper starts anew."""

    def succeeds(weight: Array) -> Array:
        start = np.where(each(descend.nearest.fooled[task.rows], task.x), descend.nearest.points[task.rows], task.x)
        return descend(task, start, weight, lambda delta: 2 * delta).success

    search_weight(succeeds, c, rounds)


def _under_linf(task: Task, descend: _Descent, c: Array, rounds: int) -> None:
    """The paper lowers τ by a tenth in each round. Lowering it faster at first, and slower later, takes fewer."""
    point, tau, c = task.x, np.full_like(Linf().size(task.x), np.inf), c / 10
    for round_ in range(rounds):
        found = descend(task, point, c, functools.partial(_excess_gradient, tau=tau))
        point, least = found.point, each(-descend.nearest.score[task.rows], tau)
        tau = np.where(each(descend.nearest.fooled[task.rows], tau), (1 - 0.4 * 0.85**round_) * least, tau)
        c = np.where(found.success, c, 2 * c)


def _excess_gradient(delta: Array, tau: Array) -> Array:
    return np.sign(delta) * (np.abs(delta) > tau)


def _under_l0(task: Task, descend: _Descent, c: Array, rounds: int) -> None:
    """The paper fixes a few features in each round. Fixing a share, halved after a failure, takes far fewer."""
    point, gradient = task.x, np.zeros_like(task.x)
    free = trial = np.ones_like(task.x, dtype=bool)
    share = np.full_like(c, 0.5)
    for _ in range(rounds):
        found = descend(task.only(trial), np.where(trial, point, task.x), c, lambda delta: 2 * delta)
        success = each(found.success, point)
        free, point = np.where(success, trial, free), np.where(success, found.point, point)
        gradient = np.where(success, found.gradient, gradient)
        share = np.where(found.success | (c < 100 * descend.length.ravel() ** 2), share, share / 2)
        c = np.where(found.success, c, np.minimum(10 * c, 1e25))
        help_given = flat(np.where(free, np.abs(gradient * (point - task.x)), np.inf))
        rank = np.argsort(np.argsort(help_given, 1), 1)
        to_fix = np.ceil(share * flat(free).sum(1)) * descend.nearest.fooled[task.rows]
        trial = free & (rank >= to_fix[:, None]).reshape(free.shape)
