"""`torch.save` and `torch.load`, on Pullback's checkpoints: safetensors files, never pickles.

A checkpoint's tree has tensors, numbers and strings in dicts, lists and tuples. The other plain
data that programs save is written as a dict of two entries: the name of its kind, and its value.
"""

import argparse
import collections
import pathlib
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pullback.core.tensor import Tensor
from pullback.core.tree import MAX_DEPTH
from pullback.nn import parameter
from pullback.tools import checkpoint
from pullback.torch import _types
from pullback.torch._parameter import Parameter
from pullback.torch._spelling import absent, refuse, unsupported
from pullback.torch._tensor import fresh

__all__ = ["add_safe_globals", "load", "save"]

_KIND = "pullback.torch.kind"


class _Kind(NamedTuple):
    type: Any
    pack: Callable[[Any], Any]
    unpack: Callable[[Any], Any]


def _as_array(x: Any) -> np.ndarray:
    return np.array(x.numpy())


_KINDS = {
    "Parameter": _Kind(
        parameter.Parameter, lambda x: (x.detach(), x.requires_grad), lambda x: Parameter(*x)
    ),
    "ndarray": _Kind(np.ndarray, Tensor, _as_array),
    "number": _Kind(np.number | np.bool_, Tensor, lambda x: _as_array(x)[()]),
    "dtype": _Kind(_types.dtype, lambda x: x.dtype.name, _types.DTYPES.__getitem__),
    "device": _Kind(_types.device, lambda x: "".join(x), _types.device),
    "Size": _Kind(_types.Size, list, _types.Size),
    "Namespace": _Kind(argparse.Namespace, vars, lambda x: argparse.Namespace(**x)),
    "SimpleNamespace": _Kind(types.SimpleNamespace, vars, lambda x: types.SimpleNamespace(**x)),
    "Counter": _Kind(collections.Counter, dict, collections.Counter),
    "deque": _Kind(
        collections.deque, lambda x: (list(x), x.maxlen), lambda x: collections.deque(*x)
    ),
    "Path": _Kind(pathlib.PurePath, str, pathlib.Path),
    "set": _Kind(set, list, set),
    "bytes": _Kind(bytes, bytes.hex, bytes.fromhex),
    "complex": _Kind(complex, lambda x: (x.real, x.imag), lambda x: complex(*x)),
    "leaf": _Kind((), Tensor.detach, lambda x: x.requires_grad_()),
}


def _kind_of(value: Any) -> str | None:
    name = next((name for name, kind in _KINDS.items() if isinstance(value, kind.type)), None)
    return name or ("leaf" if isinstance(value, Tensor) and value.requires_grad else None)


def _packed(value: Any, path: tuple[Any, ...]) -> Any:
    if len(path) > MAX_DEPTH:
        return value  # which `checkpoint.save` refuses
    if (name := _kind_of(value)) is not None:
        return {_KIND: name, "value": _packed(_KINDS[name].pack(value), (*path, "value"))}
    where = f" (at {'/'.join(map(str, path))!r})" if path else ""
    if callable(getattr(value, "state_dict", None)):
        unsupported(
            f"Saving a whole {type(value).__name__}{where}",
            "A checkpoint holds no code. Save its .state_dict(), and later make the object again "
            "and call its .load_state_dict(torch.load(path)).",
        )
    if isinstance(value, Mapping):
        return {key: _packed(x, (*path, key)) for key, x in value.items()}
    if isinstance(value, list | tuple):
        items = [_packed(x, (*path, i)) for i, x in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    if not isinstance(value, Tensor | int | float | str | None):
        unsupported(
            f"Saving a {type(value).__name__}{where}",
            "A checkpoint holds no code. Save its data as a dict, such as vars(x).",
        )
    return value


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {_KIND, "value"}:
            return _KINDS[value[_KIND]].unpack(_unpacked(value["value"]))
        is_state = bool(value) and all(isinstance(x, Tensor) for x in value.values())
        kind = collections.OrderedDict if is_state else dict  # as a module's `state_dict` is
        return kind((key, _unpacked(x)) for key, x in value.items())
    if isinstance(value, list | tuple):
        return type(value)(map(_unpacked, value))
    return fresh(value) if isinstance(value, Tensor) else value


def save(
    obj: Any,
    f: checkpoint.File,
    pickle_module: Any = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes tensors and plain data to a path or an open file. The file is never a pickle."""
    refuse("torch.save", pickle_module=pickle_module)
    checkpoint.save(_packed(obj, ()), f, every_rank=True)


def load(
    f: checkpoint.File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Reads what `save` wrote, or safetensors weights. Whatever `weights_only` is, no code runs."""
    refuse("torch.load", pickle_module=pickle_module)
    if isinstance(map_location, Mapping):
        _types.check_device(map_location.get("cpu"))
    elif not callable(map_location):
        _types.check_device(map_location)
    state = checkpoint.load(f, keep_bfloat16=True)
    try:
        return _unpacked(state)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise checkpoint.CheckpointError(f"{f!r} has an entry of an unknown kind.") from error


def add_safe_globals(safe_globals: list[Any]) -> None:
    """Does nothing: `load` makes no objects but plain data."""


__getattr__ = absent(__name__)
