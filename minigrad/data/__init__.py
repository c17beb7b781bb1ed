"""Data sets: the standard ones by name, and the user's own. Start reading at `sources.py`."""

from minigrad.data.dataset import Dataset, Split, hold_out
from minigrad.data.sources import load, mnist

__all__ = ["Dataset", "Split", "hold_out", "load", "mnist"]
