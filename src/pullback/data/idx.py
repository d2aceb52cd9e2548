"""The IDX format of MNIST: a type, the sizes of the axes, then big-endian numbers."""

import gzip
import io
import math
import os
import struct
import zlib

import numpy as np

MAX_BYTES = 2**33

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: "i2", 0x0C: "i4", 0x0D: "f4", 0x0E: "f8"}
_MAX_AXES = 32
_CHUNK = 2**24


def read_idx(path: str | os.PathLike[str], max_bytes: int = MAX_BYTES) -> np.ndarray:
    """The array in an IDX file, which may be gzipped.

    Args:
        path: The file.
        max_bytes: A file that declares more data than this, 8 GiB by default, is refused unread.

    Raises:
        ValueError: The file is no IDX file, or is cut short, damaged or too large.
    """
    with open(path, "rb") as file:
        # The name is no guide: browsers unpack a download and leave ".gz" on it.
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            return _parse(stream, max_bytes)
        except EOFError:
            reason = "is cut short: its compressed data end early"
        except (gzip.BadGzipFile, zlib.error) as error:
            reason = f"is damaged: {error}"
        except ValueError as error:
            reason = str(error)
    raise ValueError(f"{os.fspath(path)} {reason}.")


def _parse(stream: io.BufferedIOBase, max_bytes: int) -> np.ndarray:
    magic = _read(stream, 4, "header")
    zeros, code, axes = struct.unpack(">HBB", magic)
    if zeros or code not in _DTYPES or axes > _MAX_AXES:
        raise ValueError(f"is not an IDX file: it starts with the bytes {magic.hex(' ')}")
    shape = struct.unpack(f">{axes}I", _read(stream, 4 * axes, "sizes"))
    dtype = np.dtype(_DTYPES[code])
    # An empty axis must not hide the size of the others, which NumPy could not index.
    if math.prod(filter(None, shape)) * dtype.itemsize > max_bytes:
        raise ValueError(
            f"declares shape {shape} of {dtype}, past the limit of {max_bytes:,} bytes"
        )
    data = _read(stream, math.prod(shape) * dtype.itemsize, "data")
    if stream.read(1):  # reaching the end also makes gzip verify its checksum
        raise ValueError(f"is damaged: it holds more than the shape {shape} that it declares")
    return np.frombuffer(data, dtype.newbyteorder(">")).astype(dtype, copy=False).reshape(shape)


def _read(stream: io.BufferedIOBase, size: int, what: str) -> bytearray:
    """Exactly `size` bytes. Memory grows with what is there, not with what a header claims."""
    data = bytearray()
    while len(data) < size:
        chunk = stream.read(min(_CHUNK, size - len(data)))
        if not chunk:
            raise ValueError(f"is cut short: it has {len(data):,} of {size:,} bytes of {what}")
        data += chunk
    return data
