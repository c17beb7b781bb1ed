"""What every fast convolution has in common: it is one matrix product between linear rearrangements."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from minigrad.arrays import Array
from minigrad.conv.windows import Sweep

HWNC = (2, 3, 0, 1)
"""Images are indexed (N, C, H, W), but lie in memory as (H, W, N, C). This permutation goes both ways."""

# What other work costs, in multiply-adds of a large matrix product.
MOVE_COST = 12  # writing or reading a number that is not in the core's cache
RUN_COST = 500  # starting one inner loop of a copy


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """y = decode(encode(x) @ encode_kernel(w)), with y in (H, W, N, C).

    All three maps are linear, so their pullbacks are their transposes, named `..._transposed`.
    """

    down: Sweep
    across: Sweep
    channels: int
    filters: int

    @abstractmethod
    def cost(self, batch: int) -> float:
        """An estimate of the time for a batch, in multiply-adds."""

    @abstractmethod
    def encode(self, x: Array) -> Array: ...

    @abstractmethod
    def encode_transposed(self, g: Array) -> Array: ...

    def encode_kernel(self, weight: Array) -> Array:
        return weight.transpose(2, 3, 1, 0).copy().reshape(-1, self.filters)

    def encode_kernel_transposed(self, g: Array) -> Array:
        return g.reshape(self.down.kernel, self.across.kernel, self.channels, self.filters).transpose(3, 2, 0, 1)

    def decode(self, product: Array) -> Array:
        return product.reshape(self.down.outputs, self.across.outputs, -1, self.filters)

    @abstractmethod
    def decode_transposed(self, g: Array) -> Array: ...

    def input_gradient(self, g: Array, kernel_transposed: Array) -> Array:
        """∂L/∂x from g = ∂L/∂product."""
        return self.encode_transposed(g @ kernel_transposed)
