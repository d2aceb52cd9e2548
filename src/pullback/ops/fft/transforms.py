"""Discrete Fourier transforms. Three linear primitives along one axis make up all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.ir import Shape, Spec
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import as_int
from pullback.ops.axes import as_ints, normalize_axis
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import conj, where
from pullback.ops.elementwise.identity import astype, copy
from pullback.ops.operands import inexact
from pullback.ops.registry import public
from pullback.ops.rules import linear
from pullback.ops.shape.slices import along, embed_p, slice_p, stretch

__all__ = [
    "fft", "fft2", "fftn", "hfft", "ifft", "ifft2", "ifftn", "ihfft", "irfft", "irfft2", "irfftn",
    "rfft", "rfft2", "rfftn",
]  # fmt: skip

Ints = Sequence[int] | None

# A transform's adjoint is the inverse transform with the factor 1 / n on the other side.
_OTHER_SIDE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _transform(name: str, evaluate: Rule, spec: Rule, transpose: Rule) -> Primitive:
    primitive = linear(
        f"fft.{name}",
        evaluate,
        spec=spec,
        transpose=transpose,
        batch=lambda args, _, axis, **params: primitive(args[0], axis=axis + 1, **params),
        routine=name,
    )
    return primitive


def _multiplicity(n: int, x: Any, axis: int) -> Tensor:
    """How often each frequency of a half spectrum stands in the whole one: 0 and n / 2 once."""
    k = iota(n // 2 + 1).reshape(-1, *(1,) * (x.ndim - axis - 1))
    return astype(where((k == 0) | (2 * k == n), 1, 2), np.finfo(x.dtype).dtype)


def _rfft_transpose(g: Any, x: Any, axis: int, norm: Any) -> Any:
    n = x.shape[axis]
    return _irfft_p(g / _multiplicity(n, x, axis), axis=axis, n=n, norm=_OTHER_SIDE[norm])


def _irfft_transpose(g: Any, x: Any, axis: int, n: int, norm: Any) -> Any:
    return _rfft_p(g, axis=axis, norm=_OTHER_SIDE[norm]) * _multiplicity(n, x, axis)


_fft_p: Primitive = _transform(
    "fft",
    lambda x, axis, norm, inverse: (np.fft.ifft if inverse else np.fft.fft)(x, None, axis, norm),
    lambda x, **_: Spec(x.shape, x.dtype),
    lambda g, x, axis, norm, inverse: _fft_p.on(
        g, axis=axis, norm=_OTHER_SIDE[norm], inverse=not inverse
    ),
)
_rfft_p: Primitive = _transform(
    "rfft",
    lambda x, axis, norm: np.fft.rfft(x, None, axis, norm),
    lambda x, axis, norm: Spec(
        _with_size(x.shape, axis, x.shape[axis] // 2 + 1), np.result_type(x.dtype, 0j)
    ),
    _rfft_transpose,
)
_irfft_p: Primitive = _transform(
    "irfft",
    lambda x, axis, n, norm: np.fft.irfft(x, n, axis, norm),
    lambda x, axis, n, norm: Spec(_with_size(x.shape, axis, n), np.finfo(x.dtype).dtype),
    _irfft_transpose,
)


def _norm(norm: str | None) -> str:
    if norm is not None and norm not in _OTHER_SIDE:
        raise ValueError(f'norm is "backward", "ortho" or "forward", not {norm!r}.')
    return norm or "backward"


def _points(n: int) -> int:
    if as_int(n) < 1:
        raise ShapeError(f"A Fourier transform needs at least one point, not {n}.")
    return as_int(n)


def _fitted(a: Any, n: int | None, axis: int, least: type) -> tuple[Tensor, int]:
    """`a` in at least this dtype and cut or padded with zeros to `n` points, and the axis."""
    a = inexact(a)
    a, axis = as_tensor(a, np.result_type(a.dtype, least)), normalize_axis(axis, a.ndim)
    size = a.shape[axis]
    n = _points(size if n is None else n)
    index = along(a.shape, axis, stretch(0, min(n, size)))
    if n > size:
        return embed_p(a, index=index, shape=_with_size(a.shape, axis, n)), axis
    return (slice_p(a, index=index) if n < size else a), axis


@public
def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The discrete Fourier transform along one axis, cut or padded to `n` points."""
    a, axis = _fitted(a, n, axis, np.complex64)
    return _fft_p(a, axis=axis, norm=_norm(norm), inverse=False)


