"""Attacks that follow the gradient within a fixed budget: FGSM and PGD."""

from collections.abc import Callable

import numpy as np

from attacks.batches import attack_in_chunks
from attacks.best import Best
from attacks.goal import Goal
from attacks.norms import named_norm
from attacks.threat import Ball
from minigrad import vjp
from minigrad.arrays import Array, Seed
from minigrad.checks import Bounds, number_in, require_finite, whole_number
from minigrad.inference import Model


def fgsm(
    model: Model,
    x: Array,
    y: Array,
    eps: float,
    *,
    norm: str | float = "inf",
    target: Array = None,
    random_start: bool = False,
    restarts: int = 1,
    bounds: Bounds = (0, 1),
    rng: Seed = None,
) -> Array:
    """The fast gradient sign method: x' = x + ε·sign(∇ₓL), or ε·∇ₓL/‖∇ₓL‖₂ under ℓ2. It is one step of `pgd`.

    (Goodfellow, Shlens and Szegedy 2015, "Explaining and Harnessing Adversarial Examples".)
    """
    return pgd(
        model,
        x,
        y,
        eps,
        steps=1,
        step_size=eps,
        norm=norm,
        target=target,
        random_start=random_start,
        restarts=restarts,
        bounds=bounds,
        rng=rng,
    )


def pgd(
    model: Model,
    x: Array,
    y: Array,
    eps: float,
    steps: int = 40,
    step_size: float | None = None,
    *,
    norm: str | float = "inf",
    target: Array = None,
    random_start: bool = True,
    restarts: int = 1,
    keep_best: bool = True,
    bounds: Bounds = (0, 1),
    rng: Seed = None,
) -> Array:
    """Projected gradient descent: x' ← Π(x' + step_size · steepest(∇L(x'))), with Π onto ball and bounds.

    (Madry et al. 2018, "Towards Deep Learning Models Resistant to Adversarial Attacks".)

    y holds the true labels, and `target` the classes to reach, if any. `step_size` is 2.5·ε/steps unless
    given. Each input gets the best point of all steps and `restarts` runs: one that fools the model if
    there is any, and among those the one of highest loss. Without `keep_best`, it gets the last point of
    a single run, which is cheaper, and is what training uses.
    """
    eps, steps, restarts = (
        number_in("eps", eps),
        whole_number("steps", steps),
        whole_number("restarts", restarts),
    )
    step = (
        2.5 * eps / steps if step_size is None else number_in("step_size", step_size, "(0, inf)" if eps else "[0, inf)")
    )
    measure = named_norm(norm)
    if restarts > 1 and not (random_start and keep_best):
        raise ValueError(f"expected random_start and keep_best with restarts={restarts}, got one of them off")

    def run(model: Model, x: Array, goal: Goal, rng: np.random.Generator, best: Best | None = None) -> Array:
        ball = Ball(x, eps, measure, bounds)
        point = ball.sample(rng) if random_start else x
        for t in range(steps):
            logits, loss, gradient = loss_gradient(model, point, goal.log_odds)
            if best and (t or random_start):
                best.offer(point, goal.reached(logits), loss)
            point = ball.project(point + step * measure.steepest(gradient))
        require_finite(point, "gradients from the model")  # a NaN stays one, so one look at the end is enough
        return point

    def best_of_runs(model: Model, x: Array, goal: Goal, rng: np.random.Generator) -> Array:
        best = Best.starting_at(x, fooled=goal.reached(model(x)))
        for restart in range(restarts):
            inputs = np.flatnonzero(~best.fooled) if restart else slice(None)
            remaining, their_goal = best[inputs], goal[inputs]
            if not len(remaining.points):
                break
            last = run(model, x[inputs], their_goal, rng, remaining)
            logits = model(last)
            require_finite(logits, "logits from the model")
            remaining.offer(last, their_goal.reached(logits), their_goal.log_odds(logits))
            best[inputs] = remaining
        return best.points

    return attack_in_chunks(best_of_runs if keep_best else run, model, x, y, target, bounds, rng)


def loss_gradient(model: Model, x: Array, loss: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
    """The logits, each input's loss, and the gradient of that loss with respect to that input."""
    logits, through_model = vjp(model, x)
    losses, through_loss = vjp(loss, logits)
    return logits, losses, through_model(through_loss(np.ones_like(losses)))
