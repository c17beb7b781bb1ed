"""Claims about bilinear games. s is a singular value of A, η the rate, and u = (ηs)²."""

import numpy as np
from scipy import optimize

import optim
from minigrad.arrays import Array
from theory.bilinear import BilinearGame
from theory.claims.measuring import finite_differences, floats
from theory.claims.registry import Comparison, at_least, claim, equal
from theory.dynamics import spectral_radius


def radius_on(game: BilinearGame, optimizer: optim.Optimizer) -> float:
    return spectral_radius(optimizer, game.field, game.saddle_point)


@claim("saddle", "thesis Def 18")
def saddle_point(A: Array = ((2, 1), (0, 1)), b: Array = (1, 2), c: Array = (2, 3)) -> list[Comparison]:
    """For an invertible A, the only saddle point of xᵀAy + b·x + c·y is x = −A⁻ᵀc, y = −A⁻¹b."""
    game = BilinearGame(A, b, c)
    point = np.concatenate(game.saddle_point)
    root = optimize.least_squares(lambda z: np.concatenate(game.field(tuple(np.split(z, 2)))), 0 * point, gtol=1e-14)
    return [
        equal("the point, against a root of the field", point, root.x),
        equal("the gradient there", 0, finite_differences(lambda z: game.value(*np.split(z, 2)), point, 1e-2)),
    ]


@claim("gda", "thesis 4.3.1")
def simultaneous_gda(A: Array = 1.0, rate: float = 0.1) -> list[Comparison]:
    """Simultaneous gradient descent-ascent diverges at every rate: ρ = max √(1 + u)."""
    game = BilinearGame(A)
    measured = radius_on(game, optim.SGD(rate))
    return [equal("ρ", game.gda_radius(rate), measured), equal("whether it diverges", True, measured > 1)]


@claim("gda-alt", "thesis 4.3.1")
def alternating_gda(A: Array = 1.0, rate: float = 0.1) -> list[Comparison]:
    """Alternating steps conserve ‖θ‖² + ‖φ‖² − ηθᵀAφ. They never converge, and stay bounded iff all ηs < 2."""
    game, optimizer = BilinearGame(A), optim.Alternating(optim.SGD(rate))
    start, radius = np.ones(len(game.A)), game.alternating_radius(rate)
    # A path that explodes soon buries the conserved quantity in rounding.
    theta, phi = optim.trajectory(optimizer, game.field, (start, start), steps=100 if radius == 1 else 2)
    energy = (theta**2 + phi**2 - rate * (theta @ game.A) * phi).sum(1)
    measured = radius_on(game, optimizer)
    return [
        equal("the conserved quantity at the end", 2 * len(start) - rate * game.A.sum(), energy[-1]),
        equal("ρ", radius, measured),
        at_least("ρ, which never allows convergence", 1, measured, 1e-6),
    ]


def _converges_below(game: BilinearGame, optimizer: optim.Optimizer, radius: float, limit: float) -> list[Comparison]:
    measured = radius_on(game, optimizer)
    return [
        equal("ρ", radius, measured),
        equal("whether it converges", optimizer.rate() * game.singular_values.max() < limit, measured < 1 - 1e-12),
    ]


@claim("eg", "thesis 4.3.2")
def extragradient(A: Array = 1.0, rate: float = 0.1) -> list[Comparison]:
    """Extragradient has ρ = max √(1 − u + u²), and converges iff all ηs < 1."""
    game = BilinearGame(A)
    return _converges_below(game, optim.ExtraSGD(rate), game.extragradient_radius(rate), limit=1)


@claim("extra-adam", "thesis 4.3.2")
def extra_adam(
    start: Array = (1, 1), rate: float = 0.1, beta1: float = 0.9, beta2: float = 0.999, eps: float = 1e-8
) -> list[Comparison]:
    """Both halves of an ExtraAdam step leave from the same point, and each advances the moments and their count."""
    (point,) = floats(start)

    def field(players: np.ndarray) -> np.ndarray:  # of f = θφ
        return np.array([players[1], -players[0]])

    first = field(point)
    second = field(point - rate * first / (np.abs(first) + eps))
    # After two gradients, bias correction leaves a weighted mean of the two.
    mean, square = (beta1 * first + second) / (1 + beta1), (beta2 * first**2 + second**2) / (1 + beta2)
    measured = optim.trajectory(optim.ExtraAdam(rate, (beta1, beta2), eps), field, point, steps=1)[-1]
    return [equal("the point after one step on θφ", point - rate * mean / (np.sqrt(square) + eps), measured)]


@claim("ogda", "thesis 4.3.3")
def optimistic_gda(A: Array = 1.0, rate: float = 0.1) -> list[Comparison]:
    """OGDA has ρ = max √((1 + √(1 − 4u))/2) while all ηs ≤ ½, and converges iff all ηs < 1/√3."""
    game = BilinearGame(A)
    return _converges_below(game, optim.OGD(rate), game.ogda_radius(rate), limit=3**-0.5)
