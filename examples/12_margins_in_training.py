"""As a network's loss falls, do its training digits move farther from the decision boundary?

A digit's margin is its ℓ2 distance to that boundary. Cross-entropy attends to the digits that lie nearest,
and Wu and Yu found that training raises the minimum margin at the cost of the mean (the lecture's "Margin story").
"""

# %% Two classes, so that a wrong answer has a clear negative margin
import numpy as np
from matplotlib.figure import Figure

import attacks
import minigrad
import optim
from experiments.figures import BLUE, GREY, ORANGE, save_figure
from experiments.sizes import size
from minigrad import nn

DIGITS = (3, 7)
train = minigrad.data.mnist().train
chosen = np.flatnonzero(np.isin(train.y, DIGITS))[:500]
x, y = train.x[chosen], (train.y[chosen] == DIGITS[1]).astype(int)


# %% An attack measures the margin. DeepFool is exact for a linear model, and gives an upper bound for a network.
def margins(model):
    answers = minigrad.predict(model, x)
    flipped = attacks.deepfool(model, x, answers, overshoot=0.001, bounds=None)
    return np.where(answers == y, 1, -1) * attacks.measure(model, x, answers, flipped, norm=2).distances


def margins_in_training(model, times):
    """A row of margins for each of these steps of full-batch gradient descent."""
    gradient = minigrad.grad(lambda weights: nn.cross_entropy(model.bind(weights)(x), y))
    optimizer, rows = optim.SGD(0.1), []
    state = optimizer.init(model.parameters())
    for time in times:
        while state.steps < time:
            state = optimizer.step(state, gradient)
        rows.append(margins(model.bind(optimizer.solution(state))))
    return np.array(rows)


# %% Follow a linear model and a network
times = np.unique(np.geomspace(1, size(5000, 400), size(25, 4)).astype(int))
figure = Figure(figsize=(14, 4.2), layout="constrained")
*panels, spread = figure.subplots(1, 3)
print(f"{len(x)} training digits\n{'':34}{'step':>6}{'minimum':>9}{'mean':>8}")
for axes, (name, hidden) in zip(panels, {"logistic regression": (), "network": (64,)}.items(), strict=True):
    rows = margins_in_training(minigrad.models.mlp(classes=2, hidden=hidden, rng=0), times)
    minimum, mean = rows.min(1), rows.mean(1)
    peak = mean.argmax()
    for moment, i in (("best mean", peak), ("at the end", -1)):
        print(f"{f'{name}, {moment}':34}{times[i]:6}{minimum[i]:9.3f}{mean[i]:8.3f}")
    axes.semilogx(times, mean, "o-", color=BLUE, markersize=3, label="mean")
    axes.semilogx(times, minimum, "s--", color=ORANGE, markersize=3, label="minimum")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="steps", ylabel="ℓ2 margin on the training digits", title=name.capitalize())
    axes.legend(frameon=False, loc="lower right")
print(f"Since its best mean, the network has lost margin on {np.mean(rows[-1] < rows[peak]):.0%} of the digits.")
print("The mean falls only after an early rise. These are two classes and one seed, far less than a paper's evidence.")

# %% Who pays? Compare each digit's margin at the two moments.
spread.plot(rows[peak], rows[-1], "o", color=BLUE, markersize=2.5, label="a digit")
spread.axline((0, 0), slope=1, color=GREY, linewidth=0.8, label="no change")
spread.set(
    xlabel=f"margin after {times[peak]} steps",
    ylabel=f"after {times[-1]:,} steps",
    title="The network's gains and losses",
)
spread.legend(frameon=False)
save_figure(figure, "figures/margins_in_training.png")

# %% Things to try
# - Take DIGITS = (0, 1), which are easy to tell apart, and (4, 9), which are not. Where is the trade steeper?
# - Use optim.Adam(1e-3). The loss falls faster; what happens to both margins?
# - Measure the margins of test digits. At which step would you stop, to withstand an attack of length 1.5?
