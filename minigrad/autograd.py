"""Reverse-mode automatic differentiation. Read this file first.

To differentiate f at x, we wrap x in a Tensor and run f. Each operation on a Tensor notes its
*pullbacks*: for y = op(a, b), the functions that turn ∂L/∂y into ∂L/∂a and ∂L/∂b. Applying them from the
last operation to the first is the chain rule (Linnainmaa 1970; Rumelhart, Hinton and Williams 1986).

Tensors exist only while a gradient is being taken. Everywhere else, values are plain arrays.
"""

import functools
import heapq
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.arrays import Array, Tree, as_floats, is_floating, map_tree, unbroadcast
from minigrad.numpy_protocol import ActsLikeArray

Pullback = Callable[[Array], Array]
_clock = itertools.count()


class Node:
    """A value's place in the graph: the nodes it came from, each with the pullback that leads there.

    A node does not hold its value, so an array that no pullback needs is freed at once.
    """

    def __init__(self, *parents: tuple["Node", Pullback]) -> None:
        self.parents = parents
        self.time = next(_clock)

    def __lt__(self, other: "Node") -> bool:
        return self.time > other.time  # a heap then yields the newest node first


class Tensor(ActsLikeArray):
    """An array whose history is being recorded. It takes NumPy's operators, methods and functions."""

    def __init__(self, data: Array, node: Node) -> None:
        self.data = data
        self.node = node


def detach(x: Any) -> Any:
    """The value of x without its history: a constant, as far as gradients go."""
    return x.data if isinstance(x, Tensor) else x


def operation(rule: Callable[..., tuple]) -> Callable[..., Array]:
    """Make a differentiable function from a rule that returns (value, one pullback for each input).

        @operation
        def sin(x):
            return np.sin(x), lambda g: g * np.cos(x)

    The rule sees plain arrays, and must change none. Broadcasting is undone for it, and constants
    take the Tensors' precision.
    """

    @functools.wraps(rule)
    def apply(*inputs: Any, **settings: Any) -> Array:
        tracked = [i for i, x in enumerate(inputs) if isinstance(x, Tensor)]
        if settings and any(isinstance(x, Tensor) for x in settings.values()):
            raise TypeError(f"{rule.__name__} expected Tensors as positional arguments, got one by keyword")
        dtype = inputs[tracked[0]].data.dtype if tracked else None
        result = rule(*([_in_precision(x, dtype) for x in inputs] if tracked else inputs), **settings)
        if not isinstance(result, tuple) or len(result) < 2 + max(tracked, default=0):
            raise TypeError(f"expected {rule.__name__} to return its value, and a pullback for each Tensor")
        value, *pullbacks = result
        if not tracked:
            return value
        # The pullbacks of constants are dropped here, so an attack never pays for weight gradients.
        return Tensor(value.astype(dtype, copy=False), Node(*[_edge(inputs[i], pullbacks[i]) for i in tracked]))

    return apply


def _in_precision(x: Any, dtype: Any) -> Any:
    if not isinstance(x, Tensor):
        return x.astype(dtype) if getattr(x, "dtype", dtype) != dtype and is_floating(x) else x
    if x.data.dtype != dtype:
        raise TypeError(f"expected Tensors of one precision, got {dtype} and {x.data.dtype}; use astype")
    return x.data


def _edge(x: Tensor, pullback: Pullback) -> tuple[Node, Pullback]:
    shape, dtype = x.data.shape, x.data.dtype
    return x.node, lambda g: unbroadcast(pullback(g), shape).astype(dtype, copy=False)


def backward(output: Node, gradient: Array) -> dict[Node, Array]:
    """Carry a gradient from the output back to the graph's leaves.

    A node is newer than its parents. Taking the newest first is thus a topological order: each node has
    heard from all of its uses before it passes their sum on.
    """
    gradients, waiting = {output: gradient}, [output]
    while waiting:
        node = heapq.heappop(waiting)
        if not node.parents:
            continue
        gradient = gradients.pop(node)
        for parent, pullback in node.parents:
            if parent in gradients:
                gradients[parent] = gradients[parent] + pullback(gradient)
            else:
                gradients[parent] = pullback(gradient)
                heapq.heappush(waiting, parent)
    return gradients


def vjp(f: Callable[[Tree], Array], x: Tree) -> tuple[Array, Callable[[Array], Tree]]:
    """Return f(x) and the vector-Jacobian product g ↦ gᵀ·∂f/∂x. x is an array, or a dict or tuple of them."""
    leaves = map_tree(lambda array: Tensor(as_floats(array), Node()), x)
    output = f(leaves)
    if output is None or isinstance(output, tuple | list | dict):
        raise ValueError(f"expected a function that returns one number or array, got {type(output).__name__}")
    if isinstance(x, dict) and not isinstance(output, Tensor):
        raise ValueError("expected the result to depend on the weights, but it does not; call model.bind(weights)")

    def pullback(g: Array) -> Tree:
        found = backward(output.node, g) if isinstance(output, Tensor) else {}
        gradients = map_tree(lambda t: found.pop(t.node) if t.node in found else np.zeros_like(t.data), leaves)
        if found:
            raise TypeError(
                "the function uses a Tensor of another gradient call, and second derivatives are not "
                "supported; pass that Tensor through minigrad.detach to treat it as a constant"
            )
        return gradients

    return detach(output), pullback


def value_and_grad(f: Callable[..., Array]) -> Callable[..., tuple[Array, Tree]]:
    """Turn a scalar function f(x, ...) into one that returns (f, ∇ₓf). The gradient is shaped like x."""

    def evaluate(x: Tree, *args: Any, **kwargs: Any) -> tuple[Array, Tree]:
        value, pullback = vjp(lambda tracked: f(tracked, *args, **kwargs), x)
        if np.size(value) != 1:
            raise ValueError(f"grad expected a function that returns one number, got shape {value.shape}")
        # Pullbacks may return views of one another; the caller gets arrays of its own.
        return value, map_tree(lambda g: g.copy(), pullback(np.ones_like(value)))

    return evaluate


def grad(f: Callable[..., Array]) -> Callable[..., Tree]:
    """Turn a scalar function f(x, ...) into its gradient ∇ₓf."""
    evaluate = value_and_grad(f)
    return lambda x, *args, **kwargs: evaluate(x, *args, **kwargs)[1]
