import os
import sys

import matplotlib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import minigrad
from minigrad.device import device_of

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        default="cpu",
        choices=["cpu", "stand-in", "cuda"],
        help="where models live: on the CPU, on tests/strict_cupy.py, or on a real GPU",
    )


def pytest_configure(config):
    device = config.getoption("device")
    if device != "cuda":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # also for the commands that tests start
    if device == "stand-in":
        from tests import strict_cupy

        sys.modules["cupy"] = strict_cupy.cupy
    if device != "cpu":
        minigrad.nn.Module.device = minigrad.resolve_device("cuda")  # so that layers built by hand start there too
        for name in ("assert_allclose", "assert_array_equal"):
            setattr(np.testing, name, fetching(getattr(np.testing, name)))


def fetching(compare):
    """The comparison for arrays on either device, such as a model's weights."""

    def fetch(x):
        return list(map(fetch, x)) if isinstance(x, list) else x if device_of(x) == "cpu" else x.get()

    return lambda *arguments, **settings: compare(*map(fetch, arguments), **settings)


def pytest_collection_modifyitems(config, items):
    unfit = "device_only" if config.getoption("device") == "cpu" else "host_only"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(unfit)])
    items[:] = [item for item in items if not item.get_closest_marker(unfit)]


@pytest.fixture(scope="session")
def digits():
    return minigrad.data.mnist()


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")
