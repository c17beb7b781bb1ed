"""Chunks of a batch that have to meet along the way, as they do for batch norm's statistics.

Each chunk gets a thread, and waits at `gather` for the others. Only as many compute at a time as there are cores.
"""

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from minigrad.threads import Item, Result, run_all, single_threaded_blas


class _Meeting:
    def __init__(self, members: int, cores: int) -> None:
        self.offered: list[Any] = [None] * members
        self.gathered: list[Any] = []
        self.everyone = threading.Barrier(members, action=self._collect)
        self.core = threading.Semaphore(cores)

    def _collect(self) -> None:
        self.gathered = list(self.offered)


_seat = contextvars.ContextVar[tuple[_Meeting, int] | None]("seat", default=None)


def gather(value: Any) -> list[Any]:
    """The value that each chunk of the batch passes here, in the chunks' order. An unsplit batch is one chunk."""
    if (seat := _seat.get()) is None:
        return [value]
    meeting, place = seat
    meeting.offered[place] = value
    meeting.core.release()
    try:
        meeting.everyone.wait()
    finally:
        meeting.core.acquire()
    return meeting.gathered


def is_first_chunk() -> bool:
    """True in just one chunk, for what must be done once."""
    seat = _seat.get()
    return seat is None or seat[1] == 0


def run_in_lockstep(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """[work(item) for item in items], where each call of `work` makes the same calls of `gather`."""

    def take_part(place: int) -> Result:
        _seat.set((meeting, place))
        try:
            with meeting.core:
                return run_all(work, [items[place]], among=len(items))[0]
        except BaseException:
            meeting.everyone.abort()  # or the others would wait for ever
            raise

    with single_threaded_blas() as cores, ThreadPoolExecutor(len(items)) as pool:
        meeting = _Meeting(len(items), cores)
        try:
            runs = [pool.submit(contextvars.copy_context().run, take_part, place) for place in range(len(items))]
            errors = [error for run in runs if (error := run.exception())]
        finally:
            meeting.everyone.abort()  # on Ctrl-C
    if errors:
        raise min(errors, key=lambda error: isinstance(error, threading.BrokenBarrierError))  # the cause first
    return [run.result() for run in runs]
