"""Learning rates that change. A schedule is any function from the number of steps taken to a rate."""

import math
from collections.abc import Callable, Sequence

from minigrad.checks import number_in, whole_number

Schedule = Callable[[float], float]
Rate = float | Schedule


def cosine(start: float, steps: float, end: float = 0.0) -> Schedule:
    """end + (start − end)·(1 + cos(π·t/steps))/2, and `end` from then on.

    (Loshchilov and Hutter 2017, "SGDR: Stochastic Gradient Descent with Warm Restarts".)
    """
    start, end, steps = number_in("start", start), number_in("end", end), number_in("steps", steps, "(0, inf)")
    return lambda t: end + (start - end) * (1 + math.cos(math.pi * min(t / steps, 1))) / 2


def one_cycle(peak: float, steps: int, rise: float = 0.3) -> Schedule:
    """Up from peak/25 during the share `rise` of the steps, then down to nearly 0, both along a cosine.

    (Smith and Topin 2019, "Super-Convergence". The constants are those of PyTorch's OneCycleLR.)
    """
    peak, steps = number_in("peak", peak), whole_number("steps", steps)
    top = max(number_in("rise", rise, "(0, 1)") * steps - 1, 0.5)
    up, down = cosine(peak / 25, top, peak), cosine(peak, max(steps - 1 - top, 0.5), peak / 25e4)
    return lambda t: up(t) if t <= top else down(t - top)


def step_decay(start: float, milestones: Sequence[int], factor: float = 0.1) -> Schedule:
    """`start`, multiplied by `factor` at each of the steps in `milestones`."""
    start, factor = number_in("start", start), number_in("factor", factor)
    milestones = [whole_number("a milestone", milestone) for milestone in milestones]
    return lambda t: start * factor ** sum(t >= milestone for milestone in milestones)
