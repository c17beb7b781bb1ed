"""A fair race: the contenders take turns, so that a busy moment slows them all."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Race:
    """Median seconds, and the fastest peer's time over ours: the median, least and greatest of the rounds."""

    ours: float
    peer: str
    theirs: float
    ratio: float
    spread: tuple[float, float]

    def __str__(self) -> str:
        least, greatest = self.spread
        ratios = f"{self.ratio:.2f}×" + (f" ({least:.1f}–{greatest:.1f})" if least < greatest else "")
        return f"{_duration(self.ours)} | {_duration(self.theirs)} ({self.peer}) | {ratios}"


class Seconds(float):
    """What a contender returns if it has timed itself."""


def wait_for_gpu() -> None:
    """Calls return before a GPU has done their work. CuPy and PyTorch share the context, so this waits for both."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def seconds_of(run: Callable[[], object]) -> float:
    started = time.perf_counter()
    result = run()
    wait_for_gpu()
    return result if isinstance(result, Seconds) else time.perf_counter() - started


def race(
    ours: Callable[[], object], peers: Mapping[str, Callable[[], object]], rounds: int, warm_up: bool = True
) -> Race:
    torch.set_flush_denormal(True)  # here and not on import, as it lasts for the whole thread
    contenders = {"ours": ours, **peers}
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + warm_up):
        for name, run in contenders.items():
            time.sleep(0.05)  # lets the last contender's idle threads stop spinning
            seconds[name].append(seconds_of(run))
    seconds = {name: times[-rounds:] for name, times in seconds.items()}
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    peer = min(peers, key=medians.__getitem__)
    ratios = [theirs / mine for mine, theirs in zip(seconds["ours"], seconds[peer], strict=True)]
    return Race(medians["ours"], peer, medians[peer], statistics.median(ratios), (min(ratios), max(ratios)))


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
