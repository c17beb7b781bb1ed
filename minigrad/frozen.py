"""Read-only arrays, and results that are computed once for each of them.

An attack runs the same weights hundreds of times. Weights are frozen, so whatever is derived from them
stays right for as long as they live.
"""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from minigrad.arrays import Array

_derived: dict[int, dict[Hashable, Array]] = {}


def is_frozen(array: Array) -> bool:
    return id(array) in _derived


def freeze(array: Array) -> Array:
    """A read-only copy of `array`. CuPy has no read-only arrays, so nothing is remembered for a copy on the GPU."""
    if is_frozen(array):
        return array
    return adopt(array.copy()) if isinstance(array, np.ndarray) else array.copy()


def sealed(array: Array) -> Array:
    """`freeze` for a copy that no user gets to see. Then nobody can change it, even on the GPU."""
    return array if is_frozen(array) else adopt(array.copy())


def adopt(array: Array) -> Array:
    """`sealed` without the copy, for a new array that nobody else holds."""
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    _derived[id(array)] = {}
    weakref.finalize(array, _derived.pop, id(array))
    return array


def remembered(array: Array, key: Hashable, compute: Callable[[], Array]) -> Array:
    """`compute()`, which is kept under `key` if `array` is frozen. The result must not be a view of it."""
    results = _derived.get(id(array), {})
    if key not in results:
        with _lock_for(results, key):
            if key not in results:
                results[key] = compute()
    return results[key]


def remembered_for_all(arrays: Sequence[Array], key: Hashable, compute: Callable[[], Array]) -> Array:
    """`remembered` for a result of several arrays. The first keeps it, until one of the others is replaced."""
    first, *others = arrays
    results = _derived.get(id(first), {})
    with _lock_for(results, key):
        sources, result = results.get(key, ((), None))
        if list(map(id, sources)) != list(map(id, others)):
            result = compute()
            results[key] = others, result
    return result


def _lock_for(results: dict[Hashable, Array], key: Hashable) -> threading.Lock:
    """Chunks all ask at about the same time, and only one of them should compute."""
    return results.setdefault(("lock", key), threading.Lock())
