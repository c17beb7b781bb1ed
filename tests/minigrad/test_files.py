import gzip
import json
import os
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import minigrad
from minigrad import models, nn
from minigrad.files import write_arrays


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_call_loads_every_layer(tmp_path, dtype):
    features = nn.Sequential(nn.Conv2d(1, 4, (3, 2), 2, (1, 0), bias=False), nn.BatchNorm2d(4, 1e-3), nn.ReLU())
    model = (
        nn.Sequential(
            nn.Normalize(0.1, 0.3),
            features,
            nn.MaxPool2d(2, 1),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.2),
            nn.Linear(4, 3),
            nn.BatchNorm1d(3),
            nn.Softmax(),
        )
        .astype(dtype)
        .initialize(0)
    )
    x = np.random.default_rng(0).random((5, 1, 8, 8))
    model(x, training=True)
    minigrad.save(model, tmp_path / "new" / "model.safetensors")
    loaded = minigrad.load(tmp_path / "new" / "model.safetensors")
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded(x), model(x))


@pytest.mark.parametrize("extra", [np.tanh, type("Own", (nn.ReLU,), {})()])
def test_a_model_with_users_code_is_loaded_into_an_instance(tmp_path, extra):
    first, second = (nn.Sequential(nn.Linear(2, 2, rng=seed), extra) for seed in (0, 1))
    minigrad.save(first, path := tmp_path / "model")
    with pytest.raises(ValueError, match=r"minigrad\.load\(path, model\)"):
        minigrad.load(path)
    assert_array_equal(minigrad.load(path, second)[0].weight, first[0].weight)


def test_weights_are_not_loaded_into_another_architecture(tmp_path):
    minigrad.save(nn.Sequential(nn.Linear(2, 2)), path := tmp_path / "model")
    with pytest.raises(ValueError, match="shape"):
        minigrad.load(path, nn.Sequential(nn.Linear(2, 3)))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_cut_off_and_foreign_files(tmp_path):
    minigrad.save(models.mlp(), path := tmp_path / "model")
    whole = path.read_bytes()
    for content in (b"", whole[:4], whole[:100], whole[:-1], b"<html>", b"PK\3\4"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cut off or of another format"):
            minigrad.load(path)
    path.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(ValueError, match="got a pickle"):
        minigrad.load(path)
    assert not (tmp_path / "ran").exists()


def test_other_kinds_versions_and_false_architectures(tmp_path):
    path, weight = tmp_path / "model", {"weight": np.ones((1, 1), "f")}
    write_arrays(path, "checkpoint", weight, {})
    with pytest.raises(ValueError, match="model file, got a checkpoint file"):
        minigrad.load(path)
    safetensors.numpy.save_file(weight, path, {"minigrad": json.dumps({"kind": "model", "format_version": 99})})
    with pytest.raises(ValueError, match="got 99"):
        minigrad.load(path)
    huge = {"type": "Linear", "settings": {"in_features": 10**6, "out_features": 10**6}}
    for architecture in (huge, {"type": "eval", "settings": {}}, [1]):
        write_arrays(path, "model", weight, {"architecture": architecture})
        with pytest.raises(ValueError, match="valid architecture"):
            minigrad.load(path)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    minigrad.save(nn.Linear(2, 2), path := tmp_path / "model")
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        minigrad.save(nn.Linear(2, 2), path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(minigrad.data.__file__).parent / "mnist_subset", tmp_path / "mnist"))


def test_the_bundled_digits(digits):
    assert (digits.train.x.shape, digits.test.x.shape) == ((10_000, 1, 28, 28), (2_000, 1, 28, 28))
    assert (digits.train.x.dtype, digits.train.x.min(), digits.train.x.max()) == (np.float32, 0, 1)
    assert (digits.train.y[:5].tolist(), digits.test.y[:5].tolist()) == ([5, 0, 4, 1, 9], [7, 2, 1, 0, 4])


def test_unpacked_files_under_the_other_spelling(folder, digits):
    for path in list(folder.glob("*.gz")):
        (folder / path.stem.replace("-idx", ".idx").upper()).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    assert_array_equal(minigrad.data.mnist(folder).test.x, digits.test.x)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda raw: gzip.compress(raw)[:-20], "cut off or damaged"),
        (lambda raw: gzip.compress(raw[:-1]), "2,000 bytes.*got 1,999"),
        (lambda raw: gzip.compress(raw + b"0"), "got more"),
        (lambda raw: gzip.compress(raw[:6]), "cut off"),
        (lambda raw: gzip.compress(b"<html>"), "IDX mark"),
        (lambda raw: gzip.compress(raw[:4] + struct.pack(">I", 2**32 - 1)), "header promises"),
        (lambda raw: gzip.compress(raw[:4] + struct.pack(">I", 3) + raw[8:11]), "2000 t10k images.*got 3"),
    ],
)
def test_damaged_idx_files(folder, damage, message):
    path = folder / "t10k-labels-idx1-ubyte.gz"
    path.write_bytes(damage(gzip.decompress(path.read_bytes())))
    with pytest.raises(ValueError, match=message):
        minigrad.data.mnist(folder)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        minigrad.data.mnist(tmp_path)


def test_settings_without_weights_must_match_too(tmp_path):
    minigrad.save(nn.Sequential(nn.Normalize(0.1, 0.3)), path := tmp_path / "model")
    with pytest.raises(ValueError, match="layers and shapes saved"):
        minigrad.load(path, nn.Sequential(nn.Normalize(0.5, 0.5)))
