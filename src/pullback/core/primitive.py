"""Primitives: the operations that everything else is composed of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.capture import Capture
from pullback.core.dispatch import find_symbol
from pullback.core.errors import ShapeError, user_line
from pullback.core.ir import Equation, Spec, Var
from pullback.core.live import LiveFloat
from pullback.core.mode import FROM_PARAMETERS, mode
from pullback.core.tape import MultiNode, Node, next_order
from pullback.core.tensor import Tensor, as_tensor, value_of, wrap

PYTHON_SCALARS = frozenset({bool, int, float, complex})

PRIMITIVES: dict[str, Primitive] = {}

Rule = Callable[..., Any]

_new = object.__new__


class Primitive:
    """An operation with its NumPy evaluation and its rules.

    Operands are positional, and parameters are hashable keywords that every rule receives too.
    Rules get ndarrays when nothing will differentiate or capture them and tensors otherwise, so
    they are written with operators, NumPy's functions, `pb` functions and `primitive.on`.

    Args:
        name: Unique among primitives. The compiler finds its lowering by this name.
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
    """

    takes_scalars = False  # whether Python scalars reach `evaluate` as they are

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
    ) -> None:
        if PRIMITIVES.setdefault(name, self) is not self:
            raise ValueError(f"There is already a primitive named {name!r}.")
        self.name = self.__name__ = name
        self.evaluate, self.spec = evaluate, spec
        self.vjp, self.jvp, self.batch, self.decompose = vjp, jvp, batch, decompose
        self.multiple, self.linear, self.has_effect = multiple, linear, has_effect

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *args: Any, **params: Any) -> Any:
        """Applies the primitive, and returns a tensor or a list of them."""
        return self.apply(args, params)

    def apply(self, args: Sequence[Any], params: dict[str, Any]) -> Any:
        """The same as a call. Every eager op passes through here, so it counts its steps."""
        state = mode.__dict__
        capture, scope = state["capture"], state["scope"]
        values, parents, tracked = [], [], False
        for x in args:
            if not isinstance(x, Tensor):
                if type(x) in PYTHON_SCALARS and self.takes_scalars:
                    values.append(x)
                    parents.append(None)
                    continue
                if (symbol := find_symbol(args)) is not None:
                    return symbol.record_call(self, tuple(args), params)
                weak = type(x) is LiveFloat and self.takes_scalars
                x = _like_a_float(x, args) if weak else as_tensor(x)
            values.append(x._value if capture is None else capture.read(x))
            parent = x._node
            parents.append(parent)
            if parent is not None:
                tracked = True
            if x._scope is not scope:
                if state["scope"] is not None:
                    state["scope"].used_outside_tensor = True
                elif x._scope is FROM_PARAMETERS:
                    scope = FROM_PARAMETERS

        if capture is not None:
            out = self._record(capture, values, params)
        else:
            try:
                out = self.evaluate(*values, **params) if params else self.evaluate(*values)
            except Exception as error:
                raise self._explain(error, values, params) from None
            if self.multiple:
                out = [np.asarray(part) for part in out]
            elif type(out) is not np.ndarray:
                out = np.asarray(out)

        node = None
        records = tracked and state["grad"] and self.vjp is not None
        if self.multiple:
            node = MultiNode(self, params, values, out, parents) if records else None
            result = [wrap(part, node and node.pick(i)) for i, part in enumerate(out)]
        else:
            if records and out.dtype.kind in "fc":  # pyright: ignore[reportAttributeAccessIssue]
                node = _new(Node)  # `Node(...)` and `wrap(...)`, without the cost of two calls
                node.primitive, node.params, node.args = self, params, values
                node.out, node.parents, node.order = out, parents, next_order()
                node.owner, node.derivative = None, state["differentiating"]
            elif tracked and scope is None:
                scope = FROM_PARAMETERS
            result = _new(Tensor)
            result._value, result._node = out, node
            result._grad, result._scope = None, scope
        if state["observer"] is not None and capture is None:
            state["observer"].forward(self, values, out, node)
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


def _like_a_float(number: LiveFloat, operands: Sequence[Any]) -> Tensor:
    """The number in the dtype that a Python float would take beside these operands."""
    dtypes = [x.dtype for x in operands if hasattr(x, "dtype")]
    dtype = np.result_type(*dtypes, 0.0)
    return wrap(value_of(as_tensor(number))).astype(dtype)
