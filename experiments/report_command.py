"""`minigrad report`: a sweep's results as a CSV file and one page."""

import argparse
from pathlib import Path
from typing import Any

from experiments.study.plan import Study
from experiments.study.store import Store
from experiments.study.sweep import finished
from minigrad.files import write_atomically


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", metavar="FOLDER", help="a sweep's folder, finished or not, or its results.jsonl")
    parser.add_argument("--output", metavar="FOLDER", help="for report.html and results.csv (default: the sweep's)")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """The results, as a record and as text."""
    from experiments.study import report  # here, because other commands need not wait for matplotlib

    store = Store(options.sweep)
    if store.source is None:
        raise FileNotFoundError(f"expected the results of `minigrad sweep` at {store.file}, found none")
    study = Study.of(store.source)
    results, folder = finished(study, store), Path(options.output or store.folder)
    page, table = folder / "report.html", folder / "results.csv"
    write_atomically(table, report.tidy_csv(results).encode())
    write_atomically(page, report.page(study, results).encode())
    missing = study.size - len(results)
    record = {"runs": len(results), "missing": missing, "page": str(page), "csv": str(table)}
    lacking = f" The page lists the {missing} that are missing." if missing else ""
    return record, f"{len(results)} of {study.size} runs.{lacking}\nSaved {page} and {table}"
