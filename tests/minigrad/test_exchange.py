"""Weights to and from PyTorch, and from the hub."""

import shlex
import sys

import numpy as np
import pytest
from matplotlib import cbook
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import minigrad
from minigrad import hub, models, nn

X = np.random.default_rng(0).random((3, 3, 16, 16), np.float32)


@pytest.fixture
def files(torch):
    return pytest.importorskip("safetensors.torch")


@pytest.fixture
def resnet(torch):
    return pytest.importorskip("tests.torch_resnet").ResNet


def answers(torch, model, x):
    with torch.no_grad():
        return model.eval()(torch.from_numpy(x)).numpy()


def test_a_resnet_comes_from_pytorch(tmp_path, torch, files, resnet):
    torch.manual_seed(0)
    theirs = resnet(7, "cifar")
    theirs(torch.from_numpy(X))  # moves the running statistics
    files.save_file(theirs.state_dict(), path := tmp_path / "theirs.safetensors")
    ours = minigrad.load(path, models.resnet18(7, stem="cifar"))
    assert_allclose(minigrad.logits(ours, X), answers(torch, theirs, X), atol=1e-4)


def test_a_resnet_goes_to_pytorch(tmp_path, torch, files, resnet):
    ours = models.resnet34(7, rng=0)
    ours.bind(training=True)(np.concatenate([X, 1 - X]))
    minigrad.save(ours, path := tmp_path / "ours.safetensors")
    theirs = resnet(7, blocks=(3, 4, 6, 3))
    theirs.load_state_dict(files.load_file(path), strict=True)
    assert_allclose(minigrad.logits(ours, X), answers(torch, theirs, X), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.module.", "module._orig_mod."])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_and_wrappers(tmp_path, torch, files, dtype, prefix):
    state = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.BatchNorm1d(3)).to(getattr(torch, dtype)).state_dict()
    files.save_file({prefix + key: value for key, value in state.items()}, path := tmp_path / "half.safetensors")
    ours = minigrad.load(path, nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3))).state_dict()
    for key, value in state.items():
        assert_array_equal(ours[key], value.float().numpy())


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("is_nested", [True, False])
def test_the_line_in_the_message_converts_a_pickle(tmp_path, monkeypatch, torch, is_zip, is_nested):
    state, path = torch.nn.Linear(5, 3).state_dict(), tmp_path / "it's mine.pth"
    torch.save({"epoch": 3, "state_dict": state} if is_nested else state, path, _use_new_zipfile_serialization=is_zip)
    with pytest.raises(ValueError, match="got a pickle") as refusal:
        minigrad.load(path)
    python, option, code, *arguments = shlex.split(str(refusal.value).splitlines()[-1])
    assert (python, option) == ("python", "-c")
    monkeypatch.setattr(sys, "argv", [option, *arguments])
    exec(code, {})
    converted = minigrad.load(path.with_suffix(".safetensors"), nn.Linear(5, 3))
    assert_array_equal(converted.state_dict()["weight"], state["weight"].numpy())


def test_the_hub_model_gives_pytorchs_logits_on_a_photograph(torch, files, resnet):
    path = pytest.importorskip("huggingface_hub").try_to_load_from_cache(*hub.WEIGHTS[:2], revision=hub.WEIGHTS[2])
    if not isinstance(path, str):
        pytest.skip("minigrad.hub.imagenet_resnet18() has not downloaded its weights")
    theirs = resnet(1000)
    theirs.load_state_dict(files.load_file(path), strict=True)
    x = hub.imagenet_input(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    mean, std = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    assert_allclose(minigrad.logits(hub.imagenet_resnet18(), x), answers(torch, theirs, (x - mean) / std), 0, 1e-4)


def test_a_photograph_is_turned_upright_and_cut_to_its_middle(tmp_path):
    pixels, exif = np.zeros((300, 900), np.uint8), Image.Exif()
    pixels[:, 300:450], exif[0x0112] = 255, 6  # "turn clockwise", which brings the left to the top
    Image.fromarray(pixels).save(tmp_path / "photo.png", exif=exif)
    x = hub.imagenet_input(tmp_path / "photo.png")
    assert (x.shape, x.dtype, x[..., :108, :].min(), x[..., 116:, :].max()) == ((1, 3, 224, 224), np.float32, 1, 0)


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"minigrad-robust\[hub\]"):
        hub.imagenet_resnet18()
