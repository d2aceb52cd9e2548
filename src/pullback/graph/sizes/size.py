"""An unknown size, which behaves as the int that it will be."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pullback.core.unknown import Symbolic, Unknown
from pullback.graph.sizes import polynomials
from pullback.graph.sizes.case import Case
from pullback.graph.sizes.polynomials import Polynomial, add, constant


def size_of(case: Case, p: Polynomial, kind: type[Integer] | None = None) -> Any:
    """The size with this value: an int if the facts leave it only one."""
    low, high = case.facts.bounds(p)
    return low if low == high else (kind or Size)(case, p)


def _product(case: Case, p: Polynomial, q: Polynomial) -> Polynomial:
    product = polynomials.multiply(p, q)
    if len(product) > 1:  # multiplied out, (h - 2) * (w - 2) no longer shows its sign
        (p_low, _), (q_low, _) = case.facts.bounds(p), case.facts.bounds(q)
        if p_low >= 0 and q_low >= 0:
            case.facts.assume(product, p_low * q_low)
    return product


def _quotient(case: Case, p: Polynomial, q: Polynomial) -> Polynomial:
    """`p // q`. What does not divide evenly becomes a new unknown."""
    if case.is_zero(q):
        raise ZeroDivisionError("integer division or modulo by zero")
    if case.is_negative(q):
        p, q = add((), p, -1), add((), q, -1)
    facts = case.facts
    p, q = facts.simplified(p), facts.simplified(q)
    if (exact := polynomials.divide(p, q)) is not None:
        return exact
    if (divisor := polynomials.value(q)) is None:
        if case.is_negative(p):
            return add(constant(-1), _quotient(case, add(constant(-1), p, -1), q), -1)
        part = facts.unknown(("//", p, q))
        facts.assume(part, high=facts.bounds(p)[1])
        facts.assume(remainder := add(p, polynomials.multiply(part, q), -1), low=0)
        facts.assume(add(q, remainder, -1), low=1)
        return part
    whole = polynomials.of_terms((m, c // divisor) for m, c in p)
    rest = add(p, whole, -divisor)
    if polynomials.value(rest) is not None:
        return whole
    part, (low, high) = facts.unknown(("//", rest, q)), facts.bounds(rest)
    facts.assume(part, low // divisor, high if high == math.inf else high // divisor)
    facts.assume(add(rest, part, -divisor), 0, divisor - 1)
    return add(whole, part)


def _remainder(case: Case, p: Polynomial, q: Polynomial) -> Polynomial:
    return add(p, polynomials.multiply(_quotient(case, p, q), q), -1)


def _arithmetic(rule: Callable[[Case, Polynomial, Polynomial], Polynomial]) -> tuple[Any, Any]:
    """An operator and its reflection."""

    def method(self: Integer, other: Any, reflected: bool = False) -> Any:
        if not isinstance(other, int):
            return self._as_float(other)
        p, q = self._polynomial, self._read(other)
        result = rule(self._case, *((q, p) if reflected else (p, q)))
        return size_of(self._case, result, type(self))

    return method, lambda self, other: method(self, other, True)


def _comparison(test: Callable[[Case, Polynomial], bool]) -> Any:
    """An operator, from a test of the difference between its operands."""

    def method(self: Integer, other: Any) -> Any:
        if isinstance(other, int | np.integer):
            return test(self._case, add(self._polynomial, self._read(other), -1))
        return self._demand_for_a_number(other)

    return method


class Number(Symbolic):
    """What an unknown int and float share. All that has no rule demands the value."""

    __slots__ = ("_case", "_polynomial")

    def __init__(self, case: Case, polynomial: Polynomial) -> None:
        self._case, self._polynomial = case, polynomial

    def _demand(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._case.demand(self._polynomial)

    def _demand_for_a_number(self, other: Any) -> Any:
        return self._demand() if isinstance(other, numbers.Number) else NotImplemented

    def _as_float(self, other: Any) -> Any:
        if isinstance(other, int | float) and not isinstance(other, np.generic):
            return _Float(self._case, self._polynomial)
        return self._demand_for_a_number(other)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute '{name}'")
        self._demand()

    def __repr__(self) -> str:
        return "None"

    def __format__(self, spec: str) -> str:
        return self._demand() if spec else repr(self)

    __truediv__ = __rtruediv__ = _as_float
    __int__ = __float__ = __complex__ = __round__ = __trunc__ = __floor__ = __ceil__ = _demand
    __array__ = __reduce_ex__ = __bool__ = __hash__ = _demand  # pyright: ignore[reportAssignmentType]


class _Float(Number, Unknown):
    """A float that was computed from a size. It can only scale an array."""

    __slots__ = ()
    __class__ = float  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def __neg__(self) -> Any:
        return self

    __pos__ = __abs__ = __neg__
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = Number._as_float
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = Number._demand_for_a_number
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __eq__
    __hash__ = Number._demand


class Integer(Number):
    """An int that is not known yet. Comparing it may narrow its case."""

    __slots__ = ()
    # So that `isinstance(n, int)` holds. C code would read a real subclass's value unseen.
    __class__ = int  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def _read(self, other: Any) -> Polynomial:
        if not issubclass(type(other), Integer):
            return constant(int(other))
        return other._case.facts.simplified(other._polynomial)

    def known(self) -> int | None:
        """Its value, if its case has come to leave it only one."""
        low, high = self._case.facts.bounds(self._polynomial)
        return low if low == high else None

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and exponent >= 0:
            return math.prod([self] * exponent)
        is_real = type(exponent) in (int, float) and self >= 0
        return self._as_float(exponent) if is_real else self._demand_for_a_number(exponent)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return 0 - self

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __bool__(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self != 0

    def __repr__(self) -> str:
        return repr(self.known() if self._case.is_open else None)

    __add__, __radd__ = _arithmetic(lambda case, p, q: add(p, q))
    __sub__, __rsub__ = _arithmetic(lambda case, p, q: add(p, q, -1))
    __mul__, __rmul__ = _arithmetic(_product)
    __floordiv__, __rfloordiv__ = _arithmetic(_quotient)
    __mod__, __rmod__ = _arithmetic(_remainder)
    __eq__ = _comparison(lambda case, gap: case.is_zero(gap))
    __ne__ = _comparison(lambda case, gap: not case.is_zero(gap))
    __lt__ = _comparison(lambda case, gap: case.is_negative(gap))
    __ge__ = _comparison(lambda case, gap: not case.is_negative(gap))
    __le__ = _comparison(lambda case, gap: case.is_negative(add(gap, constant(-1))))
    __gt__ = _comparison(lambda case, gap: not case.is_negative(add(gap, constant(-1))))
    __index__ = __invert__ = __hash__ = Number._demand
    __rpow__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = Number._demand_for_a_number
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = Number._demand_for_a_number


class Size(Integer, Unknown):
    """A static graph's unknown size."""

    __slots__ = ()

    def broadcast(self, other: Any) -> Any:
        if other is self or (type(other) is int and other == 1):
            return self
        case, facts, sizes = self._case, self._case.facts, (self, other)
        p, q = (facts.simplified(self._read(size)) for size in sizes)
        if facts.bounds(add(p, q, -1)) == (0, 0):
            return self
        fixed = [x for x in sizes if not facts.may_be_zero(add(self._read(x), constant(-1)))]
        if len(fixed) == 2:
            return self if self == other else None
        if fixed:  # whether the other one is 1 or equal, the result is the same
            return fixed[0]
        if facts.bounds(p) == (1, 1) or facts.bounds(q) == (1, 1):
            return other if facts.bounds(p) == (1, 1) else self
        return size_of(case, facts.unknown(("broadcast", frozenset((p, q)))))
