"""How much harm can a few wrong data points do?

Robustness is older than neural networks. A squared loss lets one outlier pull as hard as it likes. The absolute
loss and Huber's limit each point's pull, which bounds the damage as long as the outliers are a minority.
Against wrong labels that is not enough: any convex loss can be defeated.
"""

# %% A line of slope 1, on which 6 of 40 values were recorded wrongly
import numpy as np
from matplotlib.figure import Figure

from experiments.figures import BLUE, GREEN, GREY, ORANGE, save_figure
from theory import label_noise, margins
from theory import robust_statistics as robust

rng = np.random.default_rng(0)
x = np.linspace(0, 10, 40)
X, y = np.c_[x, np.ones_like(x)], x + 0.5 * rng.standard_normal(len(x))
y[-12::2] -= 14

figure = Figure(figsize=(10, 7.4), layout="constrained")
(losses, fits), (bias, bounded) = figure.subplots(2, 2)
t = np.linspace(-3, 3, 200)
for name, loss, w, color, line in [
    ("least squares", t**2 / 2, robust.least_squares(X, y), ORANGE, "--"),
    ("least absolute", abs(t), robust.least_absolute_deviations(X, y), BLUE, "-"),
    ("Huber", robust.huber(t, eta=1), robust.huber_regression(X, y, eta=1), GREEN, "-."),
]:
    print(f"{name}: slope {w[0]:.3f}")
    losses.plot(t, loss, line, color=color, label=name)
    fits.plot(x, X @ w, line, color=color, label=name)
fits.plot(x, y, ".", color=GREY)
losses.set(xlabel="residual", ylabel="loss", title="Three losses")
fits.set(xlabel="x", ylabel="y", title="Their fits to data with outliers")

# %% Replace a share ε of N(0, 1) samples by the value 10
shares = np.linspace(0, 0.45, 10)
samples = np.where(rng.random((len(shares), 50_000)) < shares[:, None], 10, rng.standard_normal(50_000))
means, medians, bounds = samples.mean(1), np.median(samples, axis=1), [robust.median_bias_bound(s) for s in shares]
print(f"At ε = {shares[2]:.1f}: mean {means[2]:.3f}, median {medians[2]:.3f}, bound on the median {bounds[2]:.3f}")
bias.plot(shares, means, "s--", color=ORANGE, label="mean")
bias.plot(shares, medians, "o", color=BLUE, label="median")
bias.plot(shares, bounds, color=BLUE, label="Φ⁻¹(1/(2 − 2ε))")
bias.set(xlabel="share ε of outliers", ylabel="bias", title="The median's bias has a bound")

# %% Long and Servedio's four points can be separated, until a tenth of the labels are flipped
signed = label_noise.long_servedio_counterexample(flip_rate=0.1)
fitted = label_noise.noisy_risk_minimiser(signed, flip_rate=0.1)
for name, w in {"the best line": margins.hard_margin_svm(signed), "logistic regression under noise": fitted}.items():
    print(f"{name}: {np.mean(signed @ w > 0):.1%} of the true labels right")

# %% A variational loss may drop an example at a price ψ, so that none costs more than ψ(0)
ell = np.linspace(0, 4, 81)
bounded.plot(ell, ell, "--", color=ORANGE, label="ℓ itself")
for name, penalty, color, line in [
    ("ψ = 1 − η", lambda eta: 1 - eta, BLUE, "-"),
    ("ψ = (√η − 1)²", lambda eta: (eta**0.5 - 1) ** 2, GREEN, "-."),
]:
    bounded.plot(ell, [label_noise.variational_loss(each, penalty)[0] for each in ell], line, color=color, label=name)
bounded.set(ylim=(0, 2), xlabel="an example's loss ℓ", ylabel="min over η of ηℓ + ψ(η)", title="Bounded losses")
for axes in figure.axes:
    axes.legend(frameon=False)
save_figure(figure, "figures/robust_statistics.png")

# %% Things to try
# - Move the outliers from 10 to 1000. Which curve changes?
# - After building X, set X[0, 0] = 500. Does any of the three fits survive an outlier in x?
# - Give Huber's loss eta=0.01, and then eta=100. Which fits does it turn into?
