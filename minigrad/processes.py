"""Run chunks in other processes, where threads would only queue for Python's interpreter lock.

A small network spends much of its time in Python, which runs one thread at a time. Sending its weights to
another process costs less than that wait. A pool's queues would cost as much again, so each helper has a pipe.
"""

import contextlib
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

import numpy as np
from loky.backend import get_context

from minigrad.threads import Item, Result, run_all, single_threaded_blas

Runner = Callable[[Callable[[Item], Result], Sequence[Item]], list[Result]]


@contextlib.contextmanager
def helper_processes(chunks: int) -> Iterator[Runner]:
    """Yield a function like `run_all` for about this many chunks. Its work must have no side effects."""
    with single_threaded_blas() as cores, contextlib.ExitStack() as helpers:
        count = 0 if multiprocessing.current_process().daemon else min(cores, chunks) - 1  # a daemon may start none
        pipes = [helpers.enter_context(_helper()) for _ in range(count)]

        def run(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
            own, *theirs = ([items[i] for i in share] for share in np.array_split(range(len(items)), count + 1))
            for pipe, share in zip(pipes, theirs, strict=True):
                with contextlib.suppress(OSError):  # `_collect` stands in for a helper that has died
                    pipe.send((work, share))
            results = _in_turn(work, own)
            return results + [r for pipe, share in zip(pipes, theirs, strict=True) for r in _collect(pipe, work, share)]

        yield run if pipes else run_all


def _in_turn(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [run_all(work, [item])[0] for item in items]


@contextlib.contextmanager
def _helper() -> Iterator[Connection]:
    context = get_context("loky")  # unlike "spawn", it does not run the caller's script again
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    with theirs:
        process.start()
    try:
        yield ours
    finally:
        ours.close()
        process.terminate()
        process.join()


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle
    with single_threaded_blas(), contextlib.suppress(EOFError, OSError):  # the main process has gone
        while True:
            work, items = pipe.recv()
            try:
                outcome: object = _in_turn(work, items)
            except Exception as error:
                outcome = error
            pipe.send(outcome)


def _collect(pipe: Connection, work: Callable[[Item], Result], share: Sequence[Item]) -> list[Result]:
    try:
        outcome = pipe.recv()
    except (EOFError, OSError):
        return _in_turn(work, share)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
