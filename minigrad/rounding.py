"""Rounding. Its true gradient is zero, which hides a model's weak points from an attack without removing them."""

import contextlib
import contextvars
from collections.abc import Iterator

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import operation
from minigrad.numpy_protocol import replaces

_slope = contextvars.ContextVar("slope_of_rounding", default=0)


@contextlib.contextmanager
def straight_through() -> Iterator[None]:
    """Within this block, rounding passes gradients on as if it were the identity.

    (Bengio, Léonard and Courville 2013, "Estimating or Propagating Gradients Through Stochastic Neurons".)
    """
    token = _slope.set(1)
    try:
        yield
    finally:
        _slope.reset(token)


def _register(function: np.ufunc) -> None:
    @replaces(function)
    @operation
    def staircase(x: Array, *args: int, **kwargs: int) -> tuple:
        slope = _slope.get()
        return function(x, *args, **kwargs), lambda g: slope * g


@replaces(np.floor_divide)
def floor_divide(a: Array, b: Array) -> Array:
    return np.floor(a / b)


for _function in (np.round, np.around, np.rint, np.floor, np.ceil, np.trunc, np.sign):
    _register(_function)  # type: ignore[arg-type]
