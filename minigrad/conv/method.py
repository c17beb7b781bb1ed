"""What every fast way to convolve offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from minigrad.arrays import Array
from minigrad.conv.windows import Sweep

HWNC = (2, 3, 0, 1)
"""Images are indexed (N, C, H, W), but lie in memory as (H, W, N, C). This permutation goes both ways."""

# What other work costs, in multiply-adds of a large matrix product.
MOVE_COST = 12  # writing or reading a number that is not in the core's cache
RUN_COST = 500  # starting one inner loop of a copy
CALL_COST = 15_000  # starting one product of a stack

_SMALL_MATRIX = 128 * 256


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """A convolution of fixed shapes, and its two gradients.

    x and its gradient are indexed (N, C, H, W). The output y and its gradient g are contiguous (H, W, N, C).
    """

    down: Sweep
    across: Sweep
    channels: int
    filters: int

    @abstractmethod
    def cost(self, batch: int) -> float:
        """An estimate of the time for a batch, in multiply-adds."""

    @abstractmethod
    def prepare(self, weight: Array) -> Array:
        """The weight as matrices that take channels to filters. This is done once for each weight value."""

    def prepare_backward(self, weight: Array, kernel: Array) -> Array:
        """The matrices that take filters to channels. BLAS is up to twice as fast on small ones that lie in order."""
        transposed = kernel.swapaxes(-1, -2)
        return transposed.copy() if kernel.shape[-1] * kernel.shape[-2] <= _SMALL_MATRIX else transposed

    @abstractmethod
    def forward(self, x: Array, kernel: Array) -> Array: ...

    @abstractmethod
    def input_gradient(self, g: Array, kernel_backward: Array) -> Array: ...

    @abstractmethod
    def weight_gradient(self, x: Array, g: Array) -> Array: ...
