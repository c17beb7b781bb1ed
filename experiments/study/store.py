"""A sweep's folder. Each finished run is a file in runs/, and results.jsonl holds the study and all its runs."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from experiments.study.settings import Run, one_of
from minigrad.checks import number_in
from minigrad.files import PathLike, write_atomically

FORMAT_VERSION = 1
MEASURES = ["clean", "fgsm", "pgd"]


@dataclass
class Result:
    """Accuracies are lists in the order of MEASURES. From where a run diverged, they are 0.

    `validation` has one for each epoch. `trace` has rows (epoch, step, whether the weights are the slow ones, PGD).
    """

    status: str
    validation: list[list[float]]
    test: list[float] | None
    seconds: float
    device: str
    trace: list[list[float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.status = one_of("status", self.status, ["trained", "collapsed", "diverged"])
        for clean, fgsm, pgd in [*self.validation, self.test or self.validation[-1]]:
            for accuracy in (clean, fgsm, pgd):
                number_in("an accuracy", accuracy, "[0, 1]")

    @property
    def score(self) -> float:
        """The PGD accuracy on validation data at the end."""
        return self.validation[-1][-1]


class Store:
    """Results by the identity of their runs. Those of settings that have left the study are kept, and not used."""

    def __init__(self, path: PathLike) -> None:
        path = Path(path).expanduser()
        self.file = path if path.suffix == ".jsonl" else path / "results.jsonl"
        self.folder = self.file.parent
        self.source: dict[str, Any] | None = None
        self.digests: dict[str, str] = {}
        self._records: dict[str, dict[str, Any]] = {}
        self._results: dict[str, Result] = {}
        if self.file.exists():
            self._read(self.file)
        for file in sorted(self.folder.glob("runs/[!.]*.json")):
            self._read(file)

    def identity(self, run: Run) -> str:
        return run.identity(self.digests.get(run.data, ""))

    def results(self, runs: Iterable[Run]) -> dict[Run, Result]:
        """The results of those runs that have one."""
        return {run: self._results[key] for run in runs if (key := self.identity(run)) in self._results}

    def add(self, run: Run, result: Result) -> None:
        record = {"settings": vars(run), "data_digest": self.digests[run.data], "result": vars(result)}
        write_atomically(self.folder / "runs" / f"{self.identity(run)}.json", _line(record))
        self._take(record)

    def save(self) -> None:
        """Write results.jsonl, which is all that a report or a further sweep needs."""
        latest = Store(self.file)  # a sweep on another data set may have written here meanwhile
        header = {"study": self.source, "data_digests": latest.digests | self.digests}
        records = (record for _, record in sorted((latest._records | self._records).items()))
        write_atomically(self.file, b"".join(map(_line, [header, *records])))

    def _take(self, record: dict[str, Any]) -> None:
        if (version := record.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise ValueError(f"format version {version!r} is not {FORMAT_VERSION}; a newer minigrad may open it")
        if "study" in record:
            self.source, self.digests = dict(record["study"]), dict(record["data_digests"])
        else:
            key = Run(**record["settings"]).identity(record["data_digest"])
            self._records[key], self._results[key] = record, Result(**record["result"])

    def _read(self, file: Path) -> None:
        for number, line in enumerate(file.read_bytes().splitlines(), 1):
            try:
                if line.strip():
                    self._take(json.loads(line))
            except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
                raise ValueError(f"expected a sweep's record in line {number} of {file}, got {error!r}") from error


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **record}, separators=(",", ":")).encode() + b"\n"
