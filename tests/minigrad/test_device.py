import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import attacks
import defenses
import minigrad
import optim
from minigrad import nn
from tests import strict_cupy


@pytest.fixture
def cupy(monkeypatch):
    """The real CuPy if a GPU works, and otherwise the stand-in."""
    if minigrad.resolve_device() == "cpu":
        monkeypatch.setitem(sys.modules, "cupy", strict_cupy.module())
    return sys.modules["cupy"]


def test_without_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert minigrad.resolve_device("auto") == "cpu"
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU and CuPy"):
        minigrad.models.mlp(device="cuda")
    with pytest.raises(ValueError, match="got 'tpu'"):
        minigrad.resolve_device("tpu")


def every_layer(device):
    return (
        nn.Sequential(
            nn.Normalize(0.1, 0.3),
            nn.Conv2d(1, 16, 4, 2, 1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 16, 3, padding=1),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(16, 8, 1),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(72, 10),
        )
        .astype(float)
        .initialize(0)
        .to(device)
    )


def test_results_come_back_where_the_input_was(cupy, digits):
    model, x, y = every_layer("auto"), digits.test.x[:5], digits.test.y[:5]
    assert isinstance(model[1].weight, cupy.ndarray)
    for call in (model, lambda x: attacks.pgd(model, x, y, 0.1, 2, restarts=2), lambda x: minigrad.predict(model, x)):
        assert isinstance(call(x), np.ndarray)
        assert isinstance(call(cupy.asarray(x)), cupy.ndarray)


@pytest.mark.parametrize("norm", ["inf", 2])
def test_adversarial_training_agrees_between_devices(cupy, digits, tmp_path, norm):
    x, y, results = digits.train.x[:40], digits.train.y[:40], []
    for device in ("cpu", "cuda"):
        for _ in ("train", "resume"):
            model, optimizer = every_layer(device), optim.Lookahead(optim.SGD(0.01, 0.9), k=2)
            objective = defenses.Adversarial(0.1, 2, norm=norm)
            defenses.train(
                model, x, y, optimizer, objective, epochs=2, batch_size=20, checkpoint=tmp_path / device, progress=False
            )
        minigrad.save(model, tmp_path / "model")
        results.append(minigrad.load(tmp_path / "model", device="cpu")(x))
    assert_allclose(*results, atol=1e-4)
