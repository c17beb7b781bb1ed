"""Convolution as it is defined. The fast methods are tested against this one."""

from minigrad.arrays import Array
from minigrad.autograd import detach, operation
from minigrad.conv.windows import Pair, Sweep, pad, sweeps


def plain_conv2d(x: Array, weight: Array, bias: Array = None, stride: Pair = 1, padding: Pair = 0) -> Array:
    """y[n, o, i, j] = bias[o] + Σ_{c, u, v} weight[o, c, u, v] · x[n, c, stride·i + u, stride·j + v].

    x is padded with zeros first. The gradients follow from those of indexing, matmul and addition.
    (LeCun et al. 1989, "Backpropagation Applied to Handwritten Zip Code Recognition".)
    """
    down, across = sweeps(x.shape, detach(weight).shape[2:], stride, padding)
    pixels = _zero_pad(x, down, across).transpose(0, 2, 3, 1)  # channels last, for matmul to sum over
    y = 0 if bias is None else bias
    for u in range(down.kernel):
        for v in range(across.kernel):
            y = y + pixels[:, down.under(u), across.under(v)] @ weight[:, :, u, v].T
    return y.transpose(0, 3, 1, 2)  # type: ignore[union-attr]


@operation
def _zero_pad(x: Array, down: Sweep, across: Sweep) -> tuple:
    return pad(x, down, across, order=(0, 1, 2, 3)), lambda g: g[:, :, down.inside, across.inside]
