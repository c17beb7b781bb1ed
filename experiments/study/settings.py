"""All that decides the result of one run. The defaults are the thesis's protocol for MNIST."""

import difflib
import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import optim
from experiments.networks import MODELS
from experiments.options import budget, plain_name
from minigrad.checks import number_in, whole_number

RULE_TITLES = {"sgd": "SGD", "adam": "Adam", "ogd": "OGD", "extra-sgd": "ExtraSGD", "extra-adam": "ExtraAdam"}
OPTIMIZERS = [prefix + name for name in RULE_TITLES for prefix in ("", "la-")]
EXTRAPOLATIONS = ["same-batch", "fresh-batch", "previous-gradient"]
_OTHER_NAMES = {"learningrate": "lr", "gamma": "lr", "epsilon": "eps"} | {
    f"lookahead{name}": f"la-{name}" for name in RULE_TITLES
}


class Method(NamedTuple):
    """An optimizer, apart from the settings that are tuned."""

    rule: str
    extrapolate: str | None
    lookahead: bool

    def __str__(self) -> str:
        detail = "" if self.extrapolate in (None, "same-batch") else f", {self.extrapolate}"
        return ("LA-" if self.lookahead else "") + RULE_TITLES[self.rule] + detail


@dataclass(frozen=True)
class Run:
    """A setting that does not apply is None, so that equal runs are equal. Only a `final` run sees the test set."""

    data: str = "mnist"
    model: str = "thesis-cnn"
    width: int | None = 16
    outputs: int | None = None
    train_size: int | None = None
    validation_size: int = 5000
    test_size: int | None = None
    epochs: int = 12
    batch_size: int = 100
    loss: str = "sum"
    eps: float = 0.3
    ramp: float = 0.0
    steps: int = 40
    step_size: float | None = None
    eval_steps: int = 40
    eval_step_size: float | None = None
    optimizer: str = "adam"
    extrapolate: str | None = "same-batch"
    lr: float = 1e-3
    k: int | None = 5
    alpha: float | None = 0.5
    seed: int = 0
    final: bool = False
    trace_steps: int = 0

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Run":
        """The run with these checked settings, less those that do not apply to it."""
        run = cls(**settings)
        unused: dict[str, Any] = {} if run.method.lookahead else {"k": None, "alpha": None}
        unused |= {} if run.method.rule.startswith("extra-") else {"extrapolate": None}
        return replace(run, **unused, width=run.width if run.model == "small-cnn" else None)

    @property
    def method(self) -> Method:
        return Method(self.optimizer.removeprefix("la-"), self.extrapolate, self.optimizer.startswith("la-"))

    @property
    def tuned(self) -> tuple[float, int | None, float | None]:
        return self.lr, self.k, self.alpha

    @property
    def setup(self) -> tuple[tuple[str, Any], ...]:
        """The data, network and attack: what runs must share to be compared."""
        apart = ("optimizer", "extrapolate", "lr", "k", "alpha", "seed", "final", "trace_steps")
        return tuple((name, value) for name, value in vars(self).items() if name not in apart)

    def identity(self, data_digest: str) -> str:
        return hashlib.sha256(json.dumps([vars(self), data_digest], sort_keys=True).encode()).hexdigest()[:16]

    def inner_optimizer(self) -> optim.Optimizer:
        """Training takes the mean loss. Summing it instead multiplies each gradient by the batch size,
        which is the same as multiplying SGD's and OGD's rate, or dividing Adam's eps."""
        scale = self.batch_size if self.loss == "sum" else 1
        rule = {
            "sgd": optim.SGD(self.lr * scale),
            "ogd": optim.OGD(self.lr * scale),
            "adam": optim.Adam(self.lr, eps=1e-8 / scale),
        }[self.method.rule.removeprefix("extra-")]
        if self.extrapolate is None:
            return rule
        return optim.PastExtragradient(rule) if self.extrapolate == "previous-gradient" else optim.Extragradient(rule)


def one_of(what: str, value: Any, choices: Iterable[str]) -> str:
    """The choice that `value` spells, whatever its letter case and separators."""

    def bare(text: Any) -> str:
        return re.sub("[-_ ]", "", str(text).lower())

    known = {bare(choice): choice for choice in choices}
    if bare(value) in known:
        return known[bare(value)]
    hints = known | {name: choice for name, choice in _OTHER_NAMES.items() if choice in known.values()}
    nearest = hints[difflib.get_close_matches(bare(value)[:100], hints, n=1, cutoff=0)[0]]
    raise ValueError(
        f"expected {what} to be one of {', '.join(known.values())}, got {value!r:.100}; the nearest is {nearest!r}"
    )


def data_name(what: str, value: Any) -> str:
    """A name that starts with a letter, and so stays text in a spreadsheet."""
    if not isinstance(value, str) or not re.fullmatch(r"[^\W\d_][\w.-]{0,99}", value):
        raise ValueError(f"expected {what} to be a name such as mnist, got {value!r}; --data NAME=FOLDER gives a place")
    return plain_name(value)


def _number(interval: str) -> Callable[[str, Any], float]:
    def check(what: str, value: Any) -> float:
        try:
            value = budget(str(value)) if isinstance(value, str | bool) else value
        except ValueError:
            raise ValueError(f'expected {what} to be a number or a fraction such as "8/255", got {value!r}') from None
        return number_in(what, value, interval)

    return check


CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "data": data_name,
    "model": lambda what, value: one_of(what, value, MODELS),
    "optimizer": lambda what, value: one_of(what, value, OPTIMIZERS),
    "extrapolate": lambda what, value: one_of(what, value, EXTRAPOLATIONS),
    "loss": lambda what, value: one_of(what, value, ["sum", "mean"]),
    **dict.fromkeys(["width", "outputs", "train_size", "validation_size", "test_size"], whole_number),
    **dict.fromkeys(["epochs", "batch_size", "steps", "eval_steps", "k"], whole_number),
    **dict.fromkeys(["lr", "step_size", "eval_step_size"], _number("(0, inf)")),
    "eps": _number("[0, 1)"),
    "ramp": _number("[0, 1]"),
    "alpha": _number("(0, 1]"),
    **dict.fromkeys(["seed", "final_seeds", "trace_steps"], lambda what, value: whole_number(what, value, 0)),
}
"""The keys of a study file, each with the function that checks one value."""
