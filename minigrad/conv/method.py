"""What every fast way to convolve offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from minigrad.arrays import Array
from minigrad.conv.windows import Sweep

HWNC = (2, 3, 0, 1)
"""Images are indexed (N, C, H, W), but lie in memory as (H, W, N, C). This permutation goes both ways."""

# What other work costs, in multiply-adds of a large matrix product. Fitted to timings of 130 layers.
MOVE_COST = 12  # writing or reading a number that is not in the core's cache
WEIGHT_COST = 20  # reading a weight, which in a whole network comes from main memory
RUN_COST = 50  # starting one inner loop of a copy
CALL_COST = 2_500  # starting one product of a stack
STEP_COST = 120_000  # a call of NumPy from Python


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

    @abstractmethod
    def prepare_backward(self, weight: Array) -> Array:
        """Likewise, the matrices that take filters to channels."""

    @abstractmethod
    def forward(self, x: Array, kernel: Array) -> Array: ...

    @abstractmethod
    def input_gradient(self, g: Array, kernel_backward: Array) -> Array: ...

    @abstractmethod
    def weight_gradient(self, x: Array, g: Array) -> Array: ...
