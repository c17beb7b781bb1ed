"""Our files: arrays in a safetensors container, with a JSON record that names their kind and version."""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from minigrad.arrays import Array, Tree
from minigrad.device import to_numpy

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes) -> None:
    """Write a file so that, whenever the process dies, `path` holds the old content or the new."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"expected the name of a file to write, got the folder {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_arrays(path: PathLike, kind: str, arrays: Mapping[str, Array], record: Mapping[str, Any]) -> None:
    """Save named arrays, and a record of anything that JSON can hold."""
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **record})
    contiguous = {name: np.asarray(to_numpy(array), order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, {"minigrad": header}))


def read_arrays(path: PathLike, kind: str, *, foreign: bool = False) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The arrays and the record of a file of this kind. With `foreign`, another program's has an empty record."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"expected a {kind} file at {path}, found {'a folder' if path.is_dir() else 'nothing'}")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            record = dict(json.loads((file.metadata() or {}).get("minigrad", "{}")))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, TypeError, ValueError) as error:
        raise ValueError(
            f"expected {path} to be a whole safetensors file, but it is cut off or of another format ({error}). "
            "Pickled files such as PyTorch's .pt are never opened, because they can run code."
        ) from error
    if foreign and not record:
        return arrays, record
    if record.get("kind") != kind:
        came = f"a {record['kind']} file" if "kind" in record else "a safetensors file from another program"
        raise ValueError(f"expected {path} to be a {kind} file, got {came}")
    if record.get("format_version") != FORMAT_VERSION:
        raise ValueError(
            f"expected format version {FORMAT_VERSION} in {path}, got {record.get('format_version')!r}; "
            "a newer minigrad may open it"
        )
    return arrays, record


def write_trees(path: PathLike, kind: str, tree: Tree) -> None:
    """Save nested dicts and tuples whose leaves are arrays, or anything that JSON can hold."""
    arrays: dict[str, Array] = {}

    def describe(node: Tree) -> dict[str, Any]:
        if isinstance(node, dict):
            return {"dict": [[key, describe(value)] for key, value in node.items()]}
        if isinstance(node, tuple):
            return {"tuple": list(map(describe, node))}
        if not hasattr(node, "dtype"):
            return {"value": node}
        arrays[name := str(len(arrays))] = node
        return {"array": name}

    write_arrays(path, kind, arrays, {"tree": describe(tree)})


def read_trees(path: PathLike, kind: str) -> Tree:
    """What `write_trees` saved."""
    arrays, record = read_arrays(path, kind)

    def build(node: dict[str, Any]) -> Tree:
        if "dict" in node:
            return {key: build(value) for key, value in node["dict"]}
        if "tuple" in node:
            return tuple(map(build, node["tuple"]))
        return arrays[node["array"]] if "array" in node else node["value"]

    try:
        return build(record["tree"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"expected a whole {kind} in {path}, but its record is damaged ({error!r})") from error
