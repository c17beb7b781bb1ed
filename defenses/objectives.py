"""What training minimises. An objective maps (model, batch) to the loss, and the logits behind it.

Its class may declare `is_mean_over_inputs = True`: the loss is a plain mean over the inputs, and computing it has no
side effects. Then each batch is shared among the cores. A subclass may do anything, so it has to declare that anew.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from minigrad.arrays import Array
from minigrad.checks import Bounds, number_in
from minigrad.device import beside
from minigrad.nn import Module, cross_entropy


@dataclass(frozen=True)
class Batch:
    """Inputs and labels, with the inputs' valid range and the share of the run that is done, up to 1."""

    x: Array
    y: Array
    bounds: Bounds
    progress: float
    rng: np.random.Generator


Objective = Callable[[Module, Batch], tuple[Array, Array]]


@dataclass(frozen=True)
class Ordinary:
    """The mean cross-entropy of softmax(logits / temperature), on the inputs as they are."""

    temperature: float = 1.0

    is_mean_over_inputs: ClassVar[bool] = True
    is_cheap: ClassVar[bool] = True
    """About one pass through the model, which takes less time than sending the weights to another process."""

    def __post_init__(self) -> None:
        number_in("temperature", self.temperature, "(0, inf)")

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        logits = model(batch.x)
        return cross_entropy(logits, batch.y, temperature=self.temperature), logits


ordinary = Ordinary()


@dataclass(frozen=True)
class GaussianNoise:
    """The mean of L(x + δ, y) with δ ~ N(0, σ²I), drawn afresh for each batch.

    Randomized smoothing shows a model just such inputs, so x + δ is not clipped to the bounds.
    (Cohen, Rosenfeld and Kolter 2019, "Certified Adversarial Robustness via Randomized Smoothing".)
    """

    sigma: float

    is_mean_over_inputs: ClassVar[bool] = True
    is_cheap: ClassVar[bool] = True

    def __post_init__(self) -> None:
        number_in("sigma", self.sigma)

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        return ordinary(model, replace(batch, x=batch.x + gaussian(batch.x, self.sigma, batch.rng)))


def gaussian(like: Array, sigma: float, rng: np.random.Generator) -> Array:
    """Draws from N(0, σ²), shaped like `like` and on its device."""
    return beside(sigma * rng.standard_normal(like.shape, np.float32), like)
