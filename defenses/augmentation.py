"""Random changes that leave an image's class as it is."""

from dataclasses import dataclass, replace

import numpy as np

from defenses.objectives import Batch, Objective
from minigrad.arrays import Array
from minigrad.checks import whole_number
from minigrad.device import array_module, beside
from minigrad.nn import Module


@dataclass(frozen=True)
class Augmented:
    """`objective` on images shifted by up to `crop` pixels, half of them mirrored if `flip`.

    The objective's attack comes afterwards, so its ball lies around the image that the model learns from.
    The defaults are those of He et al. 2016, "Deep Residual Learning for Image Recognition", for CIFAR-10.
    """

    objective: Objective
    crop: int = 4
    flip: bool = True

    def __post_init__(self) -> None:
        if not callable(self.objective) or isinstance(self.objective, type):
            raise TypeError(f"expected an objective such as defenses.Adversarial(eps), got {self.objective!r}")
        whole_number("crop", self.crop, at_least=0)

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        x = random_crop(batch.x, self.crop, batch.rng) if self.crop else batch.x
        x = random_flip(x, batch.rng) if self.flip else x
        if batch.bounds is not None:  # the black border may lie outside them
            x = x.clip(*(beside(limit, x) for limit in batch.bounds))
        return self.objective(model, replace(batch, x=x))


def random_crop(x: Array, padding: int, rng: np.random.Generator) -> Array:
    """Each image with `padding` zeros on every side, and cut back to its size at a random place."""
    count, channels, height, width = _image_shape(x)
    if whole_number("padding", padding, at_least=0) >= min(height, width):
        raise ValueError(f"expected a crop of fewer pixels than the images' {height}×{width}, got {padding}")
    xp = array_module(x)
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    top, left = xp.asarray(rng.integers(2 * padding + 1, size=(2, count, 1, 1, 1)))
    image, channel, row, column = xp.ix_(*map(xp.arange, (count, channels, height, width)))
    return padded[image, channel, top + row, left + column]


def random_flip(x: Array, rng: np.random.Generator) -> Array:
    """Each image mirrored from left to right with probability ½. That changes the class of digits and letters."""
    mirrored = array_module(x).asarray(rng.random((_image_shape(x)[0], 1, 1, 1)) < 0.5)
    return np.where(mirrored, x[..., ::-1], x)


def _image_shape(x: Array) -> tuple[int, ...]:
    if x.ndim != 4:
        raise ValueError(f"expected images of shape (count, channels, height, width) to augment, got shape {x.shape}")
    return x.shape
