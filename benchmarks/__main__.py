"""The speed table: PyTorch's time over ours, with peak memory, for each network, kind of work and batch."""

import argparse
import functools
import math
import time
import warnings
from collections.abc import Callable, Iterator

import numpy as np
import torch
from threadpoolctl import threadpool_info

import attacks
import defenses
import minigrad
import optim
from benchmarks import pytorch
from benchmarks.memory import peak_megabytes
from benchmarks.networks import NETWORKS
from benchmarks.timing import Seconds, race, seconds_of, wait_for_gpu
from minigrad.device import rounds_to_tf32

WORKS = ["inference", "PGD", "training", "adversarial"]
EPS, STEP_SIZE, RATE = 8 / 255, 2 / 255, 1e-4
MANY_PIXELS = 1_000_000  # of a batch. Beyond them, PGD takes two steps, to keep the table under half an hour.
MOST_PIXELS = 6_000_000  # Beyond them, training with batch norm needs over 20 GB in PyTorch.
Job = Callable[[], object]


class TimedSGD(optim.SGD):
    """Times the steps of a training run, apart from its checks at the start and the end."""

    def step(self, state: optim.State, gradient: Callable) -> optim.State:
        started = time.perf_counter()
        state = super().step(state, gradient)
        wait_for_gpu()
        STEP_TIMES.append(time.perf_counter() - started)
        return state


STEP_TIMES: list[float] = []


def our_job(
    work: str, model: minigrad.nn.Module, x: np.ndarray, y: np.ndarray, steps: int, repeats: int, warm: bool
) -> Job:
    """With `warm`, training takes one step before the timed ones, as PyTorch's has."""

    x = minigrad.to_device(x, model.device)

    def train() -> Seconds:
        objective = defenses.ordinary if work == "training" else defenses.Adversarial(EPS, steps, STEP_SIZE, ramp=0)
        count = repeats + warm
        data = np.concatenate([x] * count), np.tile(y, count)
        STEP_TIMES.clear()
        defenses.train(model, *data, TimedSGD(RATE, 0.9), objective, epochs=1, batch_size=len(x), progress=False)
        return Seconds(np.mean(STEP_TIMES[-repeats:]))

    if work == "inference":
        return repeated(lambda: model(x), repeats)
    return (
        repeated(lambda: attacks.pgd(model, x, y, EPS, steps, STEP_SIZE, keep_best=False), repeats)
        if work == "PGD"
        else train
    )


def their_jobs(
    work: str, model: minigrad.nn.Module, x: np.ndarray, y: np.ndarray, steps: int, compiled: bool
) -> Iterator[tuple[str, Job]]:
    """One for each of PyTorch's modes. With fixed weights, it gets batch norm folded, and a large batch in slices."""
    is_fixed = work in ("inference", "PGD")
    for mode in pytorch.MODES:
        twin, images, labels = pytorch.twin(model, mode, fold=is_fixed), pytorch.images(x, mode), torch.from_numpy(y)
        twin, images, labels = (part.to(model.device) for part in (twin, images, labels))
        if compiled:
            twin = torch.compile(twin, mode="default" if model.device == "cpu" else "reduce-overhead")  # CUDA graphs
        if not is_fixed:
            optimizer = torch.optim.SGD(twin.parameters(), RATE, momentum=0.9, fused=True)
            attack = (EPS, steps, STEP_SIZE) if work == "adversarial" else None
            yield mode, functools.partial(pytorch.train_step, twin, images, labels, optimizer, attack)
            continue
        for size in {min(len(x), 100), len(x) if x[:, 0].size <= MANY_PIXELS else 100}:
            parts = list(zip(images.split(size), labels.split(size), strict=True))
            name = mode if size == len(x) else f"{mode}, in hundreds"
            yield name, functools.partial(infer if work == "inference" else attack_all, twin, parts, steps)


def infer(twin: torch.nn.Module, parts: list, steps: int) -> object:
    with torch.inference_mode():
        return [twin(x) for x, _ in parts]


def attack_all(twin: torch.nn.Module, parts: list, steps: int) -> object:
    return [pytorch.pgd(twin, x, y, EPS, steps, STEP_SIZE) for x, y in parts]


