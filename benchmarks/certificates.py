"""The certificates beside their peers: python -m benchmarks.certificates [--convex FILE.safetensors]

The peer for the bounds is auto_LiRPA 0.3 if it can be imported (`pip install --no-deps auto_LiRPA appdirs`), and
otherwise the batched PyTorch bounds below. The peer for smoothing is ART. `--convex` adds Wong and Kolter's model.
"""

import argparse
import importlib.util
import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from safetensors.numpy import load_file
from torch.func import functional_call

import minigrad
from benchmarks.pytorch import twin
from benchmarks.timing import race
from defenses.certificates import certified_margins, certify, certify_smoothed, interval_margins
from minigrad import nn

Peer = Callable[[np.ndarray, np.ndarray, float, str], np.ndarray]


@torch.no_grad()
def pytorch_margins(model: torch.nn.Sequential, x: np.ndarray, y: np.ndarray, eps: float, method: str) -> np.ndarray:
    """IBP or CROWN under ℓ∞, for Conv2d, Linear, ReLU and Flatten. It has no allowance for rounding."""
    inputs, (*layers, last) = torch.from_numpy(x), model
    boxes = [((inputs - eps).clamp(0, 1), (inputs + eps).clamp(0, 1))]
    for depth, layer in enumerate(layers):
        lower, upper = boxes[-1]
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            absolute = {"weight": layer.weight.abs(), "bias": 0 * layer.bias}
            centre, radius = layer((upper + lower) / 2), functional_call(layer, absolute, (upper - lower) / 2)
            boxes.append((centre - radius, centre + radius))
            continue
        if method == "crown" and depth > 1 and isinstance(layer, torch.nn.ReLU):
            is_unstable, lower, upper = (lower < 0) & (upper > 0), lower.clone(), upper.clone()
            units = is_unstable.any(0).flatten().nonzero()[:, 0]
            rows = torch.eye(lower[0].numel(), dtype=lower.dtype)[units].reshape(-1, *lower.shape[1:])
            for limit, sign in ((lower, 1), (upper, -1)):
                found = (sign * limit).flatten(1)
                found[:, units] = _backward(layers[:depth], boxes, sign * rows.expand(len(x), *rows.shape))
                limit.copy_(torch.where(is_unstable, sign * torch.maximum(sign * limit, found.view_as(limit)), limit))
            boxes[-1] = lower, upper
        boxes.append((layer(lower.clone()), layer(upper.clone())))  # ReLU works in place
    rows, shift = last.weight[y][:, None] - last.weight, last.bias[y][:, None] - last.bias
    return (shift + (_backward(layers, boxes, rows) if method == "crown" else _backward([], boxes[-1:], rows))).numpy()


def _backward(layers: list, boxes: list, a: torch.Tensor) -> torch.Tensor:
    """Lower bounds of the rows a, of shape (inputs, rows, ...), applied to the output of the layers."""
    constant = torch.zeros(a.shape[:2], dtype=a.dtype)
    for layer, (lower, upper) in reversed(list(zip(layers, boxes, strict=False))):
        if isinstance(layer, torch.nn.Linear):
            constant, a = constant + a @ layer.bias, a @ layer.weight
        elif isinstance(layer, torch.nn.Conv2d):
            constant, size = constant + a.sum((3, 4)) @ layer.bias, (a.shape[0] * a.shape[1], *lower.shape[1:])
            a = torch.nn.grad.conv2d_input(size, layer.weight, a.flatten(0, 1), layer.stride, layer.padding)
        elif isinstance(layer, torch.nn.ReLU):
            below, above = (-lower).relu()[:, None], upper.relu()[:, None]
            chord, negative = above / (above + below).clamp(min=1e-30), a.clamp(max=0)
            constant += (negative.flatten(2) @ (chord * below).flatten(1)[..., None])[..., 0]
            a = a.clamp(min=0) * (above > below) + negative * chord
        a = a.reshape(*constant.shape, *lower.shape[1:])
    a, (lower, upper) = a.flatten(2), (limit.flatten(1)[..., None] for limit in boxes[0])
    return constant + (a.clamp(min=0) @ lower + a.clamp(max=0) @ upper)[..., 0]


