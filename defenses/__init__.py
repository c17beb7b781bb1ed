"""Training, ordinary and robust."""

from defenses.history import CollapseWarning, DivergedError, Epoch, History
from defenses.objectives import Adversarial, Batch, ordinary
from defenses.training import count_steps, train

__all__ = [
    "Adversarial",
    "Batch",
    "CollapseWarning",
    "DivergedError",
    "Epoch",
    "History",
    "count_steps",
    "ordinary",
    "train",
]
