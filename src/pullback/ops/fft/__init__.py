"""The functions of `pullback.fft`."""
