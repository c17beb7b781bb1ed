"""A differentiable function of a batch, computed a chunk at a time on all cores."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import Node, Tensor, detach, vjp
from minigrad.threads import run_all

_INPUT = ""  # the name of x among the weights


def in_chunks(
    f: Callable[[Array, dict[str, Array]], Array],
    x: Array,
    weights: dict[str, Array],
    parts: list[slice],
    run: Callable,
) -> Array:
    """f(x, weights), for an f that may work on parts of the batch x. `run` maps a function over the parts.

    Each chunk records a graph of its own. The chunks' gradients are joined for x, and summed for a weight.
    """
    tracked = {name: value for name, value in {_INPUT: x, **weights}.items() if isinstance(value, Tensor)}
    if not tracked:
        return np.concatenate(run(lambda part: f(x[part], weights), parts))

    def forward(part: slice) -> tuple[Array, Callable]:
        values = {_INPUT: detach(x)[part], **weights}

        def of_tracked(leaves: dict[str, Array]) -> Array:
            merged = values | leaves
            return f(merged.pop(_INPUT), merged)

        return vjp(of_tracked, {name: detach(values[name]) for name in tracked})

    outputs, pullbacks = zip(*run(forward, parts), strict=True)

    def backward(g: Array) -> dict[str, Array]:
        found = run(lambda i: pullbacks[i](g[parts[i]]), range(len(parts)))

        def combine(name: str) -> Array:
            each = [gradients.pop(name) for gradients in found]
            return np.concatenate(each) if name == _INPUT else np.ascontiguousarray(functools.reduce(np.add, each))

        return dict(zip(tracked, run_all(combine, list(tracked)), strict=True))

    # One pass yields all gradients, so it leads to a node that only hands them out.
    hand_out = Node(*((value.node, operator.itemgetter(name)) for name, value in tracked.items()))
    return Tensor(np.concatenate(outputs), Node((hand_out, backward)))
