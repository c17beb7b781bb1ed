"""The stand-in refuses what CuPy refuses, or the tests that run on it would show nothing."""

import sys

import numpy as np
import pytest

import minigrad

REFUSED = {
    "conversion": np.asarray,
    "mixing": lambda x: x + np.ones(3),
    "a list": lambda x: x * [1, 2, 3],
    "joining": lambda x: np.concatenate([x, np.ones(3)]),
    "assigning": lambda x: x.__setitem__(slice(None), np.ones(3)),
    "assigning a list": lambda x: x.__setitem__(slice(None), [1, 2, 3]),
    "assigning a spare axis": lambda x: x.__setitem__(slice(None), (2 * x)[None]),
    "joining a list": lambda x: np.concatenate([x, [1.0]]),
    "choosing from a list": lambda x: np.where(x > 0, x, [1, 2, 3]),
    "choosing by a plain truth value": lambda x: np.where(True, x, 0),
    "a missing function": lambda x: np.insert(x, 0, 1),
    "a missing method of a ufunc": np.maximum.accumulate,
    "a missing keyword of a ufunc": lambda x: np.add(x, 1, where=True),
    "a missing keyword of a function": lambda x: np.take(x, 0, mode="clip"),
    "a missing keyword of a method": lambda x: x.max(initial=0),
    "a missing flag": lambda x: x.flags.writeable,
    "a missing distribution": lambda x: sys.modules["cupy"].random.default_rng(0).permutation(x),
    "a tuple as a ufunc's index": lambda x: np.add.at(x, ([0],), 1),
}


@pytest.mark.device_only
@pytest.mark.parametrize("name", REFUSED)
def test_what_cupy_refuses(name):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        REFUSED[name](minigrad.to_device(np.ones(3), "cuda"))


@pytest.mark.host_only
@pytest.mark.parametrize("read", [float, bool, str, np.flatnonzero, lambda x: x.item(), lambda x: x[x > 0]])
def test_each_way_to_read_from_the_device_counts(read):
    pytest.importorskip("cupy")
    from tests.strict_cupy import cupy, transfers

    x, before = np.exp(cupy.ones(3)).sum(), transfers.total()
    read(x)
    assert transfers.total() == before + 1


@pytest.mark.host_only
@pytest.mark.parametrize("is_installed", [False, True])
def test_without_a_gpu(monkeypatch, is_installed):
    monkeypatch.setitem(sys.modules, "cupy", pytest.importorskip("cupy") if is_installed else None)
    assert minigrad.resolve_device("auto") == "cpu"
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU and CuPy"):
        minigrad.models.mlp(device="cuda")
    with pytest.raises(ValueError, match="got 'tpu'"):
        minigrad.resolve_device("tpu")
