"""Text for people to read: names, types and formulas."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

# Python's precedences, from the loosest up.
COMPARE, OR, XOR, AND, SHIFT, SUM, PRODUCT, PREFIX, POWER, ATOM = range(10)

_INFIX = {
    "less": ("<", COMPARE), "less_equal": ("<=", COMPARE), "equal": ("==", COMPARE),
    "greater": (">", COMPARE), "greater_equal": (">=", COMPARE), "not_equal": ("!=", COMPARE),
    "bitwise_or": ("|", OR), "bitwise_xor": ("^", XOR), "bitwise_and": ("&", AND),
    "left_shift": ("<<", SHIFT), "right_shift": (">>", SHIFT),
    "add": ("+", SUM), "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT), "divide": ("/", PRODUCT), "floor_divide": ("//", PRODUCT),
    "remainder": ("%", PRODUCT), "matmul": ("@", PRODUCT), "power": ("**", POWER),
}  # fmt: skip
_PREFIX = {"negative": "-", "invert": "~"}


class Report(str):
    """Text that a REPL or a notebook shows as it is, without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str.__str__(self)


class Phrase(NamedTuple):
    """A piece of a formula, and how tightly it binds."""

    text: str
    precedence: int = ATOM

    def at_least(self, precedence: int) -> str:
        """The text, in parentheses if it binds less tightly than that."""
        return self.text if self.precedence >= precedence else f"({self.text})"


def printable(text: object) -> str:
    """The text with line breaks, terminal escapes and other control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def type_text(x: Any) -> str:
    """The dtype and shape, as in `float32[64, 10]`."""
    return f"{x.dtype}{list(x.shape) or ''}"


def literal(value: Any) -> Phrase:
    """An argument that is no variable."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > 6:
            return Phrase(f"<{type_text(value)}>")
        value = value.tolist() if value.dtype != np.float32 else _as_typed(value)
    if value is ...:
        return Phrase("...")
    if isinstance(value, slice | range):
        parts = (value.start, value.stop, *([] if value.step in (None, 1) else [value.step]))
        return Phrase(":".join("" if part is None else str(part) for part in parts))
    if isinstance(value, np.dtype):
        text = value.name
    elif isinstance(value, bool | int | float | complex | str | list | tuple | None):
        text = repr(value)
    else:
        text = getattr(value, "__name__", type(value).__name__)
    return Phrase(shortened(printable(text), 60), PREFIX if text.startswith("-") else ATOM)


def _as_typed(value: Any) -> Any:
    """A float32 by its shortest digits: 0.1, not 0.10000000149011612."""
    return value.astype(str).astype(float).tolist()


def phrase(op: str, operands: Sequence[Phrase], options: Sequence[str] = ()) -> Phrase:
    """An operation as Python would write it: with its operator if it has one, else as a call."""
    if op in _INFIX and len(operands) == 2 and not options:
        symbol, precedence = _INFIX[op]
        left = operands[0].at_least(precedence + (precedence in (POWER, COMPARE)))
        right = operands[1].at_least(PREFIX if precedence == POWER else precedence + 1)
        return Phrase(f"{left} {symbol} {right}", precedence)
    if op in _PREFIX and len(operands) == 1 and not options:
        return Phrase(_PREFIX[op] + operands[0].at_least(POWER), PREFIX)
    if op == "transpose" and len(operands) == 1 and not options:
        return Phrase(f"{operands[0].at_least(ATOM)}.T")
    return Phrase(f"{op}({', '.join([*(x.text for x in operands), *options])})")


def as_deep_as_fits(write: Callable[[int], str], width: int) -> str:
    """The fullest `write(depth)` that has at most `width` characters."""
    text = write(1)
    for depth in range(2, width):
        fuller = write(depth)
        if fuller == text or len(fuller) > width:
            break
        text = fuller
    return shortened(text, width)
