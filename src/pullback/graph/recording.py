"""Turning a call on nodes into new nodes."""

import operator
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from pullback.core import tape, tree
from pullback.core.dispatch import FUNCTIONS
from pullback.core.errors import GradientError, user_line
from pullback.core.mode import FROM_PARAMETERS, enable_grad, mode
from pullback.core.primitive import PYTHON_SCALARS, Primitive
from pullback.core.tensor import Tensor
from pullback.core.views import View
from pullback.graph.inference import Known, Outcome, infer
from pullback.graph.node import Call, Node, Variable
from pullback.ops.elementwise.family import Elementwise
from pullback.transforms.walks import history

_PLAIN = PYTHON_SCALARS | {Node}
_KEYED_BY_VALUE = (bool, int, float, complex, str, type, np.dtype, np.generic, types.EllipsisType)
_MAX_OUTCOMES = 10_000

_outcomes: dict[Hashable, Outcome] = {}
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
    key = _signature(call)
    outcome = _outcomes.get(key)
    if outcome is None:
        outcome = infer(call.apply, [x._known for x in inputs])
        if len(_outcomes) == _MAX_OUTCOMES:
            _outcomes.clear()
        if key is not None:
            _outcomes[key] = outcome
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


def _returns_nothing(op: str) -> bool:
    """For when the shapes are too little known to find out by trying."""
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


def _signature(call: Call) -> Hashable:
    """All that the result's shapes depend on, or None where that could include some state."""
    function = call.function
    is_elementwise = isinstance(function, Elementwise | np.ufunc)
    if not (is_elementwise or isinstance(function, Primitive) or function is operator.getitem):
        module = getattr(function, "__module__", None) or ""
        if not module.startswith(("numpy", "pullback.ops", "pullback.nn.functional")):
            return None
    key: list[Any] = [function, call.structure]
    for leaf in call.leaves:
        kind = type(leaf)
        if kind is Node:
            shape, dtype = leaf._known
            key.append((shape, dtype and dtype.char))  # float64 == None, in NumPy's eyes
        elif kind is float and is_elementwise:
            key.append(float)
        elif kind is np.ndarray and leaf.dtype.kind == "f":
            key.append((kind, leaf.shape, leaf.dtype))
        elif isinstance(leaf, _KEYED_BY_VALUE):
            key.append((kind, leaf))
        elif kind is slice or kind is range:
            key.append((kind, repr(leaf)))
        else:
            return None
    return tuple(key)


def node_of_tensor(tensor: Tensor) -> Node:
    """The node that reads this tensor in each run, or that computes it anew from its leaves."""
    if not tensor.is_leaf:
        return _from_history(tensor)
    base = tensor._view.base if type(tensor) is View else tensor
    if type(base) is Tensor and base._node is None and base._scope is FROM_PARAMETERS:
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
