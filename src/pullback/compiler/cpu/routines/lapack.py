"""Calling SciPy's LAPACK and BLAS by function pointer, in double precision."""

import ctypes
import functools
import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np

from pullback.compiler.cpu.routines.arrays import Work, converted
from pullback.compiler.cpu.routines.code import Code
from pullback.compiler.cpu.routines.values import real

_UNBLOCKED = 16  # rows and columns, up to which the size of a workspace changes nothing
_BLAS = ("gemm", "trsm")
_COMPLEX_NAMES = {"syevd": "heevd", "orgqr": "ungqr"}


@dataclass(eq=False)
class Room:
    """A workspace and its length, as two arguments."""

    size: int
    dtype: np.dtype


def _capsule(module: str, name: str) -> object:
    return importlib.import_module(f"scipy.linalg.cython_{module}").__pyx_capi__[name]


def _signature(capsule: object) -> bytes:
    read = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    return read(("PyCapsule_GetName", ctypes.pythonapi))(capsule)


@functools.cache
def _symbol(module: str, name: str) -> str:
    """Tells LLVM where the function is, and returns its name there."""
    capsule = _capsule(module, name)
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _signature(capsule))
    llvm.add_symbol(symbol := f"pullback.{module}.{name}", address)
    return symbol


@functools.cache
def integer() -> np.dtype:
    """LAPACK's integers, which are wider in some builds of SciPy."""
    is_narrow = _signature(_capsule("lapack", "dgetrf")).startswith(b"void (int *")
    return np.dtype(np.int32 if is_narrow else np.int64)


def call(name: str, like: Work, *args: Work | str | int) -> None:
    """Calls the real or the complex function, to suit `like`. Fortran takes all by address.

    It checks first, since LAPACK may never return from a NaN, and requires `info` to be 0 after.
    """
    code = like.code
    assert code.lanes == 1
    module = "blas" if name in _BLAS else "lapack"
    has_info = module == "lapack" and name != "laswp"
    full = f"z{_COMPLEX_NAMES.get(name, name)}" if like.dtype.kind == "c" else f"d{name}"
    code.check()
    places = [_in_memory(code, x) for x in (*args, *[0] * has_info)]
    listed = ", ".join(f"ptr {place.pointer}" for place in places)
    symbol = _symbol(module, full)
    code.declarations.add(f"declare void @{symbol}({', '.join(['ptr'] * len(places))})")
    code.lines.append(f"call void @{symbol}({listed})")
    if has_info:
        code.require(places[-1][()].equals(0))
        code.check()


def call_with_room(name: str, like: Work, *args: Work | Room | str | int) -> None:
    """Offers each workspace at the size that LAPACK asks for, as NumPy does.

    That size chooses its blocks, and with them the rounding and even the order of eigenvalues.
    """
    code = like.code
    rooms = {x: Work(code, (x.size,), x.dtype) for x in args if isinstance(x, Room)}

    def offer(length: Callable[[Work], Work | int]) -> None:
        spelled = ([rooms[x], length(rooms[x])] if isinstance(x, Room) else [x] for x in args)
        call(name, like, *itertools.chain(*spelled))

    def wanted(room: Work) -> Work:
        asked = converted(real(room[0]), integer())
        return Work.holding((asked < room.shape[0]).select(asked, room.shape[0]))

    if max(like.shape) <= _UNBLOCKED:
        offer(lambda room: room.shape[0])
    else:
        offer(lambda room: -1)
        offer(wanted)


def _in_memory(code: Code, x: Work | str | int) -> Work:
    if isinstance(x, str):
        return Work.holding(code.constant(ord(x), np.dtype(np.uint8)))
    return Work.holding(code.constant(x, integer())) if isinstance(x, int) else x
