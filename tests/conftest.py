import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import minigrad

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


@pytest.fixture(scope="session")
def digits():
    return minigrad.data.mnist()


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")
