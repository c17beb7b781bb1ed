"""Module: a function with named weights."""

import inspect
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from minigrad.arrays import Array, Seed, as_array, as_floats, is_floating, map_tree
from minigrad.autograd import Tensor, detach
from minigrad.device import device_of, is_array, resolve_device, to_device, to_numpy
from minigrad.frozen import freeze, remembered, sealed
from minigrad.ops import moved


@dataclass
class Parameter:
    """Marks an array as trained: after `self.w = Parameter(array)`, `self.w` is a read-only copy of it."""

    array: Array


@dataclass
class Buffer:
    """Marks an array as saved with the model but not trained, such as a running mean."""

    array: Array


class Module:
    """Subclass this, assign layers and Parameters in `__init__`, and write `forward(self, x)`.

    A model is always in inference mode. Training mode and other weights belong to a *view* from `bind`,
    so nothing can be left switched on by mistake.
    """

    training: bool = False
    rng: np.random.Generator | None = None
    device: str = "cpu"
    _parameters: dict[str, Array]
    _buffers: dict[str, Array]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        vars(module).update(_parameters={}, _buffers={})  # so a subclass need not call super().__init__()
        return module

    def __init__(self) -> None:
        pass

    def __init_subclass__(cls) -> None:
        # What is known of our layers says nothing about a subclass with a forward of its own.
        classes = cls.__mro__
        author = next(base for base in classes if "forward" in vars(base))
        if author.__module__.partition(".")[0] != "minigrad":
            for name in ("treats_inputs_separately", "may_be_split"):
                if not any(name in vars(base) for base in classes[: classes.index(author) + 1]):
                    setattr(cls, name, vars(Module)[name])

    def forward(self, x: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x)")

    def __call__(self, x: Array, *more: Array, training: bool = False, rng: Seed = None) -> Array:
        """The output for the batch x, in x's precision and on x's device."""
        if training:
            return self.bind(training=True, rng=self.rng if rng is None else rng)(x, *more)
        x = x if isinstance(x, Tensor) else as_array(x)
        device = home if (home := device_of(detach(x))) == self.device else self.device_for(x)
        if more:
            more = tuple(moved(a, device) if is_array(detach(a)) else a for a in more)
        if home == device:
            return self.forward(x, *more)
        return map_tree(lambda output: moved(output, home), self.forward(moved(x, device), *more))

    def device_for(self, x: Array) -> str:
        """Where the work on x is done: on this module's device. One on the CPU that holds no arrays follows x."""
        return self.device if self.device != "cpu" or self._slots() else device_of(detach(x))

    @property
    def treats_inputs_separately(self) -> bool:
        """Whether each output follows from its own input alone: no batch statistics, and no random draws."""
        return False

    @property
    def may_be_split(self) -> bool:
        """Whether chunks of a batch may run side by side. Batch norm's may, because they pool their statistics."""
        return self.treats_inputs_separately

    @property
    def growth(self) -> float:
        """Roughly how many times larger than its input the activations get. It sets the size of chunks."""
        return max((child.growth for child in self.children().values()), default=1.0)

    # Parameters and buffers are read and assigned as attributes.

    def __getattr__(self, name: str) -> Any:
        if name in self._parameters:
            return self._parameters[name]
        if name in self._buffers:
            return self._buffers[name]
        if name in ("train", "eval"):
            raise AttributeError(
                f"there is no {name}(): model(x) is inference, and model(x, training=True) is training"
            )
        return super().__getattribute__(name)  # raises, with the true cause if a property failed

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter | Buffer):
            vars(self).pop(name, None)
            store = self._parameters if isinstance(value, Parameter) else self._buffers
            array = as_floats(value.array) if isinstance(value, Parameter) else as_array(value.array)
            store[name] = freeze(to_device(array, self.device))
        elif name in self._parameters:
            _require_shape(name, as_array(value), self._parameters[name])
            setattr(self, name, Parameter(as_array(value).astype(self._parameters[name].dtype, copy=False)))
        elif name in self._buffers:
            setattr(self, name, Buffer(detach(value)))
        elif isinstance(value, list | tuple) and any(isinstance(item, Parameter | Buffer) for item in value):
            raise TypeError(f"expected each Parameter as an attribute of its own, got a list of them as {name}")
        else:
            super().__setattr__(name, value)
            if any(part.device != self.device for _, part in _modules_in(name, value)):
                self.to("cuda")  # the parts of a model share one device

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name, array in self._arrays().items():  # a deep copy's arrays are writeable until frozen again
            setattr(self, name, array)

    def _arrays(self) -> dict[str, Array]:
        return self._parameters | self._buffers

    def _matching(self, name: str, x: Array) -> Array:
        """The named array in the precision of x: a layer never changes the precision of its input."""
        if (array := self._parameters.get(name)) is not None and array.dtype == x.dtype:
            return array
        if not is_floating(x):
            raise TypeError(f"{type(self).__name__} expected float32 or float64 inputs, got {x.dtype}")
        array = getattr(self, name)
        if array is None or array.dtype == x.dtype:
            return array
        if isinstance(array, Tensor):
            return array.astype(x.dtype)
        return remembered(array, x.dtype, lambda: sealed(as_floats(array.astype(x.dtype))))

    # The tree of modules

    def children(self) -> dict[str, "Module"]:
        """The modules among the attributes, also those in lists, tuples and dicts."""
        return {key: child for name, value in self._holders().items() for key, child in _modules_in(name, value)}

    def _holders(self) -> dict[str, Any]:
        """The attributes that may be or hold modules."""
        return {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, _HOLDERS)
            and name not in ("_parameters", "_buffers")
            and not (type(value) is tuple and _NUMBERS.issuperset(map(type, value)))  # such as a kernel size
        }

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, each with the prefix of its state-dict keys."""
        yield prefix, self
        for name, child in self.children().items():
            yield from child.named_modules(f"{prefix}{name}.")

    def parameters(self) -> dict[str, Array]:
        """The trained arrays by name. A layer that is used twice appears once."""
        first_use: dict[int, tuple[str, Module]] = {}
        for prefix, module in self.named_modules():
            first_use.setdefault(id(module), (prefix, module))
        return {prefix + name: w for prefix, module in first_use.values() for name, w in module._parameters.items()}

    def count_parameters(self) -> int:
        return sum(weight.size for weight in self.parameters().values())

    def bind(
        self, parameters: Mapping[str, Array] | None = None, *, training: bool | None = None, rng: Seed = None
    ) -> Self:
        """A view of this model with other parameters, or in training mode. It shares the model's buffers.

        `grad(lambda w: loss(model.bind(w, training=True)(x)))(model.parameters())` is a weight gradient.
        """
        unused, views = dict(parameters or {}), dict[int, Module]()
        generator = np.random.default_rng(rng) if training else None
        mode = {} if training is None else {"training": training, "rng": generator}

        def view(prefix: str, value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(view(f"{prefix}{i}.", item) for i, item in enumerate(value))
            if isinstance(value, dict) and any(_modules_in("", value)):
                return {key: view(f"{prefix}{key}.", item) for key, item in value.items()}
            if not isinstance(value, Module):
                return value
            if id(value) not in views:
                views[id(value)] = twin = object.__new__(type(value))
                given = {name: unused.pop(prefix + name, own) for name, own in value._parameters.items()}
                for name, array in given.items():
                    _require_shape(prefix + name, array, value._parameters[name])
                    given[name] = moved(array, value.device)
                vars(twin).update(vars(value))
                for name, item in value._holders().items():
                    vars(twin)[name] = view(f"{prefix}{name}.", item)
                frozen = {name: w if isinstance(w, Tensor) else freeze(w) for name, w in given.items()}
                vars(twin).update(mode, _parameters=frozen)
            return views[id(value)]

        bound = view("", self)
        if unused:
            raise ValueError(f"expected parameters among {list(self.parameters())}, got {list(unused)}")
        return bound

    def initialize(self, rng: Seed = None) -> Self:
        """Draw the weights of all built-in layers afresh, from one seed."""
        rng = np.random.default_rng(rng)
        for child in self.children().values():
            child.initialize(rng)
        return self

    # Saving, loading and moving

    def _slots(self) -> dict[str, tuple["Module", str]]:
        return {prefix + name: (module, name) for prefix, module in self.named_modules() for name in module._arrays()}

    def state_dict(self) -> dict[str, np.ndarray]:
        """NumPy copies of all parameters and buffers, under PyTorch's keys."""
        return {key: to_numpy(getattr(*slot)).copy() for key, slot in self._slots().items()}

    def load_state_dict(self, state: Mapping[str, Array]) -> Self:
        """Take over all arrays, in this model's precision. If any does not fit, nothing changes."""
        slots = self._slots()
        missing = [key for key in slots if key not in state and not key.endswith("num_batches_tracked")]
        unexpected = [key for key in state if key not in slots]
        arrays = {key: as_array(array) for key, array in state.items() if key in slots}
        misshapen = [
            f"{key} has shape {array.shape}, expected {wanted}"
            for key, array in arrays.items()
            if array.shape != (wanted := getattr(*slots[key]).shape)
        ]
        faults = {"missing keys": missing, "unexpected keys": unexpected, "misshapen keys": misshapen}
        if listed := [f"{fault} {keys}" for fault, keys in faults.items() if keys]:
            raise ValueError(f"the weights do not fit the model: {', '.join(listed)}")
        for key, array in arrays.items():
            if not np.isfinite(array).all():
                raise ValueError(f"expected finite weights, got NaN or infinity in {key}")
        for key, array in arrays.items():
            setattr(*slots[key], array.astype(getattr(*slots[key]).dtype, copy=False))
        return self

    def to(self, device: str) -> Self:
        """Move the model to "cpu", "cuda" or "auto", and return it."""
        device = resolve_device(device)
        for _, module in self.named_modules():
            module.device = device
        for slot in self._slots().values():
            setattr(*slot, getattr(*slot))
        return self

    def astype(self, dtype: Any) -> Self:
        """Store the weights as float32 or float64, and return the model."""
        for module, name in self._slots().values():
            if is_floating(array := getattr(module, name)):
                setattr(module, name, (Parameter if name in module._parameters else Buffer)(array.astype(dtype)))
        return self

    # Describing

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as far as attributes of the same names hold them as plain values."""
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        found = {name: vars(self)[name] for name in names if name in vars(self) and name != "rng"}
        found = {name: value for name, value in found.items() if isinstance(value, int | float | str | tuple)}
        return found | ({"bias": self.bias is not None} if "bias" in names and hasattr(self, "bias") else {})

    def __repr__(self) -> str:
        parts = [f"{name}={value!r}" for name, value in self.settings().items()]
        lines = [f"{name}: {child!r}" for name, child in self.children().items()]
        inside = "\n" + textwrap.indent("\n".join(parts + lines), "  ") + "\n" if lines else ", ".join(parts)
        count = self.count_parameters()
        return f"{type(self).__name__}({inside})" + (f"  # {count:,} parameters" if count else "")


_HOLDERS = (Module, list, tuple, dict)
_NUMBERS = {int, float}


def _modules_in(name: str, value: Any) -> Iterator[tuple[str, Module]]:
    if isinstance(value, Module):
        yield name, value
    elif type(value) in (list, tuple) or isinstance(value, dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _modules_in(f"{name}.{key}", item)


def _require_shape(key: str, array: Array, current: Array) -> None:
    if array.shape != current.shape:
        raise ValueError(f"expected {key} to have shape {current.shape}, got shape {array.shape}")
