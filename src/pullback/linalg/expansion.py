"""The higher terms of a matrix function's Taylor series, as ops that are 0 where they are taken.

They are functions of a change `e` whose value is always 0. So they cost nothing until they have
been differentiated as often as their degree, and only then do the work that they stand for.
"""

from typing import Any

import numpy as np

from pullback import ops
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.linalg.differences import Samples, second_differences
from pullback.ops.elementwise.family import chain
from pullback.ops.linalg.matrices import adjoint, matrix_primitive, stacked, total
from pullback.ops.rules import conjugate, zeros_of


def _vanishing(name: str, spec: Rule, vjp: Rule, jvp: Rule) -> Primitive:
    return matrix_primitive(
        name,
        lambda *args, **_: np.zeros(*spec(*args)),
        spec=lambda *args, **_: spec(*args),
        vjp=vjp,
        jvp=jvp,
        decompose=lambda *args, **_: zeros_of(spec(*args)),
    )


def _like_first(*args: Any) -> Spec:
    return stacked(args, *args[0].shape[-2:])


# `adjoint(v) @ (a - stop_gradient(a)) @ v`, for a constant `v`.
turned_p = _vanishing(
    "turned_change",
    _like_first,
    lambda g, out, args, needs: (args[1] @ g @ adjoint(args[1]), None),
    lambda tangents, out, args: adjoint(args[1]) @ tangents[0] @ args[1],
)


def _unknown(like: Any, degree: int, *args: Any) -> Tensor:
    """Zeros whose derivative of this degree in `args[0]` is not known."""
    if degree == 0:
        raise NotImplementedError(
            "eigh_function, sqrtm, logm and fractional_matrix_power have first and second "
            "derivatives in the matrix, but no higher ones. Where the eigenvalues are distinct, "
            "write (v * f(w)) @ v.T with eigh, which has every order."
        )
    found = _unknown_p(*args, degree=degree)
    return ops.broadcast_to(found, np.broadcast_shapes(found.shape, like.shape))


def _unknown_vjp(g: Any, out: Any, args: Any, needs: Any, degree: int) -> list[Any]:
    return [
        _unknown(x, degree - (i == 0), *args, g) if needed else None
        for i, (x, needed) in enumerate(zip(args, needs))
    ]


def _unknown_jvp(tangents: Any, out: Any, args: Any, degree: int) -> Tensor:
    given = [t for t in tangents if t is not None]
    return _unknown(out, degree - (tangents[0] is not None), *args, *given)


_unknown_p = _vanishing(
    "unknown_terms", lambda *args: stacked(args, 1, 1), _unknown_vjp, _unknown_jvp
)


def _form(x: Any, y: Any, tables: Any, is_zero: bool) -> Tensor:
    """The second derivative along `x` and `y`, given whether `y` is 0 as `e` is."""
    if is_zero:
        return _form_p(y, x, *tables, both=False)
    x, y = as_tensor(x), as_tensor(y)
    pairs = x[..., None] * y[..., None, :, :] + y[..., None] * x[..., None, :, :]
    terms = chain(pairs, second_differences(Samples(*map(as_tensor, tables[1:]))))
    return ops.sum(terms, axis=-2) + _unknown_p(tables[0], degree=1)


def _form_vjp(g: Any, out: Any, args: Any, needs: Any, both: bool) -> list[Any]:
    e, y, *tables = args
    mirrored = [conjugate(x) for x in tables]
    return [
        _form(g, adjoint(y), mirrored, is_zero=both) if needs[0] else None,
        _form(g, adjoint(e), mirrored, is_zero=True) if needs[1] else None,
        _unknown(tables[0], 1 + both, e, y, g) if needs[2] else None,
    ]


def _form_jvp(tangents: Any, out: Any, args: Any, both: bool) -> Any:
    (de, dy, d_values, *_), (e, y, *tables) = tangents, args
    return total(
        None if de is None else _form(de, y, tables, is_zero=both),
        None if dy is None else _form(dy, e, tables, is_zero=True),
        None if d_values is None else _unknown(out, 1 + both, e, y, d_values),
    )


# The second derivative along `e` and `y`, which with `both` is `e` too. Then come the function's
# values, which stand for whatever else it depends on, and the `Samples`.
_form_p = _vanishing("second_order_term", _like_first, _form_vjp, _form_jvp)


def higher_terms(e: Tensor, values: Tensor, samples: Samples) -> Tensor:
    """The series beyond its linear term."""
    tables = [values[..., None], *map(ops.stop_gradient, samples)]
    return _form_p(e, e, *tables, both=True) / 2 + _unknown_p(e, degree=3)
