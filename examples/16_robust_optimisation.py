"""What does it cost to be safe against data that are slightly wrong?

The optimum of a linear program sits on its constraints, so the smallest error in them breaks it. A robust
program keeps a distance. Adversarial training is the same idea, with a loss in place of the constraints.
"""

# %% Maximise x₁ + x₂ under two constraints, whose entries are known to within about 0.1
import numpy as np
from matplotlib.figure import Figure

from experiments.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, save_figure
from theory import margins, robust_lp, wasserstein

c, A, b, sigma = np.ones(2), np.array([[1.0, 0.4], [0.3, 1.0]]), np.ones(2), 0.1
S = sigma**2 * np.eye(2)
solutions = {
    "nominal": (robust_lp.nominal_lp(c, A, b), RED, "o"),
    "ℓ2 ball of 0.1": (robust_lp.robust_lp(c, A, b, radius=sigma, p=2), ORANGE, "s"),
    "5%, Gaussian": (robust_lp.chance_constrained_lp(c, A, b, S, risk=0.05), BLUE, "D"),
    "5%, any law": (robust_lp.chance_constrained_lp(c, A, b, S, risk=0.05, law="any"), GREEN, "^"),
}

# %% Draw the true constraints 100,000 times
figure = Figure(figsize=(13, 4.2), layout="constrained")
plane, price, transport = figure.subplots(1, 3)
draws = np.random.default_rng(0).normal(A, sigma, (100_000, 2, 2))
for row in draws[:40].reshape(-1, 2):
    plane.axline((1 / row[0], 0), (0, 1 / row[1]), color=GREY, linewidth=0.4, alpha=0.5)
print(f"{'':16}{'value':>7}{'a row fails':>13}")
for name, (solution, color, marker) in solutions.items():
    print(f"{name:16}{solution.value:7.3f}{np.mean(draws @ solution.x > b):13.1%}")
    plane.plot(*solution.x, marker, color=color, label=name)
plane.set(xlim=(0, 1.2), ylim=(0, 1.2), xlabel="x₁", ylabel="x₂", title="Optima, and 40 draws of the constraints")
plane.legend(loc="lower left")

risks = np.geomspace(0.001, 0.5, 25)
for name, law, color, line in [("Gaussian", "gaussian", BLUE, "-"), ("any law", "any", GREEN, "--")]:
    values = [robust_lp.chance_constrained_lp(c, A, b, S, risk, law).value for risk in risks]
    price.semilogx(risks, values, line, color=color, label=name)
price.set(xlabel="allowed chance that a row fails", ylabel="best x₁ + x₂", title="The price of safety")
price.legend(frameon=False)

# %% Now let the whole distribution be wrong: the worst logistic risk within a Wasserstein distance
samples, domain, radii = [0.5, 1.0, 2.0], np.linspace(-30, 5, 701), np.linspace(0.02, 1, 15)
bounds = [wasserstein.lipschitz_risk_bound(margins.logistic_loss, samples, radius, lipschitz=1) for radius in radii]
transport.plot(radii, bounds, color="black", linewidth=1, label="risk + ε·Lipschitz constant")
for p, color, marker in [(1, PURPLE, "o"), (2, BLUE, "s")]:
    worst = [wasserstein.worst_case_risk(margins.logistic_loss, samples, domain, radius, p) for radius in radii]
    print(f"Worst risk within W{p} ≤ {radii[-1]:g}: {worst[-1]:.3f}, under the bound {bounds[-1]:.3f}")
    transport.plot(radii, worst, marker, color=color, markersize=4, label=f"worst case, p = {p}")
transport.set(xlabel="radius ε", ylabel="risk", title="Robustness as a Lipschitz penalty")
transport.legend(frameon=False)
save_figure(figure, "figures/robust_optimisation.png")

# %% Things to try
# - Find the radius at which the ℓ2 ball gives the same optimum as "5%, Gaussian". Compare with `safety_factor`.
# - Draw the rows from a heavy-tailed law of the same variance, and allow a risk of 0.001. Which promise still holds?
# - Let the domain end at −3. Why does the worst case for p = 1 fall away from the bound?
