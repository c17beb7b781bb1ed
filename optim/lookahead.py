"""Lookahead: k steps forward, one step back."""

import math
from dataclasses import dataclass

from minigrad.arrays import Array, Tree, is_floating, map_tree
from minigrad.checks import number_in, whole_number
from optim.optimizer import Optimizer, Step, Wrapper
from optim.state import Layout, Memory, State


@dataclass
class Lookahead(Wrapper):
    """The inner optimizer moves the fast weights θ. After every k of its steps, the slow weights φ follow:

        φ ← φ + α·(θ − φ),  then  θ ← φ

    `inner_state` says what then happens to the inner optimizer's memory, such as its momentum: "keep" it,
    "reset" it, or "average" it just as the weights are averaged.
    (Zhang, Lucas, Hinton and Ba 2019, "Lookahead Optimizer: k steps forward, 1 step back".)
    """

    inner: Optimizer
    k: int = 5
    alpha: float = 0.5
    inner_state: str = "keep"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.k, self.alpha = whole_number("k", self.k), number_in("alpha", self.alpha, "(0, 1]")
        if self.inner_state not in ("keep", "reset", "average"):
            raise ValueError(f"expected inner_state 'keep', 'reset' or 'average', got {self.inner_state!r}")

    @property
    def period(self) -> int:
        return math.lcm(self.k, self.inner.period)

    @property
    def steps_to_move(self) -> int:
        return self.k

    def start(self, w: Array, layout: Layout) -> Memory:
        return self._synchronised(w, self.inner.start(w, layout))

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        fast, inner = self.inner.update(w, memory["inner"], step)
        if (step.number + 1) % self.k:
            return fast, memory | {"inner": inner}
        slow = self._pull(memory["slow"], fast)
        if self.inner_state == "reset":
            inner = self.inner.start(slow, step.layout)
        elif self.inner_state == "average":
            inner = map_tree(self._pull, memory["slow_inner"], inner)
        return slow, self._synchronised(slow, inner)

    def answer(self, w: Array, memory: Memory) -> Array:
        return memory["slow"]

    def fast_weights(self, state: State) -> Tree:
        return state.weights

    def slow_weights(self, state: State) -> Tree:
        return self.solution(state)

    def _pull(self, slow: Array, fast: Array) -> Array:
        return slow + self.alpha * (fast - slow) if is_floating(fast) else fast  # counters just count on

    def _synchronised(self, slow: Array, inner: Memory) -> Memory:
        return {"slow": slow, "inner": inner} | ({"slow_inner": inner} if self.inner_state == "average" else {})
