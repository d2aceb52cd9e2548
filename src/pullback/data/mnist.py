"""MNIST and data sets like it: from the package, from a download, or from a folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pullback.data.idx import read_idx

_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)

# The data set's own prefix, as in EMNIST and QMNIST, then the split and the content.
_FILE_NAME = re.compile(
    r"(.*?)[-_.]?(train|t10k|test)[-_.](images|labels)(?:[-_.]idx\d)?(?:[-_.]ubyte)?(?:\.gz)?", re.I
)
_SPLITS = ("train", "test", "t10k")  # folders that hold half of a data set
_DEPTH = 3  # from torchvision's root, a file is at MNIST/raw/name


class _Download(NamedTuple):
    mirrors: tuple[str, ...]
    checksums: tuple[str, ...]  # the published MD5 of each of _NAMES, gzipped


_DOWNLOADS = {
    "mnist": _Download(
        (
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
        ),
        (
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": _Download(
        ("https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",),
        (
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
}


class LabelledImages(NamedTuple):
    """Images as uint8 of shape (count, height, width), and their classes as int64."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray


def load_mnist(source: str | os.PathLike[str] = "sample") -> LabelledImages:
    """The training and test images of MNIST, or of a data set in its format.

    Args:
        source: "sample" is 5,000 training and 1,000 test digits inside the package. "mnist" and
            "fashion-mnist" are downloaded once and checked against their published checksums.
            Anything else, and any `Path`, is a folder with four IDX files, gzipped or not, in it
            or below it. For one of several data sets there, add how its names start, as in
            "EMNIST/raw/emnist-digits".

    Downloads go to `$PULLBACK_CACHE`, or else the user's cache folder. If `$PULLBACK_MIRROR` is
    set, they come from its `mnist/` or `fashion-mnist/` instead of the usual addresses.

    Raises:
        OSError: A file is missing or cannot be downloaded.
        ValueError: A file is damaged or does not fit the others.

    Example:
        >>> load_mnist().train_images.shape
        (5000, 28, 28)
    """
    if isinstance(source, str) and source in _DOWNLOADS:
        paths = _download(source)
    else:
        folder = Path(__file__).with_name("sample") if source == "sample" else Path(source)
        paths = _find(folder.expanduser())
    data = LabelledImages(*_read_pair(*paths[:2]), *_read_pair(*paths[2:]))
    train_size, test_size = data.train_images.shape[1:], data.test_images.shape[1:]
    if train_size != test_size:
        raise ValueError(f"{paths[0]} has images of {train_size}, but {paths[2]} of {test_size}.")
    return data


def _find(source: Path) -> list[Path]:
    """The files for `_NAMES` of the one data set that lies nearest to the top of a folder."""
    folder, wanted = (source, None) if source.is_dir() else (source.parent, source.name.lower())
    sets: dict[Path, dict[str, Path]] = {}
    for depth in range(1, _DEPTH + 1 if wanted is None else 2):
        for path in sorted(folder.glob("/".join("*" * depth))):
            match = _FILE_NAME.fullmatch(path.name)
            if match and wanted in (None, match[1].lower()) and _is_data(path):
                home = path.parent
                if depth > 1 and (_FILE_NAME.fullmatch(home.name) or home.name.lower() in _SPLITS):
                    home = home.parent
                role = f"{match[2]}-{match[3]}".lower().replace("test", "t10k")
                sets.setdefault(home / match[1].lower(), {}).setdefault(role, path)
        if whole := [home for home, files in sets.items() if len(files) == len(_NAMES)]:
            chosen = [folder] if folder in whole else whole
            if len(chosen) > 1:
                names = ", ".join(map(str, chosen))
                raise ValueError(f"{folder} holds several data sets. Give one of: {names}.")
            return [sets[chosen[0]][name.partition("-idx")[0]] for name in _NAMES]
    if wanted is not None and not sets:
        raise FileNotFoundError(
            f"{source} is not a folder. Give a folder of IDX files, or one of: sample, "
            f"{', '.join(_DOWNLOADS)}."
        )
    home, files = max(sets.items(), key=lambda item: len(item[1]), default=(folder, {}))
    absent = next(name for name in _NAMES if name.partition("-idx")[0] not in files)
    raise FileNotFoundError(f"{home} has no file {absent}, with or without .gz.")


def _is_data(path: Path) -> bool:
    return path.is_file() and not path.name.startswith("._")  # macOS's notes on the real file


def _read_pair(images_path: Path, labels_path: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = read_idx(images_path), read_idx(labels_path)
    if images.ndim != 3 or images.dtype != np.uint8 or not images.size:
        raise ValueError(
            f"{images_path} should hold images as uint8 of shape (count, height, width), but "
            f"holds {images.dtype} of shape {images.shape}."
        )
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        raise ValueError(
            f"{labels_path} should hold one integer for each image, but holds {labels.dtype} of "
            f"shape {labels.shape}."
        )
    if len(images) != len(labels):
        raise ValueError(
            f"{images_path} has {len(images):,} images, but {labels_path} has {len(labels):,} "
            "labels."
        )
    if labels.min() < 0:
        raise ValueError(f"{labels_path} holds the label {labels.min()}; classes start at 0.")
    return images, labels.astype(np.int64)


def _download(data_set: str) -> list[Path]:
    import pooch

    mirrors, checksums = _DOWNLOADS[data_set]
    if mirror := os.environ.get("PULLBACK_MIRROR"):
        mirrors = (f"{mirror.rstrip('/')}/{data_set}/",)
    folder = Path(os.environ.get("PULLBACK_CACHE") or pooch.os_cache("pullback"), data_set)
    folder.expanduser().mkdir(parents=True, exist_ok=True)

    def fetch(name: str, checksum: str) -> Path:
        failures = []
        for mirror in mirrors:
            try:
                return Path(str(pooch.retrieve(mirror + name, f"md5:{checksum}", name, folder)))
            except (OSError, ValueError) as error:
                wrong_file = "known hash" in str(error)
                failures.append(f"{mirror}: {'its checksum is wrong' if wrong_file else error}")
        raise OSError(f"Cannot download {name} into {folder}. From {'. From '.join(failures)}.")

    return [fetch(f"{name}.gz", checksum) for name, checksum in zip(_NAMES, checksums)]
