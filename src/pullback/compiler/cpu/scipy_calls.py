"""Calls of SciPy's special functions, one for each lane, by the pointers that it offers Cython."""

import ctypes
import functools
import importlib
import re

import llvmlite.binding as llvm

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.complex_lanes import joined, part
from pullback.compiler.cpu.vector_math import DOUBLE

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _symbol(name: str, operands: int, is_complex: bool) -> str:
    """Tells LLVM where the version for double precision is, and returns its name there."""
    last = "__pyx_t_double_complex" if is_complex else "double"
    # Cython adds an argument of its own, and a prefix if a function has several versions.
    signature = f"{last} ({'double, ' * (operands - 1)}{last}, int __pyx_skip_dispatch)".encode()
    capsules = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    for key, capsule in capsules.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and _name_of(capsule) == signature:
            llvm.add_symbol(symbol := f"pullback.scipy.{key}", _address_of(capsule, signature))
            return symbol
    raise NotImplementedError(f"This version of SciPy does not offer {name} to compiled code.")


def scipy_function(name: str, *operands: Vector) -> Vector:
    """`scipy.special.<name>`, in double precision. Only the last operand may be truly complex."""
    code, is_complex = operands[0].code, operands[0].dtype.kind == "c"
    reals = [*(part(z, 0) for z in operands), part(operands[-1], 1)] if is_complex else operands
    dtype, symbol = reals[0].dtype, _symbol(name, len(operands), is_complex)
    wide = [x if dtype == DOUBLE else x.convert("fpext", DOUBLE) for x in reals]
    # C passes and returns a complex number as two doubles, on x86-64 and on AArch64.
    kind, types = "{double, double}" if is_complex else "double", [*["double"] * len(wide), "i32"]
    results = [
        code.call(kind, symbol, types, [*(f"double {x.lane(i)}" for x in wide), "i32 0"])
        for i in range(code.lanes)
    ]

    def rounded(scalars: list[str]) -> Vector:
        x = code.gathered(scalars, DOUBLE)
        return x if dtype == DOUBLE else x.convert("fptrunc", dtype)

    if not is_complex:
        return rounded(results)
    return joined(
        *(rounded([code.emit(f"extractvalue {kind} {z}, {i}") for z in results]) for i in (0, 1))
    )
