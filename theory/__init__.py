"""The mathematics of the two papers: a module for each topic, and in `claims` a check of each statement.

The thesis is Neuhart 2022, "Adversarial Training with Lookahead". The lecture is Yu 2020, "Adversarial Robustness".
"""

from theory import (
    bilinear,
    dynamics,
    label_noise,
    linear_models,
    lipschitz,
    margins,
    noisy_quadratic,
    nonconvex,
    norms,
    robust_lp,
    robust_statistics,
    wasserstein,
)
from theory.dynamics import jacobian, spectral_radius, spectrum
from theory.noisy_quadratic import NoisyQuadratic
from theory.nonconvex import SmoothProblem

__all__ = [
    "NoisyQuadratic",
    "SmoothProblem",
    "bilinear",
    "dynamics",
    "jacobian",
    "label_noise",
    "linear_models",
    "lipschitz",
    "margins",
    "noisy_quadratic",
    "nonconvex",
    "norms",
    "robust_lp",
    "robust_statistics",
    "spectral_radius",
    "spectrum",
    "wasserstein",
]
