"""Lipschitz regularisation: train for a loss that changes slowly around each input."""

from dataclasses import dataclass
from typing import ClassVar

from attacks.norms import named_norm
from defenses.objectives import Batch
from minigrad import detach, grad
from minigrad.arrays import Array, map_tree
from minigrad.checks import number_in
from minigrad.nn import Module, cross_entropy


@dataclass(frozen=True)
class LipschitzPenalty:
    """The mean of L + (λ/2)·‖∇ₓL‖²_q, where λ is `weight` and q is dual to the attacker's `norm`.

    Within a distance ε, the loss grows by at most ε times its Lipschitz constant, the largest ‖∇ₓL‖_q there.
    The penalty sees that slope at the training inputs alone, so it proves nothing.

    ‖∇ₓL‖_q is the slope along the steepest unit direction d, so it is about (L(x + h·d) − L(x)) / h. As a maximiser,
    d counts as a constant, and the weights' gradient needs no second derivative.
    (Finlay and Oberman 2019, "Scaleable input gradient regularization for adversarial robustness".)
    """

    weight: float
    norm: str | float = 2
    h: float = 0.01

    is_mean_over_inputs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        number_in("weight", self.weight)
        number_in("h", self.h, "(0, inf)")
        named_norm(self.norm)

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        seed = int(batch.rng.integers(2**63))

        def losses_and_logits(x: Array, weights: dict[str, Array] | None = None) -> tuple[Array, Array]:
            # Every pass drops the same units, or the difference would measure dropout instead of a slope.
            logits = model.bind(weights, training=model.training, rng=seed)(x)
            return cross_entropy(logits, batch.y, reduction="none"), logits

        constants = map_tree(detach, model.parameters())
        d = named_norm(self.norm).steepest(grad(lambda x: losses_and_logits(x, constants)[0].sum())(batch.x))
        ahead, _ = losses_and_logits(batch.x + self.h * d)
        losses, logits = losses_and_logits(batch.x)
        slopes = (ahead - losses) / self.h
        return (losses + self.weight / 2 * slopes**2).mean(), logits
