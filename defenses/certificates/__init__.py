"""Proofs of robustness."""

from defenses.certificates.intervals import interval_margins

__all__ = ["interval_margins"]
