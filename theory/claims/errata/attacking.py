"""Errata in the thesis's chapters 1 to 3: networks, attacks and defenses."""

import math

import numpy as np

import attacks
import minigrad
import optim
from minigrad import nn, squeezing
from theory import linear_models
from theory.claims import attacking, networks
from theory.claims.attacking import attack_on_score, saturating_model
from theory.claims.measuring import binary_model
from theory.claims.registry import Comparison, equal, erratum

W, SCORE = np.array([3.0, 4.0]), -5.0
"""An affine score whose boundary is 1 away."""


@erratum("E1", "thesis Defs 1-2")
def activation_once() -> list[Comparison]:
    """A layer applies its activation once, not twice."""
    once = (math.e**2 - 1) / (math.e**2 + 1)
    return [equal("a tanh unit of weight 1 at x = 1", once, minigrad.tanh(np.float64(1))).but_printed(math.tanh(once))]


@erratum("E2", "thesis 2.2.2")
def largest_constant() -> list[Comparison]:
    """The search wants the largest c that still fools the model, not the smallest."""
    smallest, largest = (linear_models.lbfgs_length(W, SCORE, c) for c in (0.01, 2.49))
    found = np.linalg.norm(attack_on_score(attacks.lbfgs, W, SCORE))
    return [equal("‖r‖, of which the least is 1", largest, found, 0.01).but_printed(smallest)]


@erratum("E3", "thesis 2.2.3")
def normalised_gradient() -> list[Comparison]:
    """εg/‖g‖_p is the best step for every g only at p = 2."""
    g, eps = np.array([3.0, -4.0, 1.0]), 0.1
    return [attacking.fast_gradient(g, eps, p)[0].but_printed(eps * g @ g / np.linalg.norm(g, p)) for p in (1, 3)]


@erratum("E4", "thesis Alg 1")
def clip_to_the_range() -> list[Comparison]:
    """PGD must clip to the input range as well as to the ball."""
    ball_only, both = (attacks.pgd(binary_model([1]), [[0.9]], [0], 0.3, bounds=b, rng=0) for b in (None, (0, 1)))
    return [equal("the attacked pixel 0.9 at ε = 0.3", 1, both.item()).but_printed(ball_only.item())]


@erratum("E5", "thesis 2.2.5")
def confidence_zero() -> list[Comparison]:
    """κ may be 0, and only then does the attack seek the least perturbation. A logit gap of 0 is a tie, not a success.
    tanh never reaches a pixel of 0 or 1, so those must be moved inwards first."""
    printed = linear_models.carlini_wagner_length(W, SCORE, c=1, confidence=1)
    least = np.linalg.norm(linear_models.minimal_perturbation(W, SCORE))
    found = np.linalg.norm(attack_on_score(attacks.carlini_wagner, W, SCORE, confidence=0))
    return [equal("‖r‖", least, found, 0.01).but_printed(printed)]


@erratum("E6", "thesis Alg 2")
def overshoot() -> list[Comparison]:
    """DeepFool must stretch the sum of its steps, say by 1.02, and cap its loop. Otherwise it stops on a tie."""
    (to_the_tie,) = linear_models.minimal_perturbation([1], SCORE)
    (r,) = attack_on_score(attacks.deepfool, [1], SCORE, overshoot=0.02)
    return [equal("r for the logits (0, x − 5)", 1.02 * to_the_tie, r).but_printed(to_the_tie)]


@erratum("E7", "thesis 2.2.6")
def linearise_the_logits() -> list[Comparison]:
    """DeepFool linearises in x − xⱼ, not in x, leaves out the true class, and takes F to be the logits, not softmax."""
    model, x = binary_model([1], SCORE), np.zeros((1, 1))
    on_logits, on_softmax = (
        attacks.deepfool(F, x, [0], steps=1, overshoot=0, bounds=None).item()
        for F in (model, lambda x: nn.softmax(model(x)))
    )
    return [equal("the first step for the logits (0, x − 5)", -SCORE, on_logits).but_printed(on_softmax)]


