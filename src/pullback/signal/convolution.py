"""Convolution and correlation of arrays of any rank: as sums over windows, or by the FFT."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from pullback import fft, ops
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import Axes, normalize_axes
from pullback.ops.operands import inexact, promoted
from pullback.ops.shape.slices import windows_p

# Up to this many weights, or this many products in all, the sums are quicker than the FFT.
_FEW_WEIGHTS, _FEW_PRODUCTS = 128, 1 << 16
_BOUNDARIES = {
    "fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap",
    "symm": "symmetric", "symmetric": "symmetric",
}  # fmt: skip


def _pair(in1: Any, in2: Any, mode: str) -> list[Tensor]:
    x, kernel = promoted((in1, in2))
    if x.ndim != kernel.ndim or not (x.size and kernel.size):
        raise ShapeError(
            f"A convolution needs two arrays of one rank that are not empty, not shapes {x.shape} "
            f"and {kernel.shape}."
        )
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'mode is "full", "same" or "valid", not {mode!r}.')
    return [x, kernel]


def _larger_first(x: Tensor, kernel: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    for first, second in ((x, kernel), (kernel, x)):
        if all(first.shape[i] >= second.shape[i] for i in axes):
            return first, second
    raise ShapeError(
        f'In mode "valid" one array is at least as large as the other along every axis, and '
        f"{x.shape} and {kernel.shape} are not so."
    )


def _centre(full: Tensor, shape: Sequence[int]) -> Tensor:
    starts = [(size - n) // 2 for size, n in zip(full.shape, shape)]
    return full[tuple(slice(start, start + n) for start, n in zip(starts, shape))].copy()


def _by_sums(x: Tensor, kernel: Tensor, mode: str, border: str = "constant", **fill: Any) -> Tensor:
    if mode == "valid":
        x, kernel = _larger_first(x, kernel, range(x.ndim))
    else:
        widths = [
            (n - 1, n - 1) if mode == "full" else (n // 2, (n - 1) // 2) for n in kernel.shape
        ]
        x = ops.pad(x, widths, border, **fill)
    windows = windows_p(x, window=tuple((n, 1, 1) for n in kernel.shape))
    return ops.tensordot(windows, ops.flip(kernel), kernel.ndim)


@dispatched
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Axes = None) -> Tensor:
    """`convolve` by the FFT, along these axes or along all. The others broadcast."""
    x, kernel = map(inexact, _pair(in1, in2, mode))
    if not (chosen := normalize_axes(axes, x.ndim)) and axes is not None:
        raise ValueError("fftconvolve needs at least one axis.")
    # Along an axis of size 1, convolving is broadcasting.
    axes = [i for i in chosen if x.shape[i] > 1 and kernel.shape[i] > 1]
    if axes:
        sizes = [x.shape[i] + kernel.shape[i] - 1 for i in axes]
        quick = [scipy.fft.next_fast_len(n, real=True) for n in sizes]
        there, back = (fft.fftn, fft.ifftn) if x.dtype.kind == "c" else (fft.rfftn, fft.irfftn)
        full = back(there(x, quick, axes) * there(kernel, quick, axes), quick, axes)
        ends = dict(zip(axes, sizes))
        full = full[tuple(slice(ends.get(i)) for i in range(x.ndim))]
    else:
        full = x * kernel
    shape = list(x.shape if mode == "same" else full.shape)
    if mode == "valid":
        x, kernel = _larger_first(x, kernel, axes)
        for i in axes:
            shape[i] = x.shape[i] - kernel.shape[i] + 1
    return _centre(full, shape)


@dispatched
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Tensor:
    """The convolution of two arrays of one rank.

    Args:
        in1: An array.
        in2: Another.
        mode: "full" gives every overlap, "same" the middle of that in the shape of `in1`, and
            "valid" only where one array covers the other.
        method: "direct" sums the products, and "fft" goes through `fftconvolve`, whose errors are
            relative to the largest result. "auto" takes that for large arrays of floats.
    """
    x, kernel = _pair(in1, in2, mode)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f'method is "auto", "direct" or "fft", not {method!r}.')
    if not x.ndim:
        return x * kernel
    if mode == "valid":
        x, kernel = _larger_first(x, kernel, range(x.ndim))
    is_exact = x.dtype.kind in "biu"
    is_large = min(x.size, kernel.size) > _FEW_WEIGHTS and x.size * kernel.size > _FEW_PRODUCTS
    if method == "fft" or (method == "auto" and is_large and not is_exact):
        result = fftconvolve(x, kernel, mode)
        return as_tensor(ops.rint(result) if is_exact else result, x.dtype)
    if kernel.size <= x.size:
        return _by_sums(x, kernel, mode)
    full = _by_sums(kernel, x, "full")
    return _centre(full, x.shape) if mode == "same" else full


@dispatched
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Tensor:
    """`convolve` with `in2` reversed and conjugated."""
    return convolve(in1, ops.conj(ops.flip(as_tensor(in2))), mode, method)


@dispatched
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Tensor:
    """`convolve` for matrices. Beyond `in1` lies `fillvalue`, or with "wrap" or "symm" its copy."""
    x, kernel = _pair(in1, in2, mode)
    if x.ndim != 2:
        raise ShapeError(f"This needs two matrices, not shapes {x.shape} and {kernel.shape}.")
    if boundary not in _BOUNDARIES:
        raise ValueError(f'boundary is "fill", "wrap" or "symm", not {boundary!r}.')
    if _BOUNDARIES[boundary] != "constant":
        return _by_sums(x, kernel, mode, _BOUNDARIES[boundary])
    if np.size(fillvalue) != 1 or (np.iscomplexobj(fillvalue) and x.dtype.kind != "c"):
        raise ValueError(f"fillvalue is one number that fits in {x.dtype}, not {fillvalue!r}.")
    return _by_sums(x, kernel, mode, constant_values=fillvalue)


@dispatched
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Tensor:
    """`convolve2d` with `in2` reversed and conjugated. "same" is centred from the other end."""
    flipped = convolve2d(ops.flip(as_tensor(in1)), ops.conj(in2), mode, boundary, fillvalue)
    return ops.flip(flipped).copy()
