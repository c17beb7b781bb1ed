"""One call for every deterministic certificate."""

import math

import numpy as np

from attacks.norms import NormName
from defenses.certificates.exact import minimal_distortion
from defenses.certificates.margins import BOUNDING_METHODS, in_parts, is_proved, require_method
from defenses.certificates.problem import Problem
from minigrad.arrays import Array, as_floats
from minigrad.checks import Bounds, number_in
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model

METHODS = (*BOUNDING_METHODS, "milp")


def certify(
    model: Model,
    x: Array,
    y: Array,
    eps: float = 0.1,
    method: str = "crown",
    *,
    norm: NormName = "inf",
    bounds: Bounds = (0, 1),
    time_limit: float = 60,
) -> Array:
    """For each input, whether it is proved that the model answers y at every point within ε and the bounds.

    False means "not proved", not "can be broken". "crown" proves all that "ibp" does. "milp" (ℓ∞ only) proves all
    that "crown" does, and searches each remaining input exactly, for at most `time_limit` seconds.
    """
    require_method(method, METHODS)
    eps, time_limit = number_in("eps", eps), number_in("time_limit", time_limit, "(0, inf]")
    is_exact = method == "milp"
    problem = Problem.of(model, x, y, norm, bounds, (math.inf,) if is_exact else (math.inf, 2))
    proved = to_numpy(in_parts(lambda part: is_proved(part, eps, "crown" if is_exact else method), problem))
    if is_exact and len(left := np.flatnonzero(~proved)):
        inputs, labels = as_floats(x)[left], to_numpy(y)[left]
        bracket = minimal_distortion(model, inputs, labels, bounds=bounds, time_limit=time_limit, eps=eps)
        proved[left] = to_numpy(bracket.lower) > eps
    return to_device(proved, device_of(x))
