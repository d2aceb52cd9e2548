"""Each call's outcome, which is inferred only once where it can depend on no state."""

from __future__ import annotations

import operator
import types
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.dispatch import Symbol
from pullback.core.halves import kind_of
from pullback.core.primitive import Primitive
from pullback.core.tensor import value_of, wrap
from pullback.graph.inference import infer, infer_elementwise
from pullback.graph.known import Outcome
from pullback.graph.origins import Call

if TYPE_CHECKING:
    from pullback.graph.node import Node

# The packages whose functions read nothing but their arguments to find a shape.
_STATELESS = ("numpy.", "pullback.ops.", "pullback.nn.functional.", "pullback.random.")
_KEYED_BY_VALUE = (bool, int, float, complex, str, type, np.dtype, np.generic, types.EllipsisType)
_MAX_OUTCOMES = 10_000

_outcomes: dict[Hashable, Outcome] = {}


def outcome_of(call: Call, inputs: Sequence[Node]) -> Outcome:
    """What the call will return. `inputs` are the nodes among its arguments."""
    key = _signature(call)
    outcome = _outcomes.get(key)
    if outcome is None:
        outcome = _inferred(call, inputs)
        if len(_outcomes) == _MAX_OUTCOMES:
            _outcomes.clear()
        if key is not None:
            _outcomes[key] = outcome
    return outcome


def _inferred(call: Call, inputs: Sequence[Node]) -> Outcome:
    places = {node: place for place, node in enumerate(dict.fromkeys(inputs))}

    def function(operands: Sequence[Any]) -> Any:
        """A node that is given twice has one shape, but as in a run it gets two handles."""
        return call.apply([wrap(value_of(operands[places[node]])) for node in inputs])

    operands = [node._known for node in places]
    if _is_elementwise(call.function):
        return infer_elementwise(function, operands)
    takes_code = any(callable(x) and not isinstance(x, type) for x in call.leaves)
    return infer(function, operands, _is_stateless(call.function) and not takes_code)


def _is_elementwise(function: Any) -> bool:
    if isinstance(function, Primitive):
        return function.elementwise
    return isinstance(function, np.ufunc) and function.signature is None


def _is_stateless(function: Any) -> bool:
    if isinstance(function, Primitive | np.ufunc) or function is operator.getitem:
        return True
    return f"{getattr(function, '__module__', None)}.".startswith(_STATELESS)


def _signature(call: Call) -> Hashable:
    """All that the outcome depends on, or None where that could include some state."""
    function = call.function
    is_elementwise = _is_elementwise(function)
    if not (is_elementwise or _is_stateless(function)):
        return None
    key: list[Any] = [function, call.structure]
    places: dict[Any, int] = {}
    for leaf in call.leaves:
        kind = type(leaf)
        if kind is float and is_elementwise:
            key.append(float)
        elif isinstance(leaf, Symbol):
            shape, dtype = leaf._known  # pyright: ignore[reportAttributeAccessIssue]
            place = places.setdefault(leaf, len(places))
            key.append((place, shape, dtype and dtype.char))  # float64 == None, in NumPy's eyes
        elif kind is np.ndarray and kind_of(leaf.dtype) == "f":
            key.append((kind, leaf.shape, leaf.dtype))
        elif isinstance(leaf, _KEYED_BY_VALUE):
            key.append((kind, leaf))
        elif kind is slice or kind is range:
            key.append((kind, repr(leaf)))
        else:
            return None
    return tuple(key)
