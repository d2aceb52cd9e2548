"""The seam to a back end: all that the other stages may know of the machine."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from pullback.core.halves import is_half, widened
from pullback.core.ir import Equation, Var
from pullback.ops.elementwise.arithmetic import complex_p, imag_p, where_p
from pullback.ops.elementwise.identity import cast_p

_MOVES = ("concatenate", "embed", "full", "gather", "iota", "scatter", "update_slice")


class Caches(NamedTuple):
    """How much memory, in bytes, suits each purpose."""

    line: int  # moves between caches as one piece
    near: int  # an operand that spans less is read where it lies
    panel: int  # the most of one operand that a product's tile reads
    rows: int  # the values that one tile of rows makes
    shared: int  # the most of one operand that every tile of rows reads or adds to
    resident: int  # values that pass between kernels: less is in the cache anyway


class Target(Protocol):
    """What the stages ask of a back end."""

    @property
    def cores(self) -> int:
        """How many the machine has. Results must not depend on the number of threads."""
        ...

    @property
    def caches(self) -> Caches: ...

    @property
    def multiplies_pairs(self) -> bool:
        """Whether a product's tile can take two bfloat16 in each lane."""
        ...

    def computes(self, dtype: np.dtype) -> bool:
        """Whether it has arithmetic in this dtype. Elements of any dtype can be moved.

        Complex numbers have none: they can only be taken apart and put together. Nor have
        float16 and bfloat16, which can be cast.
        """
        ...

    def lanes(self, dtype: np.dtype) -> int:
        """How many elements a vector holds."""
        ...

    def tile(self, rows: int, columns: int, dtype: np.dtype) -> tuple[int, int, float]:
        """The best register tile for a product of this size, and its cycles per step of depth."""
        ...


def is_native(equation: Equation, target: Target) -> bool:
    """Whether the equation's lowering applies on this target."""
    primitive, arrays = equation.primitive, [*equation.operands, *equation.outputs]
    if primitive.view or changes_form(equation):
        return True
    if primitive.lowering is None or equation.is_control:
        return False
    if primitive.native is not None and "c" in primitive.native.kinds and is_complex(arrays[-1]):
        return primitive.native.accepts(equation.inputs)
    if takes_halves(equation):
        return all(target.computes(widened(x.dtype)) for x in arrays)
    if not all(target.computes(x.dtype) for x in arrays):
        return False
    if primitive.lowering != "elementwise":
        return True
    dtypes = operand_dtypes(equation)
    if not (dtypes and target.computes(dtypes[-1])):
        return False
    native = primitive.native
    return native is None or (dtypes[-1].kind in native.kinds and native.accepts(equation.inputs))


def takes_halves(equation: Equation) -> bool:
    """Whether its lowering serves for float16 and bfloat16, since it computes nothing in them."""
    primitive = equation.primitive
    if primitive.lowering == "contract":
        return not is_half(equation.outputs[0].dtype)
    return primitive.view or primitive is cast_p or primitive.lowering in _MOVES


def is_complex(x: Any) -> bool:
    """Whether an equation's input or output is complex, with parts of 4 or 8 bytes."""
    return x.dtype.char in "FD" and x.dtype.isnative if type(x) is Var else type(x) is complex


def changes_form(equation: Equation) -> bool:
    """Whether it only takes one part of complex numbers, or puts two whole parts together."""
    if equation.primitive not in (complex_p, imag_p, cast_p):
        return False
    sides = equation.outputs, equation.inputs
    (whole,), parts = sides if equation.primitive is complex_p else sides[::-1]
    if type(whole) is not Var or not is_complex(whole):
        return False
    spec = whole.shape, np.finfo(whole.dtype).dtype
    return all(type(x) is Var and (x.shape, x.dtype) == spec for x in parts)


def operand_dtypes(equation: Equation) -> list[np.dtype] | None:
    """The dtype in which an elementwise op takes each operand; None if no one dtype is exact."""
    primitive, inputs, out = equation.primitive, equation.inputs, equation.outputs[0].dtype
    if primitive is where_p:
        return [np.dtype(np.bool_), out, out]
    if primitive.native is not None and not primitive.native.compares:
        return [out] * len(inputs)
    common = np.result_type(*[x.dtype if type(x) is Var else x for x in inputs])
    kinds = {x.dtype.kind for x in equation.operands}
    if common.kind in "iu":  # NumPy compares integers exactly, whatever their types
        limits = np.iinfo(common)
        if any(type(x) is int and not limits.min <= x <= limits.max for x in inputs):
            return None
    return None if kinds == {"i", "u"} and common.kind == "f" else [common] * len(inputs)
