"""What training minimises. An objective maps (model, batch) to the loss, and the logits behind it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import attacks
from attacks.norms import named_norm
from minigrad.arrays import Array
from minigrad.checks import Bounds, number_in, whole_number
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


def ordinary(model: Module, batch: Batch) -> tuple[Array, Array]:
    """The mean cross-entropy on the inputs as they are."""
    logits = model(batch.x)
    return cross_entropy(logits, batch.y), logits


@dataclass(frozen=True)
class Adversarial:
    """The mean of max_{‖δ‖ ≤ ε} L(x + δ, y), with the maximum found by PGD from a random start.

    By Danskin's theorem, the gradient of a maximum is the gradient at its maximiser, so δ counts as a constant.
    (Madry et al. 2018, "Towards Deep Learning Models Resistant to Adversarial Attacks".)

    ε grows from 0 during the share `ramp` of the run; starting at a large ε can collapse a small network.
    `steps` is a number, or (first, last) to grow over the run. `step_size` is 2ε/steps unless given, and
    1.25ε for one step (Wong, Rice and Kolter 2020, "Fast is better than free").
    """

    eps: float
    steps: int | tuple[int, int] = 10
    step_size: float | None = None
    norm: str | float = "inf"
    ramp: float = 0.25

    def __post_init__(self) -> None:
        number_in("eps", self.eps)
        number_in("ramp", self.ramp, "[0, 1]")
        named_norm(self.norm)
        self.settings_at(0)

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        return ordinary(model, replace(batch, x=self.attack(model, batch)))

    def attack(self, model: Module, batch: Batch) -> Array:
        """The perturbed inputs. The attack runs the model in inference mode, so batch norm never sees it."""
        settings = self.settings_at(batch.progress)
        return attacks.pgd(
            model, batch.x, batch.y, *settings, norm=self.norm, keep_best=False, bounds=batch.bounds, rng=batch.rng
        )

    def settings_at(self, progress: float) -> tuple[float, int, float]:
        """The attack's ε, steps and step size when this share of the run is done."""
        eps = self.eps * (min(1.0, progress / self.ramp) if self.ramp else 1.0)
        first, last = self.steps if isinstance(self.steps, tuple | list) else (self.steps, self.steps)
        steps = round((1 - progress) * whole_number("steps", first) + progress * whole_number("steps", last))
        return eps, steps, min(2 / steps, 1.25) * eps if self.step_size is None else self.step_size
