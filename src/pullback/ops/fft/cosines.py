"""The discrete cosine and sine transforms.

Each is `2 * sum(x[j] * cos(pi * (j + a) * (k + b) / m))`, or the same with a sine, and so one
Fourier transform of length `2 * m` between two turns of phase.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.identity import copy
from pullback.ops.elementwise.transcendental import exp
from pullback.ops.fft.transforms import _OTHER_SIDE, Ints, _fitted, _norm, _steps, fft, rfft
from pullback.ops.registry import public
from pullback.ops.shape.reshaping import moveaxis

__all__ = ["dct", "dctn", "dst", "dstn", "idct", "idctn", "idst", "idstn"]


class _Kind(NamedTuple):
    """`a`, `b` and `m - n` of the formula, and the ends of each side that are their own mirror."""

    a: float
    b: float
    extra: int = 0
    input_ends: tuple[int, ...] = ()
    output_ends: tuple[int, ...] = ()


_KINDS = {
    ("cos", 1): _Kind(0, 0, -1, (0, -1), (0, -1)),
    ("cos", 2): _Kind(0.5, 0, output_ends=(0,)),
    ("cos", 3): _Kind(0, 0.5, input_ends=(0,)),
    ("cos", 4): _Kind(0.5, 0.5),
    ("sin", 1): _Kind(1, 1, 1),
    ("sin", 2): _Kind(0.5, 1, output_ends=(-1,)),
    ("sin", 3): _Kind(1, 0.5, input_ends=(-1,)),
    ("sin", 4): _Kind(0.5, 0.5),
}
_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}


def _scaled_at(x: Tensor, ends: tuple[int, ...], factor: float) -> Tensor:
    n = x.shape[-1]
    for end in ends:
        x = where(iota(n) == end % n, x * factor, x)
    return x


def _along_last(x: Tensor, wave: str, kind: _Kind, norm: str, orthogonalize: bool) -> Tensor:
    if x.dtype.kind == "c":
        real, imag = (_along_last(y, wave, kind, norm, orthogonalize) for y in (x.real, x.imag))
        return real + 1j * imag
    n = x.shape[-1]
    if (m := n + kind.extra) < 1:
        raise ShapeError("A cosine transform of type 1 needs at least two points.")

    def phases(steps: Tensor) -> Tensor:
        return as_tensor(exp(steps * (-1j * math.pi / m)), np.result_type(x.dtype, 0j))

    x = _scaled_at(x, kind.input_ends, 0.5**0.5 if orthogonalize else 0.5)
    k = iota(n, np.float64)
    if kind.b == 0.5:
        spectrum = fft(x * phases(k * kind.b), 2 * m)[..., :n]
    else:
        spectrum = rfft(x, 2 * m)[..., int(kind.b) : int(kind.b) + n]
    spectrum = spectrum * phases((k + kind.b) * kind.a) if kind.a else spectrum
    scale = 2 / (2 * m) ** {"backward": 0, "ortho": 0.5, "forward": 1}[norm]
    y = spectrum.real * scale if wave == "cos" else spectrum.imag * -scale
    return _scaled_at(y, kind.output_ends, 0.5**0.5) if orthogonalize else y


def _transform(
    wave: str, x: Any, type: int, steps: Any, norm: str | None, orthogonalize: Any, inverse: bool
) -> Tensor:
    if type not in _INVERSE_TYPES:
        raise ValueError(f"The type of a cosine or sine transform is 1, 2, 3 or 4, not {type!r}.")
    kind = _KINDS[wave, _INVERSE_TYPES[type] if inverse else type]
    norm = _OTHER_SIDE[_norm(norm)] if inverse else _norm(norm)
    orthogonalize = norm == "ortho" if orthogonalize is None else orthogonalize
    for n, given in steps:
        x, axis = _fitted(x, n, given, np.float32)
        x = moveaxis(_along_last(moveaxis(x, axis, -1), wave, kind, norm, orthogonalize), -1, axis)
    return copy(x)


def _define(name: str, wave: str, inverse: bool, doc: str) -> tuple[Any, Any]:
    """The function for one axis, and the one for several."""

    def one(
        x: Any,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        return _transform(wave, x, type, [(n, axis)], norm, orthogonalize, inverse)

    def several(
        x: Any,
        type: int = 2,
        s: Ints = None,
        axes: Ints = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Tensor:
        x = as_tensor(x)
        return _transform(wave, x, type, _steps(x, s, axes), norm, orthogonalize, inverse)

    one.__doc__ = f"{doc} `overwrite_x` and `workers` change no result, and have no effect."
    several.__doc__ = f"`{name}` along these axes, or along all, cut or padded to the sizes `s`."
    one.__name__ = one.__qualname__ = name
    several.__name__ = several.__qualname__ = f"{name}n"
    return public(one), public(several)


dct, dctn = _define("dct", "cos", False, "The discrete cosine transform of type 1, 2, 3 or 4.")
idct, idctn = _define("idct", "cos", True, "The inverse of `dct` of this type.")
dst, dstn = _define("dst", "sin", False, "The discrete sine transform of type 1, 2, 3 or 4.")
idst, idstn = _define("idst", "sin", True, "The inverse of `dst` of this type.")
