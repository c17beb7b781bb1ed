"""What does each attack do to the same digits, and how far does it have to go?

We write the two basic attacks ourselves, and then compare the library's. An attack with a budget ε may go that far,
though clipping to [0, 1] can shorten its step. One that minimises stops at the decision boundary. The norm decides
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

# %% The fast gradient sign method (FGSM): move each pixel by ε, whichever way raises the loss
# Training takes the loss's gradient in the weights. An attack takes it in the pixels.
gradient, EPS = minigrad.grad(lambda pixels: minigrad.nn.cross_entropy(model(pixels), y)), 0.2
one_step = np.clip(x + EPS * np.sign(gradient(x)), 0, 1)

# %% Projected gradient descent (PGD): from a random start, take many small such steps, and stay within ε of the digit
low, high = np.maximum(x - EPS, 0), np.minimum(x + EPS, 1)
many_steps = np.random.default_rng(0).uniform(low, high).astype(x.dtype)
for _ in range(40):
    many_steps = np.clip(many_steps + EPS / 10 * np.sign(gradient(many_steps)), low, high)

for name, ours in {"FGSM": one_step, "PGD": many_steps}.items():
    print(f"Our {name} fools {np.mean(minigrad.predict(model, ours) != y):.1%}, within {np.abs(ours - x).max():.3f}")

# %% The library's attacks are all called alike
gallery = {
    # One step along the gradient's sign, as above.
    "FGSM ℓ∞": partial(attacks.fgsm, eps=EPS),
    # Many small steps, as above.
    "PGD ℓ∞": partial(attacks.pgd, eps=EPS),
    # Auto-PGD adds momentum, and halves its step when progress stalls.
    "APGD ℓ∞": partial(attacks.apgd, eps=EPS),
    # No gradients: change a random square, and keep it if the scores get worse.
    "Square ℓ∞": partial(attacks.square, eps=EPS, queries=size(1000, 200)),
    # Fast minimum norm: PGD whose ε shrinks while it fools the network, and grows while it does not.
    "FMN ℓ∞": partial(attacks.fmn, norm="inf"),
    # Gradient-aligned adversarial subspace: the best of some orthogonal steps that all lean on the gradient.
    "GAAS ℓ2": partial(attacks.gaas, eps=5),
    # A quasi-Newton method minimises a weighted sum of the distance and a wrong class's loss.
    "L-BFGS ℓ2": attacks.lbfgs,
    # Treat the network as linear, step onto the nearest boundary, and repeat.
    "DeepFool ℓ2": attacks.deepfool,
    # Carlini–Wagner: minimise distance + c · (the right class's lead), and search for the least c that fools.
    "C&W ℓ2": attacks.carlini_wagner,
    # Answers only: start at a wrong one, and walk along the boundary towards the digit.
    "HopSkipJump ℓ2": partial(attacks.hop_skip_jump, queries=size(2000, 300)),
    # FMN in a ball whose corners favour few pixels.
    "FMN ℓ1": partial(attacks.fmn, norm=1),
    # Repeat C&W ℓ2, and each time freeze the pixels that helped least.
    "C&W ℓ0": partial(attacks.carlini_wagner, norm=0),
    # Jacobian saliency map: saturate the two pixels that most help a wrong class, and repeat.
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
