"""Whole runs, their figures, and the `minigrad` command."""
