"""Checks that do not hold up a GPU.

The host runs ahead of a GPU, and reading one truth value makes it wait for all work so far. So within
`verdicts_at_the_end`, a check only notes its failure on the device, and the note is read once.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from minigrad.arrays import Array
from minigrad.device import device_of


@dataclass
class _Pending:
    """Each error that might be due, with a number from 1 up, and the number of the first that is; 0 for none."""

    errors: dict[tuple[type[Exception], str], int] = field(default_factory=dict)
    first: Array = 0


_pending = contextvars.ContextVar[_Pending | None]("pending", default=None)


def can_wait(x: Array) -> bool:
    """Whether `require` would put off a verdict on x."""
    return _pending.get() is not None and device_of(x) != "cpu"


def require(holds: Array, error: type[Exception], message: str) -> None:
    """Raise error(message) unless `holds`: now, or at the end of the block if the verdict can wait."""
    if (pending := _pending.get()) and can_wait(holds):
        number = pending.errors.setdefault((error, message), len(pending.errors) + 1)
        pending.first = np.where(holds | (pending.first > 0), pending.first, number)
    elif not holds:
        raise error(message)


@contextlib.contextmanager
def verdicts_at_the_end() -> Iterator[None]:
    """On leaving the outermost such block, raise the error of the first check that failed on the GPU."""
    if _pending.get():
        yield
        return
    token = _pending.set(pending := _Pending())
    try:
        yield
    finally:
        _pending.reset(token)
        if first := int(pending.first):  # even in place of another error, which it may have caused
            error, message = list(pending.errors)[first - 1]
            raise error(message)
