"""A training run described by plain settings. The defaults are the quickstart's robust network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import defenses
import optim
from attacks.threat import has_middle
from defenses.objectives import Objective
from experiments import networks
from experiments.networks import MODELS
from minigrad.checks import Bounds, number_in, whole_number
from minigrad.data import Split
from minigrad.files import PathLike
from minigrad.nn import Module
from optim.schedules import Rate

# Each with its default peak rate. The prefix "la-" puts it inside Lookahead.
RULES: dict[str, tuple[Callable[[Rate], optim.Optimizer], float]] = {
    "sgd": (lambda rate: optim.SGD(rate, momentum=0.9), 0.05),
    "adam": (optim.Adam, 8e-3),
    "adamw": (lambda rate: optim.AdamW(rate, weight_decay=0.02), 8e-3),
    "ogd": (optim.OGD, 0.2),
    "extra-sgd": (optim.ExtraSGD, 0.2),
    "extra-adam": (optim.ExtraAdam, 8e-3),
}
OPTIMIZERS = [prefix + name for name in RULES for prefix in ("", "la-")]
ATTACKS = ["pgd", "pgd-middle", "fgsm", "trades", "ibp", "none"]


@dataclass(frozen=True)
class Recipe:
    """The rate follows one cycle. Training aims a little above `eps`, the budget to withstand, and IBP further."""

    model: str = "small-cnn"
    width: int | None = None
    start: str | None = None
    optimizer: str = "la-adamw"
    lr: float | None = None
    k: int = 5
    alpha: float = 0.5
    fresh_batches: bool = False
    attack: str = "pgd"
    norm: str = "inf"
    eps: float = 0.3
    steps: int | None = None
    epochs: int = 12
    batch_size: int = 100
    seed: int = 0
    crop: int = 0
    flip: bool = False
    stem: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.model not in MODELS and not networks.is_own(self.model):
            raise ValueError(f"expected model to be one of {', '.join(MODELS)} or module:function, got {self.model!r}")
        for name, choices in (("optimizer", OPTIMIZERS), ("attack", ATTACKS)):
            if getattr(self, name) not in choices:
                raise ValueError(f"expected {name} to be one of {', '.join(choices)}, got {getattr(self, name)!r}")
        number_in("eps", self.eps)
        optim.Lookahead(optim.SGD(0), self.k, self.alpha)  # checks them even where they go unused
        whole_number("seed", self.seed, at_least=0)
        whole_number("crop", self.crop, at_least=0)
        if self.width is not None and self.model != "small-cnn":
            raise ValueError(f"expected a width only with model small-cnn, got model {self.model}")
        if self.lr is not None:
            number_in("lr", self.lr, "(0, inf)")
        if self.steps is not None and self.attack not in ("pgd", "pgd-middle", "trades"):
            raise ValueError(f"expected steps only with attack pgd, pgd-middle or trades, got attack {self.attack}")

    @property
    def peak_rate(self) -> float:
        rule = self.optimizer.removeprefix("la-")
        # Wide layers need less, but batch norm lets SGD keep its rate.
        keeps_its_rate = self.model in ("small-cnn", "mlp") or (self.model in networks.RESNETS and rule == "sgd")
        return self.lr or RULES[rule][1] / (1 if keeps_its_rate else 8)

    def make_optimizer(self, steps: int) -> optim.Optimizer:
        rise = 0.1 if self.attack == "ibp" else 0.3  # IBP has to learn the digits while ε is still small
        inner = RULES[self.optimizer.removeprefix("la-")][0](optim.one_cycle(self.peak_rate, steps, rise))
        return optim.Lookahead(inner, self.k, self.alpha) if self.optimizer.startswith("la-") else inner

    def make_objective(self) -> Objective:
        objective = self._under_attack()
        return defenses.Augmented(objective, self.crop, self.flip) if self.crop or self.flip else objective

    def _under_attack(self) -> Objective:
        if self.attack == "none":
            return defenses.ordinary
        # Easing in, by a ramp or by IBP's clean loss, is only for a network that starts from nothing.
        easing: dict[str, Any] = {"ramp": 0} if self.start else {}
        if self.attack == "ibp":
            easing |= {"final_kappa": 0} if self.start else {}
            return defenses.IntervalBounds(self.eps * 5 / 4, norm=self.norm, **easing)
        if self.attack == "pgd-middle":
            budget, growing = self.eps * 6 / 5, (3, 12) if self.steps is None else self.steps
            return defenses.Adversarial(budget, growing, norm=self.norm, from_middle=True, **easing)
        method = defenses.Trades if self.attack == "trades" else defenses.Adversarial
        steps = 1 if self.attack == "fgsm" else (2, 8) if self.steps is None else self.steps
        return method(self.eps * 16 / 15, steps, norm=self.norm, **easing)

    def train(
        self,
        data: Split,
        *,
        classes: int | None = None,
        bounds: Bounds = (0, 1),
        validation: Split | None = None,
        device: str = "auto",
        checkpoint: PathLike | None = None,
        progress: bool = True,
    ) -> tuple[Module, defenses.History]:
        """Build the model from the seed, and train it. Unless given, the classes go up to the largest label."""
        if bounds is not None and self.norm == "inf":
            number_in("eps", self.eps, f"[0, {np.max(np.subtract(bounds[1], bounds[0])):g})")
        if self.attack == "pgd-middle" and not has_middle(bounds):
            raise ValueError("expected inputs with bounds, such as pixels, for attack pgd-middle; use attack pgd")
        model = networks.build(
            self.model,
            data.x,
            classes or int(data.y.max(initial=1)) + 1,
            weights=self.start,
            width=self.width,
            stem=self.stem,
            mean=self.mean,
            std=self.std,
            are_pixels=bounds is not None,
            seed=self.seed,
            device=device,
        )
        if not isinstance(model, Module):
            raise ValueError(f"expected {self.model} to return an nn.Module to train, got {type(model).__name__}")
        optimizer = self.make_optimizer(defenses.count_steps(len(data.x), self.epochs, self.batch_size))
        history = defenses.train(
            model,
            *data,
            optimizer,
            self.make_objective(),
            epochs=self.epochs,
            batch_size=self.batch_size,
            seed=self.seed,
            fresh_batches=self.fresh_batches,
            validation=validation,
            checkpoint=checkpoint,
            bounds=bounds,
            progress=progress,
        )
        return model, history
