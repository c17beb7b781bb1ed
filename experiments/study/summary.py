"""The tables of a report, for the runs of one setup. Accuracies are in per cent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from experiments.study.plan import best, grouped
from experiments.study.settings import Method, Run
from experiments.study.store import Result

Table = list[list[str]]
"""Rows of text, of which the first is the header."""

NOTHING = "–"


def paired_difference(first: Mapping[int, float], second: Mapping[int, float]) -> str:
    """The mean d̄ of first − second over the n seeds they share, and its 95% interval d̄ ± t(0.975, n − 1)·s/√n."""
    differences = np.array([first[seed] - second[seed] for seed in first if seed in second])
    if (n := len(differences)) < 2:
        return f"{differences[0]:+.1f} (one seed, no interval)" if n else NOTHING
    mean, half = differences.mean(), stdtrit(n - 1, 0.975) * differences.std(ddof=1) / np.sqrt(n)
    if np.isclose(half, 0):  # as when all runs collapse; an interval of no width would claim certainty
        return f"{mean:+.1f} (no interval: the same for all {n} seeds)"
    return f"{mean:+.1f} [{mean - half:+.1f}, {mean + half:+.1f}], {n} seeds"


def spread(values: Sequence[float] | np.ndarray, ddof: int = 0) -> str:
    """Mean ± standard deviation."""
    if len(values) < 2:
        return f"{values[0]:.1f}" if len(values) else NOTHING
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=ddof):.1f}"


def setting(run: Run) -> str:
    return f"γ {run.lr:g}" + (f", k {run.k}, α {run.alpha:g}" if run.k else "")


@dataclass
class Summary:
    """`planned` is the setup's whole grid. `results` has what is finished of it and of its finals."""

    planned: list[Run]
    results: dict[Run, Result]

    def __post_init__(self) -> None:
        self.methods = list(dict.fromkeys(run.method for run in self.planned))
        self.families = list(dict.fromkeys(method._replace(lookahead=False) for method in self.methods))
        self.rates = sorted({run.lr for run in self.planned}, reverse=True)
        self._finished = grouped(self.results, lambda run: (run.method, run.final))

    def grid(self, method: Method) -> list[Run]:
        return self._finished.get((method, False), [])

    def finals(self, method: Method) -> list[Run]:
        return self._finished.get((method, True), [])

    def curves(self, runs: list[Run]) -> np.ndarray:
        """PGD accuracy on validation data, with a row for each run and a column for each epoch."""
        return 100 * np.array([self.results[run].validation for run in runs])[:, :, -1]

    def failures(self, runs: list[Run]) -> int:
        return sum(self.results[run].status != "trained" for run in runs)

    def over_the_grid(self) -> Table:
        """Tables 6.1 and 6.2, and the collapse counts."""
        table = [["optimizer", "runs", "spread in training", "at the end", "best setting", "collapsed", "diverged"]]
        for method in self.methods:
            if runs := self.grid(method):
                curves, statuses = self.curves(runs), [self.results[run].status for run in runs]
                in_training = f"{curves.std(0).mean():.1f}" if len(runs) > 1 else NOTHING
                row = method, len(runs), in_training, spread(curves[:, -1])
                counts = statuses.count("collapsed"), statuses.count("diverged")
                table.append(list(map(str, [*row, setting(best(runs, self.results)), *counts])))
        return table

    def by_rate(self) -> Table:
        """The mean PGD accuracy at the end for each rate, and how many of those runs collapsed or diverged."""

        def cell(runs: list[Run]) -> str:
            return f"{self.curves(runs)[:, -1].mean():.1f} ({self.failures(runs)}/{len(runs)})" if runs else NOTHING

        table = [["optimizer", *(f"γ {rate:g}" for rate in self.rates)]]
        for method in self.methods:
            at_rate = grouped(self.grid(method), lambda run: run.lr)
            table.append([str(method), *(cell(at_rate.get(rate, [])) for rate in self.rates)])
        return table

    def of_finals(self) -> Table:
        """Tables 6.3 to 6.5."""
        table = [["optimizer", "setting", "seeds", "clean", "FGSM", "PGD", "collapsed or diverged"]]
        for method in self.methods:
            if runs := self.finals(method):
                scores = [spread(list(self._test(method, measure).values()), ddof=1) for measure in range(3)]
                table.append([str(method), setting(runs[0]), str(len(runs)), *scores, str(self.failures(runs))])
        return table

    def at_the_edge(self) -> list[Method]:
        """The methods whose finals have the highest or the lowest of the rates that they tried."""
        tried = {method: {run.lr for run in self.grid(method)} for method in self.methods if self.finals(method)}
        return [method for method, rates in tried.items() if self.finals(method)[0].lr in (min(rates), max(rates))]

    def effect_of_lookahead(self) -> Table:
        table = [["inner optimizer", "clean", "FGSM", "PGD"]]
        for plain in self.families:
            wrapped = plain._replace(lookahead=True)
            if self.finals(plain) and self.finals(wrapped):
                pairs = [(self._test(wrapped, measure), self._test(plain, measure)) for measure in range(3)]
                table.append([str(plain), *(paired_difference(*pair) for pair in pairs)])
        return table

    def lookahead_or_batch(self) -> Table:
        """What each of the two changes does to extragradient by itself, and both at once, as in the thesis."""
        pairs = []
        for plain in (family for family in self.families if family.extrapolate):
            wrapped, same = plain._replace(lookahead=True), plain._replace(extrapolate="same-batch")
            pairs.append(("Lookahead", wrapped, plain))
            if plain != same:
                pairs += [("the batch", plain, same), ("the batch", wrapped, same._replace(lookahead=True))]
            if plain.extrapolate == "previous-gradient":
                pairs.append(("both, as in the thesis", wrapped, same))
        measures: list[Callable[[Result], float]] = [lambda r: r.score, lambda r: r.status != "trained"]
        table = [["change", "this", "less this", "PGD accuracy", "share that collapsed or diverged"]]
        for change, first, second in sorted(pairs, key=lambda pair: pair[0].lower()):
            if self.grid(first) and self.grid(second):
                differences = [self._matched(first, second, measure) for measure in measures]
                table.append([change, str(first), str(second), *differences])
        return table

    def _test(self, method: Method, measure: int) -> dict[int, float]:
        return {run.seed: 100 * test[measure] for run in self.finals(method) if (test := self.results[run].test)}

    def _matched(self, first: Method, second: Method, measure: Callable[[Result], float]) -> str:
        """The paired difference of each seed's mean over the rates at which both methods have run with it."""
        cells = [grouped(self.grid(method), lambda run: (run.seed, run.lr)) for method in (first, second)]

        def means(runs: dict[tuple[int, float], list[Run]]) -> dict[int, float]:
            by_seed: dict[int, list] = {}
            for seed, rate in sorted(cells[0].keys() & cells[1].keys()):
                by_seed.setdefault(seed, []).append(np.mean([measure(self.results[run]) for run in runs[seed, rate]]))
            return {seed: 100 * float(np.mean(values)) for seed, values in by_seed.items()}

        return paired_difference(*map(means, cells))
