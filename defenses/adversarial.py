"""Objectives that attack each batch before learning from it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

import attacks
from attacks.norms import named_norm
from attacks.task import Options, Task, attack_in_chunks
from attacks.threat import Ball, near_middle
from defenses.ascent import ascend
from defenses.objectives import Batch, gaussian, ordinary
from minigrad.arrays import Array
from minigrad.checks import number_in
from minigrad.conv.windows import pair
from minigrad.device import to_numpy
from minigrad.frozen import freeze
from minigrad.nn import Module, cross_entropy, log_softmax


@dataclass(frozen=True)
class _UnderAttack:
    """The threat model, and how hard the attack tries as the run goes on. See `Adversarial`."""

    eps: float
    steps: int | tuple[int, int] = 10
    step_size: float | None = None
    norm: str | float = "inf"
    ramp: float = 0.25
    mask: Array | None = field(default=None, repr=False, hash=False, kw_only=True)

    def __post_init__(self) -> None:
        number_in("eps", self.eps)
        number_in("ramp", self.ramp, "[0, 1]")
        if self.step_size is not None:
            number_in("step_size", self.step_size, "(0, inf)" if self.eps else "[0, inf)")
        if self.mask is not None:
            object.__setattr__(self, "mask", freeze(to_numpy(self.mask)))
        named_norm(self.norm, (math.inf, 2, 1))
        self.settings_at(0)

    def settings_at(self, progress: float) -> tuple[float, int, float]:
        """The attack's ε, steps and step size when this share of the run is done."""
        eps = self.eps * (min(1.0, progress / self.ramp) if self.ramp else 1.0)
        first, last = pair("steps", self.steps)
        steps = round((1 - progress) * first + progress * last)
        stride = named_norm(self.norm).stride
        return eps, steps, stride * min(2 / steps, 1.25) * eps if self.step_size is None else self.step_size

    def _options(self, batch: Batch) -> Options:
        if self.mask is not None and self.mask.ndim >= batch.x.ndim and len(self.mask) != 1:
            raise ValueError(
                f"expected one mask for all inputs, of shape {batch.x.shape[1:]}, because training shuffles them; "
                f"got shape {self.mask.shape}"
            )
        return {"mask": self.mask, "bounds": batch.bounds, "rng": batch.rng}


@dataclass(frozen=True)
class Adversarial(_UnderAttack):
    """The mean of max_{‖δ‖ ≤ ε} L(x + δ, y), with the maximum found by PGD from a random start.

    By Danskin's theorem, the gradient of a maximum is the gradient at its maximiser, so δ counts as a constant.
    (Madry et al. 2018, "Towards Deep Learning Models Resistant to Adversarial Attacks".)

    `norm` is "inf", 2 or 1, and `mask` is true for the features that may change. ε grows from 0 during the share
    `ramp` of the run; starting at a large ε can collapse a small network. `steps` is a number, or (first, last) to
    grow over the run. Unless given, `step_size` is 2ε/steps, at most 1.25ε, and four times that under ℓ1.
    The share `clean_share` of each batch is not attacked (Kurakin, Goodfellow and Bengio 2017, "Adversarial Machine
    Learning at Scale").

    With `from_middle` (ℓ∞ only), the attack starts as near to the middle of the bounds as it may. On digits, whose
    networks learn to ignore changes near black and near white, that is far stronger than a random start.
    """

    clean_share: float = field(default=0.0, kw_only=True)
    from_middle: bool = field(default=False, kw_only=True)

    is_mean_over_inputs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("clean_share", self.clean_share, "[0, 1]")
        if self.from_middle and named_norm(self.norm).p != math.inf:
            raise ValueError(f"expected the norm 'inf' for a start from the middle, got {self.norm!r}")

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        return ordinary(model, replace(batch, x=self.attack(model, batch)))

    def attack(self, model: Module, batch: Batch) -> Array:
        """The inputs to train on. The attack runs the model in inference mode, so batch norm never sees it."""
        # Rounding at random keeps the share right on average, however small the batch. Its order is random already.
        clean = math.floor(self.clean_share * len(batch.x) + batch.rng.random()) if self.clean_share else 0
        x, y, settings = batch.x[clean:], batch.y[clean:], self.settings_at(batch.progress)
        start = near_middle(x, batch.bounds, batch.rng) if self.from_middle else None
        attacked = attacks.pgd(
            model, x, y, *settings, norm=self.norm, start=start, keep_best=False, **self._options(batch)
        )
        return np.concatenate([batch.x[:clean], attacked]) if clean else attacked


def fast_fgsm(eps: float, **settings: Any) -> Adversarial:
    """Adversarial training with one step of 1.25ε from a random start.

    The model may learn to foil just that step ("catastrophic overfitting"), so never judge it by FGSM.
    (Wong, Rice and Kolter 2020, "Fast is better than free: Revisiting adversarial training".)
    """
    return Adversarial(eps, steps=1, **settings)


@dataclass(frozen=True)
class Trades(_UnderAttack):
    """The mean of L(x, y) + β·max_{‖δ‖ ≤ ε} KL(p(x) ‖ p(x + δ)), where p is the model's softmax.

    The first term asks for right answers, and the second for steady ones; β trades accuracy for robustness.
    The other settings are those of `Adversarial`.
    (Zhang et al. 2019, "Theoretically Principled Trade-off between Robustness and Accuracy".)
    """

    beta: float = field(default=6.0, kw_only=True)

    is_mean_over_inputs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        number_in("beta", self.beta)

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        attacked = model(self.attack(model, batch))
        clean = model(batch.x)
        return cross_entropy(clean, batch.y) + self.beta * divergence(log_softmax(clean), attacked).mean(), attacked

    def attack(self, model: Module, batch: Batch) -> Array:
        """The inputs at which the model's answer differs most from that at x. The labels play no part."""
        eps, steps, step_size = self.settings_at(batch.progress)

        def search(task: Task) -> Array:
            ball, log_p = Ball(task, eps, named_norm(self.norm)), log_softmax(task.logits(task.x))
            point = ball.project(task.x + gaussian(task.x, 0.001, task.rng))  # at x itself, the gradient is 0
            for _ in range(steps):
                point = ascend(task, ball, point, lambda logits: divergence(log_p, logits), step_size)[0]
            return point

        return attack_in_chunks(search, model, batch.x, batch.y, self._options(batch))


def divergence(log_p: Array, logits: Array) -> Array:
    """KL(p ‖ q) = Σᵢ pᵢ·(log pᵢ − log qᵢ) with q = softmax(logits), for each input."""
    return (np.exp(log_p) * (log_p - log_softmax(logits))).sum(1)
