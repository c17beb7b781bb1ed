"""A training run described by plain settings. The defaults are the quickstart's robust network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import defenses
import optim
from defenses.objectives import Objective
from minigrad import load, models
from minigrad.checks import number_in, whole_number
from minigrad.data import Split
from minigrad.files import PathLike
from minigrad.nn import Module
from optim.schedules import Rate

MODELS: dict[str, Callable[..., Module]] = {
    "small-cnn": models.small_cnn,
    "thesis-cnn": models.thesis_cnn,
    "mlp": models.mlp,
}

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
ATTACKS = ["pgd", "fgsm", "trades", "ibp", "none"]


@dataclass(frozen=True)
class Recipe:
    """The rate follows one cycle. Training aims above `eps`, the budget to withstand; IBP the most."""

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

    def __post_init__(self) -> None:
        for name, choices in (("model", list(MODELS)), ("optimizer", OPTIMIZERS), ("attack", ATTACKS)):
            if getattr(self, name) not in choices:
                raise ValueError(f"expected {name} to be one of {', '.join(choices)}, got {getattr(self, name)!r}")
        number_in("eps", self.eps, "[0, 1)" if self.norm == "inf" else "[0, inf)")  # pixels lie in [0, 1]
        optim.Lookahead(optim.SGD(0), self.k, self.alpha)  # checks them even where they go unused
        whole_number("seed", self.seed, at_least=0)
        if self.width is not None and self.model != "small-cnn":
            raise ValueError(f"expected a width only with model small-cnn, got model {self.model}")
        if self.lr is not None:
            number_in("lr", self.lr, "(0, inf)")
        if self.steps is not None and self.attack not in ("pgd", "trades"):
            raise ValueError(f"expected steps only with attack pgd or trades, got attack {self.attack}")

    @property
    def peak_rate(self) -> float:
        default = RULES[self.optimizer.removeprefix("la-")][1]
        return self.lr or (default / 8 if self.model == "thesis-cnn" else default)  # wide layers need less

    def make_optimizer(self, steps: int) -> optim.Optimizer:
        rise = 0.1 if self.attack == "ibp" else 0.3  # IBP has to learn the digits while ε is still small
        inner = RULES[self.optimizer.removeprefix("la-")][0](optim.one_cycle(self.peak_rate, steps, rise))
        return optim.Lookahead(inner, self.k, self.alpha) if self.optimizer.startswith("la-") else inner

    def make_objective(self) -> Objective:
        if self.attack == "none":
            return defenses.ordinary
        # Easing in, by a ramp or by IBP's clean loss, is only for a network that starts from nothing.
        ramps: dict[str, Any] = {"ramp": 0} if self.start else {}
        if self.attack == "ibp":
            return defenses.IntervalBounds(
                self.eps * 5 / 4, norm=self.norm, **ramps, **({"final_kappa": 0} if ramps else {})
            )
        method = defenses.Trades if self.attack == "trades" else defenses.Adversarial
        steps = 1 if self.attack == "fgsm" else (2, 8) if self.steps is None else self.steps
        return method(self.eps * 16 / 15, steps, norm=self.norm, **ramps)

    def train(
        self, data: Split, *, device: str = "auto", checkpoint: PathLike | None = None, progress: bool = True
    ) -> tuple[Module, defenses.History]:
        """Build the model from the seed, and train it."""
        shape: dict[str, object] = {"input_shape": data.x.shape[1:]} if self.model == "mlp" else {}
        shape |= {} if self.width is None else {"width": whole_number("width", self.width)}
        if self.start:
            model = load(self.start, device=device)
        else:
            model = MODELS[self.model](int(data.y.max(initial=1)) + 1, rng=self.seed, device=device, **shape)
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
            checkpoint=checkpoint,
            progress=progress,
        )
        return model, history
