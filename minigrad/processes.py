"""Run chunks in other processes, where threads would only queue for Python's interpreter lock.

A small network spends much of its time in Python, which runs one thread at a time. Sending its weights to
another process costs less than that wait. A pool's queues would cost as much again, so each helper has a pipe.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

import cloudpickle
import numpy as np
from loky.backend import get_context

from minigrad.nn import Module
from minigrad.threads import Item, Result, inside_chunk, run_all, single_threaded_blas
from minigrad.weights import is_built_in

_MOST_WEIGHTS_TO_SEND = 600_000
_SECONDS_TO_START = 0.3


def is_worth_sending(model: object) -> bool:
    """Whether the model is small, and of our own layers, which are known to have no side effects."""
    if not isinstance(model, Module) or model.device != "cpu" or not is_built_in(model):
        return False
    return model.count_parameters() <= _MOST_WEIGHTS_TO_SEND


class _Helper:
    """A process that works through what it is sent, and ends when this one does."""

    def __init__(self) -> None:
        context = get_context("loky")  # unlike "spawn", it does not run the caller's script again
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with theirs:
            self.process.start()
        self._has_started = False

    def is_ready(self) -> bool:
        with contextlib.suppress(EOFError, OSError):
            self._has_started = self._has_started or (self.pipe.poll() and self.pipe.recv())
        return self._has_started and self.process.is_alive()

    def send(self, work: Callable, items: Sequence) -> None:
        with contextlib.suppress(OSError):  # `collect` stands in for a helper that has died
            self.pipe.send_bytes(cloudpickle.dumps((work, items)))

    def collect(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results. If the helper failed, the work is done here, which also raises its error here."""
        with contextlib.suppress(EOFError, OSError):
            if (results := self.pipe.recv()) is not None:
                return results
        return _in_turn(work, items)


class Helpers:
    """Threads do the work until that has taken longer than starting helpers would, and while those start."""

    def __init__(self) -> None:
        self.helpers: list[_Helper] = []
        self._seconds_on_threads, self._owner, self._lock = 0.0, os.getpid(), threading.Lock()

    def run_all(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The results of `threads.run_all`. `work` is copied to the helpers, so it must have no side effects."""
        may_start = os.getpid() == self._owner and not multiprocessing.current_process().daemon
        if len(items) < 2 or inside_chunk() or not may_start or not self._lock.acquire(blocking=False):
            return run_all(work, items)
        try:
            with single_threaded_blas() as cores:
                wanted, started = min(cores, len(items)) - 1, time.perf_counter()
                if self._seconds_on_threads > _SECONDS_TO_START:
                    self.helpers += [_Helper() for _ in range(wanted - len(self.helpers))]
                if 0 < wanted <= len(self.helpers) and all(helper.is_ready() for helper in self.helpers[:wanted]):
                    return self._share_out(work, items, self.helpers[:wanted])
                results = run_all(work, items)
                self._seconds_on_threads += time.perf_counter() - started
                return results
        finally:
            self._lock.release()

    def _share_out(self, work: Callable[[Item], Result], items: Sequence[Item], helpers: list[_Helper]) -> list[Result]:
        own, *shares = ([items[i] for i in share] for share in np.array_split(range(len(items)), len(helpers) + 1))
        try:
            for helper, share in zip(helpers, shares, strict=True):
                helper.send(work, share)
            results = _in_turn(work, own)
            for helper, share in zip(helpers, shares, strict=True):
                results += helper.collect(work, share)
            return results
        except BaseException:
            self.stop()  # an answer left in a pipe would be taken for that of the next call
            raise

    def stop(self) -> None:
        while self.helpers:
            helper = self.helpers.pop()
            helper.process.terminate()
            helper.process.join()
            helper.pipe.close()


helpers = Helpers()


def _in_turn(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """One after another, on one core: the other processes have the rest."""
    return [run_all(work, [item], among=sys.maxsize)[0] for item in items]


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle
    with single_threaded_blas(), contextlib.suppress(EOFError, OSError):  # the main process has gone
        pipe.send(True)
        while True:
            message, results = pipe.recv_bytes(), None
            with contextlib.suppress(Exception):
                results = _in_turn(*cloudpickle.loads(message))
            pipe.send(results)
