"""A differentiable function of a batch, computed a chunk at a time on all cores."""

import functools
import operator
from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import Node, Tensor, detach, vjp
from minigrad.device import device_of
from minigrad.threads import run_all


def in_chunks(
    f: Callable[[Array, dict[str, Array]], Array], x: Array, weights: dict[str, Array], parts: list[slice]
) -> Array:
    """f(x, weights), for an f that treats each input of the batch x on its own.

    Each chunk records a graph of its own. The chunks' gradients are joined for x, and summed for a weight.
    """
    device = device_of(detach(x))
    tracked = {name: value for name, value in {"": x, **weights}.items() if isinstance(value, Tensor)}

    if not tracked:
        return np.concatenate(run_all(lambda part: f(x[part], weights), parts, device))

    def forward(part: slice) -> tuple[Array, Callable]:
        values = {"": detach(x)[part], **weights}

        def of_tracked(leaves: dict[str, Array]) -> Array:
            merged = values | leaves
            return f(merged.pop(""), merged)

        return vjp(of_tracked, {name: detach(values[name]) for name in tracked})

    outputs, pullbacks = zip(*run_all(forward, parts, device), strict=True)

    def backward(g: Array) -> dict[str, Array]:
        found = run_all(lambda i: pullbacks[i](g[parts[i]]), range(len(parts)), device)
        by_name = {name: [gradients[name] for gradients in found] for name in tracked}
        return {name: functools.reduce(np.add, gs) if name else np.concatenate(gs) for name, gs in by_name.items()}

    # One pass yields all gradients, so it leads to a node that only hands them out.
    hand_out = Node(*((value.node, operator.itemgetter(name)) for name, value in tracked.items()))
    return Tensor(np.concatenate(outputs), Node((hand_out, backward)))
