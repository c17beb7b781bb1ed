"""Optimizers. `optimizer.py` gives the interface, and `rules.py` the formulas."""

from optim.lookahead import Lookahead
from optim.optimizer import Optimizer, Rule
from optim.rules import SGD, Adam, AdamW
from optim.schedules import cosine, one_cycle, step_decay
from optim.state import State, load_state, save_state

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Lookahead",
    "Optimizer",
    "Rule",
    "State",
    "cosine",
    "load_state",
    "one_cycle",
    "save_state",
    "step_decay",
]
