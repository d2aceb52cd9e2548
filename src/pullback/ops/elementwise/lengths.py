"""Lengths, and their squares, which are smooth at 0 although the lengths are not.

`abs(x)`, `hypot(x, y)` and `norm(x)` have slope 0 at their corner. `transforms/curvature.py` gives
any function of them its second derivative there. A square needs them all, for `jet` and for orders
above the second. So it also takes the exact square as an operand, and its derivatives follow that
one where the length is 0.
"""

from typing import Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.ir import Var
from pullback.core.labelled.tensors import labels_of
from pullback.core.live import LiveFloat
from pullback.core.mode import mode
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tape import Node
from pullback.core.tensor import Tensor, wrap
from pullback.ops.elementwise.family import Elementwise, chain
from pullback.ops.elementwise.identity import asarray

_NUMBERS = (int, float, LiveFloat)
_LENGTHS = frozenset({"abs", "hypot", "length", "sqrt"})
# How a sum or a mean of squares ends.
_SUMS = frozenset({"add", "sum", "divide", "contract", "multiply", "square", "power"})

squared_length_p = Elementwise(
    "squared_length",
    lambda length, exact: length * length,
    (
        lambda length, exact, out: chain(length != 0, 2 * length),
        lambda length, exact, out: length == 0,
    ),
    decompose=lambda length, exact: length * length,
    cost=1,
    can_raise=False,
)


def _name(node: Node | None) -> str | None:
    return node and node.primitive and node.primitive.name


def is_length(node: Node) -> bool:
    """Whether the node's result is one, which may be 0."""
    if (name := _name(node)) not in _LENGTHS or node.args is None or kind_of(node.out.dtype) != "f":
        return False
    if name != "sqrt":
        return True
    total = node.parents[0]
    while total is not None and total.primitive and total.primitive.view and total.parents:
        total = total.parents[0]
    if total is None or _name(total) not in _SUMS:
        return False
    return _name(total) != "add" or not any(type(x) in _NUMBERS and x for x in total.args or ())


def _squared(x: Any) -> Any:
    is_complex = isinstance(x, Tensor) and x.dtype.kind == "c"
    return x.real * x.real + x.imag * x.imag if is_complex else x * x


def squared_length(x: Any, exponent: Any = 2) -> Tensor | None:
    """`x ** exponent` if that squares a length which is being differentiated, or else None."""
    node = getattr(x, "_node", None)
    name = node and node.primitive and node.primitive.name
    if name not in _LENGTHS or type(exponent) not in _NUMBERS or exponent != 2:
        return None
    if labels_of(x):  # the op comes back here without them
        return None
    assert node is not None
    graph = node.out.graph if type(node.out) is Var else None
    # The operands must still be those of `x`, and belong to the capture that is open.
    is_current = node.out is x._value and graph is (mode.capture and mode.capture.graph)
    if not (mode.grad and is_current) or kind_of(x.dtype) != "f" or node.args is None:
        return None
    parts = [
        value if type(value) in PYTHON_SCALARS else wrap(value, parent)
        for value, parent in zip(node.args, node.parents)
    ]
    if name == "sqrt":
        return squared_length_p(x, *parts) if is_length(node) else None
    with np.errstate(all="ignore"):
        exact = _squared(parts[0]) + _squared(parts[1]) if name == "hypot" else _squared(parts[0])
        if name == "length":
            exact = exact.sum(node.params["axes"], keepdims=node.params["keepdims"])
    return squared_length_p(x, asarray(exact, x.dtype))
