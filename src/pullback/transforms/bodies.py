"""Turning a user's function into a graph that closes over nothing.

What the function reads from outside becomes operands. What it writes outside, such as the random
generator or running statistics, becomes state: an operand with a matching result.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import Capture
from pullback.core.errors import CaptureError, user_line
from pullback.core.ir import Graph, Var
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor, value_of
from pullback.ops.index.writing import swap_value
from pullback.transforms.boundary import handles
from pullback.transforms.subgraphs import select, split, spread


def is_array(x: Any) -> bool:
    return isinstance(x, Tensor | np.ndarray)


def on_arrays(
    f: Callable[..., Any], args: Any, kwargs: Any, opens: tree.Choice = None
) -> tuple[Any, list[Tensor]]:
    """`f` as a function of the arrays among its arguments, and handles on those arrays."""
    leaves, structure = tree.flatten((args, kwargs), opens)
    flags = [is_array(leaf) for leaf in leaves]

    def of_arrays(*arrays: Tensor) -> Any:
        args, kwargs = tree.unflatten(structure, spread(arrays, flags, leaves))
        return f(*args, **kwargs)

    return of_arrays, handles(select(leaves, flags))


class Bodies:
    """Captured functions, with one list of outside values between them.

    Attributes:
        consts: The values that the functions only read.
        state: The tensors that they write.
        graphs: Each goes from `(*consts, *state, *arguments)` to `(*state, *results)`.
    """

    def __init__(self, name: str, *captures: Capture) -> None:
        for capture in captures:
            _refuse_unfit_writes(name, capture)
        changes = {change.tensor: change for capture in captures for change in capture.changes}
        self.state = list(changes)
        self._keeps_history = [x._node is not None and changes[x].node is x._node for x in changes]
        self._cleared = [x for capture in captures for x, grad in capture.grads if grad is None]
        read = {id(x): x for capture in captures for x in capture.closed.values()}
        sources = [x for x in read.values() if not (isinstance(x, Tensor) and x in changes)]
        self.consts = [as_tensor(x) for x in sources]
        self.graphs = [self._graph(capture, sources) for capture in captures]

    def _graph(self, capture: Capture, sources: list[Any]) -> Graph:
        graph = capture.graph
        known = {id(source): var for var, source in capture.closed.items()}
        outside = [
            known.get(id(source)) or Var(x.shape, x.dtype, graph)
            for source, x in zip(sources + self.state, self.consts + self.state)
        ]
        written = {change.tensor: change.value for change in capture.changes}
        state = [written.get(x, var) for x, var in zip(self.state, outside[len(sources) :])]
        inputs = outside + [var for var in graph.inputs if var not in capture.closed]
        return Graph(inputs, graph.constants, graph.equations, state + graph.outputs).pruned()

    def finish(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Writes the state with which `outputs` begin, and returns handles on the rest."""
        state, results = split(handles(outputs), len(self.state))
        for tensor, new, keeps_history in zip(self.state, state, self._keeps_history):
            if keeps_history:
                swap_value(tensor, new)
            else:
                tensor._rebind(value_of(new), new._node)
        for tensor in self._cleared:
            tensor.grad = None
        return results


def _refuse_unfit_writes(name: str, capture: Capture) -> None:
    for tensor, value, _ in capture.changes:
        if (tensor.shape, tensor.dtype) != (value.shape, value.dtype):
            raise CaptureError(
                f"The function given to {name} at {user_line()} turns an outside tensor of "
                f"{tensor.dtype} {tensor.shape} into {value.dtype} {value.shape}. Do that outside."
            )
    if any(grad is not None and _outlives_capture(tensor) for tensor, grad in capture.grads):
        raise CaptureError(
            f"The function given to {name} at {user_line()} sets .grad of a tensor from outside, "
            "as backward() does. Return the loss and call backward() on the result, or use "
            "pb.grad or pb.autograd.grad inside."
        )


def _outlives_capture(tensor: Tensor) -> bool:
    value, capture = tensor._value, mode.capture
    if type(value) is not Var:
        return True
    while capture is not None and capture.graph is not value.graph:
        capture = capture.parent
    return capture is not None
