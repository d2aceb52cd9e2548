"""How an elementwise primitive says what native code computes, without knowing any machine.

A formula is a function `(m, *operands) -> result`. The back end calls it while it writes a kernel,
with its own functions as `m` and with `Lanes` for operands, all of one dtype:

    native=on_floats(lambda m, x: x / (m.fabs(x) + 1))

A name stands for that function of `m`: `native=on_floats("exp")`. For the CPU, `m` is `MATH` in
`compiler/cpu/elementwise.py`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class Lanes(Protocol):
    """A number at each of several points. A Python number on its right takes its dtype.

    It has `+ - * /`, `& | ^ ~`, `<` and `>`. Booleans add as `or` and multiply as `and`.
    """

    dtype: np.dtype

    def like(self, other: Any) -> Lanes:
        """A Python number in this dtype."""
        ...

    def compare(self, relation: str, other: Any) -> Lanes:
        """`relation` is "eq", "ne", "lt", "le", "gt" or "ge". Only "ne" holds for NaN."""
        ...

    def equals(self, other: Any) -> Lanes: ...

    def is_nan(self) -> Lanes: ...

    def select(self, yes: Any, no: Any) -> Lanes:
        """`yes` where this mask holds, and `no` elsewhere."""
        ...


Formula = Callable[..., Lanes]

# The functions that every back end supplies, with NumPy's answers at the edges. Of these,
# `scipy(name, *operands)` calls that function of `scipy.special` for each element,
# `patched(usual, is_rare, rare)` runs `rare()` only if some lane needs it, and
# `in_double(function)` computes in double precision and rounds to the operands' dtype.
MATH_NAMES = (
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "betaln", "cbrt",
    "ceil", "complex", "copysign", "cos", "cosh", "erf", "erfc", "erfcx", "exp", "exp2", "expm1",
    "fabs", "floor", "floor_divide", "fmod", "gammaln", "gcd", "imag", "in_double", "inverse_mills",
    "lcm", "left_shift", "log", "log10", "log1p", "log2", "log_ndtr", "logaddexp", "ndtr",
    "nextafter", "patched", "polygamma", "power", "remainder", "right_shift", "rint", "scipy",
    "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
)  # fmt: skip

# Costs, in additions.
DIVISION = 6  # up to here, computing a value again is as quick as reading it from memory
POLYNOMIAL = 25  # vector code for a function such as `exp`
LONG_POLYNOMIAL = 70  # and for one that takes a few such, as `power` does
LIBRARY_CALL = 200  # a call for each element, and whatever does not state its cost


class Native(NamedTuple):
    """A formula, and the kinds of dtype that it holds for. NumPy computes the others.

    Operands are cast to the result's dtype first, or if the op `compares`, to their common one.
    `accepts` may turn down an equation by its inputs, which are variables and Python numbers.
    """

    kinds: str
    formula: Formula
    compares: bool
    accepts: Callable[[list[Any]], bool] = lambda inputs: True


def _on(kinds: str, formula: Formula | str, compares: bool = False) -> Native:
    if not isinstance(formula, str):
        return Native(kinds, formula, compares)
    if formula not in MATH_NAMES:
        raise ValueError(f"Back ends supply no function named {formula!r}.")
    return Native(kinds, lambda m, *operands: getattr(m, formula)(*operands), compares)


on_any = functools.partial(_on, "biuf")
on_numbers = functools.partial(_on, "iuf")
on_floats = functools.partial(_on, "f")
on_complex = functools.partial(_on, "c")
on_integers = functools.partial(_on, "iu")
on_bits = functools.partial(_on, "biu")
on_booleans = functools.partial(_on, "b")
