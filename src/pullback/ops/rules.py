"""What the rules of primitives in every family share."""

from typing import Any, NamedTuple

import numpy as np

from pullback.core.ir import Spec
from pullback.core.primitive import Primitive, Rule
from pullback.core.tensor import Tensor

full_p = Primitive(
    "full",
    lambda shape, dtype, value: np.full(shape, value, dtype),
    spec=lambda shape, dtype, value: Spec(shape, dtype),
    lowering="full",
    cost=0,
    can_raise=False,
)


class Ties(NamedTuple):
    """Of a decomposition: which output holds the values, and `find(*outputs)`.

    That gives a mask for each output, of the elements that belong to a repeated value.
    """

    values: int
    find: Rule


TIES: dict[Primitive, Ties] = {}  # `transforms.ties` refuses the derivatives that they spoil


def linear(name: str, evaluate: Rule, *, transpose: Rule, **rules: Any) -> Primitive:
    """Defines a primitive that is linear in its one operand.

    `transpose(g, x, **params)` is its adjoint, and reads only the shape and dtype of `x`.
    """
    primitive = Primitive(
        name,
        evaluate,
        vjp=lambda g, out, args, needs, **params: (transpose(g, args[0], **params),),
        jvp=lambda tangents, out, args, **params: primitive.on(tangents[0], **params),
        linear=True,
        **rules,
    )
    return primitive


def bilinear_jvp(primitive: Primitive, tangents: Any, args: Any, **params: Any) -> Any:
    """The product rule, for a primitive that is linear in each of its two operands."""
    pairs = ((tangents[0], args[1]), (args[0], tangents[1]))
    terms = [primitive.on(a, b, **params) for a, b in pairs if a is not None and b is not None]
    return sum(terms[1:], terms[0])


def same_spec(x: Any, *others: Any, **params: Any) -> Spec:
    """The spec of a primitive whose result is like its first operand."""
    return Spec(x.shape, x.dtype)


def conjugate(x: Any) -> Any:
    """For a rule: the complex conjugate, without a copy of what is real."""
    return np.conj(x) if x.dtype.kind == "c" else x


def zeros_of(like: Any) -> Tensor:
    """For a rule: zeros of the same shape and dtype."""
    return full_p(shape=like.shape, dtype=like.dtype, value=like.dtype.type(0).item())


def or_zeros(tangent: Any, like: Any) -> Any:
    """For a rule: the tangent, or zeros where it is None."""
    return zeros_of(like) if tangent is None else tangent
