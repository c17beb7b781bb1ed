"""Lipschitz bounds: ‖f(x') − f(x)‖ ≤ L·‖x' − x‖, with L the product of the layers' operator norms.

(Szegedy et al. 2014, "Intriguing Properties of Neural Networks"; the radius is from Tsuzuku, Sato and Sugiyama 2018,
"Lipschitz-Margin Training".) Power iteration nears a norm from below and so proves nothing; these are upper bounds.
"""

import math

import numpy as np

from attacks.norms import NormName, each, flat, named_norm
from defenses.certificates.intervals import Box
from defenses.certificates.problem import Problem
from defenses.certificates.steps import Average, Convolution, Dense, Rescale, Step
from minigrad import nn
from minigrad.arrays import Array
from minigrad.checks import checked_inputs
from minigrad.conv.fast import Shape
from minigrad.conv.strided import in_blocks
from minigrad.conv.windows import sweeps
from minigrad.frozen import remembered
from minigrad.inference import Model

_ROUND_UP = 1 + 1e-9  # far more than a singular value's error in float64


def lipschitz_bound(model: Model, x: Array, *, norm: NormName = 2) -> float:
    """An upper bound on ‖f(a) − f(b)‖ / ‖a − b‖ for the logits f, in exact arithmetic. x only gives the input shape."""
    x = checked_inputs(x)[:1]
    problem = Problem.of(model, x, np.zeros(len(x), int), norm, None)
    bound, z = 1.0, problem.x
    for step in [*problem.steps, problem.head]:
        bound, z = bound * operator_norm(step, z.shape, problem.p), step(z)
    return bound


def lipschitz_margins(problem: Problem, eps: Array) -> Array:
    """z_y − z_j ≥ its value at x − ‖w_y − w_j‖_q·d, where the last hidden layer moves by at most d = L·ε.

    Each layer's rounding error adds to d on the way.
    """
    z, size = problem.x, named_norm(problem.p).size
    distance = problem.region(eps).eps
    for step in problem.steps:
        noise = problem.noise(step, Box(z, each(distance, z) * np.ones_like(z)))
        distance = operator_norm(step, z.shape, problem.p) * distance.ravel()
        z, distance = step(z), distance if noise is None else distance + size(noise).ravel()
    margins, distance, ones = problem.margins, each(distance, z), np.ones_like(z)
    lengths = np.sqrt(margins.spread(ones, 2)) if problem.p == 2 else margins.spread(ones)
    return margins(z) - _ROUND_UP * lengths * distance - problem.margin_noise(Box(z, distance))


def operator_norm(step: Step, shape: Shape, p: float) -> float:
    """The step's Lipschitz constant for inputs of this shape, or a little more."""
    if isinstance(step, Dense | Convolution):
        if p != 2:
            return _ROUND_UP * float(flat(np.abs(step.weight)).sum(1).max())
        if isinstance(step, Dense):
            return _ROUND_UP * remembered(step.weight, "norm", lambda: float(np.linalg.norm(step.weight, 2)))
        key = "norm", shape[1:], step.stride, step.padding
        return _ROUND_UP * remembered(step.weight, key, lambda: _convolution_norm(step, shape))
    if isinstance(step, Rescale):
        return _ROUND_UP * float(np.abs(step.scale).max())
    if isinstance(step, Average | nn.MaxPool2d) and p == 2:
        pool = step.pool if isinstance(step, Average) else step
        windows_of_one_entry = math.prod(math.ceil(k / s) for k, s in zip(pool.kernel_size, pool.stride, strict=True))
        return _ROUND_UP * math.sqrt(windows_of_one_entry / (1 if pool is step else math.prod(pool.kernel_size)))
    return 1.0


def _convolution_norm(step: Convolution, shape: Shape) -> float:
    """The convolution is a submatrix of a circular one, which the Fourier transform splits up by frequency.

    (Sedghi, Gupta and Long 2019, "The Singular Values of Convolutional Layers".) A stride becomes channels.
    """
    weight = step.weight
    down, across = sweeps(shape, weight.shape[2:], step.stride, step.padding)
    grid = in_blocks(down).length, in_blocks(across).length
    phases = [
        np.fft.rfft2(weight[:, :, u :: down.stride, v :: across.stride], grid)
        for u in range(min(down.stride, down.kernel))
        for v in range(min(across.stride, across.kernel))
    ]
    return float(np.linalg.svd(np.concatenate(phases, 1).transpose(2, 3, 0, 1), compute_uv=False).max())
