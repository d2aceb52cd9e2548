"""Fourier transforms, offered as `pb.fft`. It loads on first use.

It may import `contract` and the families before it.
"""

from pullback.ops.fft import cosines, frequencies, transforms
from pullback.ops.fft.cosines import *
from pullback.ops.fft.frequencies import *
from pullback.ops.fft.transforms import *

__all__: list[str] = []
__all__ += cosines.__all__
__all__ += frequencies.__all__
__all__ += transforms.__all__
