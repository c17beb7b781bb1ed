"""Checkpoints: all that a run needs to go on, and what identifies the run."""

import dataclasses
import hashlib
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from defenses.history import Epoch, History
from minigrad.arrays import Array
from minigrad.device import is_array, to_numpy
from minigrad.files import PathLike, read_trees, write_atomically, write_trees
from minigrad.nn import Module
from optim import State


def digest(*arrays: Array) -> str:
    """A short fingerprint of the arrays' contents."""
    fingerprint = hashlib.sha256()
    for array in arrays:
        fingerprint.update(np.ascontiguousarray(to_numpy(array)).data)
    return fingerprint.hexdigest()[:16]


def _describe(setting: Any) -> str:
    """The repr, without the addresses that differ in each process, and what the repr leaves out.

    A function adds the numbers that it holds, and a dataclass the fingerprints of its arrays and models.
    """
    held = [cell.cell_contents for cell in getattr(setting, "__closure__", None) or ()]
    held += getattr(setting, "__defaults__", None) or ()
    held += getattr(getattr(setting, "__code__", None), "co_consts", ())
    details = [_describe(value) for value in held if isinstance(value, int | float) or dataclasses.is_dataclass(value)]
    for field in dataclasses.fields(setting) if dataclasses.is_dataclass(setting) else ():
        value: Any = getattr(setting, field.name, None)
        if is_array(value):
            details.append(f"{field.name} {value.shape} {digest(value)}")
        elif isinstance(value, Module):
            details.append(f"{field.name} {digest(np.array([repr(value).encode()]), *value.state_dict().values())}")
        elif field.name == "objective":
            details.append(_describe(value))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(setting) + (f" with [{', '.join(details)}]" if details else ""))


class Checkpoint:
    """The file at `path`, which belongs to the run with these settings and to no other."""

    def __init__(self, path: PathLike, model: Module, /, **settings: Any) -> None:
        self.path = Path(path).expanduser()
        self.settings = {name: _describe(value) for name, value in settings.items()}
        self.start = digest(*model.state_dict().values())

    def require_writable(self) -> None:
        """A place that cannot be written should fail now, not after an epoch."""
        probe = self.path.with_name(self.path.name + ".probe")
        write_atomically(probe, b"")
        probe.unlink()

    def save(self, state: State, working: Module, result: Module, history: History) -> None:
        buffers = {key: array for key, array in working.state_dict().items() if key not in state.weights}
        content = {
            "settings": self.settings,
            "start": self.start,
            "optimizer": state.as_tree(),
            "buffers": buffers,
            "result": result.state_dict(),
            "history": [dataclasses.asdict(epoch) for epoch in history],
        }
        write_trees(self.path, "checkpoint", content)

    def restore(self, working: Module, result: Module) -> tuple[State, History]:
        """Load both models, and return the optimizer's state and the history."""
        content = read_trees(self.path, "checkpoint")
        for name, value in self.settings.items():
            if content["settings"].get(name) != value:
                raise ValueError(
                    f"expected {self.path} to be a checkpoint of this run, but it differs in {name}: it has "
                    f"{content['settings'].get(name)}, and this run has {value}. Choose another file, or delete it."
                )
        if self.start not in (content["start"], digest(*content["result"].values())):
            message = f"the run in {self.path} started from other weights than this model's, and replaces them"
            warnings.warn(message, stacklevel=3)
        self.start = content["start"]
        working.load_state_dict(content["optimizer"]["weights"] | content["buffers"])
        result.load_state_dict(content["result"])
        return State.from_tree(content["optimizer"], working.device), History(Epoch(**e) for e in content["history"])
