"""Convolutions and filters, with the names and arguments of `scipy.signal`."""

from pullback.signal.convolution import convolve, convolve2d, correlate, correlate2d, fftconvolve
from pullback.signal.filters import lfilter

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "lfilter"]
