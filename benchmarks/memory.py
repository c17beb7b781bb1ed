"""Peak memory, as Linux counts it."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path


def peak_megabytes(run: Callable[[], object]) -> float:
    """How far this process's resident memory rises during `run`."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak; see proc(5)
    before = _peak()
    run()
    return _peak() - before


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
