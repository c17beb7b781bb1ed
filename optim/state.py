"""What an optimizer carries from one step to the next, and how that is saved."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.arrays import Array, Tree, as_array, map_tree, tree_leaves
from minigrad.device import device_of, to_device
from minigrad.files import PathLike, read_trees, write_trees

Memory = dict[str, Any]
"""An update rule's own records: arrays shaped like the weights, counters, and the memories of inner rules."""


class Layout:
    """How a dict or tuple of arrays lies in one vector. Rules see only that vector, so they read like their
    formulas. A single array keeps its shape."""

    def __init__(self, weights: Tree) -> None:
        self.shapes = map_tree(lambda array: list(array.shape), weights)
        self.is_single = not isinstance(weights, dict | tuple)
        dtypes = {str(array.dtype) for array in tree_leaves(weights)}
        if len(dtypes) != 1:
            raise ValueError(f"expected weights of one precision, got {map_tree(lambda w: str(w.dtype), weights)}")
        self.dtype = np.dtype(dtypes.pop())
        if len(set(map(device_of, tree_leaves(weights)))) > 1:
            raise ValueError(f"expected weights on one device, got {map_tree(device_of, weights)}")

    def join(self, tree: Tree) -> Array:
        try:
            parts = tree_leaves(map_tree(self._checked, self.shapes, tree))
        except (KeyError, IndexError, TypeError) as error:
            raise ValueError(f"expected a gradient laid out like the weights, {self.shapes}, got {error!r}") from error
        return parts[0] if self.is_single else np.concatenate([part.ravel() for part in parts])

    def split(self, vector: Array) -> Tree:
        end = 0

        def take(shape: list[int]) -> Array:
            nonlocal end
            start, end = end, end + math.prod(shape)
            return vector[start:end].reshape(shape)

        return vector if self.is_single else map_tree(take, self.shapes)

    def _checked(self, shape: list[int], array: Array) -> Array:
        array = as_array(array)
        if list(array.shape) != shape:
            raise ValueError(f"expected a gradient of shape {tuple(shape)} like its weight, got shape {array.shape}")
        return array.astype(self.dtype, copy=False)


@dataclass(frozen=True)
class State:
    """Everything about a run of an optimizer. A step returns a new one and leaves the old one as it was."""

    vector: Array
    memory: Memory
    steps: int
    layout: Layout
    method: str

    @functools.cached_property
    def weights(self) -> Tree:
        """The point where the next step starts, laid out as it was given. Lookahead calls it the fast weights."""
        return self.layout.split(self.vector)

    def as_tree(self) -> dict[str, Any]:
        return {"weights": self.weights, "memory": self.memory, "steps": self.steps, "method": self.method}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], device: str = "cpu") -> "State":
        tree = map_tree(lambda x: to_device(x, device) if isinstance(x, np.ndarray) else x, tree)
        layout = Layout(tree["weights"])
        return cls(layout.join(tree["weights"]), tree["memory"], tree["steps"], layout, tree["method"])


def save_state(state: State, path: PathLike) -> None:
    """Write an optimizer's state, so that a run can go on exactly where it stopped."""
    write_trees(path, "optimizer state", state.as_tree())


def load_state(path: PathLike, device: str = "cpu") -> State:
    """The state that `save_state` wrote. Settings such as the rate belong to the optimizer, not to its state."""
    return State.from_tree(read_trees(path, "optimizer state"), device)
