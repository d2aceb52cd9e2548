"""Fourier transforms of any length.

Stockham's algorithm makes one pass for each small factor of the length, and leaves the result in
order. A length with a large prime factor becomes a longer convolution, after Bluestein. A real
signal of even length is taken as a complex one of half the length.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.routines.arrays import Operand, items, part_dtype
from pullback.compiler.cpu.routines.code import Code, Index, Int
from pullback.compiler.cpu.routines.values import Complex, conjugate

_RADICES = (4, 2, 3, 5, 7, 11, 13)
_LANES = 4  # as many as the first radix, so that every later pass fills its vectors
_COLUMNS = 8


@dataclass(frozen=True)
class Signal:
    """Complex numbers in memory, `stride` real ones apart. Without `im` they are real."""

    code: Code
    dtype: np.dtype
    re: str
    im: str | None
    stride: int = 1
    interleaved: bool = False  # re, im, re, im and so on, with no gaps
    swapped: bool = False  # the parts trade places, which turns a transform into its inverse
    scale: float | None = None  # for a result: its factor. It must be finite

    def load(self, start: Index, count: int, step: int = 1) -> Complex:
        code, offset = self.code, start * self.stride
        re, im = (
            code.load(code.at(part, self.dtype, offset), self.dtype, step * self.stride, count)
            if part
            else code.constant(0, self.dtype)
            for part in (self.re, self.im)
        )
        return Complex(im, re) if self.swapped else Complex(re, im)

    def store(self, start: Index, count: int, x: Complex, step: int = 1) -> None:
        code, offset = self.code, start * self.stride
        vectors = (x.im, x.re) if self.swapped else (x.re, x.im)
        vectors = vectors if self.im else vectors[:1]
        if self.scale is not None:
            vectors = [part if self.scale == 1 else part * self.scale for part in vectors]
            for part in vectors:
                code.require_finite(part)
        places = [code.at(part, self.dtype, offset) for part in (self.re, self.im) if part]
        if self.interleaved and step == 1 and count == code.lanes:
            _store_in_turn(code, places[0], vectors)
            return
        for place, part in zip(places, vectors):
            code.store(place, part, step * self.stride, count)

    def inverted(self) -> Signal:
        return replace(self, swapped=not self.swapped)

    def another(self, n: int) -> Signal:
        """Room for `n` numbers."""
        re, im = (self.code.memory(n * self.dtype.itemsize) for _ in range(2))
        return Signal(self.code, self.dtype, re, im)

    def table(self, numbers: np.ndarray) -> Signal:
        re, im = (
            self.code.table(x.astype(self.dtype)) for x in (np.real(numbers), np.imag(numbers))
        )
        return Signal(self.code, self.dtype, re, im)


def _store_in_turn(code: Code, pointer: str, vectors: Sequence[Vector]) -> None:
    """Stores the first lane of each of 2 or 4 vectors, then the second of each, and so on."""
    lanes, half = code.lanes, len(vectors) // 2
    order = [i // 2 + i % 2 * lanes for i in range(2 * lanes)]
    for _ in range(half):
        pairs = zip(vectors[:half], vectors[half:])
        vectors = [a.shuffle(b, order[i : i + lanes]) for a, b in pairs for i in (0, lanes)]
    for i, vector in enumerate(vectors):
        code.store(code.at(pointer, vector.dtype, i * lanes), vector, 1, lanes)


def _signal(line: Operand, scale: float | None = None, paired: bool = False) -> Signal:
    """A line of an array. With `paired`, each two real numbers make a complex one."""
    code, dtype = line.code.wide(_LANES), part_dtype(line.dtype)
    (first,), (stride,) = line.pointers, line.strides
    if line.dtype.kind != "c" and not paired:
        return Signal(code, dtype, first, None, stride, scale=scale)
    second = code.at(first, dtype, stride if paired else 1)
    return Signal(code, dtype, first, second, 2 * stride, stride == 1, scale=scale)


def _roots(k: np.ndarray, n: int) -> np.ndarray:
    """`exp(-2j * pi * k / n)`, exactly at the quarter turns."""
    quarters = (8 * k + n) // (2 * n)
    rest = (4 * k - quarters * n) / (4 * n)
    return np.exp(-2j * np.pi * rest) * np.array([1, -1j, -1, 1j])[quarters % 4]


def _radices(n: int) -> list[int] | None:
    found = []
    for radix in _RADICES:
        while n % radix == 0:
            found.append(radix)
            n //= radix
    return (found or [1]) if n == 1 else None


def _butterfly(x: Sequence[Complex]) -> list[Complex]:
    """The transform of 1, 2, 4 or an odd number of points."""
    n = len(x)
    if n == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if n == 4:
        a, b, c, d = x[0] + x[2], x[0] - x[2], x[1] + x[3], (x[1] - x[3]).times_i()
        return [a + c, b - d, a - c, b + d]
    half = range(1, n // 2 + 1)
    sums, gaps = [x[j] + x[n - j] for j in half], [x[j] - x[n - j] for j in half]
    result = [sum(sums, x[0])] * n
    for k in half:
        roots = _roots(k * np.array(half), n)
        even, odd = x[0], gaps[0] * roots[0].imag
        for term, root in zip(sums, roots):
            even = term.times_plus(root.real, even)
        for term, root in zip(gaps[1:], roots[1:]):
            odd = term.times_plus(root.imag, odd)
        result[k], result[n - k] = even + odd.times_i(), even - odd.times_i()
    return result


def _pass(source: Signal, target: Signal, n: int, done: int, radix: int) -> None:
    """Splits each of `done` interleaved transforms into `radix` shorter ones."""
    code, rest = source.code, n // (done * radix)
    twiddles = source.table(_roots(np.outer(np.arange(1, radix), np.arange(rest)), radix * rest))

    def outputs(p: Index, q: Index, count: int, across: bool) -> list[Complex]:
        step = done if across else 1
        y = _butterfly([source.load(q + (p + rest * j) * done, count, step) for j in range(radix)])
        for k in range(1, radix) if rest > 1 else ():
            y[k] *= twiddles.load(p + (k - 1) * rest, count, int(across))
        return y

    if done >= min(code.lanes, rest):  # a vector holds the same point of several transforms
        for p in code.span(0, rest):
            for q, count in code.vectors(done):
                for k, y in enumerate(outputs(p, q, count, across=False)):
                    target.store(q + (p * radix + k) * done, count, y)
        return
    for q in range(done):  # or several points of one
        for p, count in code.vectors(rest):
            ys = outputs(p, q, count, across=True)
            if radix == 4 and done == 1 and count == code.lanes:  # never the last pass
                for part, vectors in (
                    (target.re, [y.re for y in ys]),
                    (target.im, [y.im for y in ys]),
                ):
                    _store_in_turn(code, code.at(str(part), target.dtype, p * radix), vectors)
                continue
            for k, y in enumerate(ys):
                target.store(q + (p * radix + k) * done, count, y, radix * done)


def _transform(source: Signal, target: Signal, n: int, lines: int = 1) -> None:
    """Of several interleaved lines too, if `n` has only small factors."""
    radices = _radices(n)
    if radices is None:
        _by_convolution(source, target, n)
        return
    rooms, done = [source.another(n * lines) for _ in radices[1:3]], lines
    for i, radix in enumerate(radices):
        following = target if i == len(radices) - 1 else rooms[i % 2]
        _pass(source, following, n * lines, done, radix)
        source, done = following, done * radix


def _by_convolution(source: Signal, target: Signal, n: int) -> None:
    """Since `2 j k = j ** 2 + k ** 2 - (k - j) ** 2`, the sum is a convolution with a chirp."""
    code = source.code
    size = min(odd << (-(-(2 * n - 1) // odd) - 1).bit_length() for odd in (1, 3, 5))
    chirp = _roots(np.arange(n, dtype=np.int64) ** 2 % (2 * n), 2 * n)
    kernel = np.concatenate([chirp, np.zeros(size - 2 * n + 1), chirp[:0:-1]]).conj()
    weights, padded, spectrum = source.table(chirp), source.another(size), source.another(size)

    def multiply(x: Signal, y: Signal, out: Signal, length: int) -> None:
        for i, count in code.vectors(length):
            out.store(i, count, x.load(i, count) * y.load(i, count))

    multiply(source, weights, padded, n)
    for i, count in code.vectors(size - n):
        padded.store(i + n, count, Complex(*[code.constant(0, source.dtype)] * 2))
    _transform(padded, spectrum, size)
    multiply(spectrum, source.table(np.fft.fft(kernel) / size), spectrum, size)
    _transform(spectrum.inverted(), padded.inverted(), size)
    multiply(padded, weights, target, n)


def _scale(n: int, norm: str, inverse: bool) -> float:
    return 1 / math.sqrt(n) if norm == "ortho" else 1 / n if (norm == "backward") == inverse else 1


def fft(code: Code, x: Operand, out: Operand, axis: int, norm: str, inverse: bool) -> None:
    n, x, out = x.shape[axis], x.along(axis), out.along(axis)
    scale = _scale(n, norm, inverse)
    if out.strides[-1] > 1 and out.shape[-2] >= _COLUMNS and _radices(n):
        for matrix, result in items(code, (x, 2), (out, 2)):
            _transform_columns(matrix, result, scale, inverse)
        return
    for line, result in items(code, (x, 1), (out, 1)):
        ends = _signal(line), _signal(result, scale)
        source, target = (end.inverted() if inverse else end for end in ends)
        _transform(source, target, n)


def _transform_columns(lines: Operand, results: Operand, scale: float, inverse: bool) -> None:
    """Lines that lie side by side go several at a time, so that each cache line is read once."""
    code, (total, n) = lines.code, lines.shape

    def across(x: Operand, first: Index, i: Index, scale: float | None = None) -> Signal:
        start = code.at(x.pointers[0], x.dtype, first * x.strides[0] + i * x.strides[1])
        signal = _signal(Operand(code, (start,), (_COLUMNS,), x.strides[:1], x.dtype), scale)
        return signal.inverted() if inverse else signal

    before, after = (across(lines, 0, 0).another(n * _COLUMNS) for _ in range(2))
    for block in code.turns(-(-total // _COLUMNS)):
        first = Int(code, code.smaller(str(block * _COLUMNS), total - _COLUMNS))  # it may overlap
        for i in code.span(0, n):
            for j in range(0, _COLUMNS, _LANES):
                before.store(i * _COLUMNS + j, _LANES, across(lines, first, i).load(j, _LANES))
        _transform(before, after, n, _COLUMNS)
        for i in code.span(0, n):
            for j in range(0, _COLUMNS, _LANES):
                x = after.load(i * _COLUMNS + j, _LANES)
                across(results, first, i, scale).store(j, _LANES, x)


def _mirrored(x: Signal, target: Signal, half: int, length: int, turns: np.ndarray) -> None:
    """Between a real signal's spectrum and that of its even points plus 1j times its odd ones."""
    table = x.table(turns)
    for k, count in x.code.vectors(length):
        here, there = x.load(k, count), conjugate(x.load(half - k, count, -1))
        target.store(k, count, (here - there).times_plus(table.load(k, count), here + there))


