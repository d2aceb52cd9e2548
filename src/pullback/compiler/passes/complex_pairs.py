"""Complex numbers as pairs of real arrays.

An equation on complex numbers becomes real ones, between ops that take its operands apart and one
that joins its result. `simplify` cancels each join with the next taking apart, so NumPy's
interleaved form remains only for a program's inputs and outputs and for ops with no rule here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.passes.complex_math import FORMULAS, Pair, choose, whole_power
from pullback.compiler.target import changes_form, is_complex
from pullback.core.ir import Equation, Graph, Var
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.arithmetic import complex_p, imag_p
from pullback.ops.elementwise.identity import asarray, cast_p
from pullback.ops.rules import full_p
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import broadcast_to, transpose
from pullback.transforms.tracing import build

# These only move and add numbers, so they treat the two parts alike.
_PARTWISE = frozenset({
    "broadcast", "concatenate", "cumsum", "embed", "gather", "overlap_add", "reshape", "scatter",
    "scatter_add", "slice", "sum", "transpose", "update_slice", "windows",
})  # fmt: skip
_WHOLE_POWERS = range(-99, 100)  # those that NumPy multiplies out


def in_pairs(equation: Equation, is_real: Sequence[bool]) -> Graph | None:
    """The equation in real ops, as a graph of its `operands`, if it has such a form.

    `is_real` flags the inputs whose imaginary part is known to be 0.
    """
    name = equation.primitive.name
    rule = _partwise if name in _PARTWISE else _by_formula if name in FORMULAS else _RULES.get(name)
    if rule is None or changes_form(equation):
        return None
    if name == "contract":
        rule = _contract_of(*is_real)
    (out,) = equation.outputs

    def real_ops(*operands: Tensor) -> Tensor:
        given = iter(operands)
        result = rule(equation, *[next(given) if type(x) is Var else x for x in equation.inputs])
        if not isinstance(result, Pair):
            return _fitted(result, out.shape, out.dtype)
        parts = (_fitted(x, out.shape, _part_dtype(out)) for x in (result.re, result.im))
        return complex_p(*parts)

    return build(real_ops, equation.operands)


def _part_dtype(x: Any) -> np.dtype:
    return np.finfo(x.dtype).dtype


def _fitted(x: Any, shape: tuple[int, ...], dtype: np.dtype) -> Tensor:
    return broadcast_to(asarray(x, dtype), shape)


def _pair(x: Any, dtype: np.dtype | None = None) -> Pair:
    """A tensor or a Python number, real or complex, with parts of this dtype."""
    if not isinstance(x, Tensor):
        re, im = complex(x).real, complex(x).imag
    elif x.dtype.kind == "c":
        re, im = cast_p(x, dtype=_part_dtype(x)), imag_p(x)
    else:
        re, im = x, 0.0
    return Pair(asarray(re, dtype), asarray(im, dtype))


def _by_formula(equation: Equation, *args: Any) -> Pair | Tensor:
    common = np.result_type(*[x.dtype if isinstance(x, Tensor) else x for x in args])
    pairs, name = [_pair(x, np.finfo(common).dtype) for x in args], equation.primitive.name
    if name == "power" and not isinstance(args[1], Tensor) and args[1] in _WHOLE_POWERS:
        return whole_power(pairs[0], int(args[1].real))
    return FORMULAS[name](*pairs)


def _partwise(equation: Equation, *args: Tensor) -> Pair:
    pairs = [_pair(x) if x.dtype.kind == "c" else Pair(x, x) for x in args]  # indices serve both
    return Pair(
        equation.primitive(*[z.re for z in pairs], **equation.params),
        equation.primitive(*[z.im for z in pairs], **equation.params),
    )


def _from_parts(equation: Equation, *parts: Any) -> Pair:
    """Numbers become `full` arrays, which later passes know the zeros of."""
    shape, dtype = equation.outputs[0].shape, _part_dtype(equation.outputs[0])
    re, im = (
        asarray(x, dtype) if isinstance(x, Tensor) else full_p(shape=shape, dtype=dtype, value=x)
        for x in parts
    )
    return Pair(re, im)


def _full(equation: Equation) -> Pair:
    value = complex(equation.params["value"])
    return _from_parts(equation, value.real, value.imag)


def _cast(equation: Equation, x: Tensor) -> Pair | Tensor:
    (out,) = equation.outputs
    if out.dtype.kind == "c":
        return _pair(x, _part_dtype(out)) if x.dtype.kind == "c" else _from_parts(equation, x, 0.0)
    return ~_pair(x).is_zero() if out.dtype.kind == "b" else _pair(x).re


def _contract_of(a_is_real: bool, b_is_real: bool) -> Callable[..., Pair]:
    def contract(equation: Equation, a: Tensor, b: Tensor) -> Pair:
        z, w = _pair(a), _pair(b)

        def product(x: Tensor, y: Tensor) -> Tensor:
            return equation.primitive(x, y, **equation.params)

        if a_is_real:
            return Pair(product(z.re, w.re), product(z.re, w.im))
        if b_is_real:
            return Pair(product(z.re, w.re), product(z.im, w.re))
        return Pair(
            product(z.re, w.re) - product(z.im, w.im), product(z.re, w.im) + product(z.im, w.re)
        )

    return contract


def _each(function: Callable[..., Tensor], *pairs: Pair) -> Pair:
    return Pair(function(*[z.re for z in pairs]), function(*[z.im for z in pairs]))


def _reduction(name: str) -> Callable[..., Pair]:
    """Combines neighbours by this formula, until one is left."""

    def reduce(equation: Equation, x: Tensor) -> Pair:
        axes, shape = equation.params["axes"], equation.outputs[0].shape
        order = (*axes, *(axis for axis in range(x.ndim) if axis not in axes))
        count = math.prod(x.shape[axis] for axis in axes)
        z: Any = _each(lambda part: transpose(part, order).reshape(count, *shape), _pair(x))
        if not count:
            return z.number(1)  # only a product allows that
        while count > 1:
            even = count - count % 2
            left, right, last = (
                _each(lambda part, rows=rows: part[rows], z)
                for rows in (slice(0, even, 2), slice(1, even, 2), slice(even, None))
            )
            combined: Any = FORMULAS[name](left, right)
            z, count = _each(lambda *parts: concatenate(parts), combined, last), count - even // 2
        return _each(lambda part: part[0], z)

    return reduce


_RULES: dict[str, Callable[..., Pair | Tensor]] = {
    "cast": _cast,
    "complex": _from_parts,
    "contract": _contract_of(False, False),
    "full": _full,
    "max": _reduction("maximum"),
    "min": _reduction("minimum"),
    "prod": _reduction("multiply"),
    "where": lambda equation, condition, *args: choose(
        condition, *(_pair(x, _part_dtype(equation.outputs[0])) for x in args)
    ),
}


# Loops and branches


def control_in_pairs(equation: Equation) -> Graph:
    """A loop or a branch that passes two real arrays for each complex one, as a graph."""
    params = {name: _bodies_in_pairs(x) for name, x in equation.params.items()}
    start = 0
    for name in ("n_consts", "n_carry"):
        if name in params:
            group = equation.inputs[start : start + params[name]]
            start, params[name] = start + len(group), len(_parts_like(group))
    builder = GraphBuilder(source=equation)
    inputs, outputs = [Var(x.shape, x.dtype) for x in equation.inputs], equation.outputs
    parts = builder.add(
        replace(
            equation, inputs=_apart(builder, inputs), params=params, outputs=_parts_like(outputs)
        )
    )
    return builder.graph(inputs, _joined(builder, parts, outputs))


def _bodies_in_pairs(param: Any) -> Any:
    if type(param) is tuple:
        return tuple(map(_bodies_in_pairs, param))
    if type(param) is not Graph:
        return param
    builder, inputs = GraphBuilder(), _parts_like(param.inputs)
    outputs = builder.splice(param, _joined(builder, inputs, param.inputs))
    return builder.graph(inputs, _apart(builder, outputs))


def _parts_like(values: Sequence[Var]) -> list[Var]:
    dtypes = ([_part_dtype(x)] * 2 if is_complex(x) else [x.dtype] for x in values)
    return [Var(x.shape, dtype) for x, own in zip(values, dtypes) for dtype in own]


def _apart(builder: GraphBuilder, values: Sequence[Var]) -> list[Var]:
    def parts(z: Var) -> list[Var]:
        return [builder.emit(cast_p, z, dtype=_part_dtype(z)), builder.emit(imag_p, z)]

    return [part for x in values for part in (parts(x) if is_complex(x) else [x])]


def _joined(builder: GraphBuilder, parts: Sequence[Var], likes: Sequence[Var]) -> list[Var]:
    given = iter(parts)
    return [
        builder.emit(complex_p, next(given), next(given)) if is_complex(x) else next(given)
        for x in likes
    ]
