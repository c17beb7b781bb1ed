"""Where arrays live. This is the only file that knows about CuPy.

NumPy's functions hand CuPy arrays on to CuPy, so the rest of the code says `np.exp(x)` on either device.
Only code that makes an array from nothing needs `array_module`.
"""

import os
import sys
from types import ModuleType
from typing import Any

import numpy as np


def array_module(x: Any) -> ModuleType:
    """`cupy` for an array on the GPU, otherwise `numpy`."""
    cupy = sys.modules.get("cupy")  # no CuPy array exists before CuPy is imported
    return cupy if cupy is not None and isinstance(x, cupy.ndarray) else np


def is_array(x: Any) -> bool:
    """Whether x is a NumPy or CuPy array."""
    return isinstance(x, np.ndarray) or array_module(x) is not np


def device_of(x: Any) -> str:
    """Either "cpu" or "cuda"."""
    return "cpu" if array_module(x) is np else "cuda"


def resolve_device(device: str = "auto") -> str:
    """Turn "auto", "cpu", "cuda" or "gpu" into "cpu" or "cuda". "auto" takes the GPU if it works."""
    if device not in ("auto", "cpu", "cuda", "gpu"):
        raise ValueError(f"expected device 'auto', 'cpu' or 'cuda', got {device!r}")
    if device == "cpu":
        return "cpu"
    try:
        import cupy

        # Importing succeeds without a driver, a compiler or cuBLAS, so try a kernel and a product.
        float((cupy.ones((2, 2)) @ cupy.ones((2, 2))).sum())
    except Exception as error:
        if device == "auto":
            return "cpu"
        raise RuntimeError(
            f"device {device!r} needs an NVIDIA GPU and CuPy (the extra 'cuda12' or 'cuda13'), but trying "
            f"it gave {type(error).__name__}: {error}. Use device 'cpu' or 'auto'."
        ) from error
    return "cuda"


def to_device(x: Any, device: str) -> Any:
    """x as an array on "cpu" or "cuda". It is copied only if it has to move."""
    if device == "cpu":
        return np.asarray(x) if array_module(x) is np else x.get()
    if "cupy" not in sys.modules or device != "cuda":
        return to_device(x, resolve_device(device))
    return sys.modules["cupy"].asarray(x)


def to_numpy(x: Any) -> np.ndarray:
    """x as a NumPy array, wherever it was."""
    return to_device(x, "cpu")


def beside(x: Any, reference: Any) -> Any:
    """x on the device of the array `reference`, in its precision."""
    xp = array_module(reference)
    return xp.asarray(x.get() if xp is np and array_module(x) is not np else x, dtype=reference.dtype)


def generator_beside(rng: np.random.Generator, reference: Any) -> Any:
    """A generator on the device of `reference`, for work that is mostly drawing. A GPU's draws are not the CPU's."""
    xp = array_module(reference)
    return rng if xp is np else xp.random.default_rng(int(rng.integers(2**63)))


def rounds_to_tf32(device: str) -> bool:
    """Whether float32 products may round their factors to 11 bits.

    CuPy reads its variable only once, and there are other switches, so a product is tried as well.
    """
    if device == "cpu":
        return False
    if int(os.environ.get("CUPY_TF32", "0")) > 0:
        return True
    a = to_device(np.full((2, 128, 128), 1 + 2.0**-14, np.float32), device)  # TF32 would round this to 1
    return any(bool((factor @ factor <= 128).any()) for factor in (a[0], a))
