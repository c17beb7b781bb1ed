"""How far a layer's computed output can lie from its exact one.

A sum of products in which each term passes through at most n roundings errs by at most γₙ·Σ|terms|, in whatever order
it is added up, with γₙ = n·u/(1 − n·u) and u the unit roundoff. (Higham 2002, "Accuracy and Stability of Numerical
Algorithms", chapter 3.) The certificates treat that error as one more perturbation, added after each layer.
"""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from attacks.norms import each, flat
from defenses.certificates.steps import Average, Convolution, Dense, Rescale, Step, per_channel
from minigrad.arrays import Array
from minigrad.conv.fast import Shape, cheapest_method
from minigrad.conv.method import HWNC, Method
from minigrad.conv.strided import SpaceToDepth
from minigrad.conv.toom_cook import Tiling, ToomCook, Transforms
from minigrad.frozen import remembered

_SPARE = 4  # roundings: the weights' precision, the bias, and two for our own float64 arithmetic
_UNDERFLOW = 1e-30
_OVERFLOW = 1e30  # leaves float32 room for the values inside a fast convolution
_LARGEST_BATCH = 2**24


def unit_roundoff(dtype: Any) -> float:
    """u for a model that runs in this precision. For float64 it is taken far too large, to cover our own errors too."""
    return max(float(np.finfo(dtype).eps) / 2, 2.0**-36)


def gamma(roundings: Array, unit: float) -> Array:
    """γₙ, with some roundings to spare."""
    share = (roundings + _SPARE) * unit
    return share / np.maximum(1 - share, _UNDERFLOW)  # from n·u = 1 on, nothing can be promised


def rounding_error(step: Step, magnitude: Array, unit: float) -> Array:
    """A bound on the error of each output, for all inputs with |x| ≤ magnitude. None if the step is exact."""
    if isinstance(step, Dense):
        terms = (magnitude > 0).sum(1, keepdims=True)  # adding a zero is exact
        error = gamma(terms, unit) * (step.spread(magnitude) + np.abs(step.bias))
    elif isinstance(step, Convolution):
        error = _convolution_error(step, magnitude, unit)
    elif isinstance(step, Rescale):
        mean, bias = (per_channel(np.abs(values), magnitude) for values in (step.mean, step.bias))
        error = gamma(8, unit) * (step.spread(magnitude + mean) + bias)
    elif isinstance(step, Average):
        error = gamma(math.prod(step.pool.kernel_size), unit) * step(magnitude)
    else:
        return None
    largest = float(np.maximum(magnitude.max(), error.max() / unit))
    if not largest < _OVERFLOW:
        raise FloatingPointError(
            f"expected bounds on the activations below {_OVERFLOW:g}, where float32 cannot overflow, got {largest:g}"
        )
    return error + _UNDERFLOW


def _convolution_error(step: Convolution, magnitude: Array, unit: float) -> Array:
    """The worst of the methods that the layer may use, since which one it does depends on the size of the batch."""
    largest, image = magnitude.max((2, 3)), magnitude.shape[1:]
    channels = each((largest > 0).sum(1), magnitude)  # the others add only zeros
    methods = remembered(
        step.weight, ("methods", image, step.stride, step.padding), lambda: methods_in_use(step, image)
    )
    error = functools.reduce(np.maximum, (method_error(m, step.weight, magnitude, channels, unit) for m in methods))
    # CROWN's own convolutions, in float64, may be tiled in yet another way.
    own = 1e-9 * largest.max(1, keepdims=True) * flat(np.abs(step.weight)).sum(1)
    return error + (own + gamma(0, unit) * np.abs(step.bias))[:, :, None, None]


def method_error(method: Method, weight: Array, magnitude: Array, channels: Array, unit: float) -> Array:
    """γₙ·Σ|terms|, where the sum is the method itself run on absolute values, so that nothing cancels.

    For Toom-Cook that is |A|·[|G·w| ⊙ (|B|·|x|)]. Each output thus errs in proportion to the largest values of its
    tile, even those that the kernel does not meet there.
    """
    tiled = method.inner if isinstance(method, SpaceToDepth) else method
    if not isinstance(tiled, ToomCook):
        kernel = remembered(weight, ("rounding", method), lambda: np.abs(method.prepare(weight)))
        terms = channels * method.down.kernel * method.across.kernel
        return gamma(terms, unit) * method.forward(magnitude, kernel).transpose(HWNC)
    # Along each axis, B is rounded itself and adds up a tile, and A adds up another. A and G hold powers of two.
    transforms = sum(2 * tiling.points + 1 for tiling in (tiled.rows, tiled.columns))
    absolute = _without_cancelling(method)

    def with_its_own_error() -> Array:
        """|G·w|, and enough more that γₙ times it covers the rounding of G·w too."""
        share = gamma(tiled.down.kernel + tiled.across.kernel, unit) * (1 + 1 / gamma(transforms, unit))
        return np.abs(method.prepare(weight)) + share * absolute.prepare(np.abs(weight))

    kernel = remembered(weight, ("rounding", method, unit), with_its_own_error)
    terms = channels * (tiled.channels // method.channels)
    return gamma(transforms + terms, unit) * absolute.forward(magnitude, kernel).transpose(HWNC)


class _AbsoluteTiling(Tiling):
    def transforms(self) -> Transforms:
        return Transforms(*map(np.abs, super().transforms()))


@functools.lru_cache(maxsize=512)
def _without_cancelling(method: Method) -> Method:
    if isinstance(method, SpaceToDepth):
        return replace(method, inner=_without_cancelling(method.inner))
    assert isinstance(method, ToomCook)
    rows, columns = (_AbsoluteTiling(tiling.sweep, tiling.size) for tiling in (method.rows, method.columns))
    return ToomCook(method.down, method.across, method.channels, method.filters, rows, columns)


def methods_in_use(step: Convolution, image: Shape, fewest: int = 1, most: int = _LARGEST_BATCH) -> set[Method]:
    """The methods that some batch size gets. Costs are linear in it, so one that wins at both ends wins between."""
    ends = {cheapest_method((n, *image), step.weight.shape, step.stride, step.padding) for n in (fewest, most)}
    if len(ends) == 1 or most - fewest < 2:
        return ends
    middle = max(fewest + 1, math.isqrt(fewest * most))
    return methods_in_use(step, image, fewest, middle) | methods_in_use(step, image, middle, most)