def repeated(job: Job, repeats: int) -> Job:
    return lambda: Seconds(np.mean([seconds_of(job) for _ in range(repeats)]))


def cell(network: str, work: str, batch: int, options: argparse.Namespace) -> str:
    model, shape = NETWORKS[network]()
    model, rng = model.initialize(0).to(options.device), np.random.default_rng(0)
    if work in ("training", "adversarial") and batch * math.prod(shape[1:]) > MOST_PIXELS:
        return "too large"
    if work in ("training", "adversarial") and batch == 1 and network.endswith("stem"):
        return "undefined"  # batch norm would have one value for each channel
    x, y = rng.random((batch, *shape), np.float32), rng.integers(10, size=batch)
    steps = options.steps if x[:, 0].size <= MANY_PIXELS else min(options.steps, 2)

    # A first run measures memory and warms up. A second finds PyTorch's fastest mode, unless the first took long.
    # On a GPU the first is always long, as cuDNN tries its algorithms, and the host's memory says nothing.
    on_cpu = options.device == "cpu"
    first_run = peak_megabytes if on_cpu else seconds_of
    peers, memory, seconds = dict(their_jobs(work, model, x, y, steps, options.compile)), {}, {}
    for mode, job in peers.items():
        started = time.perf_counter()
        memory[mode] = first_run(job)
        seconds[mode] = time.perf_counter() - started
        if seconds[mode] < 2 or options.compile or not on_cpu:
            seconds[mode] = min(seconds_of(job) for _ in range(3 if seconds[mode] < 0.3 or not on_cpu else 1))
    best = min(seconds, key=seconds.__getitem__)
    repeats = int(np.clip(0.15 / seconds[best], 1, 200))
    rounds = int(np.clip(options.seconds / (2 * repeats * seconds[best] + 0.1), 1, 9))
    our_memory = first_run(our_job(work, model, x, y, steps, 1, warm=False))
    ours = our_job(work, model, x, y, steps, repeats, warm=seconds[best] < 12)
    result = race(ours, {best: repeated(peers[best], repeats)}, rounds, warm_up=seconds[best] < 0.5)
    details = f"<br>{result}".replace(" | ", ", ") if options.times else ""
    megabytes = f" {our_memory:.0f} / {memory[best]:.0f} MB" if on_cpu else ""
    return f"**{result.ratio:.1f}×**{megabytes}{details}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("networks", nargs="*", default=[""], help=f"the end of a name among {list(NETWORKS)}")
    parser.add_argument("--work", nargs="+", default=WORKS, choices=WORKS)
    parser.add_argument("--batch", nargs="+", default=[1, 100, 1000], type=int)
    parser.add_argument("--steps", default=10, type=int, help="PGD's steps; 2 for a batch of over a million pixels")
    parser.add_argument("--seconds", default=2.0, type=float, help="how long to race for each cell")
    parser.add_argument("--times", action="store_true", help="also print the times, and PyTorch's mode")
    parser.add_argument("--compile", action="store_true", help="race torch.compile, which needs a C++ compiler")
    parser.add_argument("--device", default="cpu", type=minigrad.resolve_device, help="cpu or cuda")
    options = parser.parse_args()
    warnings.simplefilter("ignore", defenses.CollapseWarning)  # there is nothing to learn from noise
    torch.set_flush_denormal(True)

    if options.device == "cpu":
        kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
        print(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads; BLAS kernels {kernels}")
        print("Each cell: PyTorch's time over ours, then our peak memory / PyTorch's\n")
    else:
        cudnn, tf32 = torch.backends.cudnn, rounds_to_tf32(options.device)
        cudnn.benchmark, cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32 = True, tf32, tf32
        print(f"PyTorch {torch.__version__} with cuDNN {cudnn.version()} on {torch.cuda.get_device_name()}")
        print(f"Each cell: PyTorch's time over ours, both {'with' if tf32 else 'without'} TF32\n")
    print(f"| network | batch | {' | '.join(options.work)} |\n{'| --- ' * (2 + len(options.work))}|")
    for network in (name for name in NETWORKS if name.endswith(tuple(options.networks))):
        for batch in options.batch:
            cells = (cell(network, work, batch, options) for work in options.work)
            print(f"| {network} | {batch:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
