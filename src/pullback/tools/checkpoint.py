"""Checkpoints: trees of tensors and plain values in one safetensors file."""

import contextlib
import json
import os
import secrets
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pullback.core.halves import bfloat16, is_bfloat16
from pullback.core.tensor import Tensor, constant
from pullback.core.tree import MAX_DEPTH

VERSION = 1
_VERSION_KEY, _TREE_KEY, _METADATA = "pullback.version", "pullback.tree", "__metadata__"
_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4",
    "U64": "<u8", "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8", "C64": "<c8",
}  # fmt: skip
_PLAIN = (type(None), bool, int, float, str)


class CheckpointError(ValueError):
    """A file is no checkpoint, is damaged, or is of a newer format."""


def save(state: Any, path: str | os.PathLike[str], *, every_rank: bool = False) -> None:
    """Writes a checkpoint. If that fails or is cut short, the previous file stays whole.

    Args:
        state: Nested dicts, lists and tuples of tensors, arrays, numbers, strings and None.
            An object with a `state_dict` method stands for what that returns.
        path: The file to write.
        every_rank: In a data-parallel job only rank 0 writes, unless this is set.
    """
    import safetensors.numpy

    arrays: dict[str, np.ndarray] = {}
    tree = _encode(state, (), arrays)
    job = sys.modules.get("pullback.distributed.world")
    if job is not None and job.is_silent() and not every_rank:
        return
    # "pt" tells other readers that the weights have PyTorch's layouts.
    metadata = {"format": "pt", _VERSION_KEY: str(VERSION), _TREE_KEY: json.dumps(tree)}
    _replace(Path(os.path.realpath(path)), safetensors.numpy.save(arrays, metadata))


def _encode(value: Any, path: tuple[Any, ...], arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON, with its arrays moved into `arrays`."""
    name = "/".join(map(str, path))
    if len(path) > MAX_DEPTH:
        raise ValueError(f"The state nests more than {MAX_DEPTH} levels deep, or contains itself.")
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Tensor | np.ndarray):
        array: Any = value.numpy() if isinstance(value, Tensor) else value
        kind = "complex" if array.dtype.kind == "c" else "tensor"
        array = np.stack([np.real(array), np.imag(array)], -1) if kind == "complex" else array
        dtype = array.dtype.newbyteorder("<")
        is_known = is_bfloat16(dtype) or dtype in map(np.dtype, _DTYPES.values())
        if not is_known or np.ma.is_masked(array):
            raise TypeError(f"{name!r} cannot be saved: it is masked, or of dtype {value.dtype}.")
        while name in arrays or name in ("", _METADATA):
            name += "_"
        arrays[name] = np.asarray(array, dtype, order="C")  # safetensors ignores strides
        return {kind: name}
    if callable(getattr(value, "state_dict", None)):
        value = value.state_dict()
    if isinstance(value, Mapping):
        keys = [key.item() if isinstance(key, np.generic) else key for key in value]
        if wrong := [key for key in keys if not isinstance(key, _PLAIN)]:
            raise TypeError(f"A saved key is a string or a number, not {wrong[0]!r} in {name!r}.")
        return {"dict": [[k, _encode(v, (*path, k), arrays)] for k, v in zip(keys, value.values())]}
    if isinstance(value, list | tuple):
        items = [_encode(item, (*path, i), arrays) for i, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    raise TypeError(
        f"{name or 'The state'!r} is a {type(value).__name__}, but a checkpoint holds only "
        "tensors, numbers, strings and None, in dicts, lists and tuples."
    )


def _replace(path: Path, content: bytes) -> None:
    """Writes beside the file and then renames, which is atomic."""
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # else a power cut could leave the new name on an empty file
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def load(
    path: str | os.PathLike[str],
    map_location: Any = None,
    weights_only: bool = True,
    *,
    keep_bfloat16: bool = False,
) -> Any:
    """Reads what `save` wrote, or any safetensors file as a dict of tensors. It runs no code.

    Args:
        path: The file to read.
        map_location: Accepted for PyTorch's sake. It changes nothing.
        weights_only: Likewise.
        keep_bfloat16: What `save` wrote comes back in its own dtypes. In any other file bfloat16
            becomes float32, exactly, unless this is set.

    Raises:
        CheckpointError: The file is no checkpoint, is damaged, or is of a newer format.
    """
    import safetensors

    content, name = Path(path).read_bytes(), repr(os.fspath(path))
    try:
        entries = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise CheckpointError(
            f"{name} is cut short, damaged or no safetensors file ({error}). If torch.save wrote "
            "it, it is a pickle: write it again with safetensors.torch.save_file."
        ) from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    del content
    metadata = header.pop(_METADATA, None) or {}
    version = metadata.get(_VERSION_KEY)
    if version not in (None, str(VERSION)):
        raise CheckpointError(
            f"{name} has checkpoint format {version!r}, and this Pullback reads format {VERSION}. "
            "A newer Pullback is needed."
        )
    try:
        is_foreign = version is None and _TREE_KEY not in metadata
        widens = is_foreign and not keep_bfloat16
        arrays = {key: _array(key, entries.pop(key), widens) for key in header}
        if is_foreign:
            return {key: constant(array) for key, array in arrays.items()}
        state = _decode(json.loads(metadata[_TREE_KEY]), arrays)
        if arrays:
            raise ValueError(f"the tensors {sorted(arrays)} have no place in its tree")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CheckpointError(f"{name} cannot be read: {cause}.") from None
    return state


def _array(name: str, entry: dict[str, Any], widens: bool) -> np.ndarray:
    kind, data = entry["dtype"], entry["data"]
    if kind == "BF16":  # the upper half of a float32
        bits = np.frombuffer(data, "<u2").astype(np.uint32 if widens else np.uint16, copy=False)
        flat = (bits << 16).view(np.float32) if widens else bits.view(bfloat16())
    elif kind == "BOOL":  # compiled code relies on a boolean being 0 or 1
        flat = np.frombuffer(data, np.uint8) != 0
    elif kind in _DTYPES:
        flat = np.frombuffer(data, _DTYPES[kind])
    else:
        raise ValueError(f"{name!r} has the dtype {kind}, which NumPy lacks")
    return flat.astype(flat.dtype.newbyteorder("=")).reshape(entry["shape"])


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    match node:
        case {"tensor": str(name)}:
            return constant(arrays.pop(name))
        case {"complex": str(name)} if arrays[name].dtype.char in "fd":
            pairs = arrays.pop(name)
            return constant(pairs.view(np.result_type(pairs, 1j)).reshape(pairs.shape[:-1]))
        case {"dict": list(items)}:
            return {key: _decode(value, arrays) for key, value in items}
        case {"list": list(items)}:
            return [_decode(item, arrays) for item in items]
        case {"tuple": list(items)}:
            return tuple(_decode(item, arrays) for item in items)
        case dict() | list():
            raise ValueError("its tree has an entry of an unknown kind")
    return node
