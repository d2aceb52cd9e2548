"""The key of a whole program in the cache: a digest of all that the compiler's stages can read."""

import dataclasses
import functools
import hashlib
import operator
import os
import struct
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from pullback.compiler import cpu as back_end
from pullback.compiler.cpu.disk import key_of
from pullback.compiler.cpu.machine_code import RECIPE
from pullback.compiler.cpu.processor import Cpu
from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import Primitive

_PACKAGE = Path(__file__).parents[2]
_OURS = "pullback."  # how the names of its modules begin
_IMPORT_SECONDS = 10  # some modules are read before `IMPORTED_AT` is taken
_MOST_CONSTANTS = 16 << 20  # bytes: each stored program has a copy of its own
_PLAIN = frozenset({type(None), type(...), bool, int, str, range})
_fields = operator.attrgetter(*(x.name for x in dataclasses.fields(Equation) if x.name != "line"))


class _NoDigest(Exception):
    """Something cannot be told apart by its contents, as a user's function cannot."""


def program_key(
    graph: Graph, in_place: Mapping[int, int], cpu: Cpu, steady: Sequence[int] = ()
) -> str | None:
    """Equal keys mean equal programs, in any process. None if there is no such key."""
    try:
        compiler = _compiler()
    except (_NoDigest, OSError):
        return None
    return (key := graph_key(graph, in_place, steady)) and key_of(
        compiler, cpu, cpu.cores, cpu.caches, key
    )


def graph_key(graph: Graph, in_place: Mapping[int, int], steady: Sequence[int] = ()) -> str | None:
    """The same within one process."""
    try:
        return key_of(list(in_place.items()), list(steady), _Describer().describe(graph))
    except (_NoDigest, ValueError):  # the latter is for an integer too long to print
        return None


class _Describer:
    """Turns a graph into plain values. It takes only the exact types that it knows."""

    def __init__(self) -> None:
        self._names: dict[int, bytes] = {}  # of what has an identity, in order of appearance
        self._constant_bytes = 0

    def describe(self, x: Any) -> Any:
        kind, each = type(x), self.describe
        if kind in _PLAIN:
            return x
        if kind is Var or kind is Graph or kind is np.ndarray:
            if (name := self._names.get(id(x))) is not None:
                return name
            self._names[id(x)] = b"#%d" % len(self._names)
            return self._first_sight(x)
        if kind is tuple:
            return x if _PLAIN.issuperset(map(type, x)) else tuple(map(each, x))
        if kind is list:
            return ["list", *map(each, x)]
        if kind is dict:
            return ["dict", *[(each(key), each(value)) for key, value in x.items()]]
        if kind is Equation:
            return ["equation", *map(each, _fields(x))]
        if isinstance(x, Primitive):
            if not x.module.startswith(_OURS):  # so its rules are not in the key
                raise _NoDigest
            return ["primitive", x.name]
        if kind is bytes:
            return ["bytes", x]
        if kind is float or kind is complex:  # NaNs have signs
            return [kind.__name__, struct.pack("dd", x.real, x.imag)]
        if getattr(kind, "is_only_for_derivatives", False):  # so no program depends on it
            return ["rule"]
        if kind is slice:
            return ["slice", each(x.start), each(x.stop), each(x.step)]
        if isinstance(x, np.dtype):
            return ["dtype", _dtype(x)]
        if isinstance(x, np.generic) and kind is x.dtype.type:
            return ["scalar", _dtype(x.dtype), x.tobytes()]
        if isinstance(x, tuple) and hasattr(x, "_fields") and kind.__module__.startswith(_OURS):
            return ["named", kind.__module__, kind.__qualname__, *map(each, x)]
        raise _NoDigest

    def _first_sight(self, x: Var | Graph | np.ndarray) -> list[Any]:
        if isinstance(x, Var):
            return ["var", x.shape, _dtype(x.dtype)]
        if isinstance(x, Graph):
            return ["graph", *[self.describe(getattr(x, f.name)) for f in dataclasses.fields(x)]]
        self._constant_bytes += x.nbytes
        if self._constant_bytes > _MOST_CONSTANTS:
            raise _NoDigest
        return ["array", x.shape, x.strides, _dtype(x.dtype), hashlib.sha256(x.tobytes()).digest()]


@functools.cache
def _dtype(dtype: np.dtype) -> str:
    if dtype.hasobject or dtype.fields is not None:
        raise _NoDigest
    return f"{dtype.str} {dtype.name}"


def _compiler() -> str:
    """A digest of the compiler. Source that changed after it was imported is not what runs."""
    digest, paths = _installed()
    changes = (max(status.st_mtime, status.st_ctime) for status in map(os.stat, paths))
    if not paths or max(changes) > back_end.IMPORTED_AT - _IMPORT_SECONDS:
        raise _NoDigest
    return digest


@functools.cache
def _installed() -> tuple[str, list[str]]:
    """NumPy and SciPy are part of the compiler, since they fold its constants."""
    found = [os.path.join(folder, x) for folder, _, names in os.walk(_PACKAGE) for x in names]
    paths = sorted(path for path in found if path.endswith(".py"))
    paths += sorted(path for path in found if path.endswith(".ll")) if paths else []
    sources = [(path.removeprefix(str(_PACKAGE)), _checksum(path)) for path in paths]
    versions = sys.version, np.__version__, scipy.__version__, RECIPE
    return key_of(versions, sources), paths


def _checksum(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return hashlib.sha256(file.read()).digest()
