"""A node as a formula."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pullback.core.dispatch import Symbol
from pullback.graph.origins import Call, Gradients
from pullback.printing.text import ATOM, Phrase, as_deep_as_fits, literal, phrase, printable

if TYPE_CHECKING:
    from pullback.graph.node import Node

_WIDTH = 100
_MAX_ITEMS = 8


def formula(node: Node) -> str:
    """The node in terms of its leaves. What does not fit in a line is left out, farthest first."""
    return as_deep_as_fits(lambda depth: _phrase(node, depth).text, _WIDTH)


def _phrase(value: Any, depth: int) -> Phrase:
    if isinstance(value, list | tuple):
        text = ", ".join(x.text for x in _phrases(value, depth))
        return Phrase(f"[{text}]" if type(value) is list else f"({text}{',' * (len(value) == 1)})")
    return _node_phrase(value, depth) if isinstance(value, Symbol) else literal(value)


def _node_phrase(value: Any, depth: int) -> Phrase:
    origin = value._origin
    if not value.inputs:
        unnamed_constant = value.op == "constant" and value._name is None
        return literal(origin) if unnamed_constant else Phrase(printable(value.name))
    if depth == 0:
        return Phrase("..." if value._name is None else printable(value.name))
    if type(origin) is Gradients:
        ys = origin.ys[0] if len(origin.ys) == 1 else list(origin.ys)
        seeds = [seed for seed in origin.seeds if seed is not None]
        options = [f"grad_ys={_phrase(seeds, depth - 1).text}"] if seeds else []
        return phrase(value.op, _phrases([ys, value.inputs[-1]], depth - 1), options)
    if type(origin) is not Call:
        return phrase(value.op, _phrases(value.inputs, depth - 1))
    args, kwargs = origin.arguments(origin.leaves)
    if value.op == "getitem":
        index = _phrases(args[1] if type(args[1]) is tuple else args[1:], depth - 1)
        whole = _phrase(args[0], depth - 1).at_least(ATOM)
        return Phrase(f"{whole}[{', '.join(x.text for x in index)}]")
    args = list(args[1:] if args and callable(args[0]) and _is_method(origin) else args)
    while args and args[-1] is None:  # methods pass their defaults on
        args.pop()
    options = [f"{printable(key)}={_phrase(x, depth - 1).text}" for key, x in kwargs.items()]
    call = phrase(printable(value.op), _phrases(args, depth - 1), options)
    return call if value._index is None else Phrase(f"{call.at_least(ATOM)}[{value._index}]")


def _phrases(values: Any, depth: int) -> list[Phrase]:
    shown = [_phrase(x, depth) for x in values[:_MAX_ITEMS]]
    return shown if len(values) <= _MAX_ITEMS else [*shown, Phrase("...")]


def _is_method(call: Call) -> bool:
    return getattr(call.function, "__name__", None) in ("__call__", "apply")
