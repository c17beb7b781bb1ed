"""How can a convolution take fewer multiplications than its definition has?

To convolve is to multiply polynomials, and a product is fixed by its values at a few points. So we evaluate the
signal and the filter there, multiply point by point, and interpolate. That is the method of Toom and Cook.
"""

# %% Two outputs of a filter with three taps: four products instead of six
import timeit
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import correlate

from experiments.figures import BLUE, ORANGE, save_figure
from experiments.sizes import size
from minigrad.conv import conv2d, plain_conv2d
from minigrad.conv.toom_cook import tile_transforms

B, G, A = tile_transforms(outputs=2, taps=3)  # at the points 0, 1, −1 and ∞
x, w = np.array([1.0, 2, 4, 8]), np.array([3.0, -1, 2])
print(f"B, for the signal:\n{B + 0}\nG, for the filter:\n{G}\nA, for the products:\n{A}")
print(f"By the definition: {correlate(x, w, 'valid')}\nAs A·(Gw ⊙ Bx):    {A @ (G @ w * (B @ x))}")

# %% Images use it along both axes. Larger tiles save more products, and lose more digits.
rng, tiles, products, errors = np.random.default_rng(0), range(1, 7), [], []
print(f"\nA 3×3 filter in float32\n{'outputs':8}{'products for each':>18}{'error':>10}")
for m in tiles:
    B, G, A = (matrix.astype(np.float32) for matrix in tile_transforms(m, 3))
    x, w = rng.standard_normal((500, m + 2, m + 2), np.float32), rng.standard_normal((3, 3), np.float32)
    fast, exact = A @ ((G @ w @ G.T) * (B @ x @ B.T)) @ A.T, correlate(x.astype(float), w[None].astype(float), "valid")
    products.append(len(B) ** 2 / m**2)
    errors.append(np.abs(fast - exact).max() / np.abs(exact).max())
    print(f"{f'{m}×{m}':8}{products[-1]:18.2f}{errors[-1]:10.1e}")

# %% B, G and A cost something too. But a layer transforms each channel once, and multiplies each pair of channels.
channels, times = size([4, 8, 16, 32, 64, 128], [4, 32]), {plain_conv2d: [], conv2d: []}
print(f"\n50 images of 14×14, on this machine\n{'channels':12}{'definition':>12}{'conv2d':>12}{'difference':>12}")
for c in channels:
    x, w = rng.standard_normal((50, c, 14, 14), np.float32), rng.standard_normal((c, c, 3, 3), np.float32)
    for function, milliseconds in times.items():
        milliseconds.append(1000 * min(timeit.repeat(partial(function, x, w), number=1, repeat=7)))
    exact = plain_conv2d(x, w)
    difference = np.abs(conv2d(x, w) - exact).max() / np.abs(exact).max()
    print(f"{f'{c} to {c}':12}{times[plain_conv2d][-1]:9.2f} ms{times[conv2d][-1]:9.2f} ms{difference:12.1e}")
print("conv2d picks its method from the shapes, and lays memory out for large matrix products, so not all of the")
print("difference in time is Toom and Cook's.")

# %% Draw the gain, its price and the result
figure = Figure(figsize=(13, 3.8), layout="constrained")
gain, price, race = figure.subplots(1, 3)
gain.bar_label(gain.bar(tiles, products, color=BLUE), fmt="%.2f")
gain.margins(y=0.1)
gain.set(xlabel="side of a tile of outputs", ylabel="products for each output", title="The gain, for a 3×3 filter")
price.semilogy(tiles, errors, "o-", color=BLUE)
price.set(xlabel="side of a tile of outputs", ylabel="largest error / largest output", title="The price, in float32")
race.loglog(channels, times[plain_conv2d], "s--", color=ORANGE, label="the definition")
race.loglog(channels, times[conv2d], "o-", color=BLUE, label="conv2d")
race.set_xticks(channels, channels)
race.set_xticks([], minor=True)
race.set(xlabel="channels, in and out", ylabel="milliseconds", title="A whole layer")
race.legend(frameon=False)
save_figure(figure, "figures/fast_convolution.png")

# %% Things to try
# - Print tile_transforms(4, 3). Find the powers of 2 in G and A: which rows magnify rounding?
# - Repeat the second cell for a 5×5 filter, with tiles up to 4. How many of the 25 products are left?
# - Put one NaN in x in the second cell. How many outputs does it spoil, and how many under the definition?
