"""Arithmetic on float16 and bfloat16, as three steps: widen, compute in float32, and round.

Each result is rounded, as it is eagerly, even if the next op widens it again. So the two agree on
what overflows and on what is equal. Fusion keeps all three steps in registers.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.target import takes_halves
from pullback.core.halves import SINGLE, is_half, widened
from pullback.core.ir import Equation, Var
from pullback.ops.contract.products import contract_p
from pullback.ops.elementwise.identity import cast_p


def needs_widening(equation: Equation) -> bool:
    """Whether it has halves, and would have native code in float32."""
    primitive = equation.primitive
    if not any(is_half(x.dtype) for x in (*equation.operands, *equation.outputs)):
        return False
    if takes_halves(equation) or equation.is_control:
        return False
    if primitive.name == "nextafter":  # whose step is that of the dtype
        return False
    # Any other composite is left to the ops that it is made of.
    is_formula = primitive.elementwise and primitive.decompose is not None
    return is_formula or primitive.lowering is not None or primitive.routine is not None


def add_widened(builder: GraphBuilder, equation: Equation) -> list[Var]:
    """Adds the three steps, and returns the variables that hold the results."""
    builder.source = equation

    def cast(x: Var, dtype: np.dtype) -> Var:
        return x if x.dtype == dtype else builder.emit(cast_p, x, dtype=dtype)

    inputs = equation.inputs
    if equation.primitive.elementwise and is_half(common := _common_dtype(equation)):
        first = equation.primitive.name == "where"  # the condition is no number
        inputs = inputs[:first] + [
            cast(x, SINGLE) if type(x) is Var else _rounded(x, common) for x in inputs[first:]
        ]
    elif equation.primitive is not contract_p:  # which widens its operands itself
        inputs = [cast(x, widened(x.dtype)) if type(x) is Var else x for x in inputs]
    outputs = [Var(y.shape, widened(y.dtype), None, y.line) for y in equation.outputs]
    results = builder.add(replace(equation, inputs=inputs, outputs=outputs))
    builder.source = equation
    return [cast(x, y.dtype) for x, y in zip(results, equation.outputs)]


def _common_dtype(equation: Equation) -> np.dtype:
    """The dtype in which NumPy takes an elementwise op's operands."""
    (out,) = equation.outputs
    return np.result_type(*[x.dtype for x in equation.operands]) if out.dtype == bool else out.dtype


def _rounded(number: Any, dtype: np.dtype) -> Any:
    """A Python number as a half holds it. One that it holds exactly keeps its type."""
    nearest = np.array(number).astype(dtype).item()
    return number if nearest == number else nearest
