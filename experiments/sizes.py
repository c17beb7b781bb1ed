"""Lessons run at a reduced size when the environment variable MINIGRAD_REDUCED is 1, as they do in the tests."""

import os
from typing import TypeVar

T = TypeVar("T")


def size(full: T, reduced: T) -> T:
    """The lesson's real setting, or one that only shows that the code works. Reduced results teach nothing."""
    return reduced if os.environ.get("MINIGRAD_REDUCED") == "1" else full
