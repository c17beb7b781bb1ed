"""The networks of the speed table, each with the shape of one input."""

import functools
import math
from collections.abc import Callable

import numpy as np

from minigrad import models, nn

Network = tuple[nn.Sequential, tuple[int, ...]]
DIGIT, CIFAR = (1, 28, 28), (3, 32, 32)


def lenet() -> Network:
    features = [nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(6, 16, 5), nn.ReLU()]
    return nn.Sequential(*features, nn.MaxPool2d(2), *models.mlp(input_shape=[400], hidden=(120, 84))), DIGIT


def vgg() -> Network:
    """VGG-11 with batch norm, as it is used on CIFAR-10."""
    layers, channels = [], 3
    for stage in [64], [128], [256, 256], [512, 512], [512, 512]:
        for width in stage:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 10)), CIFAR


def drawn(seed: int) -> Network:
    """A network of odd sizes that nobody chose."""
    rng = np.random.default_rng(seed)
    shape = (int(rng.choice([1, 3])), *(int(side) for side in rng.integers(19, 46, 2)))
    layers, channels = [], shape[0]
    for depth in range(rng.integers(3, 6)):
        width, kernel = int(rng.integers(9, 40) * (depth + 1)), int(rng.choice([3, 3, 4, 5]))
        shrink = rng.choice(["no", "stride", "pool"]) if depth < 3 else "no"
        layers.append(nn.Conv2d(channels, width, kernel, 2 if shrink == "stride" else 1, kernel // 2))
        layers += (
            [nn.BatchNorm2d(width)] * (rng.random() < 0.5) + [nn.ReLU()] + [nn.MaxPool2d(2)] * int(shrink == "pool")
        )
        channels = width
    features = math.prod(nn.Sequential(*layers)(np.zeros((1, *shape), np.float32)).shape)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, 10)), shape


NETWORKS: dict[str, Callable[[], Network]] = {
    "MLP": lambda: (models.mlp(), DIGIT),
    "LeNet": lenet,
    "small CNN": lambda: (models.small_cnn(), DIGIT),
    "thesis CNN": lambda: (models.thesis_cnn(), DIGIT),
    "VGG-11": vgg,
    "ResNet-18, 32²": lambda: (models.resnet18(stem="cifar"), CIFAR),
    "ResNet-18, 32², ImageNet stem": lambda: (models.resnet18(), CIFAR),
    "ResNet-18, 224²": lambda: (models.resnet18(1000), (3, 224, 224)),
    **{f"drawn {seed}": functools.partial(drawn, seed) for seed in (1, 2, 3)},
}
