"""How does a program find the gradient of whatever it has just computed?

Each operation notes where its inputs came from, and how its result changes with each. That makes a graph, and the
chain rule is one walk back through it. We take that walk by hand, add an operation, and check its gradient.
"""

# %% Forward: one neuron and its loss. Operations on Tensors record themselves.
import numpy as np
from matplotlib.figure import Figure

import minigrad
from experiments.figures import BLUE, ORANGE, draw_graph, save_figure
from minigrad.autograd import Node, Tensor


def neuron(w, x):
    z = w * x
    a = np.tanh(z)
    square = a**2
    return {"w": w, "x": x, "z = w·x": z, "a = tanh z": a, "s = a²": square, "L = s + z": square + z}


tensors = neuron(Tensor(np.array(0.5), Node()), Tensor(np.array(1.5), Node()))

# %% Backward: the newest value first, each hands its gradient to those it came from. z is used twice, so it gets a sum.
gradients = {tensor.node: 0.0 for tensor in tensors.values()} | {tensors["L = s + z"].node: 1.0}
for tensor in reversed(tensors.values()):
    for parent, pullback in tensor.node.parents:
        gradients[parent] += pullback(np.array(gradients[tensor.node]))

a = np.tanh(0.5 * 1.5)
print(f"∂L/∂w by our walk:       {gradients[tensors['w'].node]:.10f}")
print(f"∂L/∂w by minigrad.grad:  {minigrad.grad(lambda w: neuron(w, 1.5)['L = s + z'])(0.5):.10f}")
print(f"∂L/∂w by pen and paper:  {(2 * a * (1 - a**2) + 1) * 1.5:.10f}")


# %% A new operation is its value, and the function that turns ∂L/∂value into ∂L/∂x
@minigrad.operation
def softplus(x):
    return np.logaddexp(0, x), lambda g: g / (1 + np.exp(-x))


@minigrad.operation
def sloppy_softplus(x):
    return np.logaddexp(0, x), lambda g: g * (x > 0)  # ReLU's slope: close enough to train with, so easy to miss


points = np.linspace(-3, 3, 8)
print(f"\nsoftplus agrees with finite differences to {minigrad.check_grad(softplus, points):.1e}")
try:
    minigrad.check_grad(sloppy_softplus, points)
except AssertionError as error:
    print(f"sloppy_softplus is caught: {error}")

# %% Why not use finite differences throughout? They take two runs for each input, and no step h is exact.
figure = Figure(figsize=(15, 4), layout="constrained")
graph, errors = figure.subplots(1, 2, width_ratios=(3, 1))
steps, slope = np.logspace(-12, 0, 49)[:, None], minigrad.grad(lambda x: softplus(x).sum())(points)
for dtype, colour, line in ((np.float32, ORANGE, "--"), (np.float64, BLUE, "-")):
    x, h = points.astype(dtype), steps.astype(dtype)
    error = np.abs((softplus(x + h) - softplus(x - h)) / (2 * h) - slope).max(1)
    print(f"{dtype.__name__}: finite differences err by {error.min():.1e} at best, with h = {h[error.argmin(), 0]:.0e}")
    errors.loglog(steps, error, line, color=colour, label=dtype.__name__)
errors.set(xlabel="step h", ylabel="error of the finite difference", title="Small steps round, large ones bend")
errors.legend(frameon=False)

draw_graph(graph, {f"{name}\nvalue {t:.3f}\ngradient {gradients[t.node]:.3f}": t for name, t in tensors.items()})
graph.set_title("Values flow to the right. Gradients flow back, times the factor on each arrow.")
save_figure(figure, "figures/autograd_from_nothing.png")

# %% Things to try
# - Replace += by = in the walk, or drop `reversed`. Which gradients go wrong? Then read `backward` in autograd.py.
# - Add hypot(a, b) = √(a² + b²). It has two inputs, so it returns two pullbacks. Check it.
# - Check minigrad.relu at points that include 0. Is the gradient wrong, or the check?
