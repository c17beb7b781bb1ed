"""The papers' claims and errata. Each is a function of its parameters that compares a prediction with a measurement."""

# Importing a module registers its claims, so this is also the order of the table.
# isort: off
from theory.claims import networks, attacking, optimisation, games, lookahead, convergence, lecture, errata  # noqa: F401

# isort: on
from theory.claims.registry import CLAIMS, ERRATA, Claim, Comparison

__all__ = ["CLAIMS", "ERRATA", "Claim", "Comparison"]
