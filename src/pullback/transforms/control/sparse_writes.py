"""Graph to graph: let a write to a few elements cost those elements, and not the whole array.

The gradient of `x[i]` is zeros with one element set, which is then added to a total. That becomes
a write to the total. And each write waits as long as it can, so that what reads the old value has
done so, and the array can be changed where it lies. Nothing may differentiate the result.
"""

from dataclasses import replace
from typing import Any

from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import PRIMITIVES
from pullback.ops.axes import inverse_permutation

WRITES = frozenset({"scatter", "scatter_add", "update_slice"})
REARRANGEMENTS = frozenset({"transpose", "reshape", "copy"})
_LONG = 128  # elements; a shorter array is as quick to make anew
_MAX_NESTING = 16


def is_small_part(part: Any, whole: Any) -> bool:
    return whole.size >= _LONG and 16 * part.size <= whole.size


def with_sparse_writes(graph: Graph) -> Graph:
    """An equivalent graph, with the same inputs. It leaves those inside its equations alone."""
    if not any(eq.primitive.name in (*WRITES, "embed") for eq in graph.equations):
        return graph
    return _with_late_writes(_Accumulator(graph).run())


class _Accumulator:
    """Rewrites the sums that have a sparse term: one that is zero but for a few elements."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.equations = graph, []
        self.sparse: dict[Var, tuple[Equation, int]] = {}  # its maker, and how many lie behind it

    def run(self) -> Graph:
        for equation in self.graph.equations:
            if equation.primitive.name == "add" and self._rewrite_sum(equation):
                continue
            self.equations.append(equation)
            if (nesting := self._nesting(equation)) is not None and nesting < _MAX_NESTING:
                self.sparse[equation.outputs[0]] = equation, nesting
        return replace(self.graph, equations=self.equations).pruned()

    def _nesting(self, equation: Equation) -> int | None:
        """How many equations make the result from zeros; None if it is not sparse."""
        name, inputs = equation.primitive.name, equation.inputs
        if name == "full":
            return 0 if equation.params["value"] == 0 else None
        if name == "embed" and is_small_part(inputs[0], equation.outputs[0]):
            return 1
        is_few = name == "scatter_add" and 4 * inputs[1].size <= inputs[0].size
        if (is_few or name in (*REARRANGEMENTS, "embed")) and inputs[0] in self.sparse:
            return self.sparse[inputs[0]][1] + 1
        return None

    def _rewrite_sum(self, add: Equation) -> bool:
        (out,), terms = add.outputs, add.operands
        if [(x.shape, x.dtype) for x in terms] != [(out.shape, out.dtype)] * 2:
            return False
        for total, term in (terms, terms[::-1]):
            if term in self.sparse and self.sparse[term][1] and out.dtype.kind in "fc":
                self._added(total, term)
                self.equations[-1].outputs = [out]
                return True
        return False

    def _added(self, total: Var, term: Var) -> Var:
        maker = self.sparse[term][0]

        def emit(name: str, *inputs: Var, **params: Any) -> Var:
            primitive = PRIMITIVES[name]
            out = Var(*primitive.output_specs(inputs, params)[0])
            changes = {"inputs": list(inputs), "params": params, "outputs": [out]}
            self.equations.append(replace(maker, primitive=primitive, **changes))
            return out

        name, params = maker.primitive.name, maker.params
        if name == "full":
            return total
        inner, *rest = maker.inputs
        if name == "scatter_add":
            return emit(name, self._added(total, inner), *rest)
        if name == "embed":
            part = emit("slice", total, index=params["index"])
            part = self._added(part, inner) if inner in self.sparse else emit("add", part, inner)
            return emit("update_slice", total, part, index=params["index"])
        if name == "transpose":
            total = emit(name, total, axes=inverse_permutation(params["axes"]))
        elif name == "reshape":
            total = emit(name, total, shape=inner.shape)
        return emit(name, self._added(total, inner), **params)


def _with_late_writes(graph: Graph) -> Graph:
    equations: list[Equation] = []
    waiting: dict[Var, tuple[int, Equation]] = {}

    def release(variables: list[Var]) -> None:
        due = []
        while variables:
            if (entry := waiting.pop(variables.pop(), None)) is not None:
                due.append(entry)
                variables += entry[1].operands
        equations.extend(equation for _, equation in sorted(due))

    for position, equation in enumerate(graph.equations):
        name = equation.primitive.name
        is_write = name in WRITES and 4 * equation.inputs[1].size <= equation.inputs[0].size
        if is_write or (name in REARRANGEMENTS and equation.inputs[0] in waiting):
            # Only along one array: a value to write may be the last to read another's old value.
            release(equation.operands[1:])
            waiting[equation.outputs[0]] = position, equation
            continue
        release(list(waiting) if equation.has_effect else equation.operands)
        equations.append(equation)
    release(list(waiting))
    return replace(graph, equations=equations)
