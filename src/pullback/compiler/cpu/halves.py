"""Vectors of float16 and bfloat16 to float32 and back.

They travel as 16-bit integers, and are converted by arithmetic that every processor has. Only
float16 is widened by F16C's instruction, where a loop has that. Rounding is to the nearest, and
ties go to the even neighbour.

| | sign | exponent | its bias | fraction |
|---|---|---|---|---|
| float32 | 1 | 8 | 127 | 23 |
| bfloat16 | 1 | 8 | 127 | 7 |
| float16 | 1 | 5 | 15 | 10 |
"""

import numpy as np

from pullback.compiler.cpu.builder import Vector
from pullback.core.halves import SINGLE, is_bfloat16

_BITS = np.dtype(np.int32)
_SIGN = 1 << 31
_REBIAS = 127 - 15
_LEAST_NORMAL = 2.0**-14  # of float16


def widen(x: Vector) -> Vector:
    """The same numbers in float32."""
    if is_bfloat16(x.dtype):
        return _float(x.convert("zext", _BITS) << 16)
    if x.code.has_f16c:
        kind = x.type.replace("i16", "half")
        halves = x.code.emit(f"bitcast {x} to {kind}")
        return x.code.vector(f"fpext {kind} {halves} to {x.code.type(SINGLE)}", SINGLE)
    bits = x.convert("sext", _BITS) << 13
    # Adding the bias twice takes the top exponent to float32's, where scaling back leaves it.
    normal = _float((bits & (0x7FFF << 13)) + (2 * _REBIAS << 23)) * 2.0**-_REBIAS
    # That read a subnormal 0.f * 2^-14 as 1.f * 2^-15. Only for those does this give less.
    subnormal = normal.times_plus(2, -_LEAST_NORMAL)
    return _float(_bits((subnormal < normal).select(subnormal, normal)) | (bits & _SIGN))


def narrow(x: Vector, dtype: np.dtype) -> Vector:
    """The nearest halves to numbers in float32 or float64."""
    x = x if x.dtype == SINGLE else _rounded_to_odd(x)
    top = _bits(x) >> 16
    if is_bfloat16(dtype):
        return x.is_nan().select(top | 0x40, _rounded(_bits(x), 16)).convert("trunc", dtype)
    size = x.call("fabs")
    normal = _rounded(_bits(size) - (_REBIAS << 23), 13).call("smin", 0x7C00)  # or infinite
    # The last place of a float32 just above 0.5 is worth 2^-24, as a subnormal's is.
    subnormal = _bits(size + 0.5) - _bits(size.like(0.5))
    bits = x.is_nan().select(0x7E00, (size < _LEAST_NORMAL).select(subnormal, normal))
    return (bits | (top & 0x8000)).convert("trunc", dtype)


def pair(low: Vector, high: Vector) -> Vector:
    """The bits of two bfloat16 in each lane of float32."""
    return _float(low.convert("zext", _BITS) | (high.convert("zext", _BITS) << 16))


def pairs_times_plus(x: Vector, y: Vector, total: Vector) -> Vector:
    """`total` plus both products in each of 16 lanes, by one instruction of AVX-512 BF16."""
    code, kind = x.code, "<32 x bfloat>"
    args = [str(total), *(f"{kind} {code.emit(f'bitcast {z} to {kind}')}" for z in (x, y))]
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    return Vector(code, code.call(total.type, name, [total.type, kind, kind], args), SINGLE)


def _rounded(bits: Vector, dropped: int) -> Vector:
    """Without the lowest bits. A carry out of the fraction raises the exponent, as it should."""
    return (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped


def _rounded_to_odd(x: Vector) -> Vector:
    """float64 as float32 whose last bit is set if any was lost, so that it makes no false tie."""
    nearest = x.convert("fptrunc", SINGLE)
    bits, back = _bits(nearest), nearest.convert("fpext", x.dtype)
    truncated = (back.call("fabs") > x.call("fabs")).select(bits - 1, bits)
    return _float(back.equals(x).select(bits, truncated | 1))


def _bits(x: Vector) -> Vector:
    return x.convert("bitcast", _BITS)


def _float(bits: Vector) -> Vector:
    return bits.convert("bitcast", SINGLE)
