"""Why does stepping back help an optimizer that overshoots?

SGD with momentum swings across a narrow valley. Lookahead lets it run for k steps, and then moves the slow
weights only part of the way to where it got. This is the picture of the thesis's Figure 5.1, on a quadratic.
"""

# %% A valley that is 12 times as steep across as along
import numpy as np
from matplotlib.figure import Figure

import minigrad
import optim
import theory
from experiments.figures import BLUE, GREY, ORANGE, SKY, save_figure


def loss(w):
    return (w[0] ** 2 + 12 * w[1] ** 2) / 2


gradient, start, steps, k = minigrad.grad(loss), np.array([-4.0, 1.0]), 60, 10
inner = optim.SGD(0.02, momentum=0.95)
lookahead = optim.Lookahead(inner, k=k, alpha=0.5)

# %% The same number of gradients for both
alone = optim.trajectory(inner, gradient, start, steps)
fast = optim.trajectory(lookahead, gradient, start, steps)
slow = fast[::k]  # after each k steps, the fast weights are the slow ones

print(f"{'':10}{f'loss after {steps} steps':>20}{'error factor a step':>22}")
for name, optimizer, path in [("SGD", inner, alone), ("Lookahead", lookahead, slow)]:
    factor = theory.spectral_radius(optimizer, gradient, np.zeros(2)) ** (1 / optimizer.period)
    print(f"{name:10}{loss(path[-1]):20.5f}{factor:22.4f}")

# %% The paths, and the loss along them
figure = Figure(figsize=(11, 4), layout="constrained")
plane, curve = figure.subplots(1, 2, width_ratios=[3, 2])
grid = np.meshgrid(np.linspace(-4.4, 3, 200), np.linspace(-1.2, 1.2, 200))
plane.contour(*grid, loss(grid), levels=[0.1, 0.5, 1.5, 3, 6, 10, 14], colors=GREY, linewidths=0.4)
for name, path, times, style in [
    ("SGD with momentum", alone, range(steps + 1), {"color": ORANGE, "linewidth": 1}),
    ("Lookahead, fast weights", fast, range(steps + 1), {"color": SKY, "linewidth": 1, "linestyle": "--"}),
    ("Lookahead, slow weights", slow, range(0, steps + 1, k), {"color": BLUE, "marker": "o"}),
]:
    plane.plot(*path.T, label=name, **style)
    curve.semilogy(times, loss(path.T), **style)
plane.plot(0, 0, "k*", markersize=10, label="minimum")
plane.set(xlabel="w₁, along the valley", ylabel="w₂, across it", title="The slow weights cut through the swings")
curve.set(xlabel="gradients", ylabel="loss", title="The loss on the way")
figure.legend(loc="outside lower center", ncols=4, frameon=False)
save_figure(figure, "figures/lookahead_path.png")

# %% Things to try
# - Set momentum=0. Nothing swings any more: which method is the faster now?
# - Try k=6 and k=13: half a swing across the valley, and a whole one. Which damps it, and why?
# - Pass inner_state="reset" or "average" to Lookahead, and compare the error factors.
