"""Two-player games min_θ max_φ f(θ, φ), played with the ordinary optimizers.

The weights are the pair (θ, φ), and `game_field` stands in for the gradient. Then SGD is simultaneous
gradient descent-ascent (GDA), OGD is OGDA, and Lookahead around any of them is Lookahead-Minmax
(Chavdarova et al. 2021, "Taming GANs with Lookahead-Minmax").
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from minigrad import grad
from minigrad.arrays import Array, Tree, map_tree, tree_leaves
from optim.optimizer import Optimizer, Step, Wrapper
from optim.state import Layout, Memory


def game_field(f: Callable[[Tree, Tree], Array]) -> Callable[[tuple[Tree, Tree]], tuple[Tree, Tree]]:
    """v(θ, φ) = (∇_θ f, −∇_φ f): a step against it lowers f for θ and raises it for φ."""

    def field(players: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
        _require_pair(players)
        for_theta, for_phi = grad(lambda pair: f(*pair))(players)
        return for_theta, map_tree(np.negative, for_phi)

    return field


@dataclass
class Alternating(Wrapper):
    """θ takes a step with `inner`; then φ, who sees the new θ, takes one with `second`, or with `inner` too."""

    inner: Optimizer
    second: Optimizer | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for player in self._players:
            if not isinstance(player, Optimizer) or player.averages:
                raise TypeError(
                    f"expected a plain optimizer for each player, got {player!r}; put Lookahead or Averaged outside"
                )

    @property
    def _players(self) -> tuple[Optimizer, Optimizer]:
        return self.inner, self.second or self.inner

    @property
    def name(self) -> str:
        return f"Alternating({', '.join(player.name for player in self._players)})"

    def start(self, w: Array, layout: Layout) -> Memory:
        parts = zip(("theta", "phi"), self._players, _split(w, layout), strict=True)
        return {name: player.start(part, Layout(part)) for name, player, part in parts}

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        (first, second), (theta, phi) = self._players, _split(w, step.layout)

        def field(theta: Array, phi: Array) -> tuple[Array, Array]:
            return _split(step.gradient(np.concatenate([theta, phi])), step.layout)

        theta, of_theta = first.update(theta, memory["theta"], replace(step, gradient=lambda t: field(t, phi)[0]))
        phi, of_phi = second.update(phi, memory["phi"], replace(step, gradient=lambda p: field(theta, p)[1]))
        return np.concatenate([theta, phi]), {"theta": of_theta, "phi": of_phi}


def _split(w: Array, layout: Layout) -> tuple[Array, Array]:
    """The two players' parts of the vector w."""
    players = layout.split(w)
    _require_pair(players)
    size = sum(array.size for array in tree_leaves(players[0]))
    return w[:size], w[size:]


def _require_pair(players: Tree) -> None:
    if not isinstance(players, tuple) or len(players) != 2:
        raise ValueError(f"expected a game's weights to be a tuple (θ, φ), got {type(players).__name__}")