@public
def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    a, axis = _fitted(a, n, axis, np.complex64)
    return _fft_p(a, axis=axis, norm=_norm(norm), inverse=True)


@public
def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The `n // 2 + 1` non-negative frequencies of a real signal's transform."""
    a, axis = _fitted(a, n, axis, np.float32)
    if a.dtype.kind == "c":
        raise TypeError(f"rfft needs a real signal, not {a.dtype}. Write fft, or rfft(a.real).")
    return _rfft_p(a, axis=axis, norm=_norm(norm))


@public
def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`: a real signal of `n` points, by default an even number."""
    a = as_tensor(a)
    n = _points(2 * (a.shape[normalize_axis(axis, a.ndim)] - 1) if n is None else n)
    a, axis = _fitted(a, n // 2 + 1, axis, np.complex64)
    return _irfft_p(a, axis=axis, n=n, norm=_norm(norm))


@public
def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The real transform of a Hermitian signal, given its first half."""
    return irfft(conj(a), n, axis, _OTHER_SIDE[_norm(norm)])


@public
def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return conj(rfft(a, n, axis, _OTHER_SIDE[_norm(norm)]))


def _steps(a: Tensor, s: Ints, axes: Ints) -> list[tuple[int | None, int]]:
    """The number of points and the axis of each one-dimensional transform."""
    if axes is None:
        axes = range(-(a.ndim if s is None else len(as_ints(s))), 0)
    axes = [normalize_axis(axis, a.ndim) for axis in as_ints(axes)]
    if s is None:
        return [(None, axis) for axis in axes]
    if len(as_ints(s)) != len(axes):
        raise ShapeError(f"s needs one size for each of {len(axes)} axes, but it is {s}.")
    return [(a.shape[axis] if n == -1 else n, axis) for n, axis in zip(as_ints(s), axes)]


def _in_turn(transform: Rule, a: Tensor, steps: Sequence[Any], norm: str | None) -> Tensor:
    for n, axis in reversed(steps):
        a = transform(a, n, axis, norm)
    return a if steps else copy(a)


def _real_steps(a: Tensor, s: Ints, axes: Ints) -> list[tuple[int | None, int]]:
    if not (steps := _steps(a, s, axes)):
        raise ShapeError("A real Fourier transform needs at least one axis.")
    return steps


@public
def fftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None) -> Tensor:
    """`fft` along these axes, or along all, cut or padded to the sizes `s`."""
    a = as_tensor(a)
    return _in_turn(fft, a, _steps(a, s, axes), norm)


@public
def ifftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`."""
    a = as_tensor(a)
    return _in_turn(ifft, a, _steps(a, s, axes), norm)


@public
def rfftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None) -> Tensor:
    """`rfft` along the last of these axes, and `fft` along the others."""
    a = as_tensor(a)
    *others, (n, axis) = _real_steps(a, s, axes)
    return _in_turn(fft, rfft(a, n, axis, norm), others, norm)


@public
def irfftn(a: Any, s: Ints = None, axes: Ints = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`."""
    a = as_tensor(a)
    *others, (n, axis) = _real_steps(a, s, axes)
    return irfft(_in_turn(ifft, a, others[::-1], norm), n, axis, norm)


@public
def fft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return fftn(a, s, axes, norm)


@public
def ifft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(a, s, axes, norm)


@public
def rfft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return rfftn(a, s, axes, norm)


@public
def irfft2(a: Any, s: Ints = None, axes: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(a, s, axes, norm)
