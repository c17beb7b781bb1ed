"""One figure of robustness that can be trusted: the worst case for each input over an ensemble of attacks."""

from attacks.evaluation.ensemble import evaluate
from attacks.evaluation.report import Report

__all__ = ["Report", "evaluate"]
