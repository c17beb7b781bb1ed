"""A module's batch, shared among the cores."""

from collections.abc import Callable
from typing import Any

from minigrad.arrays import Array
from minigrad.autograd import detach
from minigrad.chunked import in_chunks
from minigrad.device import device_of
from minigrad.lockstep import run_in_lockstep
from minigrad.threads import chunks, inside_chunk, run_all

_FEWEST_NUMBERS = 500_000  # in a layer's output. A single pass repays threads later than a whole attack does.


def on_all_cores(module: Any, forward: Callable[[Any, Array], Array], x: Array) -> Array:
    """forward(module, x), with a large batch of images split into chunks where that changes nothing."""
    if inside_chunk() or x.ndim != 4 or len(x) < 2 or device_of(detach(x)) != "cpu":
        return forward(module, x)
    if x.size * module.growth < _FEWEST_NUMBERS or not module.may_be_split:
        return forward(module, x)
    # Chunks in lockstep leave the cache at every meeting anyway, and each pays for a whole weight gradient.
    run, growth = (run_all, module.growth) if module.treats_inputs_separately else (run_in_lockstep, module.growth / 2)
    if len(parts := chunks(detach(x), growth)) == 1:
        return forward(module, x)
    return in_chunks(lambda chunk, weights: forward(module.bind(weights), chunk), x, module.parameters(), parts, run)
