"""Attacks that follow the gradient within a fixed budget: FGM, FGSM, BIM and PGD."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

from attacks.best import Best
from attacks.norms import Norm, NormName, each, flat, named_norm
from attacks.task import Options, Task, attack_in_chunks
from attacks.threat import Ball
from minigrad import sigmoid
from minigrad.arrays import Array
from minigrad.checks import number_in, require_finite, whole_number
from minigrad.inference import Model


def fgm(
    model: Model,
    x: Array,
    y: Array,
    eps: float,
    *,
    norm: NormName = 2,
    random_start: bool = False,
    restarts: int = 1,
    **options: Unpack[Options],
) -> Array:
    """The fast gradient method: x' = x + ε·d, where d maximises ⟨∇ₓL, d⟩ over ‖d‖ₚ ≤ 1, for any p ≥ 1.

    That is the best perturbation for a loss that is linear in x.
    (Goodfellow, Shlens and Szegedy 2015, "Explaining and Harnessing Adversarial Examples".)
    """
    eps, metric = number_in("eps", eps), named_norm(norm)
    ascent = _Ascent(eps, metric, 1, lambda loss, g: eps * metric.steepest(g), random_start, restarts)

    def from_x(task: Task) -> Array:
        logits, loss, gradient = task.gradient(task.x, task.goal.log_odds)
        _warn_if_flat(gradient)
        point = Ball(task, eps, metric).project(task.x + ascent.step(loss, gradient))
        if len(wrong := task[task.goal.reached(logits)]):  # a step must not cure an answer that is wrong already
            cured = wrong.rows[~wrong.goal.reached(wrong.logits(point[wrong.rows]))]
            point[cured] = task.x[cured]
        return point

    return attack_in_chunks(ascent.best_point if random_start else from_x, model, x, y, options)


def fgsm(model: Model, x: Array, y: Array, eps: float, *, norm: NormName = "inf", **settings: Any) -> Array:
    """The fast gradient sign method, x' = x + ε·sign(∇ₓL): `fgm` under ℓ∞."""
    return fgm(model, x, y, eps, norm=norm, **settings)


def pgd(
    model: Model,
    x: Array,
    y: Array,
    eps: float,
    steps: int = 40,
    step_size: float | None = None,
    *,
    norm: NormName = "inf",
    random_start: bool = True,
    start: Array = None,
    restarts: int = 1,
    raw_gradient: bool = False,
    keep_best: bool = True,
    **options: Unpack[Options],
) -> Array:
    """Projected gradient descent: x' ← Π(x' + step_size·d), with Π onto the ball and the bounds.

    d is sign(∇L) under ℓ∞, and ∇L/‖∇L‖₂ under ℓ2 and ℓ1. With `raw_gradient` it is cross-entropy's ∇L itself,
    as in Yu's lecture, and so stalls where the model is confident. `step_size` is 2.5·ε/steps unless given,
    and four times that under ℓ1, where the projection takes most of a step back.

    A `start`, projected likewise, takes the place of the random one.
    Each input gets the best point of all steps and `restarts` runs. Without `keep_best`, it gets the last
    point of a single run, which is cheaper, and is what training uses.
    (Madry et al. 2018, "Towards Deep Learning Models Resistant to Adversarial Attacks".)
    """
    eps, steps, metric = number_in("eps", eps), whole_number("steps", steps), named_norm(norm, (math.inf, 2, 1))
    if step_size is None:
        size = metric.stride * 2.5 * eps / steps
    else:
        size = number_in("step_size", step_size, "(0, inf)" if eps else "[0, inf)")
    if restarts != 1 and not keep_best:
        raise ValueError(f"expected keep_best with restarts={restarts}, got keep_best=False")
    sign = 1 if options.get("target") is None else -1

    def step(log_odds: Array, gradient: Array) -> Array:
        # Cross-entropy is log(1 + exp(±log-odds)), so its gradient is this one times a sigmoid.
        return size * (each(sigmoid(sign * log_odds), gradient) * gradient if raw_gradient else metric.ascent(gradient))

    search = _Ascent(eps, metric, steps, step, random_start and start is None, restarts)
    return attack_in_chunks(search.best_point if keep_best else search.last_point, model, x, y, options, start=start)


def bim(
    model: Model, x: Array, y: Array, eps: float, steps: int = 40, step_size: float | None = None, **settings: Any
) -> Array:
    """The basic iterative method: `pgd` from x itself. With target="least-likely", it is the least-likely class method.

    (Kurakin, Goodfellow and Bengio 2017, "Adversarial Examples in the Physical World".)
    """
    return pgd(model, x, y, eps, steps, step_size, random_start=False, **settings)


def _warn_if_flat(gradient: Array) -> None:
    if (flat(gradient) == 0).all(1).mean() > 0.5:
        message = "most inputs have a zero gradient, so this attack says nothing about robustness; use attacks.evaluate"
        warnings.warn(message, stacklevel=1)


@dataclass
class _Ascent:
    """The loop that these attacks share. `step` maps the loss and its gradient to the change of the point."""

    eps: float
    norm: Norm
    steps: int
    step: Callable[[Array, Array], Array]
    random_start: bool
    restarts: int

    def __post_init__(self) -> None:
        if whole_number("restarts", self.restarts) > 1 and not self.random_start:
            raise ValueError(
                f"expected random starts and no `start` with restarts={self.restarts}; all runs would be alike"
            )

    def last_point(self, task: Task, best: Best | None = None) -> Array:
        ball = Ball(task, self.eps, self.norm)
        if self.random_start:
            point = ball.sample(task.rng)
        else:
            point = task.x if task.start is None else ball.project(task.start)
        for t in range(self.steps):
            logits, loss, gradient = task.gradient(point, task.goal.log_odds)
            if not t:
                first_gradient = gradient
            if best and point is not task.x:
                best.offer(task, point, task.goal.reached(logits), loss)
            point = ball.project(point + self.step(loss, ball.usable(task, gradient, point)))
        if best:
            _warn_if_flat(first_gradient)  # only now, because a GPU has to be waited for
        return point

    def best_point(self, task: Task) -> Array:
        best = Best(task)
        for restart in range(self.restarts):
            standing = task[~best.fooled] if restart else task
            if len(standing):
                last = self.last_point(standing, best)
                require_finite(last, "gradients from the model")
                logits = standing.logits(last)
                best.offer(standing, last, standing.goal.reached(logits), standing.goal.log_odds(logits))
        return best.result()
