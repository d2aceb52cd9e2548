"""Primitives: the operations that everything else is composed of."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from pullback.core.capture import Capture
from pullback.core.dispatch import find_symbol
from pullback.core.errors import ShapeError, user_line
from pullback.core.halves import promote
from pullback.core.ir import Equation, Spec, Var
from pullback.core.labelled.tensors import LabelledTensor, elementwise, labels_of
from pullback.core.live import LiveFloat
from pullback.core.mode import FROM_PARAMETERS, Scope, mode
from pullback.core.native import LIBRARY_CALL, Native
from pullback.core.tape import MultiNode, Node, next_order
from pullback.core.tensor import DIALECTS, Tensor, as_tensor, value_of, wrap
from pullback.core.unknown import Symbolic

PYTHON_SCALARS = frozenset({bool, int, float, complex})

PRIMITIVES: dict[str, Primitive] = {}

Rule = Callable[..., Any]

_new = object.__new__

# `Tensor` and the subclasses seen so far, but for labels and dialects. It beats `isinstance`.
_PLAIN_TENSORS: set[type] = {Tensor}


class Primitive:
    """An operation with its NumPy evaluation, its rules, and all that the compiler knows of it.

    Operands are positional, and parameters are hashable keywords that every rule receives too.
    Rules get ndarrays when nothing will differentiate or capture them and tensors otherwise, so
    they are written with operators, NumPy's functions, our own and `primitive.on`.

    Args:
        name: Unique among primitives.
        evaluate: `(*arrays) -> array`. It never writes to an operand.
        spec: `(*operands) -> Spec`, from their `.shape` and `.dtype`; it raises `ShapeError`
            on a mismatch. By default `evaluate` runs on arrays of ones.
        vjp: `(g, out, args, needs) -> one gradient or None per operand`. The engine undoes
            broadcasting and casts. Without it, the output has no history.
        jvp: `(tangents, out, args) -> tangent`, where None is a zero tangent. By default it is
            the transpose of `vjp`.
        batch: `(args, batched) -> out`. The flagged operands and the result carry the batch
            on axis 0. By default `vmap` uses `decompose`, or else loops.
        decompose: `(*tensors) -> tensor` in simpler ops, which the compiler uses instead.
        multiple: The output is a sequence of arrays. So then are `spec`'s result, `out`, `g`
            (with None for an unused output) and the results of `jvp` and `batch`.
        linear: The rules read no values, so a backward pass leaves the node usable.
        has_effect: It runs even if its result is unused, in order, and never at compile time.
        lowering: The name of the rule in `compiler.lowering` that makes native code of it.
        routine: The name of the back end's algorithm for it, which is a step of its own. With no
            `decompose`, `lowering` or `routine`, compiled code calls `evaluate`.
        cost: The work for each element of the result, in additions; 0 for index arithmetic.
        view: It only rearranges its operand's elements, which may have any dtype.
        identity: It gives its operand as it is, whenever shape and dtype stay the same.
        can_raise: Some numbers make it fail, so it must not run where the program would not.
        reads_memory: Its lowering needs the operands stored, and not as expressions.
        additive: It passes sums through, in all its operands "together" as `add` does, or in
            "each" alone as `multiply` does. A sum over a loop's turns can then move past it.
    """

    elementwise = False  # set by that family, whose `evaluate` takes Python scalars as they are
    is_flat = False  # set by that family too: its derivative is zero wherever it has one
    # For one that holds graphs: `(change, **params) -> params`, with `change(graph, first)` made
    # to each graph whose outputs from that one on are just its results.
    with_graphs: Rule | None = None
    native: Native | None = None  # that family's formula for native code
    # For a primitive in the pickle of a static graph, from a release that had none of these.
    lowering, routine, cost, additive = None, None, LIBRARY_CALL, None
    view, identity, can_raise, reads_memory = False, False, True, False
    module = ""

    def __init__(
        self,
        name: str,
        evaluate: Rule,
        *,
        spec: Rule | None = None,
        vjp: Rule | None = None,
        jvp: Rule | None = None,
        batch: Rule | None = None,
        decompose: Rule | None = None,
        multiple: bool = False,
        linear: bool = False,
        has_effect: bool = False,
        lowering: str | None = None,
        routine: str | None = None,
        cost: int = LIBRARY_CALL,
        view: bool = False,
        identity: bool = False,
        can_raise: bool = True,
        reads_memory: bool = False,
        additive: Literal["together", "each"] | None = None,
    ) -> None:
        if PRIMITIVES.setdefault(name, self) is not self:
            raise ValueError(f"There is already a primitive named {name!r}.")
        self.name = self.__name__ = name
        self.module = _running_module()  # the one that defines it
        self.evaluate, self.spec = evaluate, spec
        self.vjp, self.jvp, self.batch, self.decompose = vjp, jvp, batch, decompose
        self.multiple, self.linear, self.has_effect = multiple, linear, has_effect
        self.lowering, self.routine, self.cost, self.view = lowering, routine, cost, view
        self.can_raise, self.reads_memory = can_raise and not view, reads_memory
        self.identity, self.additive = identity, additive

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *args: Any, **params: Any) -> Any:
        """Applies the primitive, and returns a tensor or a list of them."""
        return self.apply(args, params)

    def apply(self, args: Sequence[Any], params: dict[str, Any]) -> Any:
        """The same as a call. Every op passes through here, so the common case calls no helper."""
        state = mode.__dict__
        capture, scope = state["capture"], state["scope"]
        values, parents, kind = [], [], Tensor
        for x in args:
            if type(x) not in _PLAIN_TENSORS:
                if type(x) in PYTHON_SCALARS and self.elementwise:
                    values.append(x)
                    parents.append(None)
                    continue
                if type(x) in DIALECTS:
                    kind = x._ordinary
                elif (x := self._as_operand(x, args)) is None:
                    return self._leave_to_operand(args, params)
            values.append(x._value if capture is None else capture.read(x))
            parents.append(x._node)
            if x._scope is not scope:
                scope = _after_reading_from_outside(x, scope)

        # Is a capture open? Then write the step down. Otherwise take it.
        if capture is not None:
            out = self._record(capture, values, params)
        else:
            try:
                out = self.evaluate(*values, **params) if params else self.evaluate(*values)
            except Exception as error:
                raise self._explain(error, values, params) from None
        if self.multiple:
            return self._several_results(out, values, parents, params, kind)
        if type(out) is not ndarray and capture is None:
            out = np.asarray(out)

        # Does an operand need a gradient? Then hang a node on the result.
        node = None
        if any(parents):
            if state["grad"] and self.vjp is not None and out.dtype.kind not in "biu":
                node = _new(Node)  # `Node(...)`, and below `wrap(...)`, without the cost of a call
                node.primitive, node.params, node.args = self, params, values
                node.out, node.parents, node.order = out, parents, next_order()
                node.owner, node.hooks, node.derivative = None, (), state["differentiating"]
            else:
                scope = scope or FROM_PARAMETERS
        result = _new(kind)
        result._value, result._node = out, node
        result._grad, result._scope = None, scope
        if state["observer"] is not None:
            self._show(values, out, node)
        return result

    def on(self, *args: Any, **params: Any) -> Any:
        """Like a call, but arrays give arrays. Derivative rules use it to stay cheap."""
        for x in args:
            if isinstance(x, Tensor):
                return self(*args, **params)
        return self.evaluate(*args, **params) if mode.capture is None else self(*args, **params)

    def output_specs(self, operands: Sequence[Any], params: dict[str, Any]) -> list[Spec]:
        """The shape and dtype of each output."""
        if self.spec is not None:
            out = self.spec(*operands, **params)
        elif self.decompose is not None:
            with Capture() as scratch:
                inputs = [wrap(scratch.input(x.shape, x.dtype)) for x in operands]
                out = self.decompose(*inputs, **params)
        else:
            with np.errstate(all="ignore"):
                out = self.evaluate(*(np.ones(x.shape, x.dtype) for x in operands), **params)
        return [Spec(tuple(x.shape), np.dtype(x.dtype)) for x in (out if self.multiple else [out])]

    # The rare cases of `apply`

    def _as_operand(self, x: Any, args: Sequence[Any]) -> Tensor | None:
        """An array, a list or the like as a tensor; None if it has a say in what the op means."""
        if type(x) is not ndarray:
            if isinstance(x, Tensor) and not isinstance(x, LabelledTensor):
                _PLAIN_TENSORS.add(type(x))
                return x
            if find_symbol(args) is not None:
                return None
            if self.elementwise and (issubclass(type(x), Symbolic) or labels_of(x)):
                return None
        return (
            _like_a_number(x, args) if self.elementwise and type(x) is LiveFloat else as_tensor(x)
        )

    def _leave_to_operand(self, args: Sequence[Any], params: dict[str, Any]) -> Any:
        """A static graph's node takes the call over, and so do labels.

        A static graph's unknown size acts as a Python number.
        """
        if (symbol := find_symbol(args)) is not None:
            return symbol.record_call(self, tuple(args), params)
        if any(map(labels_of, args)):
            return elementwise(lambda *plain: self.apply(plain, params), args, self.name)
        return self.apply(
            [x.placeholder(args) if isinstance(x, Symbolic) else x for x in args], params
        )

    def _several_results(
        self, out: Any, values: list[Any], parents: list[Node | None], params: Any, kind: type
    ) -> list[Tensor]:
        """The rest of `apply`, for a primitive with `multiple` outputs. They share one node."""
        out = out if mode.capture is not None else [np.asarray(part) for part in out]
        records = any(parents) and mode.grad and self.vjp is not None
        node = MultiNode(self, params, values, out, parents) if records else None
        self._show(values, out, node)
        results = [wrap(part, node and node.pick(i)) for i, part in enumerate(out)]
        for result in results if kind is not Tensor else ():
            result.__class__ = kind
        return results

    def _show(self, values: list[Any], out: Any, node: Node | None) -> None:
        """Lets an observer, such as `detect_anomaly`'s, see an eager step."""
        if mode.observer is not None and mode.capture is None:
            mode.observer.forward(self, values, out, node)

    def _record(self, capture: Capture, inputs: list[Any], params: dict[str, Any]) -> Any:
        graph, line = capture.graph, user_line()
        outputs = [Var(*spec, graph, line) for spec in self.output_specs(inputs, params)]
        capture.append(
            Equation(self, inputs, params, outputs, line, not mode.grad, mode.differentiating)
        )
        return outputs if self.multiple else outputs[0]

    def _explain(self, error: Exception, values: list[Any], params: dict[str, Any]) -> Exception:
        """A clearer error than NumPy's, where there is one."""
        for value in values:
            if type(value) is Var:
                return value.escaped()
        if self.spec is not None and isinstance(error, ValueError):
            try:
                self.spec(*values, **params)
            except ShapeError as clearer:
                return clearer
        return error


def _running_module() -> str:
    """The name of the innermost module whose top level is being run."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return "" if frame is None else str(frame.f_globals.get("__name__"))


def _after_reading_from_outside(x: Tensor, scope: Scope | None) -> Scope | None:
    """The scope for a result, one of whose operands was made in another scope."""
    if mode.scope is not None:
        mode.scope.used_outside_tensor = True  # so the transform returns tensors
    elif x._scope is FROM_PARAMETERS:
        return FROM_PARAMETERS
    return scope


def _like_a_number(number: LiveFloat, operands: Sequence[Any]) -> Tensor:
    """The number in the dtype that a Python number would take beside these operands."""
    dtypes = [x.dtype for x in operands if hasattr(x, "dtype")]
    dtype = promote(*dtypes, number.__class__())
    if dtype.kind in "iu" and dtype != np.int64:  # NumPy would refuse it if it did not fit
        return as_tensor(number.fixed(), dtype)
    return wrap(value_of(as_tensor(number))).astype(dtype)
