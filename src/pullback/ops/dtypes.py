"""Dtypes, constants, the one device, and questions about them."""

import builtins
from typing import Any

import numpy as np
from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    complexfloating,
    double,
    dtype,
    e,
    errstate,
    euler_gamma,
    float16,
    float32,
    float64,
    floating,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    integer,
    intp,
    nan,
    ndindex,
    newaxis,
    number,
    pi,
    promote_types,
    s_,
    set_printoptions,
    seterr,
    signedinteger,
    single,
    uint8,
    uint16,
    uint32,
    uint64,
    unsignedinteger,
)  # fmt: skip

from pullback.core.halves import is_bfloat16, promote
from pullback.core.live import LiveFloat
from pullback.core.tensor import Tensor

__all__ = [
    "bool", "bool_", "can_cast", "complex64", "complex128", "complexfloating", "double", "dtype",
    "e", "errstate", "euler_gamma", "finfo", "float16", "float32", "float64", "floating", "iinfo",
    "inexact", "inf", "int8", "int16", "int32", "int64", "int_", "integer", "intp", "isdtype",
    "issubdtype", "nan", "ndarray", "ndindex", "newaxis", "number", "pi", "promote_types",
    "result_type", "s_", "set_printoptions", "seterr", "signedinteger", "single", "uint8",
    "uint16", "uint32", "uint64", "unsignedinteger",
]  # fmt: skip

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
DEVICE = "cpu"

ndarray = Tensor


def check_device(device: Any) -> None:
    if device is not None and device != DEVICE:
        raise ValueError(f"Pullback runs on {DEVICE!r}, and has no device {device!r}.")


def _described(x: Any) -> Any:
    """What NumPy's promotion needs to know of `x`."""
    return x.dtype if isinstance(x, Tensor) else x.__class__() if type(x) is LiveFloat else x


def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    """The dtype that these arrays, dtypes and Python scalars promote to."""
    return promote(*map(_described, arrays_and_dtypes))


def floating_dtype(*operands: Any) -> np.dtype:
    """The dtype that a floating ufunc gives: for integers, the smallest that holds them."""
    common = result_type(*operands)
    return np.promote_types(common, float16) if common.kind in "biu" else common


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> builtins.bool:
    """Whether an array or a dtype can be cast to another dtype under this rule."""
    return np.can_cast(_described(from_), to, casting)


def _as_numpys(x: Any) -> Any:
    """NumPy's classes of dtypes lack bfloat16, which is in the same ones as float16."""
    is_one = is_bfloat16(x) if isinstance(x, np.dtype) else getattr(x, "__name__", "") == "bfloat16"
    return float16 if is_one else x


def issubdtype(arg1: Any, arg2: Any) -> builtins.bool:
    """Whether a dtype is the other, or in that class of dtypes. bfloat16 is `floating`."""
    is_class = arg2 in (floating, inexact, number)
    return np.issubdtype(_as_numpys(arg1) if is_class else arg1, arg2)


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether a dtype is of this kind, or of one in a tuple. bfloat16 is "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str):
        return np.isdtype(_as_numpys(dtype), kind)
    return np.isdtype(_as_numpys(dtype), _as_numpys(kind)) and np.dtype(dtype) == kind


def finfo(type: Any, /) -> np.finfo:
    """The limits of a floating dtype, or of an array's."""
    return np.finfo(result_type(type))


def iinfo(type: Any, /) -> np.iinfo:
    """The limits of an integer dtype, or of an array's."""
    return np.iinfo(result_type(type))


class NamespaceInfo:
    """What this Array API namespace supports: NumPy's dtypes, on the CPU."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> list[str]:
        return [DEVICE]

    def default_dtypes(self, *, device: Any = None) -> Any:
        return np.__array_namespace_info__().default_dtypes(device=device)

    def dtypes(self, *, device: Any = None, kind: Any = None) -> Any:
        return np.__array_namespace_info__().dtypes(device=device, kind=kind)
