"""What `--data` names, as examples to train and test on."""

import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pullback.cli.tables import read_table
from pullback.data import load_mnist

_TABLES = (".csv", ".tsv", ".txt")
_TEST_SHARE = 5  # one row in this many
_SPLIT_NAMES = ("x_train", "y_train", "x_test", "y_test")
_LABEL_NAMES = ("y", "labels", "label", "target", "targets")


class Examples(NamedTuple):
    """Inputs are uint8 images, or float32 that is ready for the model. Labels count from 0."""

    train_inputs: np.ndarray
    train_labels: np.ndarray
    test_inputs: np.ndarray
    test_labels: np.ndarray


def load_examples(
    source: str, label: str | None, ignored: Collection[str], note: Callable[[str], object] = print
) -> Examples:
    path = Path(source).expanduser()
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in _TABLES:
        if label is None:
            raise ValueError(f"Name the column of {path} to predict, with --label COLUMN.")
        return _prepared(path, *_split(*read_table(path, label, ignored, note)))
    if ignored or (label is not None and suffix != ".npz"):
        raise ValueError(f"{source} is no .csv table, so it has no columns to name.")
    if suffix == ".npz":
        return _prepared(path, *_read_arrays(path, label))
    if path.is_file() and source not in ("sample", "mnist", "fashion-mnist"):
        raise ValueError(f"{path} is not a folder of IDX files, a .csv table or a .npz file.")
    return Examples(*load_mnist(source))


def _read_arrays(path: Path, label: str | None) -> tuple[np.ndarray, ...]:
    if not zipfile.is_zipfile(path):
        raise ValueError(
            f"{path} is {'no .npz file, or is cut short' if path.exists() else 'absent'}."
        )
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name.lower(): np.asarray(file[name]) for name in file.files}
    except Exception as error:  # NumPy, zipfile and zlib have many ways to say so
        raise ValueError(f"{path} is damaged, or holds Python objects: {error}.") from None
    if label is None and arrays.keys() >= {*_SPLIT_NAMES}:
        parts = [arrays[name] for name in _SPLIT_NAMES]
        return (*_checked(path, *parts[:2]), *_checked(path, *parts[2:]))
    names = [name for name in ([label.lower()] if label else _LABEL_NAMES) if name in arrays]
    if len(arrays) != 2 or len(names) != 1:
        raise ValueError(
            f"{path} holds {[*arrays]}. It needs {', '.join(_SPLIT_NAMES)}, or else two arrays: "
            "the inputs, and labels that are called y or named by --label."
        )
    labels = arrays.pop(names[0])
    (inputs,) = arrays.values()
    return _split(*_checked(path, inputs, labels))


def _checked(path: Path, inputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not inputs.ndim or labels.shape not in ((len(inputs),), (len(inputs), 1)):
        raise ValueError(
            f"{path} needs one label for each input, but has inputs of shape {inputs.shape} and "
            f"labels of shape {labels.shape}."
        )
    if inputs.dtype.kind not in "biuf" or not (inputs.size and np.isfinite(inputs).all()):
        raise ValueError(f"{path} needs inputs that are finite, real numbers.")
    if labels.dtype.kind not in "biufSU":
        raise ValueError(f"{path} has labels of {labels.dtype}, not words or whole numbers.")
    if inputs.ndim == 4 and 1 in inputs.shape[1::2]:  # images of one channel, first or last
        inputs = inputs.squeeze(1 if inputs.shape[1] == 1 else 3)
    return inputs, labels.reshape(-1)


def _split(inputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Holds out the same rows whatever the seed, so that runs can be compared."""
    order = np.random.RandomState(0).permutation(len(labels))  # its stream never changes
    test, train = np.split(order, [-(-len(labels) // _TEST_SHARE)])
    return inputs[train], labels[train], inputs[test], labels[test]


def _prepared(path: Path, *parts: np.ndarray) -> Examples:
    """Numbers the classes in order, and scales inputs by the training set's mean and spread."""
    train, train_labels, test, test_labels = parts
    if (train_labels.dtype.kind in "SU") != (test_labels.dtype.kind in "SU"):
        raise ValueError(f"{path} has words as labels in one set, and numbers in the other.")
    classes, codes = np.unique(np.concatenate([train_labels, test_labels]), return_inverse=True)
    if classes.dtype.kind == "f" and (odd := classes[classes != np.round(classes)]).size:
        raise ValueError(f"{path} has the label {odd[0]}, but classes are words or whole numbers.")
    if len(classes) < 2:
        raise ValueError(f"{path} needs examples of at least two classes.")
    if train.shape[1:] != test.shape[1:]:
        raise ValueError(f"{path} has inputs of {train.shape[1:]}, but tests on {test.shape[1:]}.")
    if train.ndim != 3 or not train.dtype == test.dtype == np.uint8:
        shape, axis = (train.shape[1:], None) if train.ndim == 3 else ((-1,), 0)
        train, test = (x.reshape(len(x), *shape).astype(float) for x in (train, test))
        mean, spread = train.mean(axis), np.where(np.ptp(train, axis), train.std(axis), 1)
        train, test = (((x - mean) / spread).astype(np.float32) for x in (train, test))
    labels = np.split(codes.astype(np.int64), [len(train)])
    return Examples(np.ascontiguousarray(train), labels[0], np.ascontiguousarray(test), labels[1])
