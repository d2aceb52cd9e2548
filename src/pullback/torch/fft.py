"""`torch.fft`: discrete Fourier transforms."""

from collections.abc import Callable
from typing import Any

from pullback import fft as numpy_fft
from pullback import ops
from pullback.core.tensor import Tensor
from pullback.ops.axes import as_ints, normalize_axes
from pullback.torch._functions.arguments import created, named
from pullback.torch._promotion import floating
from pullback.torch._spelling import absent, spelling
from pullback.torch._types import default_float, numpy_dtype

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

__getattr__ = absent(__name__)

Transform = Callable[..., Tensor]

_OTHER_SIDE = {None: "forward", "backward": "forward", "forward": "backward"}


def _irfftn(x: Tensor, s: Any, axes: tuple[int, ...], norm: Any) -> Tensor:
    if s is not None and s[-1:] == (-1,):  # the default length, and not the axis's own
        s = (*s[:-1], 2 * (x.shape[axes[-1]] - 1))
    return numpy_fft.irfftn(x, s, axes, norm)


def _hfftn(x: Tensor, s: Any, axes: tuple[int, ...], norm: Any) -> Tensor:
    return _irfftn(ops.conj(x), s, axes, _OTHER_SIDE.get(norm, norm))


def _ihfftn(x: Tensor, s: Any, axes: tuple[int, ...], norm: Any) -> Tensor:
    return ops.conj(numpy_fft.rfftn(x, s, axes, _OTHER_SIDE.get(norm, norm)))


def _family(name: str, over_axes: Transform) -> tuple[Transform, Transform, Transform]:
    """A transform along one axis, along two, and along any."""

    def along_one(input: Any, n: int | None = None, dim: int = -1, norm: Any = None) -> Tensor:
        return getattr(numpy_fft, name)(floating(input), n, dim, norm)

    def along_any(input: Any, s: Any = None, dim: Any = None, norm: Any = None) -> Tensor:
        x, s = floating(input), None if s is None else as_ints(s)
        if dim is None and s is not None:
            dim = range(-len(s), 0)
        return over_axes(x, s, normalize_axes(dim, x.ndim), norm)

    def along_two(input: Any, s: Any = None, dim: Any = (-2, -1), norm: Any = None) -> Tensor:
        return along_any(input, s, dim, norm)

    return named(name, along_one), named(f"{name}2", along_two), named(f"{name}n", along_any)


fft, fft2, fftn = _family("fft", numpy_fft.fftn)
ifft, ifft2, ifftn = _family("ifft", numpy_fft.ifftn)
rfft, rfft2, rfftn = _family("rfft", numpy_fft.rfftn)
irfft, irfft2, irfftn = _family("irfft", _irfftn)
hfft, hfft2, hfftn = _family("hfft", _hfftn)
ihfft, ihfft2, ihfftn = _family("ihfft", _ihfftn)


@spelling
def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The frequency of each element of `fft`, for `n` points that are `d` apart."""
    return created(numpy_fft.fftfreq(n, d, dtype=numpy_dtype(dtype, default_float())), **options)


@spelling
def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, **options: Any) -> Tensor:
    """The same for `rfft`."""
    return created(numpy_fft.rfftfreq(n, d, dtype=numpy_dtype(dtype, default_float())), **options)


@spelling
def fftshift(input: Any, dim: Any = None) -> Tensor:
    """Moves frequency 0 to the middle of these axes, or of all."""
    return numpy_fft.fftshift(input, dim)


@spelling
def ifftshift(input: Any, dim: Any = None) -> Tensor:
    """The inverse of `fftshift`."""
    return numpy_fft.ifftshift(input, dim)
