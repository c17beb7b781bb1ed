"""The networks that the commands build: ours, fitted to the data, and a user's own."""

import importlib
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import minigrad
from minigrad import models, nn
from minigrad.checks import whole_number
from minigrad.files import read_arrays

RESNETS = ["resnet18", "resnet34"]
MODELS = ["small-cnn", "thesis-cnn", "mlp", *RESNETS]
DIGIT_SHAPE = (1, 28, 28)
_SMALLEST_SIDE, _LARGEST_MAP, _LARGEST_FOR_CIFAR_STEM = 12, 8, 64


def is_own(name: str) -> bool:
    """Whether this reads as module:function or file.py:function, which C:\\model.safetensors does not."""
    source, _, function = name.rpartition(":")
    return bool(source) and function.isidentifier()


def default_model(shape: Sequence[int]) -> str:
    return "small-cnn" if len(shape) == 3 and min(shape[1:]) >= _SMALLEST_SIDE else "mlp"


def build(
    name: str,
    x: np.ndarray,
    classes: int,
    *,
    weights: str | None = None,
    keep_head: bool = False,
    width: int | None = None,
    stem: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    are_pixels: bool = True,
    seed: int = 0,
    device: str = "auto",
) -> Any:
    """The network `name` for inputs like x: new from `seed`, or with the weights in a safetensors file.

    Weights for another number of classes get a new last layer, unless `keep_head`.
    """
    if (mean is None) != (std is None):
        raise ValueError("expected both mean and std, or neither")
    if (stem or (mean and not is_own(name))) and name not in RESNETS:
        raise ValueError(f"expected a stem, mean or std only with the model {' or '.join(RESNETS)}")
    arrays, record = read_arrays(weights, "model", foreign=True) if weights else ({}, {})
    shape = x.shape[1:]
    if is_own(name):
        model = _own_model(name, classes=classes, input_shape=shape, rng=seed)
        model = _normalized(model, mean, std) if mean and std else model
        if not isinstance(model, nn.Module):
            if weights:
                raise ValueError(f"expected {name} to return an nn.Module for the weights, got {type(model).__name__}")
            return model
    elif weights and record.get("architecture"):
        if stem or mean:
            raise ValueError(f"expected no stem, mean or std for {weights}, which describes its own layers")
        model = minigrad.load(weights, device="cpu")
        return (model if keep_head else _with_head_for(classes, model, seed)).to(device)
    elif name == "mlp":
        model = models.mlp(classes, input_shape=shape, rng=seed, device="cpu")
        model = model if are_pixels or weights else nn.Sequential(_standardizing(x), *model)
    elif len(shape) != 3:
        raise ValueError(f"expected images for {name}, got inputs of shape {shape}; use the model mlp")
    elif name in RESNETS:
        outputs = classes
        if "conv1.weight" in arrays and "fc.weight" in arrays:
            stem = stem or ("cifar" if arrays["conv1.weight"].shape[-1:] == (3,) else "imagenet")
            outputs = len(arrays["fc.weight"])
        stem = stem or ("cifar" if max(shape[1:]) <= _LARGEST_FOR_CIFAR_STEM else "imagenet")
        normalize = (mean, std) if mean else None
        model = getattr(models, name)(
            outputs, stem=stem, channels=shape[0], normalize=normalize, rng=seed, device="cpu"
        )
    elif name == "thesis-cnn":
        if shape != DIGIT_SHAPE:
            raise ValueError(f"expected inputs of shape {DIGIT_SHAPE} for thesis-cnn, got {shape}; use another model")
        model = models.thesis_cnn(classes, rng=seed, device="cpu")
    else:
        model = _small_cnn(x, classes, 16 if width is None else whole_number("width", width), seed)
    if weights:
        model = minigrad.load(weights, model)
        normalizes = any(isinstance(layer, nn.Normalize) for _, layer in model.named_modules())
        if are_pixels and not normalizes and (name in RESNETS or not record):
            warnings.warn("without --mean and --std, the weights get pixels in [0, 1] as they are", stacklevel=1)
    return (_with_head_for(classes, model, seed) if name in RESNETS and not keep_head else model).to(device)


def _normalized(model: Any, mean: Sequence[float], std: Sequence[float]) -> nn.Module:
    """The model behind a normalisation, under the keys that it had."""
    if type(model) is not nn.Sequential:
        raise ValueError(
            f"expected an nn.Sequential for mean and std, got {type(model).__name__}; "
            "apply nn.Normalize(mean, std) first in its forward instead"
        )
    return nn.Sequential(**{"normalize": nn.Normalize(mean, std)} | model.layers())


