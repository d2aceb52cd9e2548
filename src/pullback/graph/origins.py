"""What a node can stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import Symbol
from pullback.core.tensor import Tensor
from pullback.graph.known import Outcome

if TYPE_CHECKING:
    from pullback.graph.node import Node


class Call(NamedTuple):
    """`function(*args, **kwargs)`, with nodes among the leaves of its arguments."""

    function: Callable[..., Any]
    leaves: Sequence[Any]
    structure: tree.Structure  # of `(args, kwargs)`; None if the leaves are the arguments
    tracked: bool  # whether gradients were on
    outcome: Outcome | None = None  # what each run must confirm, if anything

    def arguments(self, leaves: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        return (leaves, {}) if self.structure is None else tree.unflatten(self.structure, leaves)

    def apply(self, operands: Iterable[Any]) -> Any:
        """Makes the call, with these operands in place of the nodes."""
        operands = iter(operands)
        args, kwargs = self.arguments(
            [next(operands) if isinstance(x, Symbol) else x for x in self.leaves]
        )
        return self.function(*args, **kwargs)


class Gradients(NamedTuple):
    """One call of `gradients`. All its nodes share one backward walk."""

    ys: Sequence[Node]
    xs: Sequence[Node]
    seeds: Sequence[Node | None]


class Update(NamedTuple):
    """A write to a variable at the end of a run."""

    tensor: Tensor
    adds: bool


class Variable(NamedTuple):
    """A value that lasts from one run to the next."""

    tensor: Tensor
    is_shared: bool  # modules and other code read the tensor directly


# What a node stands for. An array is a constant, and None a placeholder.
Origin = Call | Gradients | Update | Variable | np.ndarray | None
