"""Proofs of robustness. Read `intervals.py` first, then `crown.py`, and `certifying.py` for how they are used."""

from defenses.certificates.certifying import METHODS, certify
from defenses.certificates.exact import Bracket, minimal_distortion
from defenses.certificates.intervals import interval_margins
from defenses.certificates.lipschitz import lipschitz_bound
from defenses.certificates.margins import certified_margins, certified_radius
from defenses.certificates.smoothing import ABSTAIN, Smoothed, certify_smoothed, predict_smoothed

__all__ = [
    "ABSTAIN",
    "METHODS",
    "Bracket",
    "Smoothed",
    "certified_margins",
    "certified_radius",
    "certify",
    "certify_smoothed",
    "interval_margins",
    "lipschitz_bound",
    "minimal_distortion",
    "predict_smoothed",
]
