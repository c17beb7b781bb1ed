"""A real ImageNet classifier from Hugging Face. It is downloaded once, and needs the extra "hub"."""

import json
from pathlib import Path

import numpy as np

from minigrad.files import PathLike
from minigrad.models import resnet18
from minigrad.nn import Module
from minigrad.weights import load

# Repository, file and commit. A commit never changes, so a cached file is used without asking the hub.
WEIGHTS = ("timm/resnet18.a1_in1k", "model.safetensors", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
CLASS_NAMES = ("microsoft/resnet-50", "config.json", "34c2154c194f829b11125337b98c8f5f9965ff19")

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SIDE, _CROP_SHARE = 224, 0.95


def imagenet_resnet18(*, device: str = "auto") -> Module:
    """ResNet-18 for RGB pixels in [0, 1], with its normalisation inside.

    (The weights of Wightman, Touvron and Jégou 2021, "ResNet strikes back", recipe A1.)
    """
    path = _download(*WEIGHTS)
    return load(path, resnet18(1000, stem="imagenet", normalize=(IMAGENET_MEAN, IMAGENET_STD), device=device))


def imagenet_classes() -> list[str]:
    """The name of each of the 1,000 classes. The weights come without names, so these are another model's."""
    names = json.loads(_download(*CLASS_NAMES).read_bytes())["id2label"]
    return [names[str(number)].partition(",")[0] for number in range(len(names))]


def imagenet_input(path: PathLike) -> np.ndarray:
    """The middle of a photograph at the size that the model was trained on, as a batch of shape (1, 3, 224, 224)."""
    from minigrad.data import images  # Pillow is slow to import

    picture = images.decode(Path(path).expanduser(), (_SIDE, _SIDE), bicubic=True, margin=(1 - _CROP_SHARE) / 2)
    return images.in_unit_range(np.broadcast_to(picture, (1, 3, _SIDE, _SIDE)))


def _download(repository: str, file: str, commit: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ImportError(f"{repository} needs the extra 'hub': pip install 'minigrad-robust[hub]'") from error
    return Path(hf_hub_download(repository, file, revision=commit))
