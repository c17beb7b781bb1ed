"""Run what a study still lacks."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait

from tqdm.auto import tqdm

from defenses.checkpoint import digest
from experiments.study.plan import Study, grouped
from experiments.study.settings import Run, one_of
from experiments.study.store import Result, Store
from experiments.study.training import Splits, check, split
from experiments.study.workers import Cluster, Processes
from minigrad.data import Dataset, load, mnist

DATA_SETS = ["digits", "mnist", "fashion-mnist", "cifar-10"]


def load_data(names: list[str], places: Mapping[str, str]) -> dict[str, Dataset]:
    """Each data set from its place, if it has one. "digits" are the bundled ones."""
    what = "data that has no --data NAME=FOLDER"
    sources = {name: places.get(name) or one_of(what, name, DATA_SETS) for name in names}  # before any download
    return {name: mnist() if source == "digits" else load(source) for name, source in sources.items()}


def prepare(study: Study, data: Mapping[str, Dataset], store: Store) -> dict[tuple, Splits]:
    """Check every setup against its data, record the study, and return the data for each setup."""
    splits = {}
    for setup, runs in grouped(study.grid, lambda run: run.setup).items():
        splits[setup] = split(data[runs[0].data], runs[0])
        check(runs, splits[setup])
    store.source = study.source
    store.digests = {name: digest(*each.train, *each.test) for name, each in data.items()}
    store.save()
    return splits


def sweep(study: Study, splits: Mapping[tuple, Splits], store: Store, workers: Processes | Cluster) -> int:
    """Run the grid, and then the finals. Return the number of new runs."""
    results = finished(study, store)
    new, waiting, running = 0, deque[Run](), dict[Future, Run]()
    with tqdm(total=study.size, initial=len(results), unit="run", desc="sweep", smoothing=0) as bar:
        while len(results) < study.size:
            if not waiting:
                finals = study.finals(results)
                results |= store.results(finals)  # a grown grid may choose a setting whose finals are there
                waiting += [run for run in study.grid + finals if run not in results and run not in running.values()]
            for _ in range(min(len(waiting), workers.capacity() - len(running))):
                run = waiting.popleft()
                running[workers.submit(run, splits[run.setup])] = run
            for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
                run = running.pop(future)
                results[run] = _result_of(future, run)
                store.add(run, results[run])
                new += 1
                bar.set_postfix_str(f"{run.data} {run.method}: {results[run].score:.1%}", refresh=False)
            bar.update(len(results) - bar.n)
    return new


def finished(study: Study, store: Store) -> dict[Run, Result]:
    """The stored results that belong to the study as it now stands."""
    results = store.results(study.grid)
    return results | store.results(study.finals(results))


def _result_of(future: Future, run: Run) -> Result:
    try:
        return future.result()
    except Exception as error:
        raise RuntimeError(
            f"{run.method} on {run.data} stopped with {type(error).__name__}: {error}. Finished runs are kept."
        ) from error
