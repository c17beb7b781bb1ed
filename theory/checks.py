"""Checks of the vectors, matrices and distributions that the formulas take."""

import numpy as np

from minigrad.arrays import Array
from minigrad.device import to_numpy


def finite_array(name: str, value: Array, shape: tuple[int | None, ...] | None = None) -> np.ndarray:
    """`value` as finite float64 numbers. In `shape`, None stands for any length; missing leading axes are added."""
    try:
        array = np.array(to_numpy(value), dtype=float, ndmin=len(shape or ()))
    except (TypeError, ValueError) as error:
        raise ValueError(f"expected {name} to be an array of numbers, got {value!r}") from error
    if shape is not None and (
        array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"expected {name} of shape {str(shape).replace('None', 'any')}, got shape {array.shape}")
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"expected {name} to hold finite numbers, and at least one, got {array}")
    return array


def vector(name: str, value: Array, length: int | None = None) -> np.ndarray:
    return finite_array(name, value, (length,))


def matrix(name: str, value: Array, rows: int | None = None, columns: int | None = None) -> np.ndarray:
    return finite_array(name, value, (rows, columns))


def nonzero_vector(name: str, value: Array, length: int | None = None) -> np.ndarray:
    array = vector(name, value, length)
    if not array.any():
        raise ValueError(f"expected {name} ≠ 0, got {array}")
    return array


def nonnegative(name: str, value: Array) -> np.ndarray:
    array = finite_array(name, value)
    if (array < 0).any():
        raise ValueError(f"expected {name} ≥ 0, got {array.min():g}")
    return array


def probabilities(name: str, value: Array, length: int) -> np.ndarray:
    array = nonnegative(name, vector(name, value, length))
    if abs(array.sum() - 1) > 1e-8:
        raise ValueError(f"expected {name} to sum to 1, got {array.sum():g}")
    return array / array.sum()


def covariance_matrix(value: Array, size: int) -> np.ndarray:
    S = matrix("the covariance", value, size, size)
    rounding = 1e-10 * np.abs(S).max()
    if np.abs(S - S.T).max() > rounding:
        raise ValueError(f"expected a symmetric covariance, got {S.tolist()}")
    if (lowest := np.linalg.eigvalsh(S)[0]) < -rounding:
        raise ValueError(f"expected a positive semidefinite covariance, got one with the eigenvalue {lowest:g}")
    return S
