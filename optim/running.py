"""Run an optimizer on a plain function of arrays."""

import collections
from collections.abc import Callable, Iterator

import numpy as np

from minigrad import grad
from minigrad.arrays import Array, Tree, map_tree
from minigrad.checks import require_finite, whole_number
from optim.optimizer import Optimizer
from optim.state import State


def iterate(optimizer: Optimizer, gradient: Callable[[Tree], Tree], start: Tree, steps: int) -> Iterator[State]:
    """The state at the start, and after each of the steps."""
    state = optimizer.init(start)
    yield state
    for _ in range(whole_number("steps", steps, at_least=0)):
        state = optimizer.step(state, gradient)
        yield state


def trajectory(optimizer: Optimizer, gradient: Callable[[Tree], Tree], start: Tree, steps: int) -> Tree:
    """The steps + 1 points visited, laid out like `start` with time as a new first axis."""
    points = [state.weights for state in iterate(optimizer, gradient, start, steps)]
    return map_tree(lambda *arrays: np.stack(arrays), *points)


def final_solution(optimizer: Optimizer, gradient: Callable[[Tree], Tree], start: Tree, steps: int) -> Tree:
    """The optimizer's solution after this many steps, with no earlier state kept in memory."""
    with np.errstate(over="ignore", invalid="ignore"):
        (last,) = collections.deque(iterate(optimizer, gradient, start, steps), maxlen=1)
    require_finite(last.vector, "weights (is the learning rate too high?)")
    return optimizer.solution(last)


def minimize(optimizer: Optimizer, f: Callable[[Tree], Array], start: Tree, steps: int) -> Tree:
    """The optimizer's solution after this many steps along the gradient of f."""
    optimizer.require_steps(steps)
    return final_solution(optimizer, grad(f), start, steps)
