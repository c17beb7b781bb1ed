"""Whether an optimizer converges near a stationary point: the Jacobian of its real steps, and its eigenvalues.

If the spectral radius ρ is below 1, nearby iterates converge, at any rate above ρ. (Thesis, Theorem 7.1.1.)
"""

from collections.abc import Callable
from dataclasses import replace
from numbers import Number

import numpy as np
from scipy.sparse.csgraph import connected_components

from minigrad.arrays import Array, Tree, is_floating, map_tree, tree_leaves
from minigrad.checks import number_in, whole_number
from optim import Optimizer, State
from theory.checks import finite_array

Field = Callable[[Tree], Tree]
"""A gradient, or the `optim.game_field` of a game."""

_NUDGE = 1e-6
_LONGEST_WAIT = 1024


def jacobian(optimizer: Optimizer, field: Field, point: Tree) -> np.ndarray:
    """The derivative of `optimizer.period` steps at a stationary point, by finite differences in float64.

    The first rows and columns belong to the weights. The rest belong to the memory that both follows and moves
    them, such as a momentum. Copies of the weights, counters and averages that are only read out have none.
    Where the steps change with time, as under Adam's bias correction, this is their limit.
    """
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"expected an optimizer, such as optim.SGD(0.1), got {optimizer!r}")
    if callable(optimizer.lr):
        raise ValueError("expected a constant learning rate, got a schedule: its steps have no single Jacobian")
    number_in("the learning rate", optimizer.lr, "(0, inf)")  # at 0, every point would pass for stationary
    state = _wait(optimizer, field, optimizer.init(map_tree(lambda x: finite_array("the point", x), point)), 1)
    earlier = _linearise(optimizer, field, state)
    while (periods := state.steps // optimizer.period) < _LONGEST_WAIT:
        state = _wait(optimizer, field, state, periods)
        later = _linearise(optimizer, field, state)
        if later.shape == earlier.shape and _close(later, earlier, 1e-7):
            return later
        earlier = later
    raise ValueError(
        f"expected {optimizer.name} to repeat itself every {optimizer.period} step(s), "
        f"got a Jacobian that still changes after {state.steps} steps"
    )


def spectrum(optimizer: Optimizer, field: Field, point: Tree) -> np.ndarray:
    """The eigenvalues of `jacobian`, largest in modulus first."""
    eigenvalues = np.linalg.eigvals(jacobian(optimizer, field, point)).astype(complex)
    return eigenvalues[np.argsort(-np.abs(eigenvalues), kind="stable")]


def spectral_radius(optimizer: Optimizer, field: Field, point: Tree) -> float:
    """ρ = max |λ|: what a small error is multiplied by in `optimizer.period` steps, in the long run."""
    return float(abs(spectrum(optimizer, field, point)[0]))


def lookahead_eigenvalues(eigenvalues: Array, k: int, alpha: float) -> np.ndarray:
    """λ ↦ 1 − α + αλᵏ, if the inner optimizer has no memory or Lookahead averages it too.

    (Chavdarova et al. 2021, "Taming GANs with Lookahead-Minmax"; thesis, Theorem 5.2.7.)
    """
    k, alpha = whole_number("k", k), number_in("alpha", alpha, "(0, 1]")
    finite_array("the eigenvalues", np.abs(eigenvalues))
    return 1 - alpha + alpha * np.asarray(eigenvalues) ** k


def _wait(optimizer: Optimizer, field: Field, state: State, periods: int) -> State:
    """Let the memory settle at the point. A first step may be special, as OGD's is."""
    point = state.vector
    allowed = (1e-6 * optimizer.rate() + 1e-14) * max(1.0, np.abs(point).max())
    for _ in range(periods * optimizer.period):
        state = optimizer.step(state, field)
        if not (moved := np.abs(state.vector - point).max()) <= allowed:
            raise ValueError(f"expected a stationary point, got one that a step of {optimizer.name} moves by {moved:g}")
        state = replace(state, vector=point)  # an unstable point would otherwise blow up its rounding error
    return state


def _linearise(optimizer: Optimizer, field: Field, state: State) -> np.ndarray:
    def one_period(coordinates: np.ndarray) -> np.ndarray:
        moved = _with_coordinates(state, coordinates)
        for _ in range(optimizer.period):
            moved = optimizer.step(moved, field)
        return _coordinates(moved)

    weights = state.vector.size
    slopes = _one_sided_slopes(one_period, _coordinates(state), weights)
    if np.isfinite(slopes).all():
        slopes = _coupled_to_weights(_merge_copies(slopes, weights), weights)
        # At a kink the two sides differ, and at a jump the two distances do.
        if all(_close(slope, slopes[0], 1e-3) for slope in slopes[1:]):
            return (slopes[0] + slopes[1]) / 2
    raise ValueError(
        f"expected the steps of {optimizer.name} to be differentiable at the point, got slopes that depend on the side "
        f"or on the distance, within {_NUDGE:g} of it; a kink in the loss does that, as do a sign and Adam's small eps"
    )


def _one_sided_slopes(f: Callable[[np.ndarray], np.ndarray], x: np.ndarray, weights: int) -> np.ndarray:
    """Four estimates of the Jacobian: from above and from below, at two distances."""
    centre, nudges = f(x), _NUDGE * np.maximum(1, np.abs(x))
    if centre.shape != x.shape:
        raise ValueError(f"expected a memory of constant size, got {x.size - weights}, then {centre.size - weights}")
    with np.errstate(all="ignore"):
        columns = [[f(x + nudge) - centre for nudge in np.diag(side * nudges)] for side in (1, -1, 0.25, -0.25)]
    slopes = np.swapaxes(columns, 1, 2) / np.multiply.outer([1, -1, 0.25, -0.25], nudges)[:, None]
    # Memory such as a mean of squares cannot fall below 0, so there the slope from above stands for both.
    below, above = slopes[1::2, :, weights:], slopes[::2, :, weights:]
    slopes[1::2, :, weights:] = np.where(np.isnan(below).any(1, keepdims=True), above, below)
    return slopes


def _merge_copies(slopes: np.ndarray, weights: int) -> np.ndarray:
    """Coordinates that always come out equal, like Lookahead's fast and slow weights, move as one."""
    first_with_row: dict[bytes, int] = {}
    originals = []
    for i, row in enumerate(np.swapaxes(slopes, 0, 1)):
        first = first_with_row.setdefault(row.tobytes(), i)
        originals.append(first if i >= weights and row.any() else i)
    kept = np.unique(originals)
    return slopes[:, kept] @ np.equal.outer(originals, kept)


def _coupled_to_weights(slopes: np.ndarray, weights: int) -> np.ndarray:
    """Keep the weights, and the memory that lies on a cycle of influence through them."""
    influences = np.abs(slopes).max(0) > 1e-8
    influences[:weights, :weights] = True
    _, component = connected_components(influences, connection="strong")
    kept = component == component[0]
    return slopes[:, kept][:, :, kept]


def _close(a: np.ndarray, b: np.ndarray, tolerance: float) -> bool:
    return bool(np.abs(a - b).max() <= tolerance * max(1.0, np.abs(b).max()))


def _is_coordinate(leaf: object) -> bool:
    if not (leaf is None or isinstance(leaf, Number | str | np.ndarray | np.generic)):
        raise ValueError(f"expected a memory of arrays and numbers in dicts and tuples, got a {type(leaf).__name__}")
    return is_floating(leaf) or isinstance(leaf, float)


def _coordinates(state: State) -> np.ndarray:
    """The weights and all real numbers in the memory, as one vector."""
    leaves = tree_leaves((state.vector, state.memory))
    return np.concatenate([np.ravel(leaf) for leaf in leaves if _is_coordinate(leaf)])


def _with_coordinates(state: State, coordinates: np.ndarray) -> State:
    remaining = iter(coordinates)

    def refill(leaf: Array) -> Array:
        return np.fromiter(remaining, float, np.size(leaf)).reshape(np.shape(leaf)) if _is_coordinate(leaf) else leaf

    vector, memory = map_tree(refill, (state.vector, state.memory))
    return replace(state, vector=vector, memory=memory)
