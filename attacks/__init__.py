"""Attacks. Each is called as attack(model, x, y, ...) and returns adversarial inputs shaped like x.

Read `task.py`, `goal.py` and `threat.py` for the vocabulary, and then any attack.
"""

from attacks.auto_pgd import apgd
from attacks.best import Best, Nearest
from attacks.boundary import deepfool, fmn
from attacks.box_lbfgs import lbfgs
from attacks.carlini import carlini_wagner
from attacks.classical import nearest_leaf, soft_neighbours
from attacks.evaluation import Report, evaluate
from attacks.features import match_features
from attacks.geometry import boundary_distance, church_windows, towards_other_class
from attacks.gradient import bim, fgm, fgsm, pgd
from attacks.hop_skip import hop_skip_jump
from attacks.norms import L1, L2, Linf
from attacks.outcome import Outcome, measure
from attacks.saliency import jsma, saliency_map
from attacks.square_search import square
from attacks.subspace import adversarial_subspace, gaas, gaas_directions
from attacks.task import Task, attack_in_chunks
from attacks.threat import Ball
from attacks.transferring import train_substitute, transfer
from attacks.wrappers import bpda, eot

__all__ = [
    "L1",
    "L2",
    "Ball",
    "Best",
    "Linf",
    "Nearest",
    "Outcome",
    "Report",
    "Task",
    "adversarial_subspace",
    "apgd",
    "attack_in_chunks",
    "bim",
    "boundary_distance",
    "bpda",
    "carlini_wagner",
    "church_windows",
    "deepfool",
    "eot",
    "evaluate",
    "fgm",
    "fgsm",
    "fmn",
    "gaas",
    "gaas_directions",
    "hop_skip_jump",
    "jsma",
    "lbfgs",
    "match_features",
    "measure",
    "nearest_leaf",
    "pgd",
    "saliency_map",
    "soft_neighbours",
    "square",
    "towards_other_class",
    "train_substitute",
    "transfer",
]
