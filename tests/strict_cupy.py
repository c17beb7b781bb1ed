"""A stand-in for CuPy that computes with NumPy, and is as strict as CuPy about what lives where."""

import types

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

MISSING_FUNCTIONS = {"errstate", "insert", "block", "geomspace", "spacing", "unstack", "vecdot", "matvec"}
MISSING_KEYWORDS = {"where", "initial", "device", "stable", "writeable"}


def unwrap(x, host_allowed=False):
    if isinstance(x, ndarray):
        return x._host
    if type(x) in (list, tuple):
        return type(x)(unwrap(item, host_allowed) for item in x)
    if isinstance(x, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return x


def wrap(x):
    if type(x) in (list, tuple):
        return type(x)(map(wrap, x))
    return ndarray(np.asarray(x)) if isinstance(x, np.ndarray | np.generic) else x


def on_device(function, host_allowed=False):
    def call(*args, **kwargs):
        if MISSING_KEYWORDS & set(kwargs) or function.__name__ in MISSING_FUNCTIONS:
            raise TypeError(f"CuPy lacks {function.__name__} with {list(kwargs)}")
        return wrap(function(*unwrap(args, host_allowed), **{k: unwrap(v, host_allowed) for k, v in kwargs.items()}))

    return call


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, host):
        self._host = host

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._host, name)
        return on_device(value) if callable(value) else wrap(value)

    def get(self):
        return self._host.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if any(hasattr(x, "node") for x in inputs):
            return NotImplemented
        return on_device(getattr(ufunc, method))(*inputs, **kwargs)

    def __array_function__(self, function, kinds, args, kwargs):
        if not all(kind in (ndarray, np.ndarray) for kind in kinds):
            return NotImplemented
        return on_device(function)(*args, **kwargs)

    def __getitem__(self, key):
        return wrap(self._host[unwrap(key, host_allowed=True)])

    def __setitem__(self, key, value):
        self._host[unwrap(key, host_allowed=True)] = unwrap(value)

    def __len__(self):
        return len(self._host)

    def __bool__(self):
        return bool(self._host)

    def __float__(self):
        return float(self._host)

    def __int__(self):
        return int(self._host)


def module():
    cupy = types.ModuleType("cupy")
    cupy.ndarray = ndarray
    cupy.asarray = on_device(np.asarray, host_allowed=True)
    cupy.__getattr__ = lambda name: on_device(getattr(np, name))
    cupy.lib = types.SimpleNamespace(
        stride_tricks=types.SimpleNamespace(as_strided=on_device(np.lib.stride_tricks.as_strided))
    )
    return cupy
