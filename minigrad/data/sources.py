"""From a name or a path to a data set."""

from pathlib import Path

from minigrad.checks import whole_number
from minigrad.data import cifar, folders, idx, npz, table
from minigrad.data.dataset import Dataset, Split
from minigrad.data.download import PUBLISHED, fetch, published_name
from minigrad.data.parts import assemble, entries
from minigrad.files import PathLike


def mnist(folder: PathLike | None = None) -> Dataset:
    """The four IDX files in `folder`. Without one: MNIST's first 10,000 training and 2,000 test digits."""
    path = Path(__file__).parent / "mnist_subset" if folder is None else Path(folder).expanduser()
    if not path.is_dir():
        raise FileNotFoundError(
            f"expected a folder of IDX files at {path}, found {'a file' if path.exists() else 'nothing'}"
        )
    path = _standard_set(path) or path
    return assemble(idx.read(path), path, classes=_idx_classes(path))


def load(
    source: PathLike,
    *,
    label: str | int | None = None,
    image_size: int | tuple[int, int] | None = None,
    seed: int = 0,
    decimal: str | None = None,
    progress: bool = True,
) -> Dataset:
    """The data set "mnist", "fashion-mnist" or "cifar-10", or the one in a folder, an .npz file or a CSV file.

    `label` is a CSV file's column of labels, by name or number, and `decimal` its decimal mark. Images are scaled and
    centre-cropped to `image_size`, a side or (height, width). If the source has no test part, `seed` chooses a fifth
    of each class for it. `progress` shows a bar during a download.
    """
    from minigrad.data import images  # Pillow is slow to import

    size = None if image_size is None else _checked_size(image_size)
    path = Path(source).expanduser()
    name = published_name(str(source))
    classes: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    if name and not (path.is_dir() and (_standard_set(path) or table.find(path) or folders.has_images(path))):
        path, classes = fetch(name, progress), PUBLISHED[name].classes
    if not path.exists():
        raise FileNotFoundError(f"expected one of {', '.join(PUBLISHED)}, or a file or folder, found nothing at {path}")
    path = (path.is_dir() and _standard_set(path)) or path
    tables = table.find(path) if path.is_dir() else [path] if path.suffix.lower() in table.SUFFIXES else []
    if not tables and (label is not None or decimal is not None):
        raise ValueError(f"expected a CSV file, as label or decimal is given, got {source}")

    if path.is_dir() and idx.find(path):
        parts, classes = idx.read(path), classes or _idx_classes(path)
    elif cifar.find(path) if path.is_dir() else path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        parts, classes = cifar.read(path), cifar.CLASSES
    elif tables:
        parts, features = table.read(tables, label, decimal)
    elif path.is_dir():
        parts = images.read(path, size)
    else:
        parts = npz.read(path) if path.suffix.lower() == ".npz" else []
    if not parts:
        held = entries(path) if path.is_dir() else [path]
        cifar.refuse_pickles({entry.name for entry in held}, path)
        raise ValueError(
            f"expected {path} to be an .npz or CSV file, or a folder with IDX files, CIFAR-10's binary batches, "
            f"train.csv or a folder of images for each class, got {', '.join(p.name for p in held[:5]) or 'nothing'}"
        )

    if size and any(x.ndim != 4 for x, _ in parts):
        raise ValueError(f"expected images, as image_size is given, got a table of features in {path}")
    if size:
        parts = [Split(x if x.shape[2:] == size else images.resized(x, size), y) for x, y in parts]
    return assemble(parts, path, seed, classes, features)


def _checked_size(size: int | tuple[int, int]) -> tuple[int, int]:
    height, width = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    return whole_number("image_size", height), whole_number("image_size", width)


def _standard_set(folder: Path) -> Path | None:
    """Where a folder keeps IDX files or CIFAR's batches: in itself, or below it as torchvision and the archive do."""
    if found := folder if idx.find(folder) else cifar.find(folder):
        return found
    inner = (path for path in entries(folder) if path.is_dir() and not path.is_symlink())
    usual = (
        path for path in inner if path.name.lower() in ("raw", "cifar-10-batches-bin") or published_name(path.name)
    )
    places = [place for path in usual if (place := _standard_set(path))]
    if len(places) > 1:
        raise ValueError(f"expected one data set in {folder}, got {' and '.join(map(str, places))}; give one of those")
    return places[0] if places else None


def _idx_classes(folder: Path) -> tuple[str, ...]:
    """IDX files do not name their classes, but their folder may name the data set."""
    folder = folder.absolute()
    name = published_name(folder.parent.name if folder.name.lower() == "raw" else folder.name)
    return PUBLISHED[name].classes if name == "fashion-mnist" else ()
