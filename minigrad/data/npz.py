"""NumPy's .npz: a zip archive of arrays, each with a header. Pickled arrays are never opened."""

import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from minigrad.data.dataset import Split
from minigrad.data.parts import images_if_pixels, pixel_scale, read_promised, scaled

PAIRS = (("x", "y"), ("images", "labels"), ("data", "target"), ("data", "labels"), ("features", "labels"))
_DAMAGE = (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read(path: Path) -> list[Split]:
    """The inputs and labels in a file, under names such as x_train, train_images or plain x."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
            train = _names(members, "train") or _names(members, "")
            if not train:
                raise ValueError(
                    f"expected arrays named x and y, images and labels, or x_train, y_train, x_test and y_test in "
                    f"{path}, got {', '.join(list(members)[:10]) or 'none'}"
                )
            test = _names(members, "test") or _names(members, "val") or _names(members, "valid")
            if not test and (unpaired := sorted(name for name in members if "test" in name)):
                raise ValueError(
                    f"expected test arrays named like x_test and y_test in {path}, got {', '.join(unpaired)}"
                )
            arrays = [[_array(archive, name, f"{name} in {path}") for name in pair] for pair in (train, test) if pair]
    except _DAMAGE as error:
        raise ValueError(f"expected {path} to be a whole .npz file, but it is cut off or damaged ({error})") from error
    parts = [_split(x, y, path) for x, y in arrays]
    if parts[0].x.ndim == 2:
        return [Split(_finite(x, path), y) for x, y in images_if_pixels(parts)]
    white = pixel_scale(parts)
    if not white:
        low, high = min(x.min() for x, _ in parts), max(x.max() for x, _ in parts)
        raise ValueError(
            f"expected pixels in [0, 1] or whole numbers up to 255 in {path}, got values from {low:g} to {high:g}; "
            "rescale them to [0, 1], and normalize inside the model with nn.Normalize"
        )
    return [Split(scaled(x, white), y) for x, y in parts]


def _names(members: dict[str, str], part: str) -> tuple[str, str] | None:
    for pattern in (f"{{}}_{part}", f"{part}_{{}}", f"{{}}{part}", f"{part}{{}}"):
        for x, y in PAIRS:
            if pattern.format(x) in members and pattern.format(y) in members:
                return members[pattern.format(x)], members[pattern.format(y)]
    return None


def _array(archive: zipfile.ZipFile, member: str, name: str) -> np.ndarray:
    """Like np.load, which however allocates whatever the header promises."""
    with archive.open(member) as file:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(file)
        except (SyntaxError, TypeError, ValueError, tokenize.TokenError) as error:
            raise ValueError(f"expected {name} to start with an array's header ({error})") from error
        if dtype.kind not in "biufUS" or not 0 < dtype.itemsize <= 4096:
            raise ValueError(
                f"expected numbers or text as {name}, got {dtype}. Objects are pickled, and pickles can run code; "
                "save array.astype(float) or array.astype(str)"
            )
        return read_promised(file, shape, dtype, name).reshape(shape, order="F" if fortran_order else "C")


def _split(x: np.ndarray, y: np.ndarray, path: Path) -> Split:
    if x.dtype.kind in "US" or not 2 <= x.ndim <= 4 or not x.size:
        raise ValueError(f"expected a table or images, of numbers, in {path}, got {x.dtype} of shape {x.shape}")
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and y.dtype.kind not in "US" and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        y = y.argmax(1)
    if y.shape != x.shape[:1]:
        raise ValueError(f"expected one label for each of the {len(x)} inputs in {path}, got shape {y.shape}")
    if x.ndim == 3:
        x = x[:, None]
    elif x.ndim == 4 and x.shape[1] > 4 >= x.shape[3]:
        x = x.transpose(0, 3, 1, 2)
    elif x.ndim == 4 and x.shape[3] in (1, 3) and x.shape[1] <= 4:
        raise ValueError(f"expected to tell the channels from the height and width in {path}, got shape {x.shape}")
    return Split(x, np.char.decode(y, "utf-8") if y.dtype.kind == "S" else y)


def _finite(x: np.ndarray, path: Path) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        x = x.astype(np.float32, order="C", copy=False)
    if not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
        raise ValueError(f"expected finite numbers in {path}, got NaN or infinity in input {finite.argmin()}")
    return x
