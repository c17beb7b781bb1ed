"""Of all the lines that separate the data, which one does gradient descent choose, and is it a robust one?

A point's margin is the length of the shortest attack on it. Gradient descent on the logistic loss drifts towards
the line with the best worst margin, very slowly, and gives up mean margin on the way.
"""

# %% Two classes: most points lie far out, and a few near the boundary
import numpy as np
from matplotlib.figure import Figure

import attacks
import minigrad
from experiments.figures import BLUE, GREEN, GREY, ORANGE, RED, SKY, save_figure
from theory import margins

rng = np.random.default_rng(0)
signed = np.r_[rng.normal((2.5, 2.5), 0.5, (18, 2)), [[1.0, -0.6], [0.3, 2.0]]]  # each row is y·x
y = np.resize([1, -1], len(signed))
x = y[:, None] * signed

path = margins.logistic_descent(signed, rate=0.02, steps=50_000)
svm = margins.hard_margin_svm(signed)
classifiers = {
    "best mean": (margins.best_mean_margin(signed), GREEN, ":"),
    "descent": (path[-1], RED, "--"),
    "SVM": (svm, "black", "-"),
}

# %% Their margins, and a real attack of length 0.6
figure = Figure(figsize=(13, 4.2), layout="constrained")
plane, turning, trade = figure.subplots(1, 3)
print(f"{'':10}{'min margin':>11}{'mean margin':>13}{'accuracy under attack':>23}")
for name, (w, color, line) in classifiers.items():

    def model(points, w=w):
        return points @ np.c_[-w, w]

    attacked = attacks.pgd(model, x, y > 0, eps=0.6, norm=2, bounds=None, rng=0)
    distances, accuracy = margins.margins(w, signed), minigrad.accuracy(model, attacked, y > 0, bounds=None)
    print(f"{name:10}{distances.min():11.3f}{distances.mean():13.3f}{accuracy:23.0%}")
    plane.axline((0, 0), (-w[1], w[0]), color=color, linestyle=line, label=name)
plane.plot(*x[y > 0].T, "o", color=SKY)
plane.plot(*x[y < 0].T, "s", color=ORANGE)
plane.set(xlim=(-4, 4), ylim=(-4, 4), aspect=1, xlabel="x₁", ylabel="x₂", title="Three boundaries")
plane.legend(loc="center left", frameon=False)

# %% The way there
times = np.unique(np.geomspace(1, len(path) - 1, 60).astype(int))
angles = np.degrees([margins.angle(path[t], svm) for t in times])
print(f"Angle to the SVM: {angles[0]:.1f}° after one step, {angles[-1]:.1f}° after {times[-1]:,}")
turning.semilogx(times, angles, color=RED)
turning.set(xlabel="steps", ylabel="angle to the SVM, in degrees", ylim=(0, None), title="Descent turns slowly")

along = np.array([margins.margins(path[t], signed) for t in times])
for name, curve, best, color in [("mean", along.mean(1), np.mean, BLUE), ("minimum", along.min(1), np.min, ORANGE)]:
    trade.semilogx(times, curve, color=color, label=f"{name} margin")
    trade.axhline(best(margins.margins(svm, signed)), color=GREY, linewidth=0.8, linestyle="--")
trade.set(xlabel="steps", ylabel="margin (dashed: the SVM's)", title="The minimum rises, and the mean falls")
trade.legend(loc="center right", frameon=False)
save_figure(figure, "figures/margins.png")

# %% Things to try
# - Take ten times the steps. How much of the angle does that remove?
# - Attack with eps=2.8. Which classifier keeps the most points now?
# - Delete the point (1, −0.6). How far does the SVM move, and how far the best mean?
