"""A study: the grid of runs that its file describes, and the finals that follow from their results."""

import itertools
import math
import statistics
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from experiments.study.settings import CHECKS, Run, one_of
from experiments.study.store import Result

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
_MOST_BYTES = 1_000_000
_MOST_RUNS = 100_000

Key = TypeVar("Key")


def grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def best(runs: Iterable[Run], results: Mapping[Run, Result]) -> Run:
    """A run of the setting (γ, k, α) with the highest mean PGD accuracy on validation data. The first wins a tie."""
    settings = grouped(runs, lambda run: run.tuned).values()
    return max(settings, key=lambda seeds: statistics.fmean(results[run].score for run in seeds))[0]


@dataclass
class Study:
    """`grid` is in the order in which to run it. The other two are by (setup, method)."""

    source: dict[str, Any]
    grid: list[Run]
    final_seeds: dict[tuple, list[int]]
    trace_steps: dict[tuple, int]

    @classmethod
    def read(cls, name: str) -> "Study":
        """The study in a TOML file, or a preset."""
        path = Path(name).expanduser()
        if not path.is_file():
            if path.suffix or len(path.parts) > 1:
                raise FileNotFoundError(f"expected a study file at {path}, found none")
            path = PRESETS[one_of("a study that is not a file", name, PRESETS)]
        if (size := path.stat().st_size) > _MOST_BYTES:
            raise ValueError(f"expected a study file of at most {_MOST_BYTES:,} bytes, got {size:,} in {path}")
        try:
            return cls.of(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError as error:
            raise ValueError(f"expected {path} to be saved as UTF-8, but {error}") from error
        except tomllib.TOMLDecodeError as error:
            examples = 'optimizer = "sgd", eps = "8/255" or lr = [0.01, 3e-3]'
            raise ValueError(f"{path}: {error}; expected each key once, in lines such as {examples}") from error
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    @classmethod
    def of(cls, source: dict[str, Any]) -> "Study":
        """Cross the lists of each [[grid]] table. The keys above the tables hold for all of them."""
        shared = _named(source, [*CHECKS, "grid"])
        tables = shared.pop("grid", None) or [{}]
        tables = [tables] if isinstance(tables, dict) else tables
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ValueError(f"expected grid to be [[grid]] tables, got {tables!r}")
        study, ranks, count, has_width = cls(source, [], {}, {}), dict[Run, tuple](), 0, False
        for table in tables:
            axes = _checked(shared) | _checked(_named(table, CHECKS))
            if absent := [key for key in ("data", "optimizer") if key not in axes]:
                raise ValueError(f"expected each grid to name its data and optimizer, got no {absent[0]}")
            has_width = has_width or "width" in axes
            final_seeds, trace_steps = axes.pop("final_seeds", []), max(axes.pop("trace_steps", [0]))
            if (count := count + math.prod(map(len, axes.values()))) > _MOST_RUNS:
                raise ValueError(f"expected at most {_MOST_RUNS:,} combinations of settings, got {count:,}")
            for choice in itertools.product(*map(enumerate, axes.values())):
                run = Run.of({key: value for key, (_, value) in zip(axes, choice, strict=True)})
                place = {key: index for key, (index, _) in zip(axes, choice, strict=True)}
                # Every method meets every rate before any gets a second (k, α) or seed.
                ranks.setdefault(run, tuple(place.get(key, 0) for key in ("seed", "k", "alpha", "lr")))
                if final_seeds:
                    study._add_finals(run, final_seeds, trace_steps)
        study.grid = sorted(ranks, key=ranks.__getitem__)
        if has_width and not any(run.width for run in study.grid):
            raise ValueError(f'expected a width only with model = "small-cnn", got one for {study.grid[0].model}')
        for run in study.grid:
            if run.seed in study.final_seeds.get((run.setup, run.method), []):
                raise ValueError(
                    f"expected final_seeds that the grid does not use, got {run.seed}, a seed of the grid: "
                    "the run that won there would count again, and its luck with it"
                )
        return study

    def _add_finals(self, run: Run, seeds: list[int], trace_steps: int) -> None:
        contest = run.setup, run.method
        if self.final_seeds.setdefault(contest, seeds) != seeds:
            raise ValueError(
                f"expected the same final_seeds in each grid of {run.method} on {run.data}, "
                f"got {self.final_seeds[contest]} and {seeds}"
            )
        self.trace_steps[contest] = max(self.trace_steps.get(contest, 0), trace_steps if run.method.lookahead else 0)

    def only(self, data: Iterable[str]) -> "Study":
        """The part of the study on these data sets."""
        names = [one_of("a data set of the study", name, self.data) for name in data]
        return replace(self, grid=[run for run in self.grid if run.data in names])

    def trial(self, steps: int) -> "Study":
        """One run of a few steps for each setup, to see that it works."""
        tables = []
        for run, *_ in grouped(self.grid, lambda run: run.setup).values():
            short = replace(
                run, epochs=1, train_size=steps * run.batch_size, validation_size=20, k=min(run.k or 1, steps)
            )
            tables.append({key: value for key, value in vars(short).items() if key in CHECKS and value is not None})
        return Study.of({"grid": tables})

    @property
    def data(self) -> list[str]:
        return list(dict.fromkeys(run.data for run in self.grid))

    @property
    def size(self) -> int:
        """The number of runs, finals included."""
        return len(self.grid) + sum(len(self.final_seeds.get(contest, [])) for contest in self.contests())

    def contests(self) -> dict[tuple, list[Run]]:
        """For each setup and method, the runs among which its setting is chosen."""
        return grouped(self.grid, lambda run: (run.setup, run.method))

    def finals(self, results: Mapping[Run, Result]) -> list[Run]:
        """The best setting with each final seed, for the methods whose grid is complete. The first seed is traced."""
        rounds = defaultdict(list)
        for contest, runs in self.contests().items():
            if contest in self.final_seeds and all(run in results for run in runs):
                winner = best(runs, results)
                for place, seed in enumerate(self.final_seeds[contest]):
                    trace_steps = 0 if place else self.trace_steps[contest]
                    rounds[place].append(replace(winner, seed=seed, final=True, trace_steps=trace_steps))
        return [run for runs in rounds.values() for run in runs]


def _named(table: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    named = {one_of("a key", key, keys): value for key, value in table.items()}
    if len(named) < len(table):
        raise ValueError(f"expected each key once, got two spellings of one among {', '.join(table)}")
    return named


def _checked(table: dict[str, Any]) -> dict[str, list[Any]]:
    """Each key's distinct values."""
    if not isinstance(seeds := table.get("final_seeds", []), list):  # 10 may mean ten seeds, or the seed 10
        raise ValueError(f"expected final_seeds to be a list of seeds such as [1, 2, 3], got {seeds!r}")
    lists = {key: value if isinstance(value, list) else [value] for key, value in table.items()}
    if empty := [key for key, values in lists.items() if not values and key != "final_seeds"]:
        raise ValueError(f"expected at least one value for {empty[0]}, got an empty list")
    return {key: list(dict.fromkeys(CHECKS[key](key, value) for value in values)) for key, values in lists.items()}
