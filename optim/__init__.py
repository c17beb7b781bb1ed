"""Optimizers. `optimizer.py` gives the interface, and `rules.py` the formulas."""

from optim.averaging import Averaged
from optim.extragradient import OGD, ExtraAdam, Extragradient, ExtraSGD, PastExtragradient
from optim.games import Alternating, game_field
from optim.lookahead import Lookahead
from optim.optimizer import Optimizer, Rule
from optim.rules import SGD, Adam, AdamW
from optim.running import final_solution, iterate, minimize, trajectory
from optim.schedules import cosine, one_cycle, step_decay
from optim.state import State, load_state, save_state

__all__ = [
    "OGD",
    "SGD",
    "Adam",
    "AdamW",
    "Alternating",
    "Averaged",
    "ExtraAdam",
    "ExtraSGD",
    "Extragradient",
    "Lookahead",
    "Optimizer",
    "PastExtragradient",
    "Rule",
    "State",
    "cosine",
    "final_solution",
    "game_field",
    "iterate",
    "load_state",
    "minimize",
    "one_cycle",
    "save_state",
    "step_decay",
    "trajectory",
]
