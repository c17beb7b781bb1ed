"""The distance to the nearest adversarial example under ℓ∞, exactly. It is NP-hard, so keep the network small.

(Carlini, Katz, Barrett and Dill 2017, "Provably Minimally-Distorted Adversarial Examples", which used Reluplex.)
"""

import copy
import math
import time
from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult

from attacks import fmn
from attacks.norms import Linf
from defenses.certificates.crown import Crown
from defenses.certificates.margins import in_parts, largest_radius
from defenses.certificates.problem import Problem
from defenses.certificates.program import TOLERANCE, NetworkProgram
from defenses.certificates.steps import Affine, steps_of
from minigrad.arrays import Array, as_floats
from minigrad.checks import Bounds, number_in
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model, logits, without_softmax
from minigrad.nn import Module

_WIDEST_GAP = 0.01  # between the two ends of a finished bracket, as a share of the upper
_OPTIMAL, _OUT_OF_TIME, _INFEASIBLE = 0, 1, 2


@dataclass(frozen=True)
class Bracket:
    """For each input, lower ≤ the least ℓ∞ distance to a wrong answer ≤ upper.

    `lower` is proved. `upper` is the distance of `adversarial`, which the model does get wrong; where none was found,
    it is ∞ and `adversarial` is the input. Where the search has `finished`, it ended in time with the two
    within 1% of each other, unless it was given an ε to settle.
    """

    lower: Array
    upper: Array
    adversarial: Array
    finished: Array


def minimal_distortion(
    model: Model, x: Array, y: Array, *, bounds: Bounds = (0, 1), time_limit: float = 60, eps: float | None = None
) -> Bracket:
    """min ‖x' − x‖∞ such that z_j(x') ≥ z_y(x') for some j ≠ y, with at most `time_limit` seconds for each input.

    An attack limits the search to a box, CROWN bounds the units in it and rules out most classes, and SciPy's HiGHS
    solves one program for each class that is left. Given `eps`, it only settles on which side of it the distance lies.
    """
    time_limit, device = number_in("time_limit", time_limit, "(0, inf]"), device_of(x)
    eps = None if eps is None else number_in("eps", eps)
    x = to_numpy(as_floats(x))
    steps_of(model, to_device(x, getattr(model, "device", "cpu")))  # refuses what cannot be bounded, before copying it
    if isinstance(model, Module) and model.device != "cpu":
        model = copy.deepcopy(model).to("cpu")
    model, problem = without_softmax(model), Problem.of(model, x, y, "inf", bounds)
    lower, upper, adversarial = np.zeros(len(x)), np.full(len(x), np.inf), x.copy()
    finished, matrices = np.zeros(len(x), bool), dict[Affine, tuple]()
    if len(x):
        attacked = fmn(model, x, problem.y, norm="inf", bounds=bounds)
        floor = in_parts(lambda part: largest_radius(part, "crown", 0.01), problem) if eps is None else lower
    for i in range(len(x)):
        search = _Search(model, problem[i : i + 1], x[i : i + 1], matrices)
        search.consider(attacked[i : i + 1])
        proved, finished[i] = search.run(time.monotonic() + time_limit, eps)
        lower[i], upper[i], adversarial[i] = max(proved, floor[i]), search.upper, search.adversarial[0]
    return Bracket(*(to_device(values, device) for values in (lower, upper, adversarial, finished)))


class _Search:
    """The search around one input, and the nearest adversarial example so far."""

    def __init__(self, model: Model, problem: Problem, x: np.ndarray, matrices: dict) -> None:
        self.model, self.problem, self.x, self.matrices = model, problem, x, matrices
        self.label, self.clean = int(problem.y[0]), logits(model, x)[0]
        self.adversarial, self.upper = x, math.inf if self.clean.argmax() == self.label else 0.0
        self.everywhere = problem.region(math.inf)

    def run(self, deadline: float, eps: float | None) -> tuple[float, bool]:
        """A proven lower bound, and whether the search ended before its deadline."""
        farthest = max((self.everywhere.high - self.x).max(), (self.x - self.everywhere.low).max())
        limit = min(self.upper, 1.01 * farthest, math.inf if eps is None else eps * (1 + 4 * TOLERANCE) + 1e-30)
        if limit == math.inf:  # with neither bounds nor a successful attack, there is no box to search
            return 0.0, False
        lower, finished = limit, True
        for rival in np.argsort(-self.clean):
            if self.upper <= (eps or 0):
                return 0.0, True
            if rival != self.label:
                proved, is_settled = self._nearest_of_class(rival, min(limit, self.upper), deadline)
                lower, finished = min(lower, proved), finished and is_settled
        lower = math.inf if lower >= 1.01 * farthest else lower
        return lower, finished and (eps is not None or lower >= (1 - _WIDEST_GAP) * self.upper)

    def _nearest_of_class(self, rival: int, limit: float, deadline: float) -> tuple[float, bool]:
        if time.monotonic() >= deadline:
            return 0.0, False
        crown = Crown(self.problem, limit)
        if crown.margins(np.arange(len(self.clean))[None] == rival)[0, rival] > 0:
            return limit, True
        program = NetworkProgram(crown, self.matrices)
        result = self._solve(program, rival, 0.0, deadline)
        if result.x is not None and self.upper > 1.001 * result.bound:
            # The program allows for rounding, so its point may just fall short. Ask for a clear lead as well.
            z = logits(self.model, result.x[program.inputs])[0]
            self._solve(program, rival, 3 * abs(z[self.label] - z[rival]) + 1e-5 * np.abs(z).max(), deadline)
        if result.status == _INFEASIBLE:
            return limit, True
        return result.bound if result.status in (_OPTIMAL, _OUT_OF_TIME) else 0.0, result.status == _OPTIMAL

    def _solve(self, program: NetworkProgram, rival: int, lead: float, deadline: float) -> OptimizeResult:
        program.require([(1, program.logits[[rival]]), (-1, program.logits[[self.label]])], at_least=lead)
        result = program.minimise(program.distance[0], max(0.0, deadline - time.monotonic()))
        if result.x is not None:
            self.consider(result.x[program.inputs])
        return result

    def consider(self, point: np.ndarray) -> None:
        """Keep the point if it is the nearest yet. One on the boundary is moved out until the model clearly errs."""
        stretch = 1 + np.append(0, np.geomspace(1e-7, 1, 60)).reshape(-1, *[1] * (self.x.ndim - 1))
        points = self.problem.x + stretch * (point - self.problem.x)
        points = points.clip(self.everywhere.low, self.everywhere.high).astype(self.x.dtype)
        z = logits(self.model, points)
        is_fooled = z.max(1) - z[:, self.label] > 64 * self.problem.unit * np.abs(z).max(1)
        distances = np.where(is_fooled, Linf().size(points - self.problem.x).ravel(), np.inf)
        if distances[best := distances.argmin()] < self.upper:
            self.adversarial, self.upper = points[best : best + 1], float(distances[best])
