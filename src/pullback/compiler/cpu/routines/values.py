"""Arithmetic that reads the same for real and complex numbers.

A value is a `Vector`, or a `Complex` pair of them. In a mixed product the complex one comes first.
The complex formulas are the plain ones, which hold for finite numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pullback.compiler.cpu.builder import Vector

Value = Any


@dataclass(frozen=True)
class Complex:
    re: Vector
    im: Vector

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __neg__(self) -> Complex:
        return Complex(-self.re, -self.im)

    def __mul__(self, other: Value) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.re * other, self.im * other)
        return Complex(
            self.re.times_plus(other.re, -(self.im * other.im)),
            self.re.times_plus(other.im, self.im * other.re),
        )

    def __truediv__(self, other: Value) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.re / other, self.im / other)
        scale = size(other)
        unit = other / scale  # so that no square overflows
        return self * conjugate(unit) / (squared(unit) * scale)

    def times_plus(self, factor: Value, addend: Complex) -> Complex:
        if isinstance(factor, Complex):
            return self.times_plus(factor.re, self.times_i().times_plus(factor.im, addend))
        return Complex(self.re.times_plus(factor, addend.re), self.im.times_plus(factor, addend.im))

    def times_i(self) -> Complex:
        return Complex(-self.im, self.re)

    def like(self, number: Any) -> Complex:
        """A real number as a complex one."""
        return Complex(self.re.like(number), self.re.like(0))


def parts(x: Value) -> tuple[Vector, ...]:
    return (x.re, x.im) if isinstance(x, Complex) else (x,)


def joined(vectors: Sequence[Vector]) -> Value:
    return Complex(*vectors) if len(vectors) == 2 else vectors[0]


def each(function: Callable[..., Vector], *values: Value) -> Value:
    """Applies a function to the real parts, and to the imaginary parts."""
    return joined([function(*vectors) for vectors in zip(*map(parts, values), strict=True)])


def real(x: Value) -> Vector:
    return parts(x)[0]


def conjugate(x: Value) -> Value:
    return Complex(x.re, -x.im) if isinstance(x, Complex) else x


def size(x: Value) -> Vector:
    """`|re| + |im|`, by which LAPACK chooses pivots."""
    return x.re.call("fabs") + x.im.call("fabs") if isinstance(x, Complex) else x.call("fabs")


def squared(x: Value) -> Vector:
    """`|x| ** 2`."""
    return x.re.times_plus(x.re, x.im * x.im) if isinstance(x, Complex) else x * x


def magnitude(x: Value) -> Vector:
    """`|x|`, for an `x` that is not 0."""
    scale = size(x)
    return squared(x / scale).call("sqrt") * scale if isinstance(x, Complex) else scale
