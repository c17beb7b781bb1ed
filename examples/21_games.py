"""Why does gradient descent circle in a game, and what stops it?

One player lowers f = θφ and the other raises it. The only equilibrium is (0, 0). A method converges if all
eigenvalues of its step lie inside the unit circle, so we take those of the real optimizers. ρ is their largest size.
"""

# %% Five methods at one rate γ, for w = (θ, φ) and the field v(w) = (∂f/∂θ, −∂f/∂φ)
# Gradient descent ascent (GDA): w ← w − γ·v(w). Here v is at right angles to w, so each step leads outwards.
# Alternating GDA: the players take turns, and the second sees the move of the first.
# Extragradient: take a trial step to w′ = w − γ·v(w), then step from w with the field found there: w ← w − γ·v(w′).
# Optimistic GDA (OGDA) saves the trial step, and extrapolates from the last field: w ← w − γ·(2·v(w) − v(previous w)).
# Lookahead (lesson 20) around GDA: take k steps, then keep the share α of the way. A chord cuts inside the circle.
import numpy as np
from matplotlib.figure import Figure

import optim
import theory
from experiments.figures import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, save_figure

field, origin, rate, steps = optim.game_field(lambda theta, phi: theta * phi), (0.0, 0.0), 0.3, 60
methods = {
    "GDA": (optim.SGD(rate), RED, "^"),
    "alternating GDA": (optim.Alternating(optim.SGD(rate)), ORANGE, "s"),
    "extragradient": (optim.ExtraSGD(rate), GREEN, "D"),
    "OGDA": (optim.OGD(rate), PURPLE, "x"),
    "Lookahead-GDA": (optim.Lookahead(optim.SGD(rate), k=5, alpha=0.5), BLUE, "o"),
}

figure = Figure(figsize=(13, 4.7), layout="constrained")
plane, circle, region = figure.subplots(1, 3)
zoom = circle.inset_axes((0.17, 0.33, 0.3, 0.34), xlim=(0.87, 1.03), ylim=(0.21, 0.39), xticks=[], yticks=[])
print(f"{'':17}{'ρ a step':>9}{f'distance after {steps} steps':>26}")
for name, (optimizer, color, marker) in methods.items():
    theta, phi = np.array(optim.trajectory(optimizer, field, (1.0, 1.0), steps))[:, :: optimizer.period]
    eigenvalues = theory.spectrum(optimizer, field, origin)
    print(f"{name:17}{abs(eigenvalues[0]) ** (1 / optimizer.period):9.4f}{np.hypot(theta[-1], phi[-1]):26.4f}")
    plane.plot(theta, phi, color=color, marker=marker, markersize=3, linewidth=0.8)
    circle.plot(eigenvalues.real, eigenvalues.imag, marker, color=color, markersize=5, label=name)
    zoom.plot(eigenvalues.real, eigenvalues.imag, marker, color=color)
plane.set(xlim=(-2.5, 2.5), ylim=(-2.5, 2.5), aspect=1, xlabel="θ", ylabel="φ", title="Paths from (1, 1)")
turn = np.linspace(0, 2 * np.pi, 400)
for axes in (circle, zoom):
    axes.plot(np.cos(turn), np.sin(turn), color=GREY, linewidth=0.8, zorder=0)
circle.indicate_inset_zoom(zoom)
circle.set(aspect=1, xlabel="real part", ylabel="imaginary part", title="Eigenvalues of one step or loop")
figure.legend(loc="outside lower center", ncols=5, frameon=False)

# %% GDA diverges. For which k and α does Lookahead around it converge?
of_gda, ks, alphas = theory.spectrum(optim.SGD(rate), field, origin), range(1, 31), np.linspace(0.01, 1, 100)
radii = np.array([[abs(theory.dynamics.lookahead_eigenvalues(of_gda, k, a)).max() for k in ks] for a in alphas])
print(f"Lookahead-GDA at α = 0.5 converges for k in {[k for k, rho in zip(ks, radii[49], strict=True) if rho < 1]}")
image = region.pcolormesh(ks, alphas, radii, cmap="RdBu_r", vmin=0, vmax=2)
region.contour(ks, alphas, radii, levels=[1], colors="black", linewidths=1)
region.set(xlabel="k", ylabel="α", title="Where Lookahead-GDA is stable (blue)")
figure.colorbar(image, label="ρ of one loop", extend="max")
save_figure(figure, "figures/games.png")

# %% Things to try
# - Raise the rate to 0.6, and then to 1.1. In which order do OGDA and extragradient fail?
# - The stable region has a gap near k = 21. How far does GDA turn in that many steps?
# - Add 0.1 * theta**2 to f. Which methods converge now?
