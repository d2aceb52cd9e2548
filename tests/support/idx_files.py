"""Writing IDX files for tests."""

import gzip
import struct

import numpy as np

CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
NAMES = [
    f"{split}-{kind}-ubyte"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
]


def header(dtype, shape):
    return struct.pack(f">HBB{len(shape)}I", 0, CODES[dtype], len(shape), *shape)


def encode(array):
    data = array.astype(array.dtype.newbyteorder(">")).tobytes()
    return header(array.dtype.name, array.shape) + data


def small_set(train=50, test=20, side=28, classes=10):
    """Four arrays that are easy to learn: each class lights one row of a noisy image."""
    rng, arrays = np.random.default_rng(0), []
    for count in (train, test):
        labels = (np.arange(count) % classes).astype(np.uint8)
        images = rng.integers(40, size=(count, side, side), dtype=np.uint8)
        images[np.arange(count), labels % side] = 255
        arrays += [images, labels]
    return arrays


def write_set(folder, arrays, spelling="-idx", suffix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in zip(NAMES, arrays):
        data = gzip.compress(encode(array)) if suffix else encode(array)
        (folder / (name.replace("-idx", spelling) + suffix)).write_bytes(data)
    return folder
