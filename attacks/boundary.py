"""Attacks that find a near point of the decision boundary by treating it as flat: DeepFool and FMN."""

import functools
import math
from typing import Unpack

import numpy as np

import optim
from attacks.best import Nearest
from attacks.goal import class_mask, difference, rounding_of
from attacks.norms import Norm, NormName, divide, each, named_norm, unit
from attacks.task import Options, Task, attack_in_chunks
from minigrad.arrays import Array
from minigrad.checks import number_in, whole_number
from minigrad.inference import Model


def deepfool(
    model: Model,
    x: Array,
    y: Array,
    *,
    norm: NormName = 2,
    steps: int = 50,
    overshoot: float = 0.02,
    candidates: int = 10,
    **options: Unpack[Options],
) -> Array:
    """Step onto the nearest of the linearised boundaries Δₗ + ⟨ωₗ, r⟩ = 0, which is |Δₗ| / ‖ωₗ‖_q away.

    Here Δₗ = zₗ − z_y and ωₗ = ∇Δₗ, for the `candidates` most likely classes. The sum of the steps is
    stretched by 1 + `overshoot`, since the boundary itself is only a tie.
    (Moosavi-Dezfooli, Fawzi and Frossard 2016, "DeepFool".)
    """
    metric, overshoot = named_norm(norm, (2, math.inf)), number_in("overshoot", overshoot)
    steps, candidates = whole_number("steps", steps), whole_number("candidates", candidates, at_least=2)

    def search(task: Task) -> Array:
        nearest = Nearest(task, metric)
        rivals = task.goal.rivals(nearest.clean_logits)[:, : candidates - 1]
        task = task[~nearest.fooled]
        total, point = np.zeros_like(task.x), task.x
        for _ in range(steps):
            if not len(task):
                break
            total = total + _to_nearest_plane(task, point, rivals[task.rows], metric)
            point = task.clip(task.x + (1 + overshoot) * total)
            standing = ~nearest.consider(task, point, task.logits(point))
            task, total, point = task[standing], total[standing], point[standing]
        return nearest.result()

    return attack_in_chunks(search, model, x, y, options)


def _to_nearest_plane(task: Task, point: Array, rivals: Array, norm: Norm) -> Array:
    logits, of_loss = task.linearize(point)
    marked = task.goal.marked(logits)
    leads = [functools.partial(difference, plus=class_mask(rival, logits), minus=marked) for rival in rivals.T]
    shortest, normal = np.full_like(norm.size(point), np.inf), np.zeros_like(point)
    for lead in [task.goal.margin] if task.goal.targeted else leads:
        gap, gradient = of_loss(lead)
        slope = norm.dual_size(gradient)
        distance = divide(each(2 * rounding_of(logits) - gap, point), slope)
        nearer = (distance < shortest) & (slope > 0) | np.isnan(distance)
        shortest, normal = np.where(nearer, distance, shortest), np.where(nearer, gradient, normal)
    return np.where(np.isinf(shortest), 0, shortest) * norm.steepest(normal)


def fmn(
    model: Model,
    x: Array,
    y: Array,
    *,
    norm: NormName = 2,
    steps: int = 100,
    step_size: float | None = None,
    **options: Unpack[Options],
) -> Array:
    """The fast minimum-norm attack: climb the margin within a ball whose radius ε follows the boundary.

    ε shrinks by the share γ after a success and grows by it after a failure. Until the first success, it is
    the distance to the linearised boundary. γ and the step, an ℓ2 length, fall along a cosine. The first
    step is a feature's range, and ten times that under ℓ∞.
    (Pintor, Roli, Brendel and Biggio 2021, "Fast Minimum-norm Adversarial Attacks through Adaptive Norm Constraints".)
    """
    metric, steps = named_norm(norm, (2, math.inf, 1)), whole_number("steps", steps)
    step_size = None if step_size is None else number_in("step_size", step_size, "(0, inf)")
    gamma, decay = optim.cosine(0.05, steps, 0.001), optim.cosine(1, steps, 0.01)

    def search(task: Task) -> Array:
        nearest = Nearest(task, metric)
        task = task[~nearest.fooled]
        if not len(task):
            return nearest.result()
        point, low, high = task.x, task.low - task.x, task.high - task.x
        first_step = step_size or task.typical_length() * (10 if metric.p == math.inf else 1)
        eps = np.zeros_like(metric.size(point))
        for t in range(steps):
            logits, margin, gradient = task.gradient(point, task.goal.margin)
            fooled, delta = each(nearest.consider(task, point, logits), point), point - task.x
            gradient = task.usable(gradient, point)
            to_boundary = divide(each(2 * rounding_of(logits) - margin, point), metric.dual_size(gradient))
            ever_fooled, least = (each(a[task.rows], point) for a in (nearest.fooled, -nearest.score))
            growing = (1 + gamma(t)) * np.where(ever_fooled, eps, np.maximum(metric.size(delta) + to_boundary, eps))
            eps = np.where(fooled, np.minimum(eps * (1 - gamma(t)), least), growing)
            point = task.clip(task.x + metric.shrink(delta + first_step * decay(t) * unit(gradient), eps, low, high))
        nearest.consider(task, point, task.logits(point))
        return nearest.result()

    return attack_in_chunks(search, model, x, y, options)
