"""A folder of images for each class, decoded by Pillow."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from minigrad.data import folders
from minigrad.data.dataset import Split
from minigrad.data.parts import MAX_VALUES

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MAX_PIXELS = 1 << 27
MAX_PIXELS_PER_BYTE = 10_000  # PNG's compression ends at 8,256
Size = tuple[int, int]


def read(folder: Path, size: Size | None) -> list[Split]:
    """The images under folder/CLASS, or folder/train/CLASS and folder/test/CLASS. Empty if there are none."""
    listed = folders.labelled_parts(folder)
    paths = [path for files in listed for path in files]
    if not paths:
        return []
    _check_total(len(paths), (1, *(size or (1, 1))))
    pictures: list[np.ndarray] = []
    for path in paths:
        pictures.append(picture := decode(path, size))
        if picture.shape[1:] != pictures[0].shape[1:]:
            raise ValueError(
                f"expected images of one size, got {pictures[0].shape[1:]} in {paths[0]} and {picture.shape[1:]} in "
                f"{path}; choose a size with image_size (--image-size)"
            )
        _check_total(len(paths), picture.shape)
    x = np.empty((len(paths), max(map(len, pictures)), *pictures[0].shape[1:]), np.float32)
    while pictures:
        picture = pictures.pop()
        x[len(pictures)] = in_unit_range(picture)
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


def in_unit_range(picture: np.ndarray) -> np.ndarray:
    """What `decode` returns, as float32 in [0, 1]."""
    return picture / np.float32(255 if picture.dtype == np.uint8 else 65535)


def decode(path: str | Path, size: Size | None, *, bicubic: bool = False, margin: float = 0) -> np.ndarray:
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
            array = np.asarray(_fit(image, size, bicubic, margin) if size else image)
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


def _fit(image: Image.Image, size: Size, bicubic: bool = False, margin: float = 0) -> Image.Image:
    """Scaled to cover `size` and cropped at the centre, after the share `margin` is cut from each edge."""
    return ImageOps.fit(image, size[::-1], Image.Resampling.BICUBIC if bicubic else Image.Resampling.BILINEAR, margin)