def auto_lirpa(model: torch.nn.Module, shape: tuple[int, ...]) -> Peer:
    """auto_LiRPA 0.3 predates NumPy 2 and PyTorch 2. We only point it to the names that have moved."""
    from torch.onnx._internal.torchscript_exporter import _globals
    from torch.onnx._internal.torchscript_exporter.utils import _optimize_graph

    sys.modules.setdefault("numpy.lib.arraysetops", np)
    utils, symbolic_helper = (importlib.import_module(f"torch.onnx.{name}") for name in ("utils", "symbolic_helper"))
    utils._optimize_graph = _optimize_graph
    symbolic_helper._set_opset_version = partial(setattr, _globals.GLOBALS, "export_onnx_opset_version")
    torch._C.Node.__getitem__ = lambda node, key: getattr(node, node.kindOf(key))(key)
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    BoundedModule._named_members = torch.nn.Module._named_members
    bounded = BoundedModule(model, torch.zeros(1, *shape), bound_opts={"conv_mode": "patches"})

    @torch.no_grad()
    def margins(x: np.ndarray, y: np.ndarray, eps: float, method: str) -> np.ndarray:
        inputs, classes = torch.from_numpy(x), torch.eye(model[-1].out_features)
        box = PerturbationLpNorm(eps=eps, x_L=(inputs - eps).clamp(0, 1), x_U=(inputs + eps).clamp(0, 1))
        rows = classes[y][:, None] - classes
        return bounded.compute_bounds((BoundedTensor(inputs, box),), C=rows, method=method, bound_upper=False)[
            0
        ].numpy()

    return margins


def convex_model(path: str) -> nn.Sequential:
    convolutions = nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()
    model = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(1568, 100), nn.ReLU(), nn.Linear(100, 10))
    return model.load_state_dict(load_file(path))


def race_bounds(name: str, model: nn.Sequential, x: np.ndarray, y: np.ndarray, eps: float) -> None:
    if importlib.util.find_spec("auto_LiRPA"):
        peer_name, peer, count, batch = "auto_LiRPA", auto_lirpa(twin(model), x.shape[1:]), 40, 10
    else:
        peer_name, peer, count, batch = "PyTorch", partial(pytorch_margins, twin(model)), 20, 1

    def theirs(method: str, count: int, batch: int) -> np.ndarray:
        return np.concatenate([peer(x[i : i + batch], y[i : i + batch], eps, method) for i in range(0, count, batch)])

    for work, ours, method, inputs, size in (
        ("CROWN margins", certified_margins, "crown", count, batch),
        ("CROWN `certify`", certify, "crown", count, batch),
        ("IBP `certify`", partial(certify, method="ibp"), "ibp", 1000, 250),
        ("IBP margins with no allowance", interval_margins, "ibp", 1000, 250),
    ):
        peers = {peer_name: partial(theirs, method, inputs, size)}
        result = race(partial(ours, model, x[:inputs], y[:inputs], eps), peers, rounds=3)
        # In float64 the allowance for rounding all but vanishes, so the bounds can be compared.
        gaps = certified_margins(model, x[:10].astype(float), y[:10], eps, method) - theirs(method, 10, batch=2)
        agreement = f"{gaps.min():+.0e} to {gaps.max():+.0e}"
        print(f"| {work}, {name}, ε {eps}, {inputs} digits | {result} | {agreement} |", flush=True)


def race_smoothing(model: nn.Sequential, x: np.ndarray, sigma: float = 0.25, samples: int = 10_000) -> None:
    from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    theirs = PyTorchRandomizedSmoothing(
        twin(model), torch.nn.CrossEntropyLoss(), x.shape[1:], 10, sample_size=100, scale=sigma, device_type="cpu"
    )
    ours, peer = partial(certify_smoothed, model, x, sigma, samples=samples), partial(theirs.certify, x, samples, 250)
    gaps = ours().radius - peer()[1]
    result = race(ours, {"ART": peer}, rounds=3, warm_up=False)
    print(
        f"| smoothing radii, {len(x)} digits × {samples:,} draws | {result} | {gaps.min():+.2f} to {gaps.max():+.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--convex", help="the weights of Wong and Kolter's MNIST model, as safetensors")
    path = parser.parse_args().convex
    warnings.filterwarnings("ignore", module="torch|auto_LiRPA|art")
    (x, y), robust = minigrad.data.mnist().test, minigrad.models.pretrained("mnist-robust", device="cpu")
    print("| work | minigrad | peer | speed-up (range) | ours − theirs |\n| --- | --- | --- | --- | --- |")
    race_bounds("mnist-robust", robust, x, y, 0.02)
    if path:
        race_bounds("Wong and Kolter's", convex_model(path), x, y, 0.1)
    if importlib.util.find_spec("art") and importlib.util.find_spec("statsmodels"):
        race_smoothing(robust, x[:3])
    else:
        print("Smoothing is left out: its peer needs adversarial-robustness-toolbox and statsmodels.", file=sys.stderr)


if __name__ == "__main__":
    main()
