"""A static graph's node: a call that was written down instead of made."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from pullback import ops
from pullback.core import tree
from pullback.core.dispatch import Symbol
from pullback.core.errors import Line, user_line
from pullback.core.methods.numpy_methods import ArrayMethods
from pullback.printing.text import printable

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor
    from pullback.graph.inference import Known, PartialShape

_next_order = itertools.count().__next__


class Call(NamedTuple):
    """`function(*args, **kwargs)`, with nodes among the leaves of its arguments."""

    function: Callable[..., Any]
    leaves: Sequence[Any]
    structure: tree.Structure  # of `(args, kwargs)`; None if the leaves are the arguments
    tracked: bool  # whether gradients were on

    def arguments(self, leaves: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        return (leaves, {}) if self.structure is None else tree.unflatten(self.structure, leaves)

    def apply(self, operands: Iterable[Any]) -> Any:
        """Makes the call, with these operands in place of the nodes."""
        operands = iter(operands)
        args, kwargs = self.arguments(
            [next(operands) if type(x) is Node else x for x in self.leaves]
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


class Node(Symbol, ArrayMethods):
    """An array that will exist when the graph runs. Operations on it give new nodes.

    Attributes:
        op: What makes it: "placeholder", "variable", "constant", "gradient", or a function's name.
        inputs: The nodes that it is computed from.
    """

    __slots__ = (
        "__weakref__", "_index", "_known", "_line", "_name", "_order", "_origin", "inputs", "op",
    )  # fmt: skip

    def __init__(
        self,
        op: str,
        origin: Origin,
        inputs: tuple[Node, ...],
        known: Known,
        name: str | None = None,
        index: int | None = None,
    ) -> None:
        self.op, self.inputs = op, inputs
        self._origin, self._known, self._name = origin, known, name
        self._index = index  # which of its origin's results it is, if there are several
        self._order = _next_order()  # sorting by it is a topological sort
        self._line: Line = user_line()

    @property
    def name(self) -> str:
        """The name that it was given, or else its op and a serial number."""
        return f"{self.op}_{self._order}" if self._name is None else self._name

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def shape(self) -> PartialShape:
        """The sizes, with None for an unknown one. It is None if even the rank is unknown."""
        return self._known.shape

    @property
    def dtype(self) -> np.dtype | None:
        """The dtype, or None if it depends on the feed."""
        return self._known.dtype

    @property
    def ndim(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def size(self) -> int | None:
        shape: Any = self.shape
        return None if shape is None or None in shape else math.prod(shape)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"{self!r} has no known length. Index it instead of unpacking it.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    __hash__ = object.__hash__  # pyright: ignore[reportAssignmentType]

    def record_call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        from pullback.graph.recording import record

        return record(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if "out" in kwargs or method == "at":
            raise TypeError("A graph node cannot be written into an array. Write a = a + node.")
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.record_call(function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.record_call(function, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        return self.record_call(operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("A graph node never changes. Write pb.where, or graph.assign.")

    def detach(self) -> Any:
        """The same value, through which no gradient passes."""
        return ops.stop_gradient(self)

    def _no_numbers(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"The graph node {self} has no numbers yet, at {user_line()}. Fetch it with "
            "Session.run, or choose between nodes with pb.where."
        )

    __array__ = __bool__ = __float__ = __int__ = __index__ = _no_numbers

    def __str__(self) -> str:
        from pullback.graph.printing import formula

        return formula(self)

    def __repr__(self) -> str:
        return f"Node({self}, shape={self.shape}, dtype={self.dtype})"


def label(node: Node) -> str:
    """How a message refers to the node."""
    kind = "node" if node.inputs else node.op
    return f"{kind} '{printable(node.name)}' (made at {printable(node._line)})"


def ancestry(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The roots and what they are computed from, oldest first, looking no further than `stop`."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        node = pending.pop()
        for parent in () if node in stop else node.inputs:
            if parent not in seen:
                seen.add(parent)
                pending.append(parent)
    return sorted(seen, key=operator.attrgetter("_order"))
