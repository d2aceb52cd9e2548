"""The hook that lets a static graph take over a call. Elementwise ops meet it in `apply`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from pullback.core.mode import mode

P = ParamSpec("P")
R = TypeVar("R")

# Every public array function, by its name below `pullback`: "sum", "linalg.solve".
FUNCTIONS: dict[str, Callable[..., Any]] = {}


class Symbol:
    """An operand that takes over each call it appears in, as a static graph's node does."""

    __slots__ = ()

    def record_call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Stands in for `function(*args, **kwargs)`."""
        raise NotImplementedError


def find_symbol(values: Iterable[Any]) -> Symbol | None:
    """The first symbol among these values or in their lists and tuples."""
    for value in values:
        if isinstance(value, Symbol):
            return value
        if type(value) in (list, tuple) and (found := find_symbol(value)) is not None:
            return found
    return None


def dispatched(
    function: Callable[P, R],
    keywords: frozenset[str] = frozenset(),
    translate: Callable[..., Any] | None = None,
) -> Callable[P, R]:
    """Lets a symbol among the arguments take the call over.

    A call with one of the `keywords` goes to `translate(function, args, kwargs)`.
    """

    @functools.wraps(function)
    def hooked(*args: P.args, **kwargs: P.kwargs) -> R:
        symbol = find_symbol((*args, *kwargs.values()) if kwargs else args)
        if symbol is not None:
            return symbol.record_call(hooked, args, kwargs)
        if kwargs and translate is not None and not keywords.isdisjoint(kwargs):
            return translate(function, args, kwargs)
        if mode.casting is not None:
            return mode.casting.call(function, args, kwargs)
        if mode.observer is not None:
            return mode.observer.call(function, args, kwargs)
        return function(*args, **kwargs)

    return hooked
