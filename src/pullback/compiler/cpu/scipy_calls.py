"""Calls of SciPy's special functions, one for each lane, by the pointers that it offers Cython."""

import ctypes
import functools
import importlib
import re

import llvmlite.binding as llvm

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.vector_math import in_double

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _symbol(name: str, operands: int) -> str:
    """Tells LLVM where the version for doubles is, and returns its name there."""
    # Cython adds a last argument of its own, and a prefix if a function has several versions.
    signature = f"double ({'double, ' * operands}int __pyx_skip_dispatch)".encode()
    capsules = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    for key, capsule in capsules.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and _name_of(capsule) == signature:
            llvm.add_symbol(symbol := f"pullback.scipy.{name}", _address_of(capsule, signature))
            return symbol
    raise NotImplementedError(f"This version of SciPy does not offer {name} to compiled code.")


def scipy_function(name: str, *operands: Vector) -> Vector:
    """`scipy.special.<name>`, computed in double precision."""

    def each_lane(*wide: Vector) -> Vector:
        code, symbol, types = wide[0].code, _symbol(name, len(wide)), ["double"] * len(wide)
        results = [
            code.call(
                "double", symbol, [*types, "i32"], [*(f"double {x.lane(i)}" for x in wide), "i32 0"]
            )
            for i in range(code.lanes)
        ]
        return code.gathered(results, wide[0].dtype)

    return in_double(each_lane)(*operands)
