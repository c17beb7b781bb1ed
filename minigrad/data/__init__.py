"""Data sets."""

from minigrad.data.digits import Dataset, Split, mnist

__all__ = ["Dataset", "Split", "mnist"]
