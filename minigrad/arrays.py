"""Small helpers for arrays, and for dicts and tuples of them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from minigrad.device import is_array

Array: TypeAlias = Any
"""A NumPy or CuPy array; while a gradient is being taken, also a Tensor."""
Tree: TypeAlias = Any
"""An array, or a dict or tuple of trees."""
Seed: TypeAlias = int | np.random.Generator | None
"""Whatever `numpy.random.default_rng` takes. None draws a fresh seed."""


def map_tree(f: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply f to each array of a tree, along with the arrays at the same place in the other trees."""
    if isinstance(tree, dict):
        return {key: map_tree(f, value, *(other[key] for other in others)) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_tree(f, *branches) for branches in zip(tree, *others, strict=True))
    return f(tree, *others)


def tree_leaves(tree: Tree) -> list[Array]:
    """The arrays of a tree, in order."""
    leaves: list[Array] = []
    map_tree(leaves.append, tree)
    return leaves


def is_floating(x: Any) -> bool:
    """Whether x is an array or a NumPy scalar of floating-point numbers."""
    return hasattr(x, "dtype") and x.dtype.kind == "f"


def as_array(x: Any) -> Array:
    """Leave arrays on their device, and make a NumPy array of anything else."""
    return x if is_array(x) else np.asarray(x)


def as_floats(x: Any) -> Array:
    """x as a float32 or float64 array. Whole numbers become float64."""
    if isinstance(x, list) and len({np.shape(item) for item in x}) > 1:
        raise TypeError("expected one array, got a list of arrays of several shapes; pass a tuple or a dict")
    x = as_array(x)
    if x.dtype.kind in "iub":
        return x.astype(np.float64)
    if x.dtype not in (np.float32, np.float64):
        raise TypeError(f"expected float32 or float64 numbers, got {x.dtype}")
    return x


def unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Undo broadcasting: a value that was used in many places gets the sum of their gradients."""
    if gradient.shape == shape:
        return gradient
    added = gradient.ndim - len(shape)
    stretched = [added + axis for axis, length in enumerate(shape) if length == 1]
    if added < 0 or any(length not in (1, got) for length, got in zip(shape, gradient.shape[added:], strict=True)):
        raise ValueError(f"expected a pullback to return shape {shape}, got {gradient.shape}")
    return gradient.sum(axis=(*range(added), *stretched)).reshape(shape)
