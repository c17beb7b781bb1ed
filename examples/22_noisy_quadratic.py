"""Lookahead ends with less noise than SGD. Is it still ahead once SGD slows down to match?

On a quadratic with noisy gradients, both methods can be solved exactly. We check the formulas against simulated
runs, and then race the two at rates that end at the same risk, as in the thesis's Figure 5.2.
Last, we see what can still be promised for a loss that is not convex.
"""

# %% The variance of 20,000 runs, beside its formula
import numpy as np
from matplotlib.figure import Figure

import optim
from experiments.figures import BLUE, GREEN, GREY, ORANGE, RED, save_figure
from theory import NoisyQuadratic, SmoothProblem, nonconvex

figure = Figure(figsize=(11, 4.2), layout="constrained")
noise, race = figure.subplots(1, 2)
model, rate, k, times = NoisyQuadratic(curvature=1, noise=1, start=1), 0.1, 5, range(0, 61, 5)

for name, optimizer, settings, color, marker in [
    ("SGD", optim.SGD(rate), (rate,), ORANGE, "s"),
    ("Lookahead", optim.Lookahead(optim.SGD(rate), k, alpha=0.5), (rate, k, 0.5), BLUE, "o"),
]:
    simulated = [model.simulate(optimizer, t, chains=20_000, rng=t).var() for t in times]
    (limit,) = model.stationary_variance(*settings)
    print(f"{name}: variance {simulated[-1]:.4f} after {times[-1]} steps, and {limit:.4f} in the limit")
    noise.plot(times, [model.moments(t, *settings).variance for t in times], color=color, label=f"{name}, formula")
    noise.plot(times, simulated, marker, color=color, label=f"{name}, simulated")
noise.set(xlabel="gradients", ylabel="variance of the weight", title="At one rate, Lookahead is the quieter")
noise.legend(frameon=False)

# %% The race: 100 curvatures, 1000 gradients each, and one limit risk
curvature = 1 / np.arange(1, 101)
spread = NoisyQuadratic(curvature, noise=1 / curvature)
for name, problem, steps in [("100 curvatures", spread, 1000), ("one curvature", model, 30)]:
    result = problem.equal_risk_race(steps, rate, k, alpha=0.5)
    print(f"{name}: risk above the limit {result.lookahead_excess:.4f} for Lookahead, {result.sgd_excess:.4f} for SGD")

for alpha, color, line in [(0.2, GREEN, ":"), (0.5, BLUE, "-"), (0.8, RED, "--")]:
    results = [spread.equal_risk_race(1000, gamma, k, alpha) for gamma in np.geomspace(0.01, 0.5, 40)]
    ratios = [result.lookahead_excess / result.sgd_excess for result in results]
    race.plot([result.limit for result in results], ratios, line, color=color, label=f"α = {alpha}")
race.axhline(1, color=GREY, linewidth=0.8)
race.set(
    xlabel="limit risk, the same for both",
    ylabel="Lookahead's excess risk / SGD's",
    title="Below 1, Lookahead is ahead",
)
race.legend(frameon=False)
save_figure(figure, "figures/noisy_quadratic.png")

# %% On 1 − cos θ there is only a bound, on the mean squared gradient at ψ = αθ + (1 − α)φ (the thesis's §5.2.2)
wavy, rng = SmoothProblem(smoothness=1, variance=1, gap=1 - np.cos(2)), np.random.default_rng(0)
for steps in (100, 1000, 10_000):
    tuned = wavy.trade_off(k, alpha=0.5).tuned_step(steps)
    optimizer = optim.Lookahead(optim.SGD(tuned), k, alpha=0.5)
    states = optim.iterate(optimizer, lambda w: rng.normal(np.sin(w), 1), np.full(200, 2.0), steps - 1)
    measured = np.mean([np.sin(nonconvex.blended_weights(optimizer, state)) ** 2 for state in states])
    bound = wavy.fixed_rate_bound(steps, tuned, k, alpha=0.5)
    print(f"Not convex, {steps} steps: mean squared gradient {measured:.4f}, under the bound {bound:.4f}")

# %% Things to try
# - Make all 100 curvatures equal. Where did Lookahead's lead come from?
# - Give Lookahead 1000 outer steps, so 5000 gradients, in `spread.moments`. How large does that unfair lead look?
# - Ask for rate=2.5, and read the error.
