"""Powers of signed integers, whose exponents are known only at run time."""

from typing import Any, NoReturn

import numpy as np

from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.identity import asarray
from pullback.ops.rules import same_spec
from pullback.transforms.tracing import build


def _refuse(is_negative: Any) -> NoReturn:
    raise ValueError("Integers to negative integer powers are not allowed.")


# Compiled code evaluates a check only if its operand holds.
_check_exponent_p = Primitive(
    "check_exponent", _refuse, spec=same_spec, has_effect=True, lowering="check"
)


def checked_power(equation: Equation) -> Graph:
    """NumPy's check of the sign, and then a power of unsigned numbers, which has the same bits."""
    (out,) = equation.outputs
    unsigned = np.dtype(f"u{out.dtype.itemsize}")

    def power(*operands: Tensor) -> Tensor:
        given = iter(operands)
        x, y = (asarray(next(given) if type(x) is Var else x, out.dtype) for x in equation.inputs)
        if out.size:
            _check_exponent_p((y < 0).any())
        return (x.astype(unsigned) ** y.astype(unsigned)).astype(out.dtype)

    return build(power, equation.operands)
