"""An elementwise rule on a long vector, a block at a time: its temporaries stay in the cache, and all cores work."""

from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array, Tree, map_tree
from minigrad.threads import run_all

_BLOCK = 120_000


def blockwise(rule: Callable[..., Tree], w: Array, *others: Tree) -> Tree:
    """rule(w, *others), where every array is shaped like w and each entry of a result follows from that entry alone."""
    if not isinstance(w, np.ndarray) or w.ndim != 1 or len(w) < 8 * _BLOCK:
        return rule(w, *others)

    def on(block: slice) -> Tree:
        return rule(*map_tree(lambda leaf: leaf[block] if isinstance(leaf, np.ndarray) else leaf, (w, *others)))

    def fill(start: int) -> None:
        def store(whole: Array, part: Array) -> None:
            if isinstance(whole, np.ndarray):
                whole[start : start + _BLOCK] = part

        map_tree(store, results, on(slice(start, start + _BLOCK)))

    sample = on(slice(1))  # one entry shows how the results are laid out
    results = map_tree(lambda leaf: np.empty_like(w, leaf.dtype) if isinstance(leaf, np.ndarray) else leaf, sample)
    run_all(fill, range(0, len(w), _BLOCK))
    return results
