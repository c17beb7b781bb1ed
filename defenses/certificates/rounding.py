"""How far a layer's computed output can lie from its exact one.

A sum of products in which each term passes through at most n roundings errs by at most γₙ·Σ|terms|, in whatever order
it is added up, with γₙ = n·u/(1 − n·u) and u the unit roundoff. (Higham 2002, "Accuracy and Stability of Numerical
Algorithms", chapter 3.) The certificates treat that error as one more perturbation, added after each layer.
"""

import functools
import math
from typing import Any

import numpy as np

from attacks.norms import each, flat
from defenses.certificates.intervals import Box
from defenses.certificates.steps import Average, Convolution, Dense, Rescale, Step
from minigrad.arrays import Array
from minigrad.channels import per_channel
from minigrad.conv.fast import Shape, cheapest_method
from minigrad.conv.method import HWNC, Method
from minigrad.conv.strided import SpaceToDepth
from minigrad.conv.toom_cook import ToomCook
from minigrad.conv.windows import in_order
from minigrad.frozen import freeze, remembered

_SPARE = 4  # roundings: the weights' precision, the bias, and two for our own float64 arithmetic
_UNDERFLOW = 1e-30
_OVERFLOW = 1e30  # leaves float32 room for the values inside a fast convolution
_LARGEST_BATCH = 2**24


def unit_roundoff(dtype: Any) -> float:
    """u for a model that runs in this precision. For float64 it is taken far too large, to cover our own errors too."""
    return max(float(np.finfo(dtype).eps) / 2, 2.0**-36)


def gamma(roundings: Array, unit: float, spare: int = _SPARE) -> Array:
    """γₙ, with some roundings to spare."""
    share = (roundings + spare) * unit
    return share / np.maximum(1 - share, _UNDERFLOW)  # from n·u = 1 on, nothing can be promised


def rounding_error(step: Step, box: Box, unit: float) -> Array:
    """A bound on the error of each output, for all inputs in the box. None if the step is exact."""
    if not isinstance(step, Dense | Convolution | Rescale | Average):
        return None
    magnitude = box.magnitude
    if isinstance(step, Dense):
        terms = (magnitude > 0).sum(1, keepdims=True)  # adding a zero is exact
        error = gamma(terms, unit) * (step.spread(magnitude) + np.abs(step.bias))
    elif isinstance(step, Convolution):
        # Folding rounds the weights once more. Every term has a rounding already, so that at most doubles it.
        error = _convolution_error(step, box, 2 * unit if step.may_be_folded else unit)
    elif isinstance(step, Rescale):
        mean, bias = (per_channel(np.abs(values), magnitude) for values in (step.mean, step.bias))
        error = gamma(8, unit) * (step.spread(magnitude + mean) + bias)
    else:
        error = gamma(math.prod(step.pool.kernel_size), unit) * step(magnitude)
    largest = float(np.maximum(magnitude.max(), error.max() / unit))
    if not largest < _OVERFLOW:
        raise FloatingPointError(
            f"expected bounds on the activations below {_OVERFLOW:g}, where float32 cannot overflow, got {largest:g}"
        )
    return error + _UNDERFLOW


def _convolution_error(step: Convolution, box: Box, unit: float) -> Array:
    """The worst of the methods that the layer may use, since which one it does depends on the size of the batch."""
    largest, image = box.magnitude.max((2, 3)), box.centre.shape[1:]
    channels = each((largest > 0).sum(1), box.centre)  # the others add only zeros
    methods = remembered(
        step.weight, ("methods", image, step.stride, step.padding), lambda: methods_in_use(step, image)
    )
    error = functools.reduce(np.maximum, (method_error(m, step.weight, box, channels, unit) for m in methods))
    # Our own convolutions err too, in float64 and perhaps with yet other tiles.
    own = 1e-9 * largest.max(1, keepdims=True) * flat(np.abs(step.weight)).sum(1)
    return error + (own + gamma(0, unit) * np.abs(step.bias))[:, :, None, None]


