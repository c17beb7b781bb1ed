"""Training for a certificate: minimise an upper bound on the worst loss, not an attack's lower bound."""

from dataclasses import dataclass
from typing import ClassVar

from attacks.norms import NormName, named_norm
from defenses.certificates.intervals import interval_margins
from defenses.objectives import Batch
from minigrad.arrays import Array
from minigrad.checks import number_in
from minigrad.nn import Module, cross_entropy


@dataclass(frozen=True)
class IntervalBounds:
    """κ·L(z, y) + (1 − κ)·L(ẑ, y), where ẑ are the worst logits that interval bounds allow within ε.

    The bounds of an untrained network are huge, so ε grows from 0 during the share `ramp` of the run, slowly
    at first. Meanwhile κ falls from 1 to `final_kappa`. The history's accuracy is that of ẑ, which is about the
    share certified at the current ε. The bounds use batch norm's running statistics.
    (Gowal et al. 2018, "On the Effectiveness of Interval Bound Propagation for Training Verifiably Robust Models".)
    """

    eps: float
    ramp: float = 0.5
    final_kappa: float = 0.3
    norm: NormName = "inf"

    is_mean_over_inputs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        number_in("eps", self.eps)
        number_in("ramp", self.ramp, "[0, 1]")
        number_in("final_kappa", self.final_kappa, "[0, 1]")
        named_norm(self.norm, (float("inf"), 2))

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        eps, kappa = self.settings_at(batch.progress)
        worst = -interval_margins(model, batch.x, batch.y, eps, norm=self.norm, bounds=batch.bounds)
        loss = (1 - kappa) * cross_entropy(worst, batch.y)
        if kappa or not model.treats_inputs_separately:  # batch norm gathers its statistics from the clean pass
            loss = loss + kappa * cross_entropy(model(batch.x), batch.y)
        return loss, worst

    def settings_at(self, progress: float) -> tuple[float, float]:
        """ε and κ when this share of the run is done."""
        t = min(1.0, progress / self.ramp) if self.ramp else 1.0
        return self.eps * t**1.5, self.final_kappa + (1 - self.final_kappa) * (1 - t)
