"""Calling SciPy's LAPACK and BLAS by function pointer, in double precision."""

import ctypes
import functools
import importlib

import numpy as np

from pullback.compiler.cpu.routines.arrays import Work
from pullback.compiler.cpu.routines.code import Code

_BLAS = ("gemm", "trsm")
_COMPLEX_NAMES = {"syevd": "heevd", "orgqr": "ungqr"}


def _capsule(module: str, name: str) -> object:
    return importlib.import_module(f"scipy.linalg.cython_{module}").__pyx_capi__[name]


def _signature(capsule: object) -> bytes:
    read = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    return read(("PyCapsule_GetName", ctypes.pythonapi))(capsule)


@functools.cache
def _address(module: str, name: str) -> int:
    capsule = _capsule(module, name)
    read = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _signature(capsule))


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
    code.lines.append(f"call void {code.address(_address(module, full))}({listed})")
    if has_info:
        code.require(places[-1][()].equals(0))
        code.check()


def _in_memory(code: Code, x: Work | str | int) -> Work:
    if isinstance(x, str):
        return Work.holding(code.constant(ord(x), np.dtype(np.uint8)))
    return Work.holding(code.constant(x, integer())) if isinstance(x, int) else x
