"""How fast a score can change, and how far its sign is therefore safe. Lecture, "Score classifier"."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize

from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import matrix, vector
from theory.norms import dual_norm


def layer_norm_product(weights: Sequence[Array], p: float = 2.0) -> float:
    """Πₗ ‖Wₗ‖_p bounds the Lipschitz constant of a network with 1-Lipschitz activations, such as ReLU.

    A layer is x ↦ Wx, as in `nn.Linear`.
    """
    if p not in (1, 2, math.inf):
        raise ValueError(f"expected p of 1, 2 or infinity, for which the operator norm is known, got {p!r}")
    layers = [matrix("a layer's weights", W) for W in weights]
    if not layers or any(len(W) != following.shape[1] for W, following in itertools.pairwise(layers)):
        raise ValueError(
            "expected layers of shape (outputs, inputs) that feed one another, first to last, "
            f"got the shapes {[W.shape for W in layers]}"
        )
    return float(math.prod(np.linalg.norm(W, p) for W in layers))


def relu_lipschitz_constant(hidden: Array, output: Array, p: float = 2.0) -> float:
    """sup ‖∇f‖_q for f(x) = v·relu(Wx): the largest over those patterns of active units that some x produces."""
    W = matrix("the hidden weights", hidden)
    v = vector("the output weights", output, len(W))
    if len(W) > 16:
        raise ValueError(f"expected at most 16 hidden units, since all their patterns are tried, got {len(W)}")
    lengths = np.linalg.norm(W, axis=1)
    normals = W[lengths > 0] / lengths[lengths > 0, None]

    def occurs(active: np.ndarray) -> bool:
        sides = np.where(active[lengths > 0], -1.0, 1.0)[:, None] * normals
        return optimize.linprog(np.zeros(W.shape[1]), sides, -np.ones(len(sides)), bounds=(None, None)).success

    patterns = np.array(list(itertools.product([False, True], repeat=len(W))))
    slopes = np.array([dual_norm((v * active) @ W, p) for active in patterns])
    return float(next(slopes[i] for i in np.argsort(-slopes) if occurs(patterns[i])))


def certified_radius(score: float, lipschitz: float) -> float:
    """|f(x)|/L: no shorter move changes the sign of f."""
    return abs(number_in("the score", score, "(-inf, inf)")) / number_in("the constant L", lipschitz, "(0, inf)")
