"""What does each attack do to the same digits, and how far does it have to go?

An attack with a budget spends all of it. One that minimises stops at the decision boundary, and its norm decides
whether the change is a faint haze (ℓ∞), a smudge (ℓ2) or a few dots (ℓ1, ℓ0).
"""

# %% An ordinary network, and digits that it gets right
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import attacks
import minigrad
from experiments.figures import save_figure
from experiments.sizes import size

model = minigrad.models.pretrained("mnist-ordinary")
x, y = (array[: size(20, 4)] for array in minigrad.data.mnist().test)

# %% All attacks are called alike
gallery = {
    "FGSM ℓ∞": partial(attacks.fgsm, eps=0.2),
    "PGD ℓ∞": partial(attacks.pgd, eps=0.2),
    "APGD ℓ∞": partial(attacks.apgd, eps=0.2),
    "Square ℓ∞": partial(attacks.square, eps=0.2, queries=size(1000, 200)),
    "FMN ℓ∞": partial(attacks.fmn, norm="inf"),
    "GAAS ℓ2": partial(attacks.gaas, eps=5),
    "L-BFGS ℓ2": attacks.lbfgs,
    "DeepFool ℓ2": attacks.deepfool,
    "C&W ℓ2": attacks.carlini_wagner,
    "HopSkipJump ℓ2": partial(attacks.hop_skip_jump, queries=size(2000, 300)),
    "FMN ℓ1": partial(attacks.fmn, norm=1),
    "C&W ℓ0": partial(attacks.carlini_wagner, norm=0),
    "JSMA ℓ0": attacks.jsma,
}
results = {name: attack(model, x, y, rng=0) for name, attack in gallery.items()}

# %% One function judges them all
NORMS = {"ℓ∞": "inf", "ℓ2": 2, "ℓ1": 1, "ℓ0": 0}
outcomes = {
    name: {label: attacks.measure(model, x, y, adversarial, norm=p) for label, p in NORMS.items()}
    for name, adversarial in results.items()
}
print(f"{'attack':16}{'fooled':>7}" + "".join(f"{label:>9}" for label in NORMS) + "   (median distances)")
for name, by_norm in outcomes.items():
    medians = "".join(f"{np.median(outcome.distances):9.3g}" for outcome in by_norm.values())
    print(f"{name:16}{by_norm['ℓ2'].success_rate:7.0%}{medians}")

# %% Three of the digits, each above its change, which is stretched to be seen
figure = Figure(figsize=(15, 7.6), layout="constrained")
grid = figure.subplots(6, len(results) + 1, subplot_kw={"xticks": [], "yticks": []})
for column, (name, adversarial) in enumerate(results.items()):
    attack_name, label = name.rsplit(" ", 1)
    outcome = outcomes[name][label]
    grid[0, column].set_title(f"{attack_name}\n{label}", fontsize=10)
    for digit in range(3):
        change = (adversarial - x)[digit, 0]
        limit = max(np.abs(change).max(), 1e-9)
        grid[2 * digit, column].imshow(adversarial[digit, 0], cmap="gray", vmin=0, vmax=1)
        grid[2 * digit + 1, column].imshow(change, cmap="PuOr", vmin=-limit, vmax=limit)
        grid[2 * digit + 1, column].set_xlabel(
            f"→ {outcome.predicted[digit]} at {outcome.distances[digit]:.3g}", fontsize=9
        )

# %% Last, the map by which JSMA picks its pixels: how much each helps the class that it reached (Figure 2.3)
saliency = attacks.saliency_map(model, x, outcomes["JSMA ℓ0"]["ℓ0"].predicted)
grid[0, -1].set_title("no attack\nand saliency", fontsize=10)
for digit in range(3):
    grid[2 * digit, -1].imshow(x[digit, 0], cmap="gray", vmin=0, vmax=1)
    grid[2 * digit + 1, -1].imshow(saliency[digit, 0], cmap="Purples")
    grid[2 * digit, 0].set_ylabel(f"a {y[digit]}")
    grid[2 * digit + 1, 0].set_ylabel("change")
figure.suptitle("The network's answer, and the distance in the attack's own norm (purple: brighter, orange: darker)")
save_figure(figure, "figures/attack_gallery.png")

# %% Things to try
# - Load "mnist-robust" instead. Which attacks now draw strokes that would change your own answer?
# - Pass target=0 to each attack. How much farther is a chosen class than the nearest one?
# - Pass mask=(x == 0), so that only the background may change.
