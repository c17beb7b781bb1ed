"""What is to be proved, checked and made ready: the steps of a model in float64, and its inputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from attacks.norms import NormName, named_norm
from defenses.certificates.intervals import Box, Margins
from defenses.certificates.region import Region
from defenses.certificates.rounding import rounding_error, unit_roundoff
from defenses.certificates.steps import Dense, Step, steps_of
from minigrad.arrays import Array
from minigrad.checks import Bounds, checked_inputs, checked_labels, checked_logits
from minigrad.device import array_module, device_of, rounds_to_tf32
from minigrad.inference import Model, for_inference


@dataclass(frozen=True)
class Problem:
    """Does each input keep its label y nearby, when the steps and then the head run with the roundoff `unit`?"""

    steps: list[Step]
    head: Dense
    x: Array
    y: Array
    p: float
    bounds: Bounds
    unit: float
    growth: float

    @classmethod
    def of(
        cls, model: Model, x: Array, y: Array, norm: NormName, bounds: Bounds, norms: Sequence[float] = (math.inf, 2)
    ) -> Self:
        p = named_norm(norm, norms).p
        model, x = for_inference(model, checked_inputs(x, bounds))
        if x.dtype == np.float32 and rounds_to_tf32(device_of(x)):
            raise RuntimeError(
                "expected float32 products, whose rounding a certificate allows for, got TF32; "
                "unset CUPY_TF32 and restart Python, or pass float64 inputs"
            )
        precise = x.astype(np.float64)
        steps, head = steps_of(model, precise)
        classes = checked_logits(model(x[:1]), len(x[:1])).shape[1]
        labels = array_module(x).asarray(checked_labels(y, len(x), classes))
        return cls(steps, head, precise, labels, p, bounds, unit_roundoff(x.dtype), getattr(model, "growth", 1))

    def __getitem__(self, keep: Array) -> "Problem":
        return replace(self, x=self.x[keep], y=self.y[keep])

    def region(self, eps: Array) -> Region:
        return Region.around(self.x, eps, self.p, self.bounds)

    @property
    def margins(self) -> Margins:
        return Margins.of(self.head, self.y)

    def noise(self, step: Step, box: Box) -> Array:
        """The most that rounding adds to the step's outputs, for inputs in the box."""
        return rounding_error(step, box, self.unit)

    def margin_noise(self, box: Box) -> Array:
        """The same for z_y − z_j, in which both logits are rounded."""
        noise = self.noise(self.head, box)
        return self.margins.at_label(noise) + noise
