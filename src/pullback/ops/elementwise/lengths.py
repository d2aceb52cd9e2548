"""The square of a length, which is smooth at 0 although the length is not.

`abs(x)`, `hypot(x, y)` and `norm(x)` have slope 0 at their corner, so by the chain rule alone
their squares would have no curvature there. That is where a least-squares fit ends up, and where
a kernel's diagonal lies. So such a square also takes the exact square as an operand, and its
derivatives follow that one where the length is 0.
"""

from typing import Any

from pullback.core.halves import kind_of
from pullback.core.ir import Var
from pullback.core.labelled.tensors import labels_of
from pullback.core.live import LiveFloat
from pullback.core.mode import mode
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tape import Node
from pullback.core.tensor import Tensor, wrap
from pullback.ops.elementwise.family import Elementwise
from pullback.ops.elementwise.identity import asarray

_NUMBERS = (int, float, LiveFloat)
_SUMS = frozenset({"add", "sum", "divide", "contract"})  # how a sum or mean of squares ends

squared_length_p = Elementwise(
    "squared_length",
    lambda length, exact: length * length,
    (lambda length, exact, out: 2 * length, lambda length, exact, out: length == 0),
    decompose=lambda length, exact: length * length,
    cost=1,
    can_raise=False,
)


def _name(node: Node | None) -> str | None:
    return node and node.primitive and node.primitive.name


def _squared(x: Any) -> Any:
    is_complex = isinstance(x, Tensor) and x.dtype.kind == "c"
    return x.real * x.real + x.imag * x.imag if is_complex else x * x


def squared_length(x: Any, exponent: Any = 2) -> Tensor | None:
    """`x ** exponent` if that squares a length which is being differentiated, or else None."""
    node = getattr(x, "_node", None)
    name = node and node.primitive and node.primitive.name
    if name not in ("abs", "hypot", "sqrt") or type(exponent) not in _NUMBERS or exponent != 2:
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
        return squared_length_p(x, *parts) if _name(node.parents[0]) in _SUMS else None
    exact = _squared(parts[0]) if name == "abs" else _squared(parts[0]) + _squared(parts[1])
    return squared_length_p(x, asarray(exact, x.dtype))
