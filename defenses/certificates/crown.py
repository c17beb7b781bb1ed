"""CROWN: bound an output by one linear function of the input, found by going back through the layers.

Intervals forget at each layer how the units depend on one another. A linear function keeps that, and loses only at
the ReLUs that can be both on and off. (Zhang, Weng, Chen, Hsieh and Daniel 2018, "Efficient Neural Network Robustness
Certification with General Activation Functions".)
"""

import math

import numpy as np

from attacks.norms import clip, divide, each
from defenses.certificates.forms import Forms, Table, dot
from defenses.certificates.intervals import Box
from defenses.certificates.problem import Problem
from defenses.certificates.relaxations import Relaxation, relaxed
from defenses.certificates.steps import Flatten, Rescale
from minigrad import nn
from minigrad.arrays import Array
from minigrad.device import array_module, device_of

_MOST_COEFFICIENTS = {"cpu": 150_000, "cuda": 20_000_000}  # at a time; on the CPU they stay in the cache


class Crown:
    """The network relaxed around each input of a problem.

    With `tighten`, the bounds before each ReLU come from CROWN too. Without, they are intervals, and the whole costs
    little more than IBP ("CROWN-IBP", Zhang et al. 2020). With `parallel`, a ReLU's two lines have one slope.
    """

    def __init__(self, problem: Problem, eps: Array, tighten: bool = True, parallel: bool = False) -> None:
        self.problem, self.region = problem, problem.region(eps)
        self.x, self.low, self.high = Table(problem.x), Table(self.region.low), Table(self.region.high)
        self.most = _MOST_COEFFICIENTS[device_of(problem.x)]
        self.relaxations: list[Relaxation] = []
        box = Box.around(self.region)
        for step in [*problem.steps, problem.head]:
            if tighten and isinstance(step, nn.ReLU | nn.MaxPool2d) and self._can_beat_intervals():
                box = self._tightened(box, only_unstable=isinstance(step, nn.ReLU))
            noise = problem.noise(step, box)
            self.relaxations.append(relaxed(step, box, noise, parallel))
            box = box.through(step, noise)

    def margins(self, wanted: Array) -> Array:
        """Lower bounds of z_y − z_j where the mask `wanted` of shape (inputs, classes) asks for one, and else −∞."""
        owner, rival = np.nonzero(wanted)
        classes = array_module(owner).arange(wanted.shape[1])
        rows = (self.problem.y[owner][:, None] == classes).astype(np.float64) - (rival[:, None] == classes)
        margins = np.full_like(wanted, -np.inf, np.float64)
        if len(owner):
            margins[owner, rival] = self._minimum(Forms(rows, owner), len(self.relaxations))
        return margins

    def _minimum(self, forms: Forms, depth: int) -> Array:
        """A lower bound of each form of the values after `depth` steps."""
        if depth == 0:
            return self._minimum_over_region(forms)
        relaxation = self.relaxations[depth - 1]
        width = math.prod((forms.coefficients.shape if forms.corner else relaxation.shape)[1:])
        if len(forms) > (size := max(1, self.most // width)):
            size = max(1, size // 2)  # so that a slightly wider layer does not split them again
            return np.concatenate([self._minimum(forms[i : i + size], depth) for i in range(0, len(forms), size)])
        below, constant = relaxation.backward(forms)
        return constant + self._minimum(below, depth - 1)

    def _minimum_over_region(self, forms: Forms) -> Array:
        """Over the box, each feature goes to one end. Within the ℓ2 ball as well, any λ > 0 gives a lower bound:

        ⟨a, x⟩ + min over the box of ⟨a, δ⟩ + λ·(‖δ‖² − ε²)/2, which δ = clip(−a/λ) attains.
        """
        read, a = forms.reader(self.problem.x.shape), forms.coefficients
        low, high = read(self.low), read(self.high)
        best = dot(a, low) + dot(a.clip(-np.inf, 0), high - low)
        if self.region.p == 2:
            x, eps = read(self.x), self.region.eps.ravel()[forms.owner]
            low, high, at_centre = low - x, high - x, dot(a, x)
            a = a * (high > low)
            multiplier = divide(np.sqrt(dot(a, a)), eps)  # the best one, if the box is not in the way
            for _ in range(3):
                multiplier = multiplier + 1e-30
                delta = clip(-a / each(multiplier, a), low, high)
                squared = dot(delta, delta)
                best = np.maximum(best, at_centre + dot(a, delta) + multiplier * (squared - eps**2) / 2)
                multiplier = multiplier * divide(np.sqrt(squared), eps)
        return best

    def _can_beat_intervals(self) -> bool:
        """Not through the first layer, where they are exact, nor just after a ReLU, whose input has been tightened."""
        mixing = [r.step for r in self.relaxations if not isinstance(r.step, Rescale | Flatten)]
        return len(mixing) > 1 and not isinstance(mixing[-1], nn.ReLU)

    def _tightened(self, box: Box, only_unstable: bool) -> Box:
        """The box with CROWN's bounds where they are better. A ReLU that is always on or always off needs none."""
        lower, upper = box.lower, box.upper
        for limit, sign in ((upper, -1), (lower, 1)):  # the upper first, because most units turn out to be off
            units = np.nonzero((lower < 0) & (upper > 0) if only_unstable else lower < upper)
            size = max(1, self.most // (lower.shape[1] if lower.ndim == 4 else lower[0].size))
            for start in range(0, len(units[0]), size):
                some = tuple(index[start : start + size] for index in units)
                found = self._minimum(_single_units(some, lower.shape, sign), len(self.relaxations))
                limit[some] = sign * np.maximum(sign * limit[some], found)
        return Box.between(lower, upper)


def _single_units(units: tuple[Array, ...], shape: tuple[int, ...], sign: int) -> Forms:
    """The forms ±z_i. In an image each is a window of one pixel."""
    xp, owner = array_module(units[0]), units[0]
    if len(shape) == 4:
        is_channel = units[1][:, None] == xp.arange(shape[1])
        return Forms(float(sign) * is_channel[:, :, None, None], owner, (units[2], units[3]))
    coefficients = xp.zeros((len(owner), *shape[1:]))
    coefficients[(xp.arange(len(owner)), *units[1:])] = sign
    return Forms(coefficients, owner)
