"""The data sets that have a name: where they come from, and where they are kept."""

import os
from pathlib import Path
from typing import NamedTuple

from minigrad.data import cifar, idx


class Published(NamedTuple):
    url: str
    sha256: dict[str, str]
    classes: tuple[str, ...]
    system_copy: Path | None = None


def _idx_files(*hashes: str) -> dict[str, str]:
    return {f"{name}.gz": sha256 for name, sha256 in zip(idx.NAMES, hashes, strict=True)}


PUBLISHED = {
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
        tuple("0123456789"),
    ),
    "fashion-mnist": Published(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        _idx_files(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
        ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        Path("/usr/share/datasets/fashion-mnist"),  # Debian's dataset-fashion-mnist
    ),
    "cifar-10": Published(
        "https://www.cs.toronto.edu/~kriz/",
        {cifar.ARCHIVE: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
        cifar.CLASSES,
    ),
}


def published_name(text: str) -> str | None:
    """The key of `PUBLISHED` that `text` spells, with any letter case and separator."""
    letters = text.lower().translate(str.maketrans("", "", "-_ "))
    return next((name for name in PUBLISHED if name.replace("-", "") == letters), None)


def fetch(name: str, progress: bool = True) -> Path:
    """The folder that holds a published data set, after downloading the files that are missing or damaged."""
    import pooch  # slow to import

    url, hashes, _, system_copy = PUBLISHED[name]
    folder = Path(os.environ.get("MINIGRAD_DATA") or pooch.os_cache("minigrad")).expanduser() / name
    if system_copy and all((system_copy / file).is_file() for file in hashes):
        return system_copy
    if all((folder / file).with_suffix("").is_file() for file in hashes):
        return folder  # fetched by hand, with a browser that unpacks *.gz
    cache = pooch.create(folder, url, registry=hashes)
    for file in hashes:
        try:
            cache.fetch(file, downloader=pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 16))
        except (OSError, ValueError) as error:
            cause = "its SHA-256 is not the published one" if type(error) is ValueError else error
            raise OSError(
                f"could not download {file} ({cause}).\nTry again, or put these files into {folder}:\n"
                + "".join(f"  {url}{file}\n" for file in hashes)
                + "If you have a copy already, give its folder in place of the name."
            ) from error
    return folder