def method_error(method: Method, weight: Array, box: Box, channels: Array, unit: float) -> Array:
    """The error of one way to convolve, for inputs in the box of which at most `channels` are not all zero."""
    if isinstance(method, SpaceToDepth):
        assert isinstance(method.inner, ToomCook)
        blocks = remembered(weight, (method, "blocks"), lambda: freeze(method._to_depth(weight, *method._kernel_cuts)))
        box = Box(*(method._to_depth(values, *method._image_cuts) for values in (box.centre, box.radius)))
        return _toom_cook_error(method.inner, blocks, box, channels * method.down.stride * method.across.stride, unit)
    if isinstance(method, ToomCook):
        return _toom_cook_error(method, weight, box, channels, unit)
    kernel = remembered(weight, (method, "absolute"), lambda: np.abs(method.prepare(weight)))
    terms = channels * method.down.kernel * method.across.kernel
    return gamma(terms, unit) * method.forward(box.magnitude, kernel).transpose(HWNC)


def _toom_cook_error(method: ToomCook, weight: Array, box: Box, channels: Array, unit: float) -> Array:
    """y = A·[k ⊙ v] with k = G·w and v = B·x. These two are off by at most Δk = γ_G·|G|·|w| and Δv = γ_B·|B|·|x|, so

        error ≤ |A|·[γₙ·(|k| + Δk) ⊙ (|v| + Δv) + (|k| + Δk) ⊙ Δv + Δk ⊙ |v|],

    where n counts the sum over channels and A. In a box, |v| ≤ |B·centre| + |B|·radius. Each output thus errs in
    proportion to the largest values of its tile, even those that the kernel does not meet there.
    """
    (down, across), (rounds_b, rounds_g, rounds_a) = method._matrices(weight), _roundings(method)

    def absolute_to_points(rows: Array, columns: Array, image: Array) -> Array:
        return method._to_points(np.abs(rows), np.abs(columns), image)

    def kernels() -> tuple[Array, Array]:
        taps = in_order(weight, (2, 3, 1, 0))
        sizes = absolute_to_points(down.kernel, across.kernel, np.abs(taps))
        shift = gamma(rounds_g + 1, unit, spare=0) * sizes  # one more for the weights' precision
        return np.abs(method._to_points(down.kernel, across.kernel, taps)) + shift, shift

    k, k_shift = remembered(weight, (method, "rounding", unit), kernels)
    gamma_n = gamma(channels + rounds_a, unit)
    # With Δv·(1 + γₙ)/γₙ added to |v|, the three terms are at most (γₙ·(|k| + Δk) + Δk) ⊙ that sum.
    radius = box.radius + gamma(rounds_b, unit, spare=0) * (1 + 1 / gamma_n) * box.magnitude
    v = np.abs(method._to_points(down.input, across.input, in_order(box.centre, HWNC)))
    v += absolute_to_points(down.input, across.input, in_order(radius, HWNC))
    products = (v @ k).reshape(-1, len(radius), method.filters)
    products *= gamma_n.reshape(-1, 1)
    products += (v @ k_shift).reshape(products.shape)
    rows = np.abs(down.output) @ products.reshape(method.columns.points, method.rows.products, -1)
    error = np.abs(across.output) @ rows.swapaxes(0, 1).reshape(method.down.outputs, method.columns.products, -1)
    return error.reshape(*error.shape[:2], -1, method.filters).transpose(HWNC)


@functools.lru_cache(maxsize=512)
def _roundings(method: ToomCook) -> tuple[int, ...]:
    """How often a term is rounded in B, in G and in A, along both axes together."""

    def count(matrix: np.ndarray) -> int:
        is_term = np.abs(matrix) > 1e-13  # the others are zeros, but for the inversion that gave B
        is_exact = (np.abs(np.frexp(matrix[is_term])[0]) == 0.5).all()  # a power of two rounds no product
        return max(0, int(is_term.sum(1).max()) - 1) + (0 if is_exact else 2)

    return tuple(
        count(a) + count(b) for a, b in zip(method.rows.transforms(), method.columns.transforms(), strict=True)
    )


def methods_in_use(step: Convolution, image: Shape, fewest: int = 1, most: int = _LARGEST_BATCH) -> set[Method]:
    """The methods that some batch size gets. Costs are linear in it, so one that wins at both ends wins between."""
    ends = {cheapest_method((n, *image), step.weight.shape, step.stride, step.padding) for n in (fewest, most)}
    if len(ends) == 1 or most - fewest < 2:
        return ends
    middle = max(fewest + 1, math.isqrt(fewest * most))
    return methods_in_use(step, image, fewest, middle) | methods_in_use(step, image, middle, most)
