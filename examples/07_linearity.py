"""Do networks have adversarial examples because they are too wild, or because they are too linear?

Goodfellow et al. say the latter (the thesis's §2.3.1). Changing each of n inputs by ε moves w·x by up to ε‖w‖₁,
which grows like n, while noise of the same size moves it like √n. We test how well that describes a network.
"""

# %% The direction of FGSM, and a random one of the same size
import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

import attacks
import minigrad
from experiments.figures import BLUE, GREY, ORANGE, save_figure
from experiments.sizes import size

model, rng, EPS = minigrad.models.pretrained("mnist-ordinary"), np.random.default_rng(0), 0.25
x, y = (array[: size(200, 40)] for array in minigrad.data.mnist().test)
right = minigrad.predict(model, x) == y
x, y = x[right], y[right]
adversarial = np.sign(attacks.fgsm(model, x, y, EPS, bounds=None) - x)  # no clipping: we want straight lines
random = rng.choice(np.float32([-1, 1]), x.shape)

# %% The logits along each. A linear model would give straight lines.
figure = Figure(figsize=(13, 8), layout="constrained")
top, bottom = figure.subfigures(2)
*lines, growth = top.subplots(1, 3)
lines[1].sharey(lines[0])
steps = np.linspace(-EPS, EPS, 21, dtype=np.float32)
print(f"{len(x)} digits, ε = {EPS}\n{'direction':12}{'fooled':>8}{'R² of a line: ε ≥ 0':>22}{'both sides':>12}")
for axes, (name, direction) in zip(lines, {"FGSM": adversarial, "random": random}.items(), strict=True):
    logits = np.stack([minigrad.logits(model, x + step * direction) for step in steps], 1)  # digit, step, class
    true = logits[np.arange(len(x)), :, y]
    fits = [np.median([np.corrcoef(steps[i:], z[i:])[0, 1] ** 2 for z in true]) for i in (len(steps) // 2, 0)]
    print(f"{name:12}{np.mean(logits[:, -1].argmax(1) != y):8.1%}{fits[0]:22.3f}{fits[1]:12.3f}")
    axes.plot(steps, logits[0], color=GREY, linewidth=0.8, label=["other classes"] + ["_"] * 9)
    axes.plot(steps, true[0], color=BLUE, linewidth=2.5, label=f"true class, {y[0]}")
    axes.set(xlabel="ε", ylabel="logit", title=f"One digit, along the {name} direction")
lines[1].legend(frameon=False)
print("R² is the median over the digits, for the logit of the true class. It is 1 for a straight line, and where it is")
print("far lower over both sides than over one, the logit bends near the digit.\n")


# %% Growth with dimension: change only n pixels, chosen at random, by 0.05 each
def lead(points):
    """The true class's logit, less that of the clean digit's runner-up."""
    logits, rows = minigrad.logits(model, points), np.arange(len(x))
    return logits[rows, y] - logits[rows, runner_up]


runner_up = minigrad.logits(model, x).argsort(1)[:, -2]
counts, order = [12, 25, 49, 98, 196, 392, 784], rng.permuted(np.tile(np.arange(784), (len(x), 1)), axis=1)
for name, direction, theory, colour, marker in (
    ("FGSM", adversarial, 1, ORANGE, "s"),
    ("random", random, 0.5, BLUE, "o"),
):
    moved = [np.abs(lead(x + 0.05 * direction * (order < n).reshape(x.shape)) - lead(x)).mean() for n in counts]
    power = np.polyfit(np.log(counts), np.log(moved), 1)[0]
    print(f"Growth for {name}: the lead moves like n^{power:.2f}; a linear model gives n^{theory:.2f}")
    growth.loglog(counts, moved, marker=marker, color=colour, label=f"{name}: slope {power:.2f}")
growth.set(xlabel="pixels changed by 0.05", ylabel="mean change of the true class's lead", title="Small changes add up")
growth.legend(frameon=False)

# %% Church windows (Figure 2.5): the answers in the plane of both directions. The hypothesis predicts half-planes.
shown, pixels = size(30, 10), size(41, 11)
windows = attacks.church_windows(model, x[:shown], adversarial[:shown], random[:shown], EPS, pixels)
wrong = windows != y[:shown, None, None]
right_half, left_half = wrong[..., pixels // 2 + 1 :].mean(), wrong[..., : pixels // 2].mean()
print(f"\nWrong answers fill {right_half:.1%} of the windows' right halves, and {left_half:.1%} of the left.")
print("The thesis shows such windows for a network on CIFAR-10; ours are for digits, and are not clipped to [0, 1].")

palette = ListedColormap(["white", *colormaps["cividis"](np.linspace(0, 1, 10))])
for axes, window, is_wrong in zip(bottom.subplots(shown // 10, 10).flat, windows, wrong, strict=False):
    axes.imshow(is_wrong * (window + 1), cmap=palette, vmin=0, vmax=10, origin="lower", interpolation="nearest")
    axes.plot(pixels // 2, pixels // 2, "k+")
    axes.set(xticks=[], yticks=[])
    for answer in np.unique(window[is_wrong]):  # the colours are close, so write the answer on each large pane
        if (window == answer).mean() > 0.04:
            centre = np.argwhere(window == answer).mean(0)[::-1]
            axes.text(*centre, answer, ha="center", va="center", color="white" if answer < 6 else "black")
bottom.suptitle(
    f"Church windows: a digit at each +, FGSM to the right, noise upwards, both to ±{EPS}. White is correct."
)
save_figure(figure, "figures/linearity.png")

# %% Things to try
# - Load "mnist-robust". What is left of the windows at EPS = 0.25, and what at 0.5?
# - Give `church_windows` two random directions. How large must EPS be before colour appears?
# - Let the steps run from −10 to 10. Why must a ReLU network be exactly linear far enough out?
