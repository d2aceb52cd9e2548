"""Checkpoints: trees of tensors and plain values in one safetensors file."""

import io
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from pullback.core.halves import bfloat16, is_bfloat16
from pullback.core.tensor import Tensor, constant
from pullback.core.tree import MAX_DEPTH
from pullback.tools import checkpoint_files as files
from pullback.tools.checkpoint_files import CheckpointError

File = str | os.PathLike[str] | IO[bytes]

VERSION = 1
_VERSION_KEY, _TREE_KEY, _METADATA = "pullback.version", "pullback.tree", "__metadata__"
_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "U16": "<u2", "I16": "<i2", "U32": "<u4", "I32": "<i4",
    "U64": "<u8", "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8", "C64": "<c8",
}  # fmt: skip
_PLAIN = (type(None), bool, int, float, str)


def save(state: Any, path: File, *, every_rank: bool = False) -> None:
    """Writes a checkpoint. If that fails or is cut short, the previous file stays whole.

    Args:
        state: Nested dicts, lists and tuples of tensors, arrays, numbers, strings and None.
            An object with a `state_dict` method stands for what that returns.
        path: The file to write, or an open binary one. That is written from where it stands.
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
    files.write(path, safetensors.numpy.save(arrays, metadata))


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


def load(
    path: File,
    map_location: Any = None,
    weights_only: bool = True,
    *,
    keep_bfloat16: bool = False,
) -> Any:
    """Reads what `save` wrote, or any safetensors file as a dict of tensors. It runs no code.

    Args:
        path: The file to read, or an open binary one. For weights in shards, their index file
            or their folder.
        map_location: Accepted for PyTorch's sake. It changes nothing.
        weights_only: Likewise.
        keep_bfloat16: What `save` wrote comes back in its own dtypes. In any other file bfloat16
            becomes float32, exactly, unless this is set.

    Raises:
        CheckpointError: The file is no checkpoint, is damaged, or is of a newer format.
    """
    if isinstance(path, str | os.PathLike):
        source = files.file_in(Path(path)) if os.path.isdir(path) else Path(path)
        return _read(source.read_bytes(), str(source), keep_bfloat16, source)
    if not hasattr(path, "read") or isinstance(path, io.TextIOBase):
        raise TypeError(f"load takes a path or a binary file, not a {type(path).__name__}.")
    return _read(path.read(), str(getattr(path, "name", "the file")), keep_bfloat16)


def _with_ties(tensors: dict[str, Any], metadata: Any) -> dict[str, Any]:
    """A tensor with several names is stored under one, which the metadata give for each other."""
    ties = metadata.items() if isinstance(metadata, dict) else ()
    names = {new: old for new, old in ties if new not in tensors and new != "format"}
    return tensors | {k: tensors[x] for k, x in names.items() if type(x) is str and x in tensors}


def _from_shards(index: Mapping[str, Any], source: Path, keep_bfloat16: bool) -> dict[str, Any]:
    places = {key: files.shard_path(source, name) for key, name in index["weight_map"].items()}
    shards, tensors = {}, {}
    for path in dict.fromkeys(places.values()):
        shards[path] = _read(path.read_bytes(), str(path), keep_bfloat16)
    for key, path in places.items():
        if not isinstance(shards[path], dict) or key not in shards[path]:
            raise CheckpointError(f"{str(path)!r} lacks {key!r}, which its index puts there.")
        tensors[key] = shards[path][key]
    unlisted = {
        key: x for shard in shards.values() for key, x in shard.items() if key not in places
    }
    return _with_ties(tensors | unlisted, index.get("metadata"))


def _read(content: bytes, file: str, keep_bfloat16: bool, source: Path | None = None) -> Any:
    """What a file holds. Only with its `source` may it be an index."""
    import safetensors

    name = repr(file)
    try:
        entries = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        if (index := files.as_index(content)) is None:
            raise files.unreadable(content, file, error) from None
        if source is None:
            raise CheckpointError(f"{name} is an index of shards. Give load its path.") from None
        return _from_shards(index, source, keep_bfloat16)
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
            return _with_ties({key: constant(array) for key, array in arrays.items()}, metadata)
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
