"""Proven lower bounds of the margins z_y − z_j, and the radius within which all are positive."""

from collections.abc import Callable

import numpy as np

from attacks.norms import NormName
from defenses.certificates.crown import Crown
from defenses.certificates.intervals import Box
from defenses.certificates.lipschitz import lipschitz_margins
from defenses.certificates.problem import Problem
from minigrad.arrays import Array
from minigrad.checks import Bounds, number_in
from minigrad.device import array_module, device_of, to_device
from minigrad.inference import Model
from minigrad.threads import chunks, run_all

BOUNDING_METHODS = ("ibp", "crown", "lipschitz")
_MOST_TRIALS = 48


def certified_margins(
    model: Model,
    x: Array,
    y: Array,
    eps: float = 0.1,
    method: str = "crown",
    *,
    norm: NormName = "inf",
    bounds: Bounds = (0, 1),
) -> Array:
    """Lower bounds of z_y − z_j within ε of each input, rounding included: shape (inputs, classes), 0 at j = y."""
    require_method(method)
    eps, problem = number_in("eps", eps), Problem.of(model, x, y, norm, bounds)
    margins = in_parts(lambda part: lower_margins(part, eps, method, only_signs=False), problem)
    return to_device(np.where(np.isposinf(margins), 0, margins), device_of(x))


def certified_radius(
    model: Model,
    x: Array,
    y: Array,
    method: str = "crown",
    *,
    norm: NormName = "inf",
    bounds: Bounds = (0, 1),
    tolerance: float = 1e-3,
) -> Array:
    """For each input, an ε at which `certify` succeeds, within the share `tolerance` of one at which it fails.

    It is 0 for an input that is classified wrongly. The search doubles or halves ε, and then bisects; if no ε
    fails, it ends near 10¹³.
    """
    require_method(method)
    tolerance, problem = number_in("tolerance", tolerance, "(0, 1)"), Problem.of(model, x, y, norm, bounds)
    return to_device(in_parts(lambda part: largest_radius(part, method, tolerance), problem), device_of(x))


def require_method(method: str, among: tuple[str, ...] = BOUNDING_METHODS) -> None:
    if method not in among:
        hint = "; see certify_smoothed" if "smooth" in str(method) else ""
        raise ValueError(f"expected method to be one of {', '.join(map(repr, among))}, got {method!r}{hint}")


def in_parts(work: Callable[[Problem], Array], problem: Problem) -> Array:
    """work(problem), on all cores and in bounded memory."""
    parts = chunks(problem.x, 16 * problem.growth)  # a layer has several tables of float64
    return np.concatenate(run_all(lambda part: work(problem[part]), parts, device_of(problem.x)))


def is_proved(problem: Problem, eps: Array, method: str) -> Array:
    return (lower_margins(problem, eps, method) > 0).all(1)


def lower_margins(problem: Problem, eps: Array, method: str, only_signs: bool = True) -> Array:
    """The bounds, with ∞ at j = y. With `only_signs`, work on an input ends once it is proved, or clearly wrong."""
    xp = array_module(problem.x)
    if not len(problem.x):
        return xp.zeros((0, len(problem.head.weight)))
    eps = problem.region(eps).eps.ravel()
    margins = lipschitz_margins(problem, eps) if method == "lipschitz" else _ibp_margins(problem, eps)
    is_rival = problem.margins.is_label == 0
    if method == "crown":
        is_worth_it = is_rival & _is_right(problem)[:, None] if only_signs else is_rival
        # Neither choice of slopes always wins, so the parallel ones get a turn at what is left.
        for tighten, parallel in ((False, False), (True, False), (True, True)):
            wanted = is_worth_it & (margins <= 0) if only_signs or parallel else is_worth_it
            if len(left := np.flatnonzero(wanted.any(1))):
                found = Crown(problem[left], eps[left], tighten, parallel).margins(wanted[left])
                margins[left] = np.maximum(margins[left], found)
    return np.where(is_rival, margins, np.inf)


def largest_radius(problem: Problem, method: str, tolerance: float) -> Array:
    proved = array_module(problem.x).zeros(len(problem.x))
    failed = np.where(is_proved(problem, 0, method), np.inf, proved)
    for _ in range(_MOST_TRIALS):
        if not len(left := np.flatnonzero(proved < (1 - tolerance) * failed)):
            break
        low, high = proved[left], failed[left]
        trial = np.where(np.isinf(high), np.maximum(2 * low, 1 / 16), (low + high) / 2)
        holds = is_proved(problem[left], trial, method)
        proved[left], failed[left] = np.where(holds, trial, low), np.where(holds, high, trial)
    return proved


def _ibp_margins(problem: Problem, eps: Array) -> Array:
    box = Box.around(problem.region(eps))
    for step in problem.steps:
        box = box.through(step, problem.noise(step, box))
    return box.through(problem.margins, problem.margin_noise(box)).lower


def _is_right(problem: Problem) -> Array:
    z = problem.x
    for step in problem.steps:
        z = step(z)
    return problem.head(z).argmax(1) == problem.y
