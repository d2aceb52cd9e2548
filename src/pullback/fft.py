"""Fourier transforms, with the names and arguments of `numpy.fft` and `scipy.fft`."""

from pullback.ops import fft as _fft
from pullback.ops.fft import *  # noqa: F403

__all__: list[str] = []
__all__ += _fft.__all__
