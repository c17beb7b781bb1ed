"""The interface of all optimizers.

state = optimizer.init(weights)
state = optimizer.step(state, gradient)   # gradient(weights) gives the gradient at any point
optimizer.solution(state)
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from minigrad.arrays import Array, Tree, as_floats, map_tree
from minigrad.checks import number_in, whole_number
from optim.blockwise import blockwise
from optim.schedules import Rate
from optim.state import Layout, Memory, State


@dataclass(frozen=True)
class Step:
    """What an update may ask: the gradient at any vector, and the number of steps before this one."""

    gradient: Callable[[Array], Array]
    number: int
    layout: Layout


class Optimizer(ABC):
    """An optimizer holds settings only. All that changes during a run is in its State."""

    lr: Rate

    @abstractmethod
    def start(self, w: Array, layout: Layout) -> Memory:
        """The memory before the first step."""

    @abstractmethod
    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        """The weights and the memory after one step."""

    def answer(self, w: Array, memory: Memory) -> Array:
        """The vector that the method offers as its result."""
        return w

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def period(self) -> int:
        """The number of steps after which the method does the same again."""
        return 1

    @property
    def steps_to_move(self) -> int:
        """The number of steps before the solution first moves."""
        return 1

    @property
    def averages(self) -> bool:
        """Whether the solution is an average, and so not a point that the steps went through."""
        return type(self).answer is not Optimizer.answer

    def rate(self, step: int = 0) -> float:
        """The learning rate after this many steps."""
        return number_in("the learning rate", self.lr(step) if callable(self.lr) else self.lr)

    def init(self, weights: Tree) -> State:
        """The state at the start. `weights` is an array, or a dict or tuple of arrays."""
        weights = map_tree(as_floats, weights)
        layout = Layout(weights)
        vector = layout.join(weights).copy()
        return State(vector, self.start(vector, layout), 0, layout, self.name)

    def step(self, state: State, gradient: Callable[[Tree], Tree]) -> State:
        """One step. `gradient` maps weights to their gradient, and may be called more than once."""
        if not callable(gradient):
            raise TypeError(f"expected a function from weights to their gradient, got {type(gradient).__name__}")
        layout = self._own(state).layout
        step = Step(lambda vector: layout.join(gradient(layout.split(vector))), state.steps, layout)
        vector, memory = self.update(state.vector, state.memory, step)
        return replace(state, vector=vector.astype(layout.dtype, copy=False), memory=memory, steps=state.steps + 1)

    def solution(self, state: State) -> Tree:
        """The weights to evaluate and to save. For Lookahead, these are the slow weights."""
        return state.layout.split(self.answer(state.vector, self._own(state).memory))

    def require_steps(self, steps: int) -> None:
        """Refuse a run so short that the solution would still be the starting point."""
        if whole_number("steps", steps, at_least=0) < (needed := self.steps_to_move):
            raise ValueError(f"expected at least {needed} steps for {self.name} to move its solution, got {steps}")

    def _own(self, state: State) -> State:
        came = state.method if isinstance(state, State) else type(state).__name__
        if came != self.name:
            raise ValueError(f"expected a state from {self.name}'s init or step, got one of {came}")
        return state


class Rule(Optimizer):
    """A method of the form w ← w − rate · direction. To add one, write `direction`."""

    def initial_memory(self, w: Array) -> Memory:
        return {}

    @abstractmethod
    def direction(self, w: Array, g: Array, memory: Memory) -> tuple[Array, Memory]:
        """Which way is up, given the gradient g at w; and the new memory. Leave the arguments as they are."""

    def start(self, w: Array, layout: Layout) -> Memory:
        return self.initial_memory(w)

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        return self.update_from(w, w, memory, step)

    def update_from(self, w: Array, probe: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        """Step from w, with the direction found at `probe`."""
        arguments = w, probe, step.gradient(probe), memory, self.rate(step.number)
        is_ours = type(self).__module__.startswith("optim.")  # and so elementwise; a user's rule may take a norm
        return blockwise(self._descend, *arguments) if is_ours else self._descend(*arguments)

    def _descend(self, w: Array, probe: Array, g: Array, memory: Memory, rate: float) -> tuple[Array, Memory]:
        result = self.direction(probe, g, memory)
        if not isinstance(result, tuple) or len(result) != 2:  # an array of two weights would unpack as well
            raise TypeError(
                f"expected {self.name}.direction to return (direction, memory), got {type(result).__name__}"
            )
        direction, memory = result
        return w - rate * direction, memory


class Wrapper(Optimizer):
    """A method built around another. The two share one learning rate."""

    inner: Optimizer

    def __post_init__(self) -> None:
        if not isinstance(self.inner, Optimizer):
            raise TypeError(f"expected an optimizer to wrap, such as optim.SGD(0.1), got {self.inner!r}")

    @property
    def lr(self) -> Rate:
        return self.inner.lr

    @lr.setter
    def lr(self, rate: Rate) -> None:
        self.inner.lr = rate

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.inner.name})"
