"""Training, ordinary and robust, and the defenses that only seem to work. Start reading at `training.py`."""

from defenses.adversarial import Adversarial, Trades, fast_fgsm
from defenses.detector import Roc, SqueezingDetector, roc_curve
from defenses.distillation import Distillation
from defenses.gradient_penalty import LipschitzPenalty
from defenses.history import CollapseWarning, DivergedError, Epoch, History
from defenses.objectives import Batch, GaussianNoise, Ordinary, ordinary
from defenses.training import count_steps, train
from minigrad.squeezing import mean_smooth, median_smooth, non_local_means, reduce_bit_depth

__all__ = [
    "Adversarial",
    "Batch",
    "CollapseWarning",
    "Distillation",
    "DivergedError",
    "Epoch",
    "GaussianNoise",
    "History",
    "LipschitzPenalty",
    "Ordinary",
    "Roc",
    "SqueezingDetector",
    "Trades",
    "count_steps",
    "fast_fgsm",
    "mean_smooth",
    "median_smooth",
    "non_local_means",
    "ordinary",
    "reduce_bit_depth",
    "roc_curve",
    "train",
]