@erratum("E8", "thesis Alg 3")
def saliency_at_the_current_point() -> list[Comparison]:
    """JSMA takes the Jacobian and the saliency at the current x', not at x, and must cap its steps."""
    theta, cap = 0.5, 1000

    def steps_to_success(stale: bool) -> int:
        x, steps = np.zeros(2), 0
        while saturating_model(x[None]).argmax() == 0 and steps < cap:
            slope_of_first = 2 if stale else 2 / math.cosh(x[0]) ** 2  # that of the second feature is 1
            x[0 if slope_of_first > 1 else 1] += theta
            steps += 1
        return steps

    r = attacks.jsma(
        saturating_model, np.zeros((1, 2)), [0], theta=theta, gamma=1, pairs=False, on_softmax=True, bounds=None
    )
    right = equal(f"the steps, up to {cap}", steps_to_success(stale=False), r.sum() / theta)
    return [right.but_printed(steps_to_success(stale=True))]


@erratum("E9", "thesis Def 12")
def robust_means_the_whole_ball() -> list[Comparison]:
    """Robustness at x needs the right label at every x + r with ‖r‖ ≤ ε, not just at x."""
    model, x, eps = binary_model([1]), np.array([[0.1]]), 1.0
    printed, attacked = (
        minigrad.predict(model, z).item() for z in (x, attacks.pgd(model, x, [1], eps, bounds=None, rng=0))
    )
    return [equal("whether sign(x) is robust at 0.1 for ε = 1", x.item() > eps, attacked).but_printed(printed)]


@erratum("E10", "thesis 2.4")
def raise_the_true_loss() -> list[Comparison]:
    """GAAS raises the loss of the true label, not that of the target. An example transfers if the gap between two
    models' boundaries is smaller than its distance beyond the first, not larger."""
    eps, slope, x = 1.5, np.linalg.norm(W), np.zeros((1, 2))
    r = attack_on_score(attacks.gaas, W, SCORE, eps=eps, k=1)
    ((away,),) = eps * attacks.gaas_directions(binary_model(W, SCORE), x, [1], k=1, bounds=None)
    gaps, beyond = np.array([0.2, 2]), eps + SCORE / slope
    transfers = [minigrad.predict(binary_model(W, SCORE - gap * slope), x + r).item() for gap in gaps]
    return [
        equal("the score after the step", SCORE + eps * slope, SCORE + W @ r).but_printed(SCORE + W @ away),
        equal("whether it transfers over the gaps 0.2 and 2", gaps < beyond, transfers).but_printed(gaps > beyond),
    ]


@erratum("E11", "thesis (3.1.2)")
def temperature_can_enlarge_gradients() -> list[Comparison]:
    """The first sum of line 3 needs ∂Zᵢ for ∂Zₗ, or the two sums cancel. T must be positive, and a higher T can
    enlarge the gradient."""
    return [networks.temperature_jacobian((10, 0), temperature)[0].but_printed(0) for temperature in (5, 1)]


@erratum("E12", "thesis 3.1")
def distil_on_soft_labels() -> list[Comparison]:
    """The student learns from the teacher's soft labels, not from one-hot ones."""
    teacher, T = np.array([[2.0, 1.0]]), 10
    soft_labels = nn.softmax(teacher, temperature=T)
    student = optim.minimize(optim.SGD(1.0), lambda z: nn.cross_entropy(z, soft_labels), np.zeros((1, 2)), steps=50)
    confidence = equal("the student's confidence", 1 / (1 + math.exp(-1 / T)), nn.softmax(student)[0, 0])
    return [confidence.but_printed(nn.one_hot(teacher.argmax(1), 2)[0, 0])]


@erratum("E13", "thesis 3.2")
def median_not_mean() -> list[Comparison]:
    """The cited feature squeezing smooths with the local median, which removes a spike. The local mean spreads it."""
    spike = np.pad([[1.0]], 1)[None, None]
    median, mean = (smooth(spike, 3)[0, 0, 1, 1] for smooth in (squeezing.median_smooth, squeezing.mean_smooth))
    return [equal("the centre of a 3 × 3 unit spike", 0, median).but_printed(mean)]
