"""A static graph's node, which is a call that was written down, and how calls make new nodes."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from pullback import ops
from pullback.core import tape, tree
from pullback.core.dispatch import FUNCTIONS, Symbol
from pullback.core.errors import GradientError, Line, user_line
from pullback.core.methods.numpy_methods import ArrayMethods
from pullback.core.mode import FROM_PARAMETERS, enable_grad, mode
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tensor import Tensor
from pullback.core.views import View
from pullback.graph.known import Known, Outcome, PartialShape
from pullback.graph.origins import Call, Gradients, Origin, Update, Variable
from pullback.graph.outcomes import outcome_of
from pullback.graph.printing import formula
from pullback.printing.text import printable
from pullback.transforms.walks import history

# Pickles find the origins here.
__all__ = ["Call", "Gradients", "Node", "Update", "Variable", "ancestry", "label", "node_of_tensor"]

_next_order = itertools.count().__next__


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
            "Session.run, or choose between nodes with pb.where. Solvers, splines and sparse "
            "matrices take tensors, which they get inside a module's forward."
        )

    __array__ = __bool__ = __float__ = __int__ = __index__ = _no_numbers

    def __str__(self) -> str:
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


_PLAIN = PYTHON_SCALARS | {Node}
# By the id of the tensor, which its node keeps alive.
_variables: weakref.WeakValueDictionary[int, Node] = weakref.WeakValueDictionary()


def record(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `function(*args, **kwargs)` would return, with a node for each array."""
    if mode.scope is not None:
        raise TypeError(
            f"A graph node is used inside a transform or a recorded call, at {user_line()}. Those "
            "work on tensors. Pass the node as an argument of the module, pb.scan or pb.cond that "
            "needs it, and write graph.gradients for pb.grad."
        )
    if not kwargs and _PLAIN.issuperset(map(type, args)):
        leaves, structure = args, None
    else:
        leaves, structure = tree.flatten((args, kwargs))
        leaves = [_kept(leaf) for leaf in leaves]
    call = Call(function, leaves, structure, mode.grad)
    inputs = tuple([x for x in leaves if type(x) is Node])
    outcome = outcome_of(call, inputs)
    if outcome.is_presumed or outcome.structure is not None:
        call = call._replace(
            outcome=Outcome(outcome.structure, outcome.arrays(), outcome.is_presumed)
        )
    op = _op_name(function, args)
    if not outcome.leaves or kwargs.get("out") is not None or _returns_nothing(op):
        raise TypeError(
            "This call works by writing, but a graph node never changes and is not written into "
            "an array. Write pb.where, or graph.assign."
        )
    results = [
        Node(op, call, inputs, leaf, index=None if outcome.structure is None else i)
        if type(leaf) is Known
        else leaf
        for i, leaf in enumerate(outcome.leaves)
    ]
    return results[0] if outcome.structure is None else tree.unflatten(outcome.structure, results)


@functools.cache
def _returns_nothing(op: str) -> bool:
    """For when the shapes are too little known to capture the call."""
    return op in FUNCTIONS and getattr(FUNCTIONS[op], "__annotations__", {}).get("return", "") in (
        None,
        "None",
    )


def _kept(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return node_of_tensor(leaf)
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf  # its owner may refill it


def _op_name(function: Any, args: Sequence[Any]) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    if name not in ("__call__", "apply"):
        return name
    owner = getattr(function, "__self__", args[0])  # a module, or a Function
    return getattr(owner, "__name__", type(owner).__name__)


def node_of_tensor(tensor: Tensor) -> Node:
    """The node that reads this tensor in each run, or that computes it anew from its leaves."""
    if not tensor.is_leaf:
        return _from_history(tensor)
    base = tensor._view.base if isinstance(tensor, View) else tensor
    if type(base) is base._ordinary and base._node is None and base._scope is FROM_PARAMETERS:
        raise _would_not_follow()
    node = _variables.get(id(tensor))
    if node is None or (node.shape, node.dtype) != (tensor.shape, tensor.dtype):
        known = Known(tensor.shape, tensor.dtype)
        node = _variables[id(tensor)] = Node("variable", Variable(tensor, True), (), known)
    return node


def _from_history(tensor: Tensor) -> Node:
    """Records again what was computed eagerly from parameters, such as `pb.sum(w**2)`."""
    nodes: dict[tape.Node | None, Any] = {}
    for step in history([tensor._node]):
        if step.is_leaf and step.owner and (owner := step.owner()) is not None:
            nodes[step] = node_of_tensor(owner)
        elif type(step) is tape.Pick:
            nodes[step] = nodes[step.parents[0]][step.index]
        elif step.primitive is not None and step.args is not None:
            args = tuple([nodes.get(parent, x) for parent, x in zip(step.parents, step.args)])
            if not _PLAIN.issuperset(map(type, args)):
                break  # an array with no history may have come from a parameter, as a mask does
            with enable_grad():
                nodes[step] = record(step.primitive, args, step.params)
        else:
            break
    else:
        return nodes[tensor._node]
    raise _would_not_follow()


def _would_not_follow() -> GradientError:
    return GradientError(
        f"A tensor that was computed from parameters enters a graph at {user_line()}, and would "
        "not follow their updates. Compute it from graph.variable(parameter), or write "
        "t.detach() to freeze its present value."
    )
