"""Fourier transforms, with the names and arguments of `numpy.fft`."""

from pullback.ops.fft import frequencies as _frequencies
from pullback.ops.fft import transforms as _transforms
from pullback.ops.fft.frequencies import *  # noqa: F403
from pullback.ops.fft.transforms import *  # noqa: F403

__all__: list[str] = []
__all__ += _frequencies.__all__
__all__ += _transforms.__all__
