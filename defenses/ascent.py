"""PGD on a loss of the caller's choice, for the defenses whose attacker wants more than a wrong class."""

from collections.abc import Callable

from attacks.task import Task
from attacks.threat import Ball
from minigrad.arrays import Array


def ascend(task: Task, ball: Ball, point: Array, loss: Callable[[Array], Array], size: float) -> tuple[Array, ...]:
    """One step x' ← Π(x' + size·d) up `loss` of the logits: the next point, and the logits and loss before it."""
    logits, values, gradient = task.gradient(point, loss)
    direction = ball.norm.ascent(ball.usable(task, gradient, point))
    return ball.project(point + size * direction), logits, values
