"""Counterexamples to what the papers print. Each measures a value that meets the correction and refutes the print."""

# isort: off
from theory.claims.errata import attacking, optimisers, lecture  # noqa: F401
