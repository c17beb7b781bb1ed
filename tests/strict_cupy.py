"""A stand-in for CuPy that computes with NumPy, so that the GPU's code can be tested without one.

It is no back end. The installed CuPy, which imports without a driver, says which functions, methods and keywords
exist. The rules for mixing arrays follow `cupy/_core/core.pyx`.
It cannot show races, speed or a GPU's own rounding.
"""

import collections
import functools
import inspect
import re
import types

import cupy as real
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

transfers = collections.Counter()
"""How often the host has waited for a value from the device, by the call that asked for it."""

# To shape their results, these read a count from the device.
_WAITING = {"nonzero", "flatnonzero", "argwhere", "unique", "bincount", "compress", "sliding_window_view"}
_READING = {"item", "tolist", "tobytes"}
_UPLOADING = {"array", "asarray", "ascontiguousarray"}
_ELEMENTWISE = {"where", "clip", "round", "around"}
_JOINING = {"concatenate", "stack", "vstack", "hstack"}
_UFUNC_KEYWORDS = {"out", "dtype", "casting"}
_FLAGS = ("c_contiguous", "f_contiguous", "owndata")
_SCALARS = (bool, int, float, complex, np.generic)


def _unwrap(x, may_be_on_host=False):
    if isinstance(x, ndarray):
        return x._host
    if type(x) in (list, tuple):
        return type(x)(_unwrap(item, may_be_on_host) for item in x)
    if isinstance(x, np.ndarray) and not may_be_on_host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return x


def _wrap(x):
    if isinstance(x, np.ndarray | np.generic):
        return ndarray(np.asarray(x))  # even a sum stays on the device
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(_wrap, x))
    return x


def _index(key):
    """An index may lie on the host. A mask has to be counted."""
    key = _unwrap(key, may_be_on_host=True)
    if any(getattr(part, "dtype", None) == np.bool_ for part in (key if type(key) is tuple else [key])):
        transfers["a mask as an index"] += 1
    return key


@functools.cache
def _signature(function):
    """Of a function of CuPy's. One that is compiled has it in the first line of its docstring."""
    try:
        return inspect.signature(function)
    except ValueError:
        arguments = re.match(r"[\w.]*\((.*?)\)( ->.*)?$", function.__doc__.strip().splitlines()[0])[1]
        without_types = re.sub(r"[\w.]+ (?=\w+(=|,|$))|: [^,=]+", "", arguments)
        without_defaults = re.sub(r"=[^,]+", "=None", without_types)
        return inspect.signature(eval(f"lambda {without_defaults}: 0"))


@functools.cache
def _require_fit(function, positional, keywords):
    try:
        _signature(function).bind(*[None] * positional, **dict.fromkeys(keywords))
    except TypeError as error:
        raise TypeError(f"CuPy's {function.__name__} cannot be called so: {error}") from None


def _require_kinds(name, args):
    """NumPy makes an array of a list or a number wherever it needs one. CuPy does not."""
    if name in _JOINING and not all(isinstance(x, ndarray) for x in args[0]):
        raise TypeError("Only cupy arrays can be concatenated")
    if name in _ELEMENTWISE and any(isinstance(x, list | tuple) for x in args):
        raise TypeError(f"Unsupported type among {[type(x) for x in args]}")
    if name in _ELEMENTWISE and not hasattr(args[0], "astype"):
        raise AttributeError(f"CuPy's {name} calls a method of its first argument, a {type(args[0]).__name__}")


def _call(theirs, ours, *args, **kwargs):
    """NumPy's function `ours` on the device, if CuPy's function `theirs` takes these arguments."""
    name = ours.__name__
    _require_fit(theirs, len(args), tuple(kwargs))
    _require_kinds(name, args)
    transfers.update({name} & (_WAITING | _READING))
    if name in _UPLOADING and not isinstance(args[0], ndarray):
        args = np.array(_unwrap(args[0], may_be_on_host=True)), *args[1:]  # an upload is a copy
        return _wrap(ours(*args, **kwargs))
    result = ours(*_unwrap(args), **{key: _unwrap(value) for key, value in kwargs.items()})
    if isinstance(args[0] if args else None, ndarray) and result is args[0]._host:
        return args[0]
    return result if name in _READING else _wrap(result)


