"""How a Tensor passes for an array.

NumPy lets a class take over its functions (NEP 13 and NEP 18). `x * y`, `x.sum()` and `np.exp(x)` all end
in `_dispatch`, which looks up the differentiable version that `ops.py` has registered.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

DIFFERENTIABLE: dict[Any, Callable[..., Any]] = {}
_watched = contextvars.ContextVar[dict[Any, list[Any]] | None]("watched", default=None)

# These give whole numbers, truth values or shapes, so there is no gradient to lose.
_WITHOUT_GRADIENT = {
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.isfinite, np.isnan, np.argmax, np.argmin, np.argsort),
    *(np.shape, np.ndim, np.size, np.zeros_like, np.ones_like),
}


def replaces(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register the decorated function as what these NumPy functions do to Tensors."""

    def register(differentiable: Callable[..., Any]) -> Callable[..., Any]:
        DIFFERENTIABLE.update(dict.fromkeys(functions, differentiable))
        return differentiable

    return register


@contextlib.contextmanager
def watching(function: Any) -> Iterator[list[Any]]:
    """Collect the first argument of each call of this NumPy function on a Tensor."""
    seen: list[Any] = []
    token = _watched.set({function: seen})
    try:
        yield seen
    finally:
        _watched.reset(token)


def _dispatch(function: Any, *args: Any, **kwargs: Any) -> Any:
    if watched := _watched.get():
        watched.get(function, []).append(args[0])
    if function in DIFFERENTIABLE:
        return DIFFERENTIABLE[function](*args, **kwargs)
    if function in _WITHOUT_GRADIENT:
        return function(*(x.data if isinstance(x, ActsLikeArray) else x for x in args), **kwargs)
    raise TypeError(
        f"minigrad has no gradient for {function.__name__}; define one with minigrad.operation, "
        "or pass the input through minigrad.detach to treat it as a constant"
    )


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: _dispatch(function, self, *args, **kwargs)


class ActsLikeArray(NDArrayOperatorsMixin):
    """The operators, attributes and methods of an array, for a class that keeps one in `data`."""

    data: Any

    shape = property(lambda self: self.data.shape)
    ndim = property(lambda self: self.data.ndim)
    size = property(lambda self: self.data.size)
    dtype = property(lambda self: self.data.dtype)
    T = property(np.transpose)

    sum, mean, var = _method(np.sum), _method(np.mean), _method(np.var)
    max, min, clip = _method(np.max), _method(np.min), _method(np.clip)
    std, round, copy = _method(np.std), _method(np.round), _method(np.copy)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)
    ravel = flatten = _method(np.ravel)
    astype, dot, __getitem__ = _method(np.astype), _method(np.dot), _method(np.ndarray.__getitem__)

    def reshape(self, *shape: Any) -> Any:
        return _dispatch(np.reshape, self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return _dispatch(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.data)

    def __float__(self) -> float:
        raise TypeError("expected a plain number, got a Tensor whose gradient is being taken; use minigrad.detach")

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"Tensor({self.data!r})"

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        # Converting would cut the graph unseen, and a zero gradient makes any model look robust.
        raise TypeError(
            "expected a plain array, got a Tensor whose gradient is being taken; converting it would lose "
            "that gradient, and second derivatives are not supported. Join Tensors with np.stack, or use "
            "minigrad.detach to get a constant."
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs and kwargs["out"][0] is self is inputs[0]:
            del kwargs["out"]  # Tensors never change: x += y binds x to a new one
        if method != "__call__" or kwargs:
            raise TypeError(f"expected a plain {ufunc.__name__}(...) on a Tensor; write a = a + b, not a += b")
        return _dispatch(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _dispatch(function, *args, **kwargs)
