"""Our files: arrays in a safetensors container, with a JSON record that names their kind and version."""

import json
import os
import shlex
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

# The user's PyTorch reads the pickle, and `weights_only` keeps it from running code. A checkpoint nests its weights.
_CONVERT = (
    "import sys, torch, safetensors.torch as st; s = torch.load(sys.argv[1], 'cpu', weights_only=True); "
    "s = next((s[k] for k in ('state_dict', 'model_state_dict', 'model', 'net') if k in s), s); "
    "st.save_file({k: v.contiguous().clone() for k, v in s.items()}, sys.argv[2])"
)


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
    header = json.dumps({**record, "kind": kind, "format_version": FORMAT_VERSION})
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
            names = file.keys()
            halved = {name for name in names if file.get_slice(name).get_dtype() in ("F16", "BF16")}
            arrays = {name: file.get_tensor(name) for name in names if name not in halved}
        arrays |= _widened(path, halved) if halved else {}
    except (safetensors.SafetensorError, AttributeError, TypeError, ValueError) as error:
        _refuse_pickle(path)
        raise ValueError(
            f"expected {path} to be a whole safetensors file, but it is cut off or of another format ({error})"
        ) from error
    if foreign and not record:
        return _without_wrappers(arrays), record
    if record.get("kind") != kind:
        came = f"a {record['kind']} file" if "kind" in record else "a safetensors file from another program"
        raise ValueError(f"expected {path} to be a {kind} file, got {came}")
    if record.get("format_version") != FORMAT_VERSION:
        raise ValueError(
            f"expected format version {FORMAT_VERSION} in {path}, got {record.get('format_version')!r}; "
            "a newer minigrad may open it"
        )
    return arrays, record


def _widened(path: Path, names: set[str]) -> dict[str, np.ndarray]:
    """16-bit arrays as float32. NumPy has no bfloat16, which is the upper half of a float32."""

    def widen(data: bytes, dtype: str) -> np.ndarray:
        if dtype == "F16":
            return np.frombuffer(data, "<f2").astype(np.float32)
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)

    entries = dict(safetensors.deserialize(path.read_bytes()))
    return {
        name: widen(entries[name]["data"], entries[name]["dtype"]).reshape(entries[name]["shape"]) for name in names
    }


def _without_wrappers(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays without the prefixes that PyTorch's DataParallel and torch.compile put before every key."""
    for prefix in ("module.", "_orig_mod."):
        if arrays and all(name.startswith(prefix) for name in arrays):
            return _without_wrappers({name.removeprefix(prefix): array for name, array in arrays.items()})
    return arrays


def _refuse_pickle(path: Path) -> None:
    """torch.save writes a zip archive around data.pkl, and before version 1.6 wrote a bare pickle."""
    with path.open("rb") as file:
        start = file.read(512)
    is_bare = start[:1] == b"\x80" and start[1:2] in (b"\2", b"\3", b"\4", b"\5") and start[8:10] != b'{"'
    if is_bare or (start.startswith(b"PK") and b".pkl" in start):
        target = path.with_name(path.stem + (".converted" if path.suffix == ".safetensors" else "") + ".safetensors")
        raise ValueError(
            f"expected {path} to be a safetensors file, got a pickle, which is never opened because it can run code. "
            f'Convert it where PyTorch is installed:\npython -c "{_CONVERT}" {shlex.join([str(path), str(target)])}'
        )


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
