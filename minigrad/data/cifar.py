"""CIFAR-10's binary batches (Krizhevsky, 2009): records of one label byte and 3×32×32 pixel bytes."""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from minigrad.data.dataset import Split
from minigrad.data.parts import entries, read_capped, scaled

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
ARCHIVE = "cifar-10-binary.tar.gz"
NAMES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
RECORD = 1 + 3 * 32 * 32
MAX_RECORDS = 100_000  # in a batch; the official ones have 10,000


def find(folder: Path) -> Path | None:
    """The folder if it holds batches, or else the archive in it."""
    files = {path.name.lower(): path for path in entries(folder)}
    return folder if files.keys() & NAMES else files.get(ARCHIVE) or files.get(ARCHIVE.removesuffix(".gz"))


def refuse_pickles(names: set[str], source: Path) -> None:
    if names & {"data_batch_1", "cifar-10-batches-py", "cifar-10-python.tar.gz"}:
        raise ValueError(
            f"expected CIFAR-10's binary version in {source}, got its Python version. That is pickled and is never "
            f'opened, because pickles can run code. Use the name "cifar-10", which downloads {ARCHIVE}'
        )


def read(source: Path) -> list[Split]:
    """The batches in a folder, or in the archive, which is read without unpacking it."""
    try:
        batches = {name: _records(file, f"{name} in {source}") for name, file in _batch_files(source)}
    except (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error) as error:
        raise ValueError(f"expected {source} to be a whole archive, but it is cut off or damaged ({error})") from error
    if missing := [name for name in NAMES if name not in batches]:
        raise FileNotFoundError(f"expected CIFAR-10's {', '.join(missing)} in {source}; unpack any other archive first")
    parts = np.concatenate([batches.pop(name) for name in NAMES[:-1]]), batches.pop(NAMES[-1])
    return [Split(scaled(records[:, 1:]).reshape(-1, 3, 32, 32), records[:, 0].copy()) for records in parts]


def _batch_files(source: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if source.is_dir():
        for path in entries(source):
            if path.name.lower() in NAMES:
                with path.open("rb") as file:
                    yield path.name.lower(), file
        return
    with tarfile.open(source) as archive:
        for member in archive:
            name = PurePosixPath(member.name).name.lower()
            refuse_pickles({name}, source)
            if name in NAMES and member.isfile() and (content := archive.extractfile(member)):
                yield name, content


def _records(file: IO[bytes], name: str) -> np.ndarray:
    content = read_capped(file, MAX_RECORDS * RECORD)
    if not 0 < len(content) <= MAX_RECORDS * RECORD or len(content) % RECORD:
        raise ValueError(
            f"expected {name} to hold 1 to {MAX_RECORDS:,} records of {RECORD:,} bytes, got {len(content):,} bytes"
        )
    return np.frombuffer(content, np.uint8).reshape(-1, RECORD)
