"""Checks of what callers pass in. Each error says what was expected and what came."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from minigrad.arrays import Array, as_array, as_floats
from minigrad.device import beside, to_numpy
from minigrad.verdicts import can_wait, require

Bounds = tuple[Any, Any] | None
"""The lowest and the highest valid input, as numbers or one for each feature; None for no limit."""


def whole_number(name: str, value: Any, at_least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `at_least`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < at_least:
        raise ValueError(f"expected {name} to be a whole number of at least {at_least}, got {value!r}")
    return int(value)


def number_in(name: str, value: Any, interval: str = "[0, inf)") -> float:
    """`value` as a float, if it lies in an interval written like "(0, 1]"."""
    low, high = map(float, interval[1:-1].split(","))
    number = float(value) if isinstance(value, Real) else math.nan
    above = number >= low if interval[0] == "[" else number > low
    below = number <= high if interval[-1] == "]" else number < high
    if not (above and below):
        came = type(value).__name__ if isinstance(value, dict) else repr(value)
        raise ValueError(f"expected {name} to be a number in {interval}, got {came}")
    return number


def checked_inputs(x: Any, bounds: Bounds = None) -> Array:
    """x as a batch of finite floating-point inputs within `bounds`."""
    x = as_floats(x)
    if x.ndim < 2:
        raise ValueError(f"expected a batch of shape (inputs, features...), got shape {x.shape}; try x[None]")
    if x.size == 0:
        return x
    if can_wait(x):
        low, high = (
            beside(limit, x) for limit in ((-np.inf, np.inf) if bounds is None else _checked_bounds(bounds, x))
        )
        require(
            (np.isfinite(x) & (low <= x) & (x <= high)).all(), ValueError, "expected finite inputs within the bounds"
        )
        return x
    lowest, highest = to_numpy(x.min(0)), to_numpy(x.max(0))
    if not (np.isfinite(lowest).all() and np.isfinite(highest).all()):
        first = int((~np.isfinite(x)).reshape(len(x), -1).any(1).argmax())
        raise ValueError(f"expected finite inputs, got NaN or infinity in input {first}")
    if bounds is not None:
        low, high = _checked_bounds(bounds, x)
        if (lowest < low).any() or (highest > high).any():
            looks_like_bytes = lowest.min() >= 0 and high.max() == 1 and 2 < highest.max() <= 255
            raise ValueError(
                f"expected inputs within the bounds [{low.min():g}, {high.max():g}]"
                f"{' of each feature' if low.ndim or high.ndim else ''}, "
                f"got values from {lowest.min():g} to {highest.max():g}; "
                + ("divide pixels by 255" if looks_like_bytes else "rescale them")
                + ", or pass other bounds"
            )
    return x


def _checked_bounds(bounds: Any, x: Array) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = (to_numpy(limit).astype(x.dtype) for limit in bounds)
        if np.broadcast_shapes(low.shape, high.shape, x.shape[1:]) == x.shape[1:] and (low <= high).all():
            return low, high
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"expected bounds (low, high) with low ≤ high, each a number (np.inf for no limit) or of shape {x.shape[1:]}, "
        f"got {repr(bounds)[:80]}"
    )


def checked_labels(y: Any, count: int, classes: int | None = None) -> np.ndarray:
    """y as `count` class numbers on the host. CuPy wraps an index that is out of range, so check here."""
    y = to_numpy(y)
    if y.shape != (count,):
        raise ValueError(f"expected one label for each of {count} inputs, shape ({count},), got shape {y.shape}")
    if y.dtype.kind not in "iubf" or not np.isfinite(y).all() or (y != np.floor(y)).any():
        raise ValueError(f"expected labels that are whole numbers, got {y.dtype} values such as {y[:3]}")
    if count and (y.min() < 0 or (classes is not None and y.max() >= classes)):
        allowed = "of 0 or more" if classes is None else f"from 0 to {classes - 1} for {classes} classes"
        raise ValueError(f"expected labels {allowed}, got labels from {y.min():g} to {y.max():g}")
    return y.astype(np.int64, copy=False)


def checked_logits(logits: Any, count: int) -> Array:
    """A model's output, if it has one row of at least two logits for each input."""
    logits = logits if hasattr(logits, "shape") else as_array(logits)
    if logits.ndim != 2 or len(logits) != count or logits.shape[1] < 2:
        raise ValueError(
            f"expected logits of shape ({count}, classes) with at least 2 classes, got shape {logits.shape}"
        )
    return logits


def require_finite(values: Array, what: str) -> None:
    """Refuse NaN and infinity that a computation produced: no accuracy may be read off them."""
    require(np.isfinite(values).all(), FloatingPointError, f"expected finite {what}, got NaN or infinity")
