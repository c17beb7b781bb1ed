"""The game min_θ max_φ θᵀAφ + b·θ + c·φ, where each method's spectral radius is known. Thesis, section 4.3.

In the formulas, η is the rate, s a singular value of A and u = (ηs)². The radius is the largest over all s.
"""

import numpy as np

import optim
from minigrad.arrays import Array
from minigrad.checks import number_in
from theory.checks import matrix, vector
from theory.dynamics import Field


class BilinearGame:
    """A is invertible, and b and c are 0 unless given. The default is f = θφ."""

    def __init__(self, A: Array = 1.0, b: Array = None, c: Array = None) -> None:
        self.A = matrix("A", A)
        size, rank = len(self.A), np.linalg.matrix_rank(self.A)
        if self.A.shape != (rank, rank):
            raise ValueError(f"expected an invertible A, got one of shape {self.A.shape} and rank {rank}")
        self.b = np.zeros(size) if b is None else vector("b", b, size)
        self.c = np.zeros(size) if c is None else vector("c", c, size)
        self.singular_values = np.linalg.svd(self.A, compute_uv=False)

    def value(self, theta: Array, phi: Array) -> Array:
        return theta @ self.A @ phi + self.b @ theta + self.c @ phi

    @property
    def field(self) -> Field:
        return optim.game_field(self.value)

    @property
    def saddle_point(self) -> tuple[np.ndarray, np.ndarray]:
        """θ = −A⁻ᵀc and φ = −A⁻¹b."""
        return -np.linalg.solve(self.A.T, self.c), -np.linalg.solve(self.A, self.b)

    def gda_radius(self, rate: float) -> float:
        """√(1 + u): simultaneous descent-ascent spirals outwards at every rate."""
        return float(np.sqrt(1 + self._u(rate)).max())

    def alternating_radius(self, rate: float) -> float:
        """The roots of λ² − (2 − u)λ + 1 lie on the unit circle up to ηs = 2. Then one is (u − 2 + √(u² − 4u))/2."""
        u = self._u(rate).max()
        return 1.0 if u <= 4 else float((u - 2 + np.sqrt(u**2 - 4 * u)) / 2)

    def extragradient_radius(self, rate: float) -> float:
        """√(1 − u + u²), which is below 1 for ηs < 1."""
        u = self._u(rate)
        return float(np.sqrt(1 - u + u**2).max())

    def ogda_radius(self, rate: float) -> float:
        """|1 − 2iηs ± √(1 − 4u)|/2. Up to ηs = ½ that is √((1 + √(1 − 4u))/2), and it is below 1 for ηs < 1/√3."""
        u = self._u(rate)
        return float(max(np.abs(1 - 2j * np.sqrt(u) + sign * np.emath.sqrt(1 - 4 * u)).max() for sign in (1, -1)) / 2)

    def _u(self, rate: float) -> np.ndarray:
        return (number_in("the rate η", rate, "(0, inf)") * self.singular_values) ** 2
