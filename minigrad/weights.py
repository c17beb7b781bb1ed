"""Save a model with its architecture, and load it with one call."""

import json
import math
from typing import Any

import numpy as np

from minigrad import nn
from minigrad.files import PathLike, read_arrays, write_arrays

# A file can name only these, so loading one never runs code of its choosing.
_LAYERS = {name: layer for name, layer in vars(nn).items() if isinstance(layer, type) and issubclass(layer, nn.Module)}
_CONTAINERS = {"Sequential": nn.Sequential, "Residual": nn.Residual}


def save(model: nn.Module, path: PathLike, **notes: Any) -> None:
    """Write the model's state dict as safetensors, with its architecture if all its layers are built in.

    `notes`, of anything that JSON can hold, join the file's record.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected save(model, path) with an nn.Module first, got {type(model).__name__}")
    state = model.state_dict()
    if broken := [key for key, array in state.items() if not np.isfinite(array).all()]:
        raise ValueError(f"expected finite weights to save, got NaN or infinity in {', '.join(broken)}")
    write_arrays(path, "model", state, notes | {"architecture": _describe(model)})


def load(path: PathLike, model: nn.Module | None = None, *, device: str = "auto") -> nn.Module:
    """The model in a file, on `device`.

    Pass `model` to fill it instead, where it is: that is the way for your own modules and for PyTorch's weights.
    """
    arrays, record = read_arrays(path, "model", foreign=True)
    if model is None:
        if not record.get("architecture"):
            raise ValueError(
                f"expected {path} to describe its architecture, but it holds weights only; "
                "build the model and call minigrad.load(path, model)"
            )
        try:
            model = _build(record["architecture"], "", arrays).to(device)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"expected a valid architecture in {path}, got one that fails with {error!r}") from error
    elif saved := record.get("architecture"):
        given = _describe(model)
        if given and saved != json.loads(json.dumps(given)):  # in a file, tuples have become lists
            raise ValueError(f"expected a model with the layers and shapes saved in {path}, {saved}, got {given}")
    return model.load_state_dict(arrays)


def is_built_in(model: nn.Module) -> bool:
    """Whether the model consists of our layers alone."""
    return all(_is_built_in(layer) for _, layer in model.named_modules())


def _describe(model: nn.Module) -> dict[str, Any] | None:
    weighted = [id(layer) for _, layer in model.named_modules() if layer.parameters()]
    shares_a_layer = len(set(weighted)) < len(weighted)
    return _describe_layer(model) if is_built_in(model) and not shares_a_layer else None


def _is_built_in(layer: nn.Module) -> bool:
    if type(layer) in _CONTAINERS.values():
        assert isinstance(layer, nn.Sequential)
        return list(layer) == list(layer.children().values())
    return type(layer) in _LAYERS.values()


def _describe_layer(layer: nn.Module) -> dict[str, Any]:
    if isinstance(layer, nn.Sequential):
        names = list(layer.layers())
        named = {} if names == list(map(str, range(len(layer)))) else {"names": names}
        return {"type": type(layer).__name__, "layers": list(map(_describe_layer, layer)), **named}
    return {"type": type(layer).__name__, "settings": layer.settings()}


def _build(description: dict[str, Any], prefix: str, arrays: dict[str, np.ndarray]) -> nn.Module:
    if description["type"] in _CONTAINERS:
        names = description.get("names", map(str, range(len(description["layers"]))))
        layers = {
            name: _build(d, f"{prefix}{name}.", arrays) for name, d in zip(names, description["layers"], strict=True)
        }
        return _CONTAINERS[description["type"]](**layers)
    layer, settings = _LAYERS[description["type"]], description["settings"]
    sizes = [value for name, value in settings.items() if name.endswith(("_features", "_channels"))]
    if not sizes:
        return layer(**settings)
    weight = arrays[prefix + "weight"]
    if math.prod([*sizes, *settings.get("kernel_size", ())]) != weight.size:  # before anything is allocated
        raise ValueError(f"{prefix}weight has shape {weight.shape}, which does not fit {settings}")
    return layer(**settings).astype(np.float64 if weight.dtype == np.float64 else np.float32)