def _product(a, b, **settings):
    """a @ b, summed in another order than on the host, so that no test relies on the last bits being the host's."""
    if min(np.ndim(a), np.ndim(b)) < 2 or a.shape[-1] != b.shape[-2]:
        return np.matmul(a, b, **settings)
    half = a.shape[-1] // 2
    return np.add(a[..., :half] @ b[..., :half, :], a[..., half:] @ b[..., half:, :], **settings)


class _Ufunc:
    def __init__(self, ours):
        self.ours = ours

    def __call__(self, *inputs, **kwargs):
        if unknown := set(kwargs) - _UFUNC_KEYWORDS:
            raise TypeError(f"CuPy's {self.ours.__name__} has no keyword {unknown}")
        if not all(isinstance(x, (ndarray, *_SCALARS)) for x in inputs):
            raise TypeError(f"Unsupported type among {[type(x) for x in inputs]}")
        out = kwargs.pop("out", None)
        with np.errstate(all="ignore"):  # a GPU gives no warnings, and its results lie in C's order
            compute = _product if self.ours is np.matmul else self.ours
            result = compute(*_unwrap(inputs), out=_unwrap(out), order="C" if out is None else "K", **kwargs)
        return _wrap(result) if out is None else out

    def at(self, target, key, values):
        if self.ours is not np.add:
            raise NotImplementedError(f"the stand-in has no {self.ours.__name__}.at")
        self.ours.at(target._host, _index(key), _unwrap(values))


class ndarray(NDArrayOperatorsMixin):
    __module__ = "cupy"
    __hash__ = None

    def __init__(self, host):
        self._host = host

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    ndim = property(lambda self: self._host.ndim)
    flags = property(lambda self: types.SimpleNamespace(**{flag: getattr(self._host.flags, flag) for flag in _FLAGS}))

    def __getattr__(self, name):
        if name.startswith("_") or name in ("data", "device"):
            raise AttributeError(name)
        theirs, ours = getattr(real.ndarray, name), getattr(np.ndarray, name)
        return functools.partial(_call, theirs, ours, self) if callable(ours) else _wrap(getattr(self._host, name))

    def get(self):
        transfers["get"] += 1
        return self._host.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not hasattr(real, ufunc.__name__) or method not in ("__call__", "at"):
            return NotImplemented
        if not all(isinstance(x, (ndarray, np.ndarray, *_SCALARS)) for x in (*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        return getattr(_Ufunc(ufunc), method)(*inputs, **kwargs)

    def __array_function__(self, function, kinds, args, kwargs):
        try:
            theirs = functools.reduce(getattr, [*function.__module__.split(".")[1:], function.__name__], real)
        except AttributeError:
            return NotImplemented
        if theirs is function or not set(kinds) <= {ndarray, np.ndarray}:
            return NotImplemented
        return _call(theirs, function, *args, **kwargs)

    def __getitem__(self, key):
        return _wrap(self._host[_index(key)])

    def __setitem__(self, key, value):
        key = _index(key)
        if isinstance(value, list | tuple):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        if getattr(value, "ndim", 0) > np.ndim(self._host[key]):  # NumPy would drop leading axes of length 1
            raise ValueError("Out shape is mismatched")
        self._host[key] = _unwrap(value)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return repr(self.get())

    def __deepcopy__(self, memo):
        return self.copy()

    def __reduce__(self):
        return ndarray, (self.get(),)


class _Generator:
    _theirs = real.random.Generator  # looked up now, because it imports more of the real CuPy

    def __init__(self, seed):
        self._ours = np.random.Generator(np.random.Philox(seed))  # other numbers than the host's, as on a GPU

    def __getattr__(self, name):
        theirs, ours = getattr(self._theirs, name), getattr(np.random.Generator, name)
        return functools.partial(_call, theirs, ours, self._ours)


def _module(theirs, ours):
    """The names that a module of CuPy's and its twin in NumPy share."""

    def find(name):
        if name.startswith("_"):
            raise AttributeError(name)
        original, value = getattr(theirs, name), getattr(ours, name)
        if isinstance(value, types.ModuleType):
            value = _module(original, value)
        elif isinstance(value, np.ufunc):
            value = _Ufunc(value)
        elif callable(value) and not isinstance(value, type):
            value = functools.partial(_call, original, value)
        setattr(twin, name, value)
        return value

    twin = types.ModuleType(theirs.__name__)
    twin.__getattr__ = find
    return twin


cupy = _module(real, np)
cupy.ndarray = ndarray
cupy.random = types.SimpleNamespace(default_rng=_Generator)
