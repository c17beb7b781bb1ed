"""Run independent parts of a batch side by side.

BLAS alone would spread only the matrix products over the cores. Giving each core its own chunk of the
batch spreads everything, and keeps the work in that core's cache. NumPy releases the GIL while it computes.
"""

import contextlib
import contextvars
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import loky
import numpy as np
from threadpoolctl import ThreadpoolController

from minigrad.arrays import Array
from minigrad.device import device_of

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_NUMBERS = 2_600_000  # in one layer's output for a chunk: more would fall out of the cache
_FEWEST_INPUTS = 6  # unless that is thrice too many numbers, because each chunk reads all the weights
_MOST_INPUTS = 250
_FEWEST_NUMBERS = 150_000  # below this, a second thread costs more than it saves
LEAST_COST = 25e6  # multiply-adds that repay waking a thread

_chunks_at_once = contextvars.ContextVar("chunks_at_once", default=0)
_lock = threading.Lock()
_limits = contextlib.ExitStack()
_claims: list[int] = []

# glibc hands large temporaries back to the system, and pays page faults to get them again. Freeing one
# large block raises the size from which it does so (see M_MMAP_THRESHOLD in mallopt(3)).
np.empty(31 << 20, np.uint8)


def chunks(x: Array, growth: float = 32) -> list[slice]:
    """Split a batch into nearly equal parts, for a model whose activations reach `growth` times its input.

    The parts follow from shapes alone, so results do not depend on the number of threads.
    """
    count, widest = len(x), max(1, math.prod(x.shape[1:])) * growth
    fitting = _MOST_NUMBERS / widest
    size = int(max(1, min(_MOST_INPUTS, fitting), min(_FEWEST_INPUTS, 3 * fitting)))
    if device_of(x) != "cpu":
        parts = math.ceil(count / (40 * size))
    elif count <= size and count * widest < _FEWEST_NUMBERS:
        parts = 1
    else:
        parts = 2 * math.ceil(count / (2 * size))  # even, to keep two cores equally busy
    parts = max(1, min(parts, count))
    return [slice(a, b) for a, b in itertools.pairwise(count * i // parts for i in range(parts + 1))]


def inside_chunk() -> bool:
    """Whether the caller is already working on one chunk, and should not split it again."""
    return _chunks_at_once.get() > 0


def run_all(work: Callable[[Item], Result], items: Sequence[Item], device: str = "cpu", among: int = 0) -> list[Result]:
    """[work(item) for item in items], on as many threads as BLAS would have used.

    `among` is the number of chunks in all, if others are at work elsewhere.
    """

    def run(item: Item, context: contextvars.Context) -> Result:
        context.run(_chunks_at_once.set, _chunks_at_once.get() or among or len(items))
        return context.run(work, item)

    contexts = [contextvars.copy_context() for _ in items]  # these carry np.errstate along, too
    if len(items) < 2 or device != "cpu" or inside_chunk():
        return list(map(run, items, contexts))
    with single_threaded_blas() as threads:
        return list((_pool(threads, os.getpid()).map if threads > 1 else map)(run, items, contexts))


def on_spare_cores(work: Callable[[range], None], steps: range, cost: float, awaited: bool = False) -> None:
    """work(steps), shared out if there are more cores than chunks, or if the other chunks await its result.

    The steps must not depend on each other.
    """
    worth, busy = min(len(steps), int(cost / LEAST_COST)), 1 if awaited else _chunks_at_once.get() or 1
    if worth < 2 or _usable_cores(os.getpid()) < 2 * busy:
        return work(steps)
    with single_threaded_blas() as cores:
        count = max(1, min(worth, cores // busy))
        pool = _pool(cores, os.getpid(), "spare")
        others = [pool.submit(contextvars.copy_context().run, work, steps[i::count]) for i in range(1, count)]
        work(steps[::count])
        for other in others:
            other.result()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had, or the usable cores if fewer.

    The last user to leave restores them.
    """
    with _lock:
        if _claims:
            _claims.append(_claims[0])
        else:
            cores = _usable_cores(os.getpid())
            _claims.append(min(cores, max((pool.num_threads for pool in _blas().lib_controllers), default=cores)))
            _limits.enter_context(_blas().limit(limits=1))
    try:
        yield _claims[0]
    finally:
        with _lock:
            _claims.pop()
            if not _claims:
                _limits.close()


def blas_architectures() -> set[str]:
    """The names of the kernels that OpenBLAS has chosen for this processor."""
    return {pool.get("architecture") for pool in _blas().info()}


@functools.cache
def _usable_cores(process: int) -> int:
    """The cores that a container's quota and the process's affinity allow. BLAS knows nothing of quotas."""
    return loky.cpu_count()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _pool(threads: int, process: int, name: str = "chunk") -> ThreadPoolExecutor:
    """One pool for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"minigrad-{name}")
