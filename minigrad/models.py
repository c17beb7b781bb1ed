"""Ready-made networks. Each takes pixels in [0, 1] and returns logits."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from minigrad.arrays import Seed
from minigrad.nn import Conv2d, Flatten, Linear, Module, ReLU, Sequential
from minigrad.resnets import resnet, resnet18, resnet34
from minigrad.weights import load

__all__ = ["mlp", "pretrained", "resnet", "resnet18", "resnet34", "small_cnn", "thesis_cnn"]


def thesis_cnn(classes: int = 10, *, rng: Seed = None, device: str = "auto") -> Sequential:
    """The network for 28×28 grey images in chapter 6 of Neuhart 2022, "Adversarial Training with Lookahead"."""
    return (
        Sequential(
            Conv2d(1, 64, 8),
            ReLU(),
            Conv2d(64, 128, 6, stride=2),
            ReLU(),
            Conv2d(128, 128, 5),
            ReLU(),
            Flatten(),
            Linear(2048, 128),  # the thesis has no ReLU between its last two layers
            Linear(128, classes),
        )
        .initialize(rng)
        .to(device)
    )


def small_cnn(classes: int = 10, *, width: int = 16, rng: Seed = None, device: str = "auto") -> Sequential:
    """A network for 28×28 grey images that learns to be robust within a minute."""
    return (
        Sequential(
            Conv2d(1, width, 4, stride=2, padding=1),
            ReLU(),
            Conv2d(width, 2 * width, 4, stride=2, padding=1),
            ReLU(),
            Conv2d(2 * width, 2 * width, 3),
            ReLU(),
            Flatten(),
            Linear(2 * width * 5 * 5, 8 * width),
            ReLU(),
            Linear(8 * width, classes),
        )
        .initialize(rng)
        .to(device)
    )


def mlp(
    classes: int = 10,
    *,
    input_shape: Sequence[int] = (1, 28, 28),
    hidden: Sequence[int] = (256, 256),
    rng: Seed = None,
    device: str = "auto",
) -> Sequential:
    """Fully connected layers with ReLUs between them."""
    layers: list[Module] = [Flatten()]
    for inputs, outputs in itertools.pairwise([math.prod(input_shape), *hidden, classes]):
        layers += [Linear(inputs, outputs), ReLU()]
    return Sequential(*layers[:-1]).initialize(rng).to(device)


def pretrained(name: str, *, device: str = "auto") -> Module:
    """A `small_cnn` that ships with the package: "mnist-" and ordinary, robust, record or certified."""
    files = {path.stem: path for path in sorted((Path(__file__).parent / "pretrained").glob("*.safetensors"))}
    if name not in files:
        raise ValueError(f"expected the name of a pretrained model, one of {', '.join(files)}, got {name!r}")
    return load(files[name], device=device)
