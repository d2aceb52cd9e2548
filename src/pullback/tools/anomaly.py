"""Finding where a NaN or an infinity comes from."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.errors import Line, user_line
from pullback.core.mode import mode, setting
from pullback.core.primitive import Primitive
from pullback.core.tape import Node
from pullback.core.tensor import Tensor
from pullback.ops.elementwise.family import Elementwise
from pullback.ops.reduce.reductions import Reduction
from pullback.printing.text import printable


class AnomalyError(FloatingPointError, RuntimeError):
    """`detect_anomaly` saw a NaN or an infinity being made."""


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raises `AnomalyError` at the first op that makes a NaN or an infinity, forward or backward.

    The error names the op and the line of yours that applied it. It also raises where a zero
    gradient hides an infinite or undefined derivative, as in `sqrt(x) ** 2` at 0. Infinities that
    you pass in yourself, such as a mask's, are left alone, and so are those that a library
    function makes and disposes of, as `kl_div` does with `log(0)`. Compiled functions run eagerly.

    Example:
        >>> import pullback as pb
        >>> with detect_anomaly():
        ...     pb.log(pb.asarray([1.0, -1.0]))
        Traceback (most recent call last):
        pullback.tools.anomaly.AnomalyError: log made a NaN in the forward pass, ...
    """
    with setting(observer=_Detector()), np.errstate(all="ignore"):
        yield


class _Inside(Line):
    """The line of a step inside a library function, other than the last."""


class _Detector:
    def __init__(self) -> None:
        self._held: list[str] | None = None  # what the running library function has made

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Judges a library function by its result, unless it runs code of the user's."""
        is_ours = function.__module__.startswith(("pullback.ops.", "pullback.nn.functional."))
        has_callback = any(
            callable(x) and not isinstance(x, type) for x in (*args, *kwargs.values())
        )
        if self._held is not None or mode.capture is not None or has_callback or not is_ours:
            return function(*args, **kwargs)
        held = self._held = []
        try:
            result = function(*args, **kwargs)
        finally:
            self._held = None
        tensors = [x for x in tree.flatten(result)[0] if isinstance(x, Tensor)]
        if held and (not tensors or any(_not_finite(x._value).any() for x in tensors)):
            raise AnomalyError(held[0])
        for node in (x._node for x in tensors):
            if node is not None and getattr(node, "line", None) == (line := user_line()):
                node.line = line
        return result

    def forward(
        self, primitive: Primitive, args: Sequence[Any], out: Any, node: Node | None
    ) -> None:
        if node is not None:
            node.line = user_line() if self._held is None else _Inside(*user_line())
        if mode.differentiating or not args:  # a rule is judged by its result, and `full` is meant
            return
        for result in out if primitive.multiple else [out]:
            if np.isfinite(result).all():
                continue
            made = np.isinf(result) & ~_from_operands(_not_finite, primitive, args)
            made |= np.isnan(result) & ~_from_operands(np.isnan, primitive, args)
            if made.any():
                message = (
                    f"{printable(primitive)} made {_first(result, made)} in the forward pass, at "
                    f"{printable(user_line())}.{_place(primitive, args, made)}"
                )
                if self._held is None:
                    raise AnomalyError(message)
                self._held.append(message)

    def backward(self, node: Node, cotangent: Any, gradients: Sequence[Any]) -> None:
        assert node.primitive is not None and node.args is not None
        for gradient in gradients:
            if gradient is not None and (bad := _not_finite(value := _raw(gradient))).any():
                arrived = cotangent if node.primitive.multiple else [cotangent]
                was_given = any(g is not None and _not_finite(_raw(g)).any() for g in arrived)
                raise AnomalyError(
                    f"{printable(node.primitive)} {'was handed' if was_given else 'made'} "
                    f"{_first(value, bad)} in the backward pass. {_origin(node)}"
                    f"{_place(node.primitive, node.args, bad)}"
                )
        if node.primitive.linear or type(getattr(node, "line", None)) is _Inside:
            return
        if isinstance(node.primitive, Elementwise | Reduction):
            self._check_slopes(node, [gradient is not None for gradient in gradients])

    def _check_slopes(self, node: Node, needs: list[bool]) -> None:
        """The gradients are finite, but zero is strong: pulling back ones shows what it hid."""
        assert node.primitive is not None and node.primitive.vjp and node.args is not None
        with setting(observer=None):
            ones = np.ones_like(node.out)
            slopes = node.primitive.vjp(ones, node.out, node.args, needs, **node.params)
        for slope in slopes:
            if slope is not None and (bad := _not_finite(value := _raw(slope))).any():
                raise AnomalyError(
                    f"The derivative of {node.primitive} is {_first(value, bad)} in the backward "
                    "pass, hidden by a zero gradient. The product counts as 0, which is right for "
                    f"an unused element but may not be the limit. {_origin(node)}"
                    f"{_place(node.primitive, node.args, bad)}"
                )


def _raw(value: Any) -> np.ndarray:
    return value._value if isinstance(value, Tensor) else np.asarray(value)


def _not_finite(value: Any) -> np.ndarray:
    return ~np.isfinite(value)


def _from_operands(test: Any, primitive: Primitive, args: Sequence[Any]) -> Any:
    """Where an operand passes the test. Unless the op is elementwise, anywhere counts."""
    found = np.False_
    for arg in args:
        if type(arg) is not int:
            found = found | (test(arg) if primitive.elementwise else test(arg).any())
    return found


def _first(value: np.ndarray, bad: np.ndarray) -> str:
    return "a NaN" if np.isnan(value.flat[np.argmax(bad)]) else "an infinity"


def _origin(node: Node) -> str:
    line = getattr(node, "line", None)
    if line is None:
        return "It was applied outside detect_anomaly, so its line is unknown."
    return f"It was applied at {printable(line)}."


def _place(primitive: Primitive, args: Sequence[Any], bad: np.ndarray) -> str:
    """The first bad element, and what it was computed from."""
    index = tuple(map(int, np.unravel_index(np.argmax(bad), np.shape(bad))))
    where = f" at index {index}" if index else ""
    shape = np.broadcast_shapes(*map(np.shape, args)) if primitive.elementwise else None
    if shape != np.shape(bad):
        return f" The first is{where}." if index else ""
    values = ", ".join(str(np.broadcast_to(arg, np.shape(bad))[index]) for arg in args)
    return f" The first is {primitive}({values}){where}."
