"""The result of an evaluation, for a terminal, a notebook and a file."""

import dataclasses
import html
import json
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.arrays import Array
from minigrad.device import to_numpy
from minigrad.files import FORMAT_VERSION, PathLike, write_atomically
from minigrad.statistics import clopper_pearson


@dataclass
class Stage:
    """One attack of the ensemble: how often it ran on an input, and how many it broke that stood until then."""

    name: str
    runs: int = 0
    broken: float = 0.0
    seconds: float = 0.0


@dataclass(repr=False, eq=False)
class Report:
    """Accuracies run from 0 to 1. `adversarial` holds each input's worst point, and `robust` whether it stood."""

    clean_accuracy: float
    robust_accuracy: float
    eps: float
    norm: str
    adversarial: Array
    robust: np.ndarray
    stages: list[Stage]
    warnings: list[str]
    curve: dict[float, float]
    seconds: float
    certified_accuracy: float | None = None
    certificate: str | None = None

    def with_certificates(self, certified: Array, method: str) -> "Report":
        """This report with a lower bound too, from what `defenses.certify` gave for the same inputs and ε."""
        if (both := np.flatnonzero(to_numpy(certified) & ~self.robust)).size:
            raise RuntimeError(f"expected no input to be both certified and broken, got inputs {both.tolist()}")
        return dataclasses.replace(self, certified_accuracy=float(certified.mean()), certificate=method)

    @property
    def clean_interval(self) -> tuple[float, float]:
        """The 95% confidence interval, taking the inputs as a random sample."""
        return clopper_pearson(self.clean_accuracy * len(self.robust), len(self.robust))

    @property
    def robust_interval(self) -> tuple[float, float]:
        """Likewise. It allows for the sample, and not for stronger attacks."""
        return clopper_pearson(self.robust_accuracy * len(self.robust), len(self.robust))

    def as_dict(self) -> dict[str, Any]:
        """All but the arrays, ready for JSON."""
        figures = "clean_accuracy", "clean_interval", "robust_accuracy", "robust_interval"
        details = "eps", "norm", "warnings", "seconds", "certified_accuracy", "certificate"
        return {
            "kind": "evaluation",
            "format_version": FORMAT_VERSION,
            "inputs": len(self.robust),
            **{name: getattr(self, name) for name in figures + details},
            "stages": [dataclasses.asdict(stage) for stage in self.stages],
            "curve": [{"eps": eps, "accuracy": accuracy} for eps, accuracy in self.curve.items()],
        }

    def save(self, path: PathLike) -> None:
        write_atomically(path, json.dumps(self.as_dict(), indent=1).encode())

    def _title(self) -> str:
        return f"{len(self.robust):,} inputs, norm {self.norm}, eps {self.eps:g}, {self.seconds:.1f} s"

    def _bracket(self) -> list[str]:
        if self.certified_accuracy is None:
            return []
        return [
            f"certified {self.certified_accuracy:.2%} ({self.certificate}) ≤ true ≤ attacked {self.robust_accuracy:.2%}"
        ]

    def _tables(self) -> list[list[tuple[str, ...]]]:
        figures = (
            ("clean", self.clean_accuracy, self.clean_interval),
            ("robust", self.robust_accuracy, self.robust_interval),
        )
        tables: list[list[tuple[str, ...]]] = [
            [
                ("accuracy", "", "95% interval"),
                *((name, f"{value:.2%}", f"{low:.1%} to {high:.1%}") for name, value, (low, high) in figures),
            ],
            [
                ("attack", "runs", "newly broken", "seconds"),
                *((s.name, f"{s.runs:,}", f"{s.broken:,.0f}", f"{s.seconds:.1f}") for s in self.stages),
            ],
            [("eps", "accuracy"), *((f"{eps:g}", f"{accuracy:.2%}") for eps, accuracy in self.curve.items())],
        ]
        return [table for table in tables if len(table) > 1]

    def __repr__(self) -> str:
        def aligned(table: list[tuple[str, ...]]) -> str:
            first, *others = (max(map(len, column)) for column in zip(*table, strict=True))
            return "\n".join(
                row[0].ljust(first) + "".join(cell.rjust(w + 3) for cell, w in zip(row[1:], others, strict=True))
                for row in table
            )

        warnings = [textwrap.fill(f"Warning: {warning}", 100, subsequent_indent="  ") for warning in self.warnings]
        return "\n\n".join([self._title(), *map(aligned, self._tables()), *self._bracket(), *warnings])

    def _repr_html_(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        tables = (
            f"<table>{row(head, 'th')}{''.join(row(r, 'td') for r in rows)}</table>" for head, *rows in self._tables()
        )
        warnings = (f"<p><b>Warning:</b> {html.escape(warning)}</p>" for warning in self.warnings)
        bracket = (f"<p>{html.escape(line)}</p>" for line in self._bracket())
        return "".join([f"<p>{self._title()}</p>", *tables, *bracket, *warnings])
