"""`minigrad sweep`: run a study's grid and its finals."""

import argparse
import contextlib
import time
from collections import Counter
from pathlib import Path
from typing import Any

from experiments.options import plain_name
from experiments.study.plan import PRESETS, Study
from experiments.study.settings import one_of
from experiments.study.store import Store
from experiments.study.sweep import DATA_SETS, finished, load_data, prepare, sweep
from experiments.study.workers import Cluster, Processes
from minigrad.checks import whole_number

AFTER_INTERRUPT = "Finished runs are kept, and the same command runs the rest."


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", help=f"a TOML file, or a preset: {', '.join(PRESETS)}")
    add("--output", metavar="FOLDER", help="where the results go (default: runs/ and the study's name)")
    add("--data", metavar="NAME=FOLDER", action="append", default=[], help="where a data set lies; may be repeated")
    add("--only", metavar="NAME", action="append", help="run only this data set for now; may be repeated")
    add("--trial", metavar="STEPS", type=int, help="try each data set and model for a few steps, in a subfolder")
    add("--device", default="auto", type=plain_name, help="auto, cpu or cuda (default: auto)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, help="local processes (default: one for each GPU, or else each core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """The results, as a record and as text."""
    started, study = time.perf_counter(), Study.read(options.study)
    places = dict(_place(text, study) for text in options.data)
    count = None if options.workers is None else whole_number("workers", options.workers)
    folder = Path(options.output or Path("runs", Path(options.study).stem))
    if options.only:
        study = study.only(options.only)
    if options.trial is not None:
        study, folder = study.trial(whole_number("trial", options.trial)), folder / "trial"
    store = Store(folder)
    splits = prepare(study, load_data(study.data, places), store)
    workers = Cluster(options.scheduler, options.device) if options.scheduler else Processes(count, options.device)
    try:
        with contextlib.closing(workers):
            new = sweep(study, splits, store, workers)
    finally:
        store.save()
    statuses = Counter(result.status for result in finished(study, store).values())
    record: dict[str, Any] = {"runs": study.size, "new": new}
    record |= {status: statuses[status] for status in ("collapsed", "diverged")}
    text = "{runs} runs, of which {new} are new; {collapsed} collapsed and {diverged} diverged.".format(**record)
    record |= {"output": str(folder), "seconds": time.perf_counter() - started}
    return record, f"{text}\nFor the tables and figures: minigrad report {folder}"


def _place(text: str, study: Study) -> tuple[str, str]:
    name, _, folder = text.partition("=")
    if not folder:
        raise ValueError(f"expected --data NAME=FOLDER, such as {study.data[0]}={text}, got {text!r}")
    return one_of("the name in --data", name, DATA_SETS + study.data), str(Path(folder).expanduser().absolute())
