"""Residual networks, under the names that torchvision gives their weights.

(He et al. 2016, "Deep Residual Learning for Image Recognition".)
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.arrays import Seed
from minigrad.nn import (
    BatchNorm2d,
    Conv2d,
    GlobalAvgPool2d,
    Linear,
    MaxPool2d,
    Module,
    Normalize,
    ReLU,
    Residual,
    Sequential,
)


def resnet18(classes: int = 10, **settings: Any) -> Sequential:
    """`resnet` with two blocks in each stage."""
    return resnet((2, 2, 2, 2), classes, **settings)


def resnet34(classes: int = 10, **settings: Any) -> Sequential:
    """`resnet` with 3, 4, 6 and 3 blocks."""
    return resnet((3, 4, 6, 3), classes, **settings)


def resnet(
    blocks: Sequence[int],
    classes: int,
    *,
    stem: str = "imagenet",
    channels: int = 3,
    normalize: tuple[Sequence[float], Sequence[float]] | None = None,
    rng: Seed = None,
    device: str = "auto",
) -> Sequential:
    """A stem, then stages of residual blocks. Each stage after the first halves the image and doubles the channels.

    The "imagenet" stem, a 7×7 convolution and max-pooling, shrinks the image four times. The "cifar" stem, a 3×3
    convolution, keeps its size. `normalize` is the (mean, std) by which the model standardises pixels in [0, 1].
    """
    if stem not in ("imagenet", "cifar"):
        raise ValueError(f"expected stem 'imagenet' or 'cifar', got {stem!r}")
    layers: dict[str, Module] = {} if normalize is None else {"normalize": Normalize(*normalize)}
    kernel, stride = (7, 2) if stem == "imagenet" else (3, 1)
    width = 64
    layers |= {"conv1": _conv(channels, width, kernel, stride), "bn1": BatchNorm2d(width), "relu": ReLU()}
    if stem == "imagenet":
        layers["maxpool"] = MaxPool2d(3, stride=2, padding=1)
    for stage, count in enumerate(blocks):
        stride = 2 if stage else 1
        first, width = _block(width, stride * width, stride), stride * width
        layers[f"layer{stage + 1}"] = Sequential(first, *(_block(width, width, 1) for _ in range(count - 1)))
    model = Sequential(**layers, avgpool=GlobalAvgPool2d(), fc=Linear(width, classes))
    return _initialize(model, np.random.default_rng(rng)).to(device)


def _block(inputs: int, outputs: int, stride: int) -> Residual:
    shortcut = {"downsample": Sequential(_conv(inputs, outputs, 1, stride), BatchNorm2d(outputs))} if stride > 1 else {}
    return Residual(
        conv1=_conv(inputs, outputs, 3, stride),
        bn1=BatchNorm2d(outputs),
        relu=ReLU(),
        conv2=_conv(outputs, outputs, 3, 1),
        bn2=BatchNorm2d(outputs),
        **shortcut,
    )


def _conv(inputs: int, outputs: int, kernel: int, stride: int) -> Conv2d:
    return Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)  # batch norm has the bias


def _initialize(model: Sequential, rng: np.random.Generator) -> Sequential:
    """As torchvision does: filters from N(0, 2/fan-out). (He et al. 2015, "Delving Deep into Rectifiers".)"""
    for _, layer in model.named_modules():
        if isinstance(layer, Conv2d):
            fan_out = layer.out_channels * math.prod(layer.kernel_size)
            layer.weight = math.sqrt(2 / fan_out) * rng.standard_normal(layer.weight.shape, np.float32)
    model[-1].initialize(rng)
    return model
