"""Which folders of images are classes, and which are the training and the test part."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from minigrad.data.parts import entries, is_hidden

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm")
SUFFIXES_REFUSED = (".heic", ".avif")  # photographs that get a message, and do not pass for stray files
TRAIN, TEST, VALIDATION = "train|training", "test|testing", "val|valid|validation|eval|evaluation|dev"


def has_images(folder: Path) -> bool:
    return bool(_subfolders(folder))


def labelled_parts(folder: Path) -> list[dict[str, str]]:
    """For the training part and perhaps a test part, the class of each image. A warning names what is left out."""
    parts = [_unwrapped(part) for part in _parts(folder)]
    listed = [{image: top.name for top in _subfolders(part) for image in _images(top)} for part in parts]
    if any(listed):
        used = {image for images in listed for image in images}
        left_out = {Path(image).parent for image in _images(folder) if image not in used}
        if left_out:
            warnings.warn(f"the images in {_shown(sorted(left_out))} are left out", stacklevel=1)
    return listed


def _parts(folder: Path) -> list[Path]:
    """The folders that hold a folder for each class: a training and perhaps a test folder, or else this one."""
    inside = _subfolders(folder)
    train, test, validation = (
        [path for path in inside if _is_named(path, words) and _subfolders(path)] for words in (TRAIN, TEST, VALIDATION)
    )
    held_out = [path for path in test + validation if path not in train]
    unexplained = [path for path in inside if not _is_named(path, f"{TRAIN}|{TEST}|{VALIDATION}")]
    if not train and (held_out or (inside and not unexplained)):
        raise ValueError(f"expected a folder for each class in {folder} or in its train/, got {_shown(inside)}")
    if not train:
        _refuse_classes_further_down(folder, inside)
        return [folder]
    if len(train) > 1 or (unexplained and not held_out):
        raise ValueError(
            f"expected either classes or one training and one test part in {folder}, got {_shown(inside)}; "
            f"if {train[0].name} is a class, rename it, and otherwise give it alone or name the test part test"
        )
    return train + held_out[:1]


def _is_named(folder: Path, words: str) -> bool:
    """Whether one of the words is in the name, as in train, seg_train, training_set and TrainData."""
    return bool(re.search(rf"(?<![a-z])({words})(set|data|dataset|images)?(?![a-z])", folder.name.lower()))


def _unwrapped(part: Path) -> Path:
    """Unpacking seg_train.zip often gives seg_train/seg_train."""
    return part / part.name if _subfolders(part) == [part / part.name] else part


def _refuse_classes_further_down(folder: Path, inside: list[Path]) -> None:
    """With a/cat, a/dog, b/cat and b/dog, the classes may be a and b, or cat and dog."""
    names = Counter(path.name.casefold() for top in inside for path in _subfolders(top))
    names.update(top.name.casefold() for top in inside if not _subfolders(top))
    if len(shared := [name for name, count in names.items() if count > 1]) > 1:
        raise ValueError(
            f"expected one level of classes in {folder}, got {_shown(inside)} and, repeated, {_shown(shared)}; "
            "name the parts train and test, or put each image directly in the folder of its class"
        )


def _subfolders(folder: Path) -> list[Path]:
    """Those with an image at any depth."""
    return [path for path in entries(folder) if path.is_dir() and any(_images(path))]


def _images(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The images at any depth. Links are followed, unless they lead back to a folder above."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as scan:
        inside = sorted((entry.is_dir(), entry.name) for entry in scan if not is_hidden(entry.name))
    for is_folder, name in inside:
        if is_folder:
            yield from _images(folder / name, above | {real})
        elif name.lower().endswith(SUFFIXES + SUFFIXES_REFUSED):
            yield f"{folder}{os.sep}{name}"


def _shown(names: Iterable[object]) -> str:
    texts = list(map(str, names))
    return ", ".join(texts[:5]) + ", ..." * (len(texts) > 5)
