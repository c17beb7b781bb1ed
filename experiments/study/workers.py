"""Where runs are carried out: in local processes, or on a Dask cluster."""

import functools
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import Future
from typing import Any

import loky
from tqdm.auto import tqdm

import minigrad
from experiments.study.settings import Run
from experiments.study.training import Splits, execute

_IDLE_SECONDS = 10  # a worker without work ends by itself, and so does not outlive a sweep that was killed


class Processes:
    """`count` processes. By default there is one for each GPU or, on the CPU, for each core."""

    def __init__(self, count: int | None, device: str) -> None:
        self.device = minigrad.resolve_device(device)
        gpus = _gpus() if self.device == "cuda" else []
        self.pools = [
            loky.ProcessPoolExecutor(
                1,
                timeout=_IDLE_SECONDS,
                initializer=_start_worker,
                env={"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else None,
            )
            for number in range(count or len(gpus) or loky.cpu_count())
        ]
        self.latest: dict[Any, Future] = {}

    def capacity(self) -> int:
        return len(self.pools)

    def submit(self, run: Run, data: Splits) -> Future:
        idle = next(pool for pool in self.pools if pool not in self.latest or self.latest[pool].done())
        self.latest[idle] = idle.submit(execute, run, data, self.device)
        return self.latest[idle]

    def close(self) -> None:
        for pool in self.pools:
            pool.shutdown(kill_workers=True)


class Cluster:
    """The workers of a Dask scheduler. Data and results travel over its connections."""

    def __init__(self, address: str, device: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise RuntimeError("--scheduler needs Dask: pip install 'minigrad-robust[cluster]'") from error
        minigrad.resolve_device("cpu" if device in ("auto", "cuda", "gpu") else device)  # only workers need a GPU
        self.client, self.device = distributed.Client(address, set_as_default=False), device
        self.executor = self.client.get_executor(pure=False)
        self.sent: dict[tuple, Any] = {}
        if not self.client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)

    def capacity(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def submit(self, run: Run, data: Splits) -> Future:
        if run.setup not in self.sent:
            # As a task, the data stays with the scheduler. Scattered data would be lost with its worker.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self.sent[run.setup] = self.client.submit(functools.partial(Splits, *data), pure=False)
        return self.executor.submit(functools.partial(execute, run), self.sent[run.setup], self.device)

    def close(self) -> None:
        self.executor.shutdown(wait=False)
        self.client.close()


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leave behind


def _gpus() -> list[str]:
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return visible.split(",")
    return subprocess.check_output(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], text=True).split()
