"""Update rules. Each gives a direction d, and the step is w ← w − rate · d."""

from dataclasses import dataclass

import numpy as np

from minigrad.arrays import Array
from minigrad.checks import number_in
from optim.optimizer import Rule
from optim.schedules import Rate
from optim.state import Memory


@dataclass
class SGD(Rule):
    """Stochastic gradient descent with momentum: v ← momentum·v + g + weight_decay·w, and d = v.

    (Robbins and Monro 1951, "A Stochastic Approximation Method"; momentum is from Polyak 1964.)
    """

    lr: Rate
    momentum: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self.rate()
        self.momentum = number_in("momentum", self.momentum, "(-1, 1)")
        self.weight_decay = number_in("weight_decay", self.weight_decay)

    def initial_memory(self, w: Array) -> Memory:
        return {"velocity": np.zeros_like(w)} if self.momentum else {}

    def direction(self, w: Array, g: Array, memory: Memory) -> tuple[Array, Memory]:
        g = _with_decay(g, w, self.weight_decay)
        if not self.momentum:
            return g, {}
        velocity = self.momentum * memory.get("velocity", 0) + g
        return velocity, {"velocity": velocity}


@dataclass
class Adam(Rule):
    """d = m̂ / (√v̂ + eps), with m̂ and v̂ the bias-corrected moving averages of g and g².

    Weight decay is added to g. (Kingma and Ba 2015, "Adam: A Method for Stochastic Optimization".)
    """

    lr: Rate = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self.rate()
        if np.shape(self.betas) != (2,):
            raise ValueError(f"expected betas to be two numbers, got {self.betas!r}")
        self.betas = number_in("β₁", self.betas[0], "[0, 1)"), number_in("β₂", self.betas[1], "[0, 1)")
        self.eps = number_in("eps", self.eps, "(0, inf)")
        self.weight_decay = number_in("weight_decay", self.weight_decay)

    def initial_memory(self, w: Array) -> Memory:
        return {"mean": np.zeros_like(w), "square": np.zeros_like(w), "count": 0}

    def direction(self, w: Array, g: Array, memory: Memory) -> tuple[Array, Memory]:
        return self._adapt(_with_decay(g, w, self.weight_decay), memory)

    def _adapt(self, g: Array, memory: Memory) -> tuple[Array, Memory]:
        beta1, beta2 = self.betas
        t = memory["count"] + 1
        m = beta1 * memory["mean"] + (1 - beta1) * g
        v = beta2 * memory["square"] + (1 - beta2) * g * g
        m_hat, v_hat = m / (1 - beta1**t), v / (1 - beta2**t)
        return m_hat / (np.sqrt(v_hat) + self.eps), {"mean": m, "square": v, "count": t}


@dataclass
class AdamW(Adam):
    """Adam with the decay kept out of the averages: d = m̂ / (√v̂ + eps) + weight_decay·w.

    (Loshchilov and Hutter 2019, "Decoupled Weight Decay Regularization".)
    """

    weight_decay: float = 0.01

    def direction(self, w: Array, g: Array, memory: Memory) -> tuple[Array, Memory]:
        adapted, memory = self._adapt(g, memory)
        return _with_decay(adapted, w, self.weight_decay), memory


def _with_decay(direction: Array, w: Array, weight_decay: float) -> Array:
    return direction + weight_decay * w if weight_decay else direction
