"""Methods that look at where the gradient is heading. They converge in games where gradient steps cycle."""

from dataclasses import dataclass, replace

import numpy as np

from minigrad.arrays import Array
from optim.optimizer import Rule, Step, Wrapper
from optim.rules import SGD, Adam
from optim.schedules import Rate
from optim.state import Layout, Memory


@dataclass
class Extragradient(Wrapper):
    """Step to a trial point, then step from the old point with the trial point's gradient:

        w½ = w − rate·d(w),   w⁺ = w − rate·d(w½)

    Each half advances the inner rule's memory. The gradient function is called twice, so the two halves
    see the same batch unless that function draws a fresh one at each call.
    (Korpelevich 1976; with Adam, Gidel et al. 2019, "A Variational Inequality Perspective on GANs".)
    """

    inner: Rule

    def __post_init__(self) -> None:
        if not isinstance(self.inner, Rule):
            raise TypeError(f"expected a plain rule such as optim.SGD(0.1), got {self.inner!r}; put Lookahead outside")

    def start(self, w: Array, layout: Layout) -> Memory:
        return self.inner.start(w, layout)

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        trial, memory = self.inner.update(w, memory, step)
        return self.inner.update_from(w, trial, memory, step)


@dataclass
class PastExtragradient(Extragradient):
    """Reach the trial point with the last step's gradient, so that a step costs one gradient instead of two:

        wₜ½ = wₜ − rate·d(gₜ₋₁),   gₜ = g(wₜ½),   wₜ₊₁ = wₜ − rate·d(gₜ)

    In training, gₜ₋₁ is the previous batch's. The first step has no past, and is a plain one.
    (Popov 1980; "extrapolation from the past" in Gidel et al. 2019.)
    """

    def start(self, w: Array, layout: Layout) -> Memory:
        return {"inner": self.inner.start(w, layout), "previous": np.zeros_like(w), "count": 0}

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        def along(g: Array) -> Step:
            return replace(step, gradient=lambda _: g)

        trial, inner = w, memory["inner"]
        if memory["count"]:
            trial, inner = self.inner.update(w, inner, along(memory["previous"]))
        g = step.gradient(trial).copy()  # the caller may reuse its array
        w, inner = self.inner.update_from(w, trial, inner, along(g))
        return w, {"inner": inner, "previous": g, "count": memory["count"] + 1}


def ExtraSGD(lr: Rate, momentum: float = 0.0, weight_decay: float = 0.0) -> Extragradient:
    """Extragradient with SGD's steps."""
    return Extragradient(SGD(lr, momentum, weight_decay))


def ExtraAdam(
    lr: Rate = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8, weight_decay: float = 0.0
) -> Extragradient:
    """Extragradient with Adam's steps."""
    return Extragradient(Adam(lr, betas, eps, weight_decay))


@dataclass
class OGD(Rule):
    """Optimistic gradient descent: d = 2·gₜ − gₜ₋₁, which guesses the next gradient from the last two.

    The first step has no past, and is a plain one. In a game, this is OGDA.
    (Popov 1980; Daskalakis et al. 2018, "Training GANs with Optimism".)
    """

    lr: Rate

    def __post_init__(self) -> None:
        self.rate()

    def initial_memory(self, w: Array) -> Memory:
        return {"previous": np.zeros_like(w), "count": 0}

    def direction(self, w: Array, g: Array, memory: Memory) -> tuple[Array, Memory]:
        previous = memory["previous"] if memory["count"] else g
        return 2 * g - previous, {"previous": g.copy(), "count": memory["count"] + 1}  # the caller may reuse g
