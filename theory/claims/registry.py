"""What a claim is, and what it means for one to hold."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from minigrad.arrays import Array

STANDARD_ERRORS = 5.0
"""How far a Monte Carlo estimate may miss. By chance, fewer than one in a million do."""


@dataclass(frozen=True)
class Comparison:
    """`measured` stands in the `relation` to `predicted`, up to `slack`. In an erratum it also refutes `printed`."""

    what: str
    predicted: Array
    measured: Array
    relation: str
    slack: Array
    printed: Array = None

    @property
    def holds(self) -> bool:
        measured = np.asarray(self.measured, float)
        excess = measured - self.predicted
        met = {"=": abs(excess) <= self.slack, "<=": excess <= self.slack, ">=": -excess <= self.slack}[self.relation]
        refutes = self.printed is None or np.all(abs(measured - self.printed) > self.slack)
        return bool(np.all(met) and refutes)

    def but_printed(self, value: Array) -> "Comparison":
        return replace(self, printed=value)


def equal(what: str, predicted: Array, measured: Array, tolerance: float = 1e-6) -> Comparison:
    """The tolerance is relative to the prediction's largest entry, and absolute if that is below 1."""
    return Comparison(what, predicted, measured, "=", tolerance * max(1.0, np.abs(predicted, dtype=float).max()))


def at_most(what: str, bound: Array, measured: Array, tolerance: float = 1e-9) -> Comparison:
    return replace(equal(what, bound, measured, tolerance), relation="<=")


def at_least(what: str, bound: Array, measured: Array, tolerance: float = 1e-9) -> Comparison:
    return replace(equal(what, bound, measured, tolerance), relation=">=")


def mean_of(what: str, predicted: Array, samples: Array, relation: str = "=") -> Comparison:
    """Compare with the mean of independent samples, one in each row. The slack follows from its standard error."""
    standard_error = samples.std(0, ddof=1) / np.sqrt(len(samples))
    exact = equal(what, predicted, samples.mean(0), 1e-12)
    return replace(exact, relation=relation, slack=exact.slack + STANDARD_ERRORS * standard_error)


Check = Callable[..., list[Comparison]]


@dataclass(frozen=True)
class Claim:
    """`check()` runs at the reference parameters, and `check(...)` at any others for which the claim is made."""

    name: str
    place: str
    check: Check

    @property
    def statement(self) -> str:
        return " ".join((inspect.getdoc(self.check) or "").split("\n\n")[0].split())

    def holds(self, **parameters: object) -> bool:
        return all(comparison.holds for comparison in self.check(**parameters))


CLAIMS: dict[str, Claim] = {}
ERRATA: dict[str, Claim] = {}


def claim(name: str, place: str, registry: dict[str, Claim] = CLAIMS) -> Callable[[Check], Check]:
    """Register a check. The first paragraph of its docstring is the statement."""

    def register(check: Check) -> Check:
        registry[name] = Claim(name, place, check)
        return check

    return register


def erratum(name: str, place: str) -> Callable[[Check], Check]:
    return claim(name, place, ERRATA)
