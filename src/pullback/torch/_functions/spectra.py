"""The short-time Fourier transform and its inverse."""

from typing import Any

import numpy as np

from pullback import fft, ops
from pullback.core.tensor import Tensor
from pullback.ops.index.indexing import add_at
from pullback.torch._functions.shapes import unfold, view_as_real
from pullback.torch._promotion import promoted, real_of
from pullback.torch._spelling import refuse, spelling

__all__ = [
    "istft", "stft",
]  # fmt: skip

_PADDING = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _frame_window(window: Any, win_length: int | None, n_fft: int, dtype: np.dtype) -> Tensor:
    """The window, or a flat one, in the middle of a frame."""
    length = n_fft if win_length is None else win_length
    window = ops.ones(length, real_of(dtype)) if window is None else window
    if window.shape != (length,) or length > n_fft:
        raise ValueError(f"The window must have win_length={length} elements, at most n_fft.")
    return ops.pad(window, ((n_fft - length) // 2, (n_fft - length + 1) // 2))


@spelling
def stft(
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The spectrum of each frame of a signal, with the frames along the last axis."""
    refuse("stft", align_to_window=align_to_window)
    x, window = promoted(input, _frame_window(window, win_length, n_fft, input.dtype))
    is_real = x.dtype.kind != "c"
    if return_complex is None and is_real:
        raise TypeError("stft of a real signal needs return_complex=True or False.")
    if center:
        x = ops.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2,) * 2], _PADDING[pad_mode])
    frames = unfold(x, -1, n_fft, hop_length or n_fft // 4) * window
    transform = fft.rfft if (is_real if onesided is None else onesided) else fft.fft
    result = ops.swapaxes(transform(frames, norm="ortho" if normalized else None), -1, -2)
    return view_as_real(result) if return_complex is False else result


@spelling
def istft(
    input: Any,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Any = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to `input`."""
    window, hop = _frame_window(window, win_length, n_fft, input.dtype), hop_length or n_fft // 4
    if return_complex and (input.shape[-2] != n_fft if onesided is None else onesided):
        raise ValueError("istft cannot give a complex signal from a one-sided spectrum.")
    spectra = ops.swapaxes(input if return_complex else input[..., : n_fft // 2 + 1, :], -1, -2)
    frames = (fft.ifft if return_complex else fft.irfft)(
        spectra, n_fft, norm="ortho" if normalized else None
    )
    frames, window = promoted(frames, window)
    count = frames.shape[-2]
    places, size = hop * np.arange(count)[:, None] + np.arange(n_fft), n_fft + hop * (count - 1)
    signal, envelope = (
        ops.zeros((*batch, size), frames.dtype) for batch in (frames.shape[:-2], ())
    )
    add_at(signal, (..., places), frames * window)
    add_at(envelope, places, window * window)
    start = n_fft // 2 if center else 0
    kept = slice(start, size - start if length is None else start + length)
    signal = signal[..., kept] / envelope[kept]
    missing = 0 if length is None else length - signal.shape[-1]
    return ops.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(0, missing)])
