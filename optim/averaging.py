"""Iterate averaging: report the mean of the points visited, without changing the path."""

from dataclasses import dataclass

from minigrad.arrays import Array
from minigrad.checks import number_in
from optim.optimizer import Optimizer, Step, Wrapper
from optim.state import Layout, Memory


@dataclass
class Averaged(Wrapper):
    """The solution is the mean of w₁ … wₜ, or with `decay` their moving average a ← decay·a + (1 − decay)·wₜ.

    The average converges in games where the iterates only circle. (Polyak and Juditsky 1992, "Acceleration
    of Stochastic Approximation by Averaging"; Yazıcı et al. 2019, "The Unusual Effectiveness of Averaging
    in GAN Training".)
    """

    inner: Optimizer
    decay: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.decay = None if self.decay is None else number_in("decay", self.decay, "[0, 1)")

    @property
    def period(self) -> int:
        return self.inner.period

    @property
    def steps_to_move(self) -> int:
        return self.inner.steps_to_move

    def start(self, w: Array, layout: Layout) -> Memory:
        return {"average": w, "count": 0, "inner": self.inner.start(w, layout)}

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        w, inner = self.inner.update(w, memory["inner"], step)
        count = memory["count"] + 1
        weight = 1 / count if self.decay is None else 1 - self.decay
        average = memory["average"] + weight * (self.inner.answer(w, inner) - memory["average"])
        return w, {"average": average, "count": count, "inner": inner}

    def answer(self, w: Array, memory: Memory) -> Array:
        return memory["average"]
