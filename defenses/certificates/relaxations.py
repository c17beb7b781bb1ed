"""Each step between two linear functions, so that a lower bound can be carried back through it."""

import math
from abc import ABC, abstractmethod

import numpy as np

from attacks.norms import divide
from defenses.certificates.forms import Forms, Table, dot
from defenses.certificates.intervals import Box
from defenses.certificates.steps import Affine, Average, Convolution, Dense, Rescale, Step, pooled
from minigrad import nn
from minigrad.arrays import Array
from minigrad.channels import per_channel


class Relaxation(ABC):
    """A step, for inputs in a box."""

    def __init__(self, step: Step, box: Box, noise: Array = None) -> None:
        self.step, self.box, self.noise = step, box, noise
        self.shape = box.centre.shape

    @abstractmethod
    def backward(self, forms: Forms) -> tuple[Forms, Array]:
        """From forms a of the output, forms a' of the input z and constants d with ⟨a, step(z)⟩ ≥ ⟨a', z⟩ + d."""


def relaxed(step: Step, box: Box, noise: Array, parallel: bool) -> Relaxation:
    if isinstance(step, Affine):
        return _Affine(step, box, noise)
    return _ReLU(step, box, parallel) if isinstance(step, nn.ReLU) else _MaxPool(step, box)


class _Affine(Relaxation):
    """⟨a, W·z + b + e⟩ ≥ ⟨Wᵀa, z⟩ + ⟨a, b⟩ − ⟨|a|, noise⟩."""

    def __init__(self, step: Affine, box: Box, noise: Array) -> None:
        super().__init__(step, box, noise)
        self.errors = Table(noise)

    def backward(self, forms: Forms) -> tuple[Forms, Array]:
        step, a = self.step, forms.coefficients
        if self.noise is None:  # Flatten
            return forms.having(a.reshape(-1, *self.shape[1:])), 0
        noise = forms.reader(self.noise.shape)(self.errors)
        if forms.corner is not None:
            a = a * (noise > 0)  # the part of a window that lies in the padding stands for no unit
            forms = forms.having(a)
        constant = -dot(np.abs(a), noise)
        if isinstance(step, Dense):
            return forms.having(a @ step.weight), constant + a @ step.bias
        if isinstance(step, Convolution):
            below = forms.through_convolution(step.weight, step.stride, step.padding, self.shape)
            return below, constant + a.sum((2, 3)) @ step.bias
        if isinstance(step, Rescale):
            shift = per_channel(step.bias - step.mean * step.scale, a)
            return forms.having(a * per_channel(step.scale, a)), constant + (a * shift).sum(tuple(range(1, a.ndim)))
        assert isinstance(step, Average)
        pool = step.pool
        share = a / math.prod(pool.kernel_size)
        return forms.through_pooling(lambda _: share, pool.kernel_size, pool.stride, pool.padding, self.shape), constant


class _ReLU(Relaxation):
    """For l < 0 < u:  α·z ≤ relu(z) ≤ u·(z − l)/(u − l), with α = 1 if u > −l and else 0, whichever leaves less area.

    A positive coefficient takes the lower line, and a negative one the upper. With `parallel`, α = u/(u − l) instead
    (Wong and Kolter 2018, "Provable Defenses against Adversarial Examples via the Convex Outer Adversarial Polytope").
    """

    def __init__(self, step: nn.ReLU, box: Box, parallel: bool) -> None:
        super().__init__(step, box)
        below, above = (-box.lower).clip(0, np.inf), box.upper.clip(0, np.inf)
        chord = divide(above, above + below)
        alpha = chord if parallel else (above > below).astype(above.dtype)
        self.alpha, self.steeper, self.intercept = Table(alpha), Table(chord - alpha), Table(chord * below)

    def backward(self, forms: Forms) -> tuple[Forms, Array]:
        read, a = forms.reader(self.shape), forms.coefficients
        negative = a.clip(-np.inf, 0)
        constant = dot(negative, read(self.intercept))
        below = read(self.alpha)
        below *= a
        negative *= read(self.steeper)
        below += negative
        return forms.having(below), constant


class _MaxPool(Relaxation):
    """z_k ≤ max z ≤ max u, for the entry k with the highest lower bound. If no other can pass it, max z = z_k."""

    step: nn.MaxPool2d

    def __init__(self, step: nn.MaxPool2d, box: Box) -> None:
        super().__init__(step, box)
        lower, upper = pooled(step, box.lower, -np.inf), pooled(step, box.upper, -np.inf)
        leader = lower.argmax(0)
        rivals = np.stack([np.where(leader == place, -np.inf, upper[place]) for place in range(len(upper))]).max(0)
        is_open = rivals > lower.max(0)
        self.leader, self.is_open, self.ceiling = Table(leader + 1), Table(is_open), Table(upper.max(0))

    def backward(self, forms: Forms) -> tuple[Forms, Array]:
        read, a, pool = forms.reader(self.leader.values.shape), forms.coefficients, self.step
        capped = a * ((a < 0) & read(self.is_open))
        passed, leader = a - capped, read(self.leader)
        below = forms.through_pooling(
            lambda place: passed * (leader == place + 1), pool.kernel_size, pool.stride, pool.padding, self.shape
        )
        return below, dot(capped, read(self.ceiling))
