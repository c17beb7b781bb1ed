"""The differentiable operations: each is its value and its pullbacks, with g = ∂L/∂value."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad.arrays import Array, as_floats
from minigrad.autograd import Node, Tensor, detach, operation
from minigrad.device import array_module, device_of, is_array, to_device
from minigrad.numpy_protocol import replaces

Axes = int | tuple[int, ...] | None

# Arithmetic


@replaces(np.add)
@operation
def add(a: Array, b: Array) -> tuple:
    return a + b, lambda g: g, lambda g: g


@replaces(np.subtract)
@operation
def subtract(a: Array, b: Array) -> tuple:
    return a - b, lambda g: g, lambda g: -g


@replaces(np.negative)
@operation
def negative(x: Array) -> tuple:
    return -x, lambda g: -g


@replaces(np.multiply)
@operation
def multiply(a: Array, b: Array) -> tuple:
    return a * b, lambda g: g * b, lambda g: g * a


@replaces(np.divide)
@operation
def divide(a: Array, b: Array) -> tuple:
    y = a / b
    return y, lambda g: g / b, lambda g: -g * y / b


@replaces(np.power)
@operation
def power(a: Array, b: Array) -> tuple:
    a, b = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (a, b))
    y = a**b

    def for_base(g: Array) -> Array:
        flat = (a == 0) & ((b == 0) | (g == 0))  # the slope there is 0, where the formula gives 0·∞
        return g * b * (a + flat) ** (b - 1)

    return y, for_base, lambda g: g * y * np.log(a + (a == 0))


@replaces(np.square)
def square(x: Array) -> Array:
    return x * x


@replaces(np.matmul)
def matmul(a: Array, b: Array) -> Array:
    """a @ b. A vector counts as a matrix of one row on the left, and of one column on the right."""
    a, b = (np.asarray(x) if isinstance(x, list | tuple) else x for x in (a, b))
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    return _matrix_product(a, b)


@operation
def _matrix_product(a: Array, b: Array) -> tuple:
    return a @ b, lambda g: g @ b.swapaxes(-1, -2), lambda g: a.swapaxes(-1, -2) @ g


@replaces(np.dot)
def dot(a: Array, b: Array) -> Array:
    if np.ndim(b) > 2:
        raise ValueError(f"dot expected a vector or a matrix on the right, got shape {b.shape}; use @")
    return matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b


# Functions of each element


@replaces(np.exp)
@operation
def exp(x: Array) -> tuple:
    y = np.exp(x)
    return y, lambda g: g * y


@replaces(np.log)
@operation
def log(x: Array) -> tuple:
    return np.log(x), lambda g: g / x


@replaces(np.sqrt)
@operation
def sqrt(x: Array) -> tuple:
    y = np.sqrt(x)
    # Where g is 0 the result is 0, even at x = 0: so sqrt(Σx²)² has gradient 0 at the origin, not 0/0.
    return y, lambda g: g / (2 * y + ((g == 0) & (y == 0)))


@replaces(np.sin)
@operation
def sin(x: Array) -> tuple:
    return np.sin(x), lambda g: g * np.cos(x)


@replaces(np.cos)
@operation
def cos(x: Array) -> tuple:
    return np.cos(x), lambda g: -g * np.sin(x)


@replaces(np.tanh)
@operation
def tanh(x: Array) -> tuple:
    y = np.tanh(x)
    return y, lambda g: g * (1 - y * y)


@operation
def sigmoid(x: Array) -> tuple:
    """1 / (1 + e⁻ˣ), written with e^−|x| so that nothing overflows."""
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small), lambda g: g * small / (1 + small) ** 2


@replaces(np.abs)
@operation
def absolute(x: Array) -> tuple:
    return np.abs(x), lambda g: g * np.sign(x)


@operation
def relu(x: Array) -> tuple:
    """max(x, 0), with slope 0 at 0."""
    y = as_floats(x).clip(0, np.inf)  # three times as fast as np.maximum(x, 0)
    return y, lambda g: g * (y > 0)


# Choices


@replaces(np.maximum)
@operation
def maximum(a: Array, b: Array) -> tuple:
    """The larger of a and b. A tie gives each half of the gradient."""

    def share(g: Array, mine: Array, other: Array) -> Array:
        return g * (mine > other) + g * (mine == other) / 2

    return np.maximum(a, b), lambda g: share(g, a, b), lambda g: share(g, b, a)


@replaces(np.minimum)
def minimum(a: Array, b: Array) -> Array:
    return -maximum(np.negative(a), np.negative(b))


@replaces(np.where)
def where(condition: Array, a: Array, b: Array) -> Array:
    return _choose(a, b, condition=detach(condition))


@operation
def _choose(a: Array, b: Array, *, condition: Array) -> tuple:
    return np.where(condition, a, b), lambda g: np.where(condition, g, 0), lambda g: np.where(condition, 0, g)


@replaces(np.clip)
def clip(x: Array, min: Array = None, max: Array = None) -> Array:
    """x limited to [min, max]. A value exactly at a limit keeps its gradient, as most pixels are at one."""
    x = x if min is None else where(x < min, min, x)
    return x if max is None else where(x > max, max, x)


# Reductions


def _restore_axes(reduced: Array, shape: tuple[int, ...], axis: Axes) -> Array:
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    return reduced.reshape([1 if i in axes else length for i, length in enumerate(shape)])


@replaces(np.sum)
@operation
def total(x: Array, axis: Axes = None, *, keepdims: bool = False) -> tuple:
    shape = x.shape
    return x.sum(axis, keepdims=keepdims), lambda g: np.broadcast_to(_restore_axes(g, shape, axis), shape)


@replaces(np.mean)
def mean(x: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    count = x.size if axis is None else math.prod(x.shape[i] for i in normalize_axis_tuple(axis, x.ndim))
    return total(x, axis, keepdims=keepdims) / count


@replaces(np.var)
def var(x: Array, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    squares = total(square(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    return squares / (x.size // squares.size - ddof)


@replaces(np.std)
def std(x: Array, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Array:
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


@replaces(np.linalg.norm)
def norm(x: Array, ord: int | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """The Euclidean norm, with gradient 0 at the origin."""
    if ord is not None and not (ord == 2 and (x.ndim == 1 or isinstance(axis, int))):
        raise ValueError(f"expected the Euclidean norm of vectors, got ord={ord}; write others with abs, sum and max")
    squared = total(square(x), axis, keepdims=keepdims)
    return where(squared == 0, 0.0, sqrt(squared))


@replaces(np.max, np.amax)
@operation
def largest(x: Array, axis: Axes = None, *, keepdims: bool = False) -> tuple:
    """The largest entry. Tied entries share the gradient equally."""
    y = x.max(axis, keepdims=keepdims)

    def pullback(g: Array) -> Array:
        winners = (x == _restore_axes(y, x.shape, axis)).astype(x.dtype)
        return _restore_axes(g, x.shape, axis) * winners / winners.sum(axis, keepdims=True)

    return y, pullback


@replaces(np.min, np.amin)
def smallest(x: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return -largest(-x, axis, keepdims=keepdims)


def logsumexp_rule(x: Array, axis: Axes = None, *, keepdims: bool = False) -> tuple:
    """log Σ eˣ = m + log Σ eˣ⁻ᵐ with m = max x, which cannot overflow. Its gradient is the softmax."""
    top = x.max(axis, keepdims=True)
    shifted = np.exp(x - top)
    mass = shifted.sum(axis, keepdims=True)
    y = top + np.log(mass)
    return y if keepdims else y.squeeze(axis), lambda g: g.reshape(mass.shape) / mass * shifted


logsumexp = operation(logsumexp_rule)

# Shapes, precision and device


@replaces(np.reshape)
@operation
def reshape(x: Array, shape: int | Sequence[int]) -> tuple:
    def pullback(g: Array) -> Array:
        if x.flags.c_contiguous:
            return g.reshape(x.shape)
        gradient = np.empty_like(x)  # in x's memory order, which the layers before this one are tuned to
        gradient[...] = g.reshape(x.shape)
        return gradient

    return x.reshape(shape), pullback


@replaces(np.copy)
def copy(x: Array) -> Array:
    return x  # a Tensor never changes


@replaces(np.ravel)
def ravel(x: Array) -> Array:
    return reshape(x, -1)


@replaces(np.squeeze)
def squeeze(x: Array, axis: Axes = None) -> Array:
    return reshape(x, detach(x).squeeze(axis).shape)


@replaces(np.expand_dims)
def expand_dims(x: Array, axis: int | tuple[int, ...]) -> Array:
    return reshape(x, np.expand_dims(detach(x), axis).shape)


@replaces(np.transpose)
@operation
def transpose(x: Array, axes: Sequence[int] | None = None) -> tuple:
    inverse = None if axes is None else np.argsort(normalize_axis_tuple(tuple(axes), x.ndim)).tolist()
    return x.transpose(axes), lambda g: g.transpose(inverse)


@replaces(np.swapaxes)
@operation
def swapaxes(x: Array, axis1: int, axis2: int) -> tuple:
    return x.swapaxes(axis1, axis2), lambda g: g.swapaxes(axis1, axis2)


@replaces(np.broadcast_to)
@operation
def broadcast_to(x: Array, shape: Sequence[int]) -> tuple:
    return np.broadcast_to(x, shape), lambda g: g


@replaces(np.ndarray.__getitem__)
@operation
def index(x: Array, key: Any) -> tuple:
    def pullback(g: Array) -> Array:
        gradient = np.zeros_like(x)
        parts = key if isinstance(key, tuple) else (key,)
        if any(is_array(part) or isinstance(part, Sequence) for part in parts):
            array_module(x).add.at(gradient, key, g)  # an entry that is picked twice gets both gradients
        else:
            gradient[key] = g
        return gradient

    return x[key], pullback


@replaces(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    return _join(*arrays, axis=axis)


@operation
def _join(*arrays: Array, axis: int) -> tuple:
    y = np.concatenate(arrays, axis)
    edges = np.cumsum([0, *(np.shape(x)[axis] for x in arrays)]).tolist()
    before = (slice(None),) * (axis % y.ndim)
    return y, *(lambda g, i=i: g[(*before, slice(edges[i], edges[i + 1]))] for i in range(len(arrays)))


@replaces(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return concatenate([np.expand_dims(x, axis) for x in arrays], axis)


@replaces(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """The one way to change a Tensor's precision."""
    if not isinstance(x, Tensor):
        return x.astype(dtype, copy=copy)
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"a Tensor is float32 or float64, got {np.dtype(dtype)}")
    original = x.dtype
    return Tensor(x.data.astype(dtype, copy=False), Node((x.node, lambda g: g.astype(original, copy=False))))


def moved(x: Array, device: str) -> Array:
    """x on "cpu" or "cuda". Its gradient returns to where x was."""
    return x if (home := device_of(detach(x))) == device else _transfer(x, home, device)


@operation
def _transfer(x: Array, home: str, device: str) -> tuple:
    return to_device(x, device), lambda g: to_device(g, home)
