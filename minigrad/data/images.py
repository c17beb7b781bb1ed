"""A folder of images for each class, decoded by Pillow."""

import os
import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from minigrad.data.dataset import Split
from minigrad.data.parts import MAX_VALUES, entries, is_hidden

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm")
SUFFIXES_REFUSED = (".heic", ".avif")  # photographs that get a message, and do not pass for stray files
TRAIN, TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")
MAX_PIXELS = 1 << 27
MAX_PIXELS_PER_BYTE = 10_000  # PNG's compression ends at 8,256
Size = tuple[int, int]


def read(folder: Path, size: Size | None) -> list[Split]:
    """The images under folder/CLASS, or folder/train/CLASS and folder/test/CLASS. Empty if there are none."""
    inside = {path.name.lower(): path for path in entries(folder) if path.is_dir()}
    train, test = (
        [files for name in names if name in inside and (files := _labelled(inside[name]))] for names in (TRAIN, TEST)
    )
    listed = train[:1] + test[:1] if train else [_labelled(folder)]
    if not train and (test or (inside and inside.keys() <= {*TRAIN, *TEST})):
        raise ValueError(f"expected a folder for each class in {folder} or in its train/, got {', '.join(inside)}")
    paths = [path for files in listed for path in files]
    if not paths:
        return []
    _check_total(len(paths), (1, *(size or (1, 1))))
    pictures: list[np.ndarray] = []
    for path in paths:
        pictures.append(picture := _decode(path, size))
        if picture.shape[1:] != pictures[0].shape[1:]:
            raise ValueError(
                f"expected images of one size, got {pictures[0].shape[1:]} in {paths[0]} and {picture.shape[1:]} in "
                f"{path}; choose a size with image_size (--image-size)"
            )
        _check_total(len(paths), picture.shape)
    x = np.empty((len(paths), max(map(len, pictures)), *pictures[0].shape[1:]), np.float32)
    while pictures:
        picture = pictures.pop()
        np.divide(picture, np.float32(255 if picture.dtype == np.uint8 else 65535), out=x[len(pictures)])
    labels = [np.array(list(files.values()), object) for files in listed]
    return list(map(Split, np.split(x, [len(labels[0])]), labels))


def resized(x: np.ndarray, size: Size) -> np.ndarray:
    """A batch of images in [0, 1], scaled and cropped as those of a folder are."""
    _check_total(len(x), (x.shape[1], *size))
    result = np.empty((*x.shape[:2], *size), np.float32)
    for index in np.ndindex(x.shape[:2]):
        result[index] = np.asarray(_fit(Image.fromarray(x[index]), size))
    return result.clip(0, 1, out=result)


def _check_total(count: int, shape: tuple[int, ...]) -> None:
    if count * shape[0] * shape[1] * shape[2] > MAX_VALUES:
        raise ValueError(
            f"expected at most {MAX_VALUES:,} values, got {count:,} images of shape {shape}; "
            "choose a smaller size with image_size (--image-size)"
        )


def _labelled(folder: Path) -> dict[str, str]:
    """The class of each image, at any depth below the class's folder."""
    classes, suffixes = {}, SUFFIXES + SUFFIXES_REFUSED
    for top in filter(Path.is_dir, entries(folder)):
        for parent, folders, files in os.walk(top, onerror=_raise):
            folders[:] = sorted(name for name in folders if not is_hidden(name))
            names = sorted(name for name in files if name.lower().endswith(suffixes) and not is_hidden(name))
            classes.update({f"{parent}{os.sep}{name}": top.name for name in names})
    return classes


def _raise(error: OSError) -> None:
    raise error  # os.walk would skip a folder that it cannot read


def _decode(path: str, size: Size | None) -> np.ndarray:
    """An image as (1 or 3, height, width), upright and on white: uint8, or else from 0 to 65,535."""
    try:
        with Image.open(path, formats=FORMATS) as file:
            pixels = file.width * file.height
            if pixels > 1 << 20 and pixels > min(MAX_PIXELS, MAX_PIXELS_PER_BYTE * Path(path).stat().st_size):
                raise ValueError(
                    f"its header promises {file.width}×{file.height} pixels, "
                    f"over {MAX_PIXELS:,} or more than the file can hold"
                )
            if size:
                file.draft(None, (2 * max(size), 2 * max(size)))  # a large JPEG decodes faster at a smaller scale
            ImageOps.exif_transpose(file, in_place=True)
            image = _plain(file)
            array = np.asarray(_fit(image, size) if size else image)
    except (EOFError, OSError, SyntaxError, TypeError, ValueError, struct.error, Image.DecompressionBombError) as error:
        raise ValueError(f"expected {path} to be a whole image ({', '.join(FORMATS)}), but: {error}") from error
    if array.dtype != np.uint8:
        array = array.clip(0, 65535)
    return array[None] if array.ndim == 2 else array.transpose(2, 0, 1)


def _plain(image: Image.Image) -> Image.Image:
    """In mode L or RGB, or F for 16-bit grey, which Pillow's own conversion would clip at 255."""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image, np.float32) * (65535 if image.mode == "F" else 1)
        if not 0 <= values.min() <= values.max() <= 65535:
            raise ValueError("its values are neither 16-bit nor floats in [0, 1]")
        return Image.fromarray(values)
    grey = image.mode in ("1", "L", "LA")
    if image.mode == "P":
        grey = not np.ptp(np.asarray(image.convert("RGBA"))[..., :3], axis=2).any()
    if "A" in image.mode.replace("LAB", "") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if grey else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _fit(image: Image.Image, size: Size) -> Image.Image:
    return ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