def rfft(code: Code, x: Operand, out: Operand, axis: int, norm: str) -> None:
    n = x.shape[axis]
    half, scale = n // 2, _scale(n, norm, inverse=False)
    for line, result in items(code, (x.along(axis), 1), (out.along(axis), 1)):
        source = _signal(line, paired=n % 2 == 0)
        if n % 2:
            _transform(source, whole := source.another(n), n)
            for k, count in source.code.vectors(half + 1):
                _signal(result, scale).store(k, count, whole.load(k, count))
            result[0] = result[0].like(result[0].re)
            continue
        _transform(source, packed := source.another(half + 1), half)
        packed.store(half, 1, packed.load(0, 1))
        turns = -1j * _roots(np.arange(half + 1), n)
        _mirrored(packed, _signal(result, scale / 2), half, half + 1, turns)


def irfft(code: Code, x: Operand, out: Operand, axis: int, n: int, norm: str) -> None:
    """As in NumPy, the imaginary parts at frequency 0 and `n / 2` count for nothing."""
    half, scale = n // 2, _scale(n, norm, inverse=True)
    for line, result in items(code, (x.along(axis), 1), (out.along(axis), 1)):
        source, length = _signal(line), n if n % 2 else half
        spectrum, first = source.another(length), source.load(0, 1, 0)
        if n % 2:
            for k, count in source.code.vectors(half):
                spectrum.store(k + 1, count, source.load(k + 1, count))
                spectrum.store(k + half + 1, count, conjugate(source.load(half - k, count, -1)))
            spectrum.store(0, 1, first.like(first.re))
        else:
            _mirrored(source, spectrum, half, half, 1j * _roots(np.arange(half), n).conj())
            last = source.load(half, 1, 0)
            spectrum.store(0, 1, Complex(first.re + last.re, first.re - last.re))
        target = _signal(result, scale, paired=n % 2 == 0)
        _transform(spectrum.inverted(), target.inverted(), length)
