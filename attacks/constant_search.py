"""The search for the constant that weighs fooling the model against staying near."""

from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array


def search_weight(succeeds: Callable[[Array], Array], first: Array, rounds: int) -> None:
    """Close in on the least weight of the loss at which an attack `succeeds`, for each input.

    The weight moves by factors of 10 until it is bracketed, and then the bracket is halved on a log scale.
    """
    weight, fails_at, works_at = first, np.zeros_like(first), np.zeros_like(first)  # 0: not known yet
    for _ in range(rounds):
        success = succeeds(weight)
        works_at, fails_at = np.where(success, weight, works_at), np.where(success, fails_at, weight)
        unbracketed = np.where(success, weight / 10, weight * 10).clip(1e-25, 1e25)
        weight = np.where((works_at > 0) & (fails_at > 0), np.sqrt(works_at) * np.sqrt(fails_at), unbracketed)
