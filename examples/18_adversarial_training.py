"""Why should training against one attack help against others, and when does it fail?

Adversarial training minimises the largest loss near each input, and PGD finds only local maxima of that loss. We
look at how much those maxima differ, and then at how large a network has to be to learn from them.
"""

# %% Start PGD from many random points around one digit (the thesis's Figure 3.3)
import warnings

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist

import attacks
import defenses
import minigrad
import optim
from experiments.figures import BLUE, GREY, ORANGE, save_figure
from experiments.sizes import size
from minigrad import models, nn

train, test = minigrad.data.mnist()
EPS, RESTARTS, DIGITS = 0.3, size(250, 10), size(4, 2)


def loss_at(model, x, y):
    return nn.cross_entropy(model(x).astype(float), y, reduction="none")  # float32 would round a small loss to 0


figure = Figure(figsize=(11, 6.4), layout="constrained")
top, bottom = figure.subfigures(2)
print(f"Loss at the end of {RESTARTS} runs of PGD-100, and the mean ℓ2 distance between the ends")
print(f"{'':18}{'least':>10}{'median':>10}{'largest':>10}{'distance':>10}{'of random points':>18}")
for i, axes in enumerate(top.subplots(1, DIGITS, sharex=True, sharey=True)):
    x, y = test.x[[i] * RESTARTS], test.y[[i] * RESTARTS]
    at_random = (x + np.random.default_rng(0).uniform(-EPS, EPS, x.shape)).clip(0, 1)
    for name, colour, hatch in (("ordinary", BLUE, ""), ("robust", ORANGE, "////")):
        model = models.pretrained(f"mnist-{name}")
        ends = attacks.pgd(model, x, y, EPS, steps=100, step_size=0.01, keep_best=False, rng=0)
        losses = loss_at(model, ends, y)
        apart, by_chance = (pdist(points.reshape(RESTARTS, -1)).mean() for points in (ends, at_random))
        spread = "".join(f"{loss:10.3g}" for loss in np.quantile(losses, [0, 0.5, 1]))
        print(f"digit {y[0]}, {name:9}{spread}{apart:10.2f}{by_chance:18.2f}")
        axes.hist(losses, np.logspace(-6, 2, 81), color=colour, hatch=hatch, label=name)
    axes.set(xscale="log", xlabel="cross-entropy", title=f"a digit {y[0]}")
top.axes[0].set(ylabel="runs")
top.axes[0].legend()
top.suptitle(f"The loss at the local maxima that {RESTARTS} random starts reach")
print(
    "The ends lie about as far apart as random points, yet their losses differ far less than the two networks do.\n"
    "Madry et al. saw no outlier in 100,000 runs. Ours are far fewer, and no number of runs proves there is none.\n"
)

# %% Train networks of growing width, with the full ε from the start or with ε ramping up (section 3.3.1)
WIDTHS, EPOCHS = size((1, 2, 4, 8, 16), (1, 8)), size(3, 1)
x, y = (array[: size(500, 100)] for array in test)
accuracy_axes, loss_axes = bottom.subplots(1, 2)
warnings.simplefilter("ignore", defenses.CollapseWarning)  # the table says it
print(f"{'':18}{'width':>6}{'weights':>9}{'clean':>8}{'PGD-40':>8}{'its loss':>10}")
for name, ramp, widths, colour, marker in (
    ("ε ramps up", 0.5, WIDTHS, ORANGE, "s"),
    ("full ε at once", 0, WIDTHS[::2], BLUE, "o"),
):
    rows = []
    for width in widths:
        model = models.small_cnn(width=width, rng=0)
        optimizer = optim.Adam(optim.one_cycle(8e-3, defenses.count_steps(len(train.x), EPOCHS)))
        objective = defenses.Adversarial(EPS, steps=4, ramp=ramp)
        history = defenses.train(model, train.x, train.y, optimizer, objective, epochs=EPOCHS, progress=False)
        attacked = attacks.pgd(model, x, y, EPS, steps=40, step_size=0.01, rng=0)
        clean, robust = (minigrad.accuracy(model, inputs, y) for inputs in (x, attacked))
        rows.append((100 * robust, loss := loss_at(model, attacked, y).mean()))
        weights = sum(w.size for w in model.parameters().values())
        verdict = f"  always answers {history[-1].collapsed_onto}" if history.collapsed else ""
        print(f"{name:18}{width:6}{weights:9,}{clean:8.1%}{robust:8.1%}{loss:10.2f}{verdict}")
    for axes, values in zip((accuracy_axes, loss_axes), np.transpose(rows), strict=True):
        axes.plot(widths, values, color=colour, marker=marker, label=name)
print(
    "The same even guess for all inputs cannot be attacked, and costs only log 10 = 2.30. The thesis puts collapse\n"
    "down to capacity alone; here the schedule of ε matters as well. These runs are short, and have one seed each."
)

# %% Label the plots
loss_axes.axhline(np.log(10), color=GREY, linestyle=":", label="a constant answer")
for axes, label in ((accuracy_axes, "accuracy under PGD-40 (%)"), (loss_axes, "loss under PGD-40")):
    axes.set_xscale("log", base=2)
    axes.set_xticks(WIDTHS, WIDTHS)
    axes.set(xlabel="channels of the first layer", ylabel=label)
    axes.legend()
bottom.suptitle(f"Adversarial training at ε = {EPS} needs capacity")
save_figure(figure, "figures/adversarial_training.png")

# %% Things to try
# - Train with EPS = 0.1. Does the narrowest network still collapse?
# - Give the objective clean_share=0.5, or replace it by defenses.Trades(EPS, steps=4). What does clean accuracy gain?
# - Train with defenses.fast_fgsm(EPS) for 12 epochs, and compare the accuracy under FGSM with that under PGD-40.
