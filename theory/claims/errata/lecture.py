"""Errata in the lecture."""

import itertools
import math

import numpy as np

import attacks
from theory import label_noise, margins, robust_statistics, wasserstein
from theory.claims.lecture import SIGNED
from theory.claims.measuring import binary_model, line_search
from theory.claims.registry import Comparison, equal, erratum
from theory.norms import dual_norm


@erratum("E35", "lecture: Formally")
def connected_domain() -> list[Comparison]:
    """Adversarial examples must exist only if the domain is connected."""
    labels, eps = {0.0: "cat", 1.0: "dog"}, 0.5
    found = any(labels[x] != labels[z] and abs(x - z) <= eps for x, z in itertools.product(labels, repeat=2))
    return [equal("whether one exists on {0, 1} within 0.5", eps >= 1, found).but_printed(True)]


@erratum("E36", "lecture: Score classifier")
def gradient_in_the_dual_norm() -> list[Comparison]:
    """The Lipschitz constant bounds the gradient in the dual norm."""
    w = np.ones(2)
    (step,) = attacks.fgsm(binary_model(w), np.zeros((1, 2)), [0], eps=1, bounds=None)
    return [equal("L of x₁ + x₂ under ℓ∞", dual_norm(w, math.inf), w @ step).but_printed(np.linalg.norm(w, math.inf))]


@erratum("E37", "lecture: Lipschitz reg.")
def another_envelope() -> list[Comparison]:
    """Here M is inf_z γ‖z − x‖ᵖ − ℓ(w·z), which is not the M of the slide on Huber's loss. The ball must be
    that of W_p, although only W₁ is defined."""
    radius, p = 0.5, 2
    problem = (lambda z: 2 * z), [0.0], np.linspace(-2, 2, 401), radius, p

    def with_hubers_envelope(price: float) -> float:
        return price * radius**p - robust_statistics.moreau_envelope(lambda z: -2 * z, 0.0, price)[0]

    right = equal("the worst risk of 2z at 0", wasserstein.dual_risk(*problem), wasserstein.worst_case_risk(*problem))
    return [right.but_printed(with_hubers_envelope(line_search(with_hubers_envelope, 1e-300, 10)))]


@erratum("E38", "lecture: Margin story")
def only_the_direction_converges() -> list[Comparison]:
    """Only the direction of w converges, and to the SVM without a bias. Its length grows like ‖w_SVM‖·log t."""
    early, late = np.linalg.norm(margins.logistic_descent(SIGNED, 0.1, 100_000)[[1000, -1]], axis=1)
    predicted = np.linalg.norm(margins.hard_margin_svm(SIGNED)) * math.log(100)
    return [equal("the growth of ‖w‖ from step 10³ to 10⁵", predicted, late - early, 0.01).but_printed(0)]


@erratum("E39", "lecture: Binary linear")
def beyond_the_boundary() -> list[Comparison]:
    """The slide's point lies on w·x = 0, where a negative point is still negative. It must go a little farther."""
    w, x = np.array([3.0, 4.0]), np.array([-1.0, -2.0])
    (attacked,) = attacks.deepfool(binary_model(w), x[None], [0], overshoot=0.02, bounds=None)
    return [equal("the score", -0.02 * w @ x, w @ attacked).but_printed(w @ (x - (w @ x) / (w @ w) * w))]


@erratum("E40", "lecture: Negative result")
def some_data_sets() -> list[Comparison]:
    """Label noise defeats a convex loss on some data sets, not on all."""
    flip_rate = 0.1
    (w,) = label_noise.noisy_risk_minimiser([[1.0]], flip_rate)
    return [
        equal("the clean accuracy on the single point y·x = 1", 1, w > 0).but_printed(0.5),
        equal("the minimiser", math.log((1 - flip_rate) / flip_rate), w),
    ]
