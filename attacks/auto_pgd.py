"""APGD: PGD with momentum that chooses its own step size, for each input."""

import functools
import math
from typing import Unpack

import numpy as np

from attacks.best import Best
from attacks.goal import Goal
from attacks.norms import Linf, Norm, NormName, divide, each, named_norm
from attacks.task import Options, PerInput, Task, attack_in_chunks
from attacks.threat import Ball
from minigrad.arrays import Array
from minigrad.checks import number_in, whole_number
from minigrad.inference import Model

LOSSES = {"ce": Goal.log_odds, "dlr": Goal.dlr, "margin": Goal.margin}


def apgd(
    model: Model,
    x: Array,
    y: Array,
    eps: float,
    steps: int = 100,
    *,
    norm: NormName = "inf",
    loss: str = "ce",
    random_start: bool = True,
    restarts: int = 1,
    early_stop: bool = True,
    **options: Unpack[Options],
) -> Array:
    """z = Π(xₜ + η·d),  xₜ₊₁ = Π(xₜ + ¾(z − xₜ) + ¼(xₜ − xₜ₋₁)),  with η = 2ε at first.

    At checkpoints that come ever sooner, an input whose loss has stalled halves η and returns to its best point.
    `loss` is "ce", "dlr" or "margin". With `early_stop`, an input is left alone once it fools the model.
    Under ℓ2, unlike in the paper, d leaves out the features that a bound blocks.
    (Croce and Hein 2020, "Reliable Evaluation of Adversarial Robustness with an Ensemble of Diverse
    Parameter-free Attacks".)
    """
    eps, steps, metric = number_in("eps", eps), whole_number("steps", steps), named_norm(norm, (math.inf, 2))
    restarts = whole_number("restarts", restarts)
    if loss not in LOSSES:
        raise ValueError(f"expected loss to be one of {', '.join(LOSSES)}, got {loss!r}")

    def search(task: Task) -> Array:
        best = Best(task)
        for restart in range(restarts):
            standing = task[~best.fooled] if restart or early_stop else task
            if len(standing):
                _climb(standing, best, eps, metric, steps, loss, random_start or restart > 0, early_stop)
        return best.result()

    return attack_in_chunks(search, model, x, y, options)


def _checkpoints(steps: int) -> dict[int, int]:
    """The steps at which to check, each with the number of steps since the last."""
    at, gap, found = 0, max(int(0.22 * steps), 1), {}
    while (at := at + gap) < steps:
        found[at] = gap
        gap = max(gap - max(int(0.03 * steps), 1), int(0.06 * steps), 1)
    return found


def _climb(
    task: Task, best: Best, eps: float, norm: Norm, steps: int, loss: str, random_start: bool, early_stop: bool
) -> None:
    ball, checkpoints = Ball(task, eps, norm), _checkpoints(steps)
    noise = norm.sample(task.x, task.rng) * random_start
    point = ball.project(task.x + eps * divide(noise, norm.size(noise)))
    zeros = np.zeros_like(point.reshape(len(point), -1)[:, 0])
    run = PerInput(point=point, previous=point, size=zeros + 2 * eps, rises=zeros, halved=zeros == 0)
    run.loss = run.top = run.checked_top = zeros - np.inf
    run.top_point, run.top_direction = point.copy(), np.zeros_like(point)
    for t in range(steps + 1):
        logits, value, gradient = task.gradient(run.point, functools.partial(LOSSES[loss], task.goal))
        best.offer(task, run.point, task.goal.reached(logits), value)
        run.direction = norm.steepest(gradient if isinstance(norm, Linf) else task.usable(gradient, run.point))
        run.rises, higher = run.rises + (value > run.loss) * (t > 0), value > run.top
        run.loss, run.top = value, np.maximum(run.top, value)
        run.top_point[higher], run.top_direction[higher] = run.point[higher], run.direction[higher]
        if t in checkpoints:
            stalled = (run.rises <= 0.75 * checkpoints[t]) | (~run.halved & (run.top <= run.checked_top))
            run.size, run.halved = np.where(stalled, run.size / 2, run.size), stalled
            run.checked_top, run.rises = run.top, np.zeros_like(run.rises)
            run.point = np.where(each(stalled, point), run.top_point, run.point)
            run.direction[stalled] = run.top_direction[stalled]
        if early_stop and (done := task.goal.secured(logits)).any():
            task, ball, run = task[~done], ball[~done], run[~done]
            if not len(task):
                return
        ahead = ball.project(run.point + each(run.size, point) * run.direction)
        if t:
            ahead = ball.project(0.75 * ahead + 0.5 * run.point - 0.25 * run.previous)  # the formula, collected
        run.point, run.previous = ahead, run.point
