"""What the function sees in place of a dynamic size, and of a float that comes from one.

Neither has a value, so none can be left in the model by mistake. Arithmetic is noted, a comparison
of sizes narrows the case, and all else that needs the number stops the capture.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.halves import promote
from pullback.core.tensor import Tensor
from pullback.graph.sizes.case import Case
from pullback.graph.sizes.facts import Facts
from pullback.graph.sizes.polynomials import Polynomial
from pullback.graph.sizes.size import Integer, Number, size_of
from pullback.onnx.expressions import Arithmetic, Atom, expression, of_atom, with_sizes
from pullback.ops.numpy_api.protocols import call_ufunc
from pullback.ops.rules import full_p


def _operator(function: Callable[..., Any], whole: Any = None, reflected: bool = False) -> Any:
    """An operator that gives a formula, or for two integers what `whole` gives."""

    def method(self: Any, other: Any) -> Any:
        if isinstance(other, np.generic) or not isinstance(other, int | float):
            return NotImplemented
        if whole is not None and isinstance(other, int):
            return whole(self, other)
        return Formula(
            self._case, Arithmetic(function, (other, self) if reflected else (self, other))
        )

    return method


def _element(self: Any, beside: Sequence[Any] = ()) -> Tensor:
    """The number as a tensor, in the dtype that a Python number takes beside these operands."""
    dtype = promote(*[x.dtype for x in beside if hasattr(x, "dtype")], self.__class__())
    if dtype.kind in "iu" and dtype.itemsize < 4:
        limits = np.iinfo(dtype)
        if not limits.min <= self <= limits.max:
            raise OverflowError(f"The size {self} is out of bounds for {dtype}.")
    return full_p(shape=(), dtype=dtype, value=self)


def _call_ufunc(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    """It gives a tensor, which code that computes on NumPy's arrays alone would not expect."""
    if any(type(x) is np.ndarray for x in args) and not any(isinstance(x, Tensor) for x in args):
        self._demand()
    return call_ufunc(ufunc, method, args, kwargs)


class Formula(Number):
    """A float that the model computes when it runs. Like a Python one, it never widens float32."""

    __slots__ = ("source",)
    __class__ = float  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def __init__(self, case: Case, source: Any) -> None:
        super().__init__(case, unknown_float(case.facts))
        self.source = source

    def __neg__(self) -> Formula:
        return Formula(self._case, Arithmetic(operator.neg, (self,)))

    def __abs__(self) -> Formula:
        return Formula(self._case, Arithmetic(operator.abs, (self,)))

    def __pos__(self) -> Formula:
        return self

    def __repr__(self) -> str:
        return "<a float that varies>"

    placeholder, __array_ufunc__ = _element, _call_ufunc
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, reflected=True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, reflected=True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, reflected=True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = Number._demand_for_a_number
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = Number._demand_for_a_number
    __hash__ = Number._demand


def _whole_power(base: Dimension, exponent: int) -> Any:
    if exponent >= 0:
        return Integer.__pow__(base, exponent)
    return Formula(base._case, Arithmetic(operator.pow, (base, exponent)))


class Dimension(Integer):
    """A dynamic size, or an integer that was computed from some."""

    __slots__ = ()

    def broadcast(self, other: Any) -> Any:
        if (type(other) is int and other == 1) or self == other:
            return self
        return self if other == 1 else other if self == 1 else None

    def __repr__(self) -> str:
        return repr(frozen(self))

    placeholder, __array_ufunc__ = _element, _call_ufunc
    __add__ = _operator(operator.add, Integer.__add__)
    __radd__ = _operator(operator.add, Integer.__radd__, reflected=True)
    __sub__ = _operator(operator.sub, Integer.__sub__)
    __rsub__ = _operator(operator.sub, Integer.__rsub__, reflected=True)
    __mul__ = _operator(operator.mul, Integer.__mul__)
    __rmul__ = _operator(operator.mul, Integer.__rmul__, reflected=True)
    __pow__ = _operator(operator.pow, _whole_power)
    __rpow__ = _operator(operator.pow, Integer.__rpow__, reflected=True)
    __truediv__ = _operator(operator.truediv)
    __rtruediv__ = _operator(operator.truediv, reflected=True)


def unknown_axis(facts: Facts, name: str) -> Polynomial:
    return facts.unknown(("axis", name))


def unknown_float(facts: Facts) -> Polynomial:
    """What a formula demands when its value is needed."""
    return facts.unknown(("float",))


def dimension(case: Case, name: str) -> Any:
    """The size of the dynamic axis of this name: an int if the case leaves it only one."""
    return size_of(case, unknown_axis(case.facts, name), Dimension)


def frozen(value: Any) -> Any:
    """A dimension as an expression, a formula as its arithmetic, and anything else as it is."""
    if type(value) is Dimension:
        facts = value._case._facts
        low, high = facts.bounds(value._polynomial)
        return low if low == high else spelled(facts, facts.simplified(value._polynomial))
    if type(value) is not Formula:
        return value
    source = value.source
    if type(source) is Arithmetic:
        return with_sizes(source, frozen)
    return source


def spelled(facts: Facts, p: Polynomial) -> Any:
    """A polynomial in the numbered unknowns of some facts, as an expression in the axes."""

    def unknown(number: int) -> Any:
        kind, *parts = facts.name_of(number)
        if kind == "axis":
            return of_atom(Atom(parts[0]))
        above, below = (spelled(facts, part) for part in parts)
        return of_atom(Atom(f"(({above})//({below}))", (above, below)))

    total = expression(())
    for monomial, product in p:
        for number in monomial:
            product = product * unknown(number)
        total = total + product
    return total
