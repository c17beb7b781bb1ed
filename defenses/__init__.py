"""Robust training, certificates, and the defenses that only seem to work. Start reading at `objectives.py`."""

from defenses.adversarial import Adversarial, Trades, fast_fgsm
from defenses.augmentation import Augmented, random_crop, random_flip
from defenses.certificates import (
    ABSTAIN,
    Bracket,
    Smoothed,
    certified_margins,
    certified_radius,
    certify,
    certify_smoothed,
    interval_margins,
    lipschitz_bound,
    minimal_distortion,
    predict_smoothed,
)
from defenses.detector import Roc, SqueezingDetector, roc_curve
from defenses.distillation import Distillation
from defenses.gradient_penalty import LipschitzPenalty
from defenses.history import CollapseWarning, DivergedError, Epoch, History
from defenses.interval_training import IntervalBounds
from defenses.objectives import Batch, GaussianNoise, Ordinary, ordinary
from defenses.training import count_steps, train
from minigrad.squeezing import mean_smooth, median_smooth, non_local_means, reduce_bit_depth

__all__ = [
    "ABSTAIN",
    "Adversarial",
    "Augmented",
    "Batch",
    "Bracket",
    "CollapseWarning",
    "Distillation",
    "DivergedError",
    "Epoch",
    "GaussianNoise",
    "History",
    "IntervalBounds",
    "LipschitzPenalty",
    "Ordinary",
    "Roc",
    "Smoothed",
    "SqueezingDetector",
    "Trades",
    "certified_margins",
    "certified_radius",
    "certify",
    "certify_smoothed",
    "count_steps",
    "fast_fgsm",
    "interval_margins",
    "lipschitz_bound",
    "mean_smooth",
    "median_smooth",
    "minimal_distortion",
    "non_local_means",
    "ordinary",
    "predict_smoothed",
    "random_crop",
    "random_flip",
    "reduce_bit_depth",
    "roc_curve",
    "train",
]
