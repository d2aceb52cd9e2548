"""The order in which version 0.1.0 listed parameters, by which its optimizers saved their state.

That version listed a module's members in the order in which their names were first set. PyTorch's
order, which is used now, differs where an attribute was first None and in a `ParameterDict`.
Modules tell this file when they list their members in the new order, and optimizers ask it.
"""

import weakref
from collections.abc import Sequence
from typing import Protocol

from pullback.core.tensor import Tensor


class Reordered(Protocol):
    def _parameter_orders(self) -> tuple[list[Tensor], list[Tensor]]:
        """Its parameters as it lists them now, and as version 0.1.0 did."""
        ...


# By `id`. A weak dictionary has callbacks, which `jit` would take for the user's own calls.
_LISTED: dict[int, weakref.ref[Reordered]] = {}


def note_listed(module: Reordered) -> None:
    """Notes that a module has listed members whose order has changed since that version."""
    if id(module) not in _LISTED or _LISTED[id(module)]() is None:
        for key in [key for key, known in list(_LISTED.items()) if known() is None]:
            _LISTED.pop(key, None)
        _LISTED[id(module)] = weakref.ref(module)


def as_released(params: Sequence[Tensor]) -> list[Tensor]:
    """One group's parameters, in the order that the same program gave them in version 0.1.0.

    Those of a module are moved only if they stand in the order in which it has listed them.
    """
    modules = [module for known in list(_LISTED.values()) if (module := known()) is not None]
    orders = sorted((module._parameter_orders() for module in modules), key=lambda x: -len(x[0]))
    result, settled = list(params), set[int]()
    for now, before in orders:
        rank = {id(param): i for i, param in enumerate(now)}
        places = [i for i, param in enumerate(params) if id(param) in rank and i not in settled]
        ranks = [rank[id(params[i])] for i in places]
        if ranks == sorted(ranks):
            given = {id(params[i]) for i in places}
            for i, param in zip(places, [param for param in before if id(param) in given]):
                result[i] = param
            settled.update(places)
    return result