def _with_head_for(classes: int, model: nn.Module, seed: int) -> nn.Module:
    """The model, with a new last layer if that is linear and has another number of outputs."""
    layers = dict(model.layers()) if type(model) is nn.Sequential else {}
    name = next(reversed(layers), "")
    if not isinstance(head := layers.get(name), nn.Linear) or head.weight.shape[0] == classes:
        return model
    outputs, features = head.weight.shape
    print(f"The weights are for {outputs:,} classes, so the last layer is a new one for {classes:,}", file=sys.stderr)
    return nn.Sequential(**layers | {name: nn.Linear(features, classes, rng=seed)})


def _small_cnn(x: np.ndarray, classes: int, width: int, seed: int) -> nn.Module:
    """`models.small_cnn`, with one more strided layer for each doubling of the images' size."""
    if x.shape[1:] == DIGIT_SHAPE:
        return models.small_cnn(classes, width=width, rng=seed, device="cpu")
    channels, height, breadth = x.shape[1:]
    if min(height, breadth) < _SMALLEST_SIDE:
        raise ValueError(f"expected at least {_SMALLEST_SIDE} pixels a side for small-cnn, got {height}×{breadth}")
    layers: list[nn.Module] = [_standardizing(x)]
    outputs = width
    while min(height, breadth) > _LARGEST_MAP:
        layers += [nn.Conv2d(channels, outputs, 4, stride=2, padding=1), nn.ReLU()]
        channels, outputs, height, breadth = outputs, min(2 * outputs, 4 * width), height // 2, breadth // 2
    layers += [nn.Conv2d(channels, channels, 3), nn.ReLU(), nn.Flatten()]
    layers += [nn.Linear(channels * (height - 2) * (breadth - 2), 8 * width), nn.ReLU(), nn.Linear(8 * width, classes)]
    return nn.Sequential(*layers).initialize(seed)


def _standardizing(x: np.ndarray) -> nn.Normalize:
    """The layer that gives each channel or feature of x mean 0 and variance 1. ε keeps the units of x."""
    axes = (0, *range(2, x.ndim))
    variance = np.array([x[:, [i]].var(dtype=np.float64) for i in range(x.shape[1])])  # no float64 copy of all x
    return nn.Normalize(x.mean(axes, np.float64).tolist(), np.sqrt(np.where(variance > 0, variance, 1)).tolist())


def _own_model(name: str, **offered: Any) -> Any:
    """What a user's function returns, given those of the `offered` arguments that it names."""
    function = _imported(name)
    signature = inspect.signature(function.__init__ if isinstance(function, type) else function)  # type: ignore[misc]
    arguments = {key: value for key, value in offered.items() if key in signature.parameters}
    for_self = [None] if isinstance(function, type) else []
    try:
        signature.bind(*for_self, **arguments)
    except TypeError as error:
        raise ValueError(f"expected {name} to need no arguments but {', '.join(offered)}, got: {error}") from error
    model = function(**arguments)
    if not callable(model) or any(base.__module__.startswith("torch.") for base in type(model).__mro__):
        kind = "a PyTorch module" if callable(model) else type(model).__name__
        raise ValueError(f"expected {name} to return a model made of minigrad.nn layers, got {kind}")
    return model


def _imported(name: str) -> Callable[..., Any]:
    module_name, _, function = name.rpartition(":")
    folder, file = Path.cwd(), None
    if module_name.endswith(".py"):
        file = Path(module_name).expanduser().resolve()
        if not file.is_file():
            raise FileNotFoundError(f"expected a Python file at {file}, found none")
        folder, module_name = file.parent, file.stem
    if os.fspath(folder) not in sys.path:
        sys.path.insert(0, os.fspath(folder))  # as for a script, and it stays so that helper processes find it too
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (ImportError, TypeError) as error:
        raise ValueError(f"expected to import {module_name} from {folder}, got: {error}") from error
    if file and Path(module.__file__ or "").resolve() != file:
        raise ValueError(f"expected the name {module_name} to be free for {file}, got {module}; rename the file")
    if not callable(found := getattr(module, function, None)):
        raise ValueError(f"expected a function or class {function} in {module}, found none")
    return found
