"""What does adversarial training do to a decision boundary?

In two dimensions we can see it. Here the height of a point gives its class away, but by a hair. Its place from left
to right does so too, by a wide margin, but in a pattern that is harder to learn. Which will a network use?
"""

# %% Four clusters of alternating classes, one class a little higher than the other
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import attacks
import defenses
import minigrad
import optim
from experiments.figures import BLUE, ORANGE, save_figure
from experiments.sizes import size

rng, EPS, STEPS = np.random.default_rng(0), 0.3, size(1500, 150)


def sample(count):
    cluster = np.arange(count) % 4
    centres = np.c_[1.2 * (cluster - 1.5), 0.4 * (cluster % 2 - 0.5)]
    return (centres + rng.uniform(-0.1, 0.1, (count, 2))).astype(np.float32), cluster % 2


(x, y), (x_test, y_test) = sample(100), sample(400)


def grid(width, height, count):
    return np.stack(np.meshgrid(np.linspace(-width, width, count), np.linspace(-height, height, count)), -1).astype(
        np.float32
    )


# %% Train without an attacker, with one, and with one so strong that the classes' squares overlap
figure = Figure(figsize=(14, 3.9), layout="constrained")
plane, square = grid(2.8, 1.6, size(300, 60)), grid(EPS, EPS, size(21, 5)).reshape(-1, 2)
print(
    f"Accuracy on {len(x_test)} new points, attacked with ε = {EPS}\n{'':24}{'clean':>8}{'PGD':>8}{'grid search':>13}"
)
for axes, eps in zip(figure.subplots(1, 3, sharey=True), (0, EPS, 0.8), strict=True):
    name = f"trained with ε = {eps:.1f}"
    model = minigrad.models.mlp(classes=2, input_shape=(2,), hidden=(32, 32), rng=0)
    objective = defenses.Adversarial(eps, steps=5) if eps else defenses.ordinary
    defenses.train(
        model, x, y, optim.Adam(optim.cosine(0.01, STEPS)), objective, epochs=STEPS, bounds=None, progress=False
    )

    # In two dimensions we can check the attack, by trying a fine grid over each point's square.
    attacked = attacks.pgd(model, x_test, y_test, EPS, bounds=None, rng=0)
    clean, robust = (minigrad.accuracy(model, points, y_test, bounds=None) for points in (x_test, attacked))
    searched = np.all([minigrad.predict(model, x_test + shift) == y_test for shift in square], 0).mean()
    print(f"{name:24}{clean:8.1%}{robust:8.1%}{searched:13.1%}")

    logits = minigrad.logits(model, plane.reshape(-1, 2)).reshape(plane.shape)
    surface = plane[..., 0], plane[..., 1], logits[..., 1] - logits[..., 0]
    axes.contourf(*surface, levels=[-np.inf, 0, np.inf], colors=[BLUE, ORANGE], alpha=0.2)
    axes.contour(*surface, levels=[0], colors="black", linewidths=1.2)
    for label, (colour, marker) in enumerate(((BLUE, "o"), (ORANGE, "^"))):
        axes.plot(*x[y == label].T, marker, color=colour, markersize=3, label=f"class {label}")
    reach = eps or EPS
    for point in x[:4]:
        frame = axes.add_patch(
            Rectangle(point - reach, 2 * reach, 2 * reach, fill=False, linestyle="--", linewidth=0.8)
        )
    axes.set(aspect=1, xlabel="x₁", title=f"{name.capitalize()}: {min(robust, searched):.0%} withstand ε = {EPS}")
print("Where the grid finds more than PGD, PGD has stopped at a local maximum: it only bounds robustness from above.")
frame.set_label(f"what the attacker in training can reach from one point (left: the one in the test, ε = {EPS})")
figure.axes[0].set_ylabel("x₂")
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
save_figure(figure, "figures/boundary_in_2d.png")

# %% Things to try
# - Set hidden=(), for a linear model. It can be accurate here; can it be robust? Find the fewest neurons that can.
# - Set EPS = 0.05. Does adversarial training still give up the easy feature?
# - Pass norm=2 to the objective. How do the corners of the boundary change?
