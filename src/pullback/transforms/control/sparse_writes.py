"""Graph to graph: let a write to a few elements cost those elements, and not the whole array.

The gradient of `x[i]` is zeros with one element set, which is then added to a total. That becomes
a write to the total. And each write waits as long as it can, so that what reads the old value has
done so, and the array can be changed where it lies. Nothing may differentiate the result.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import PRIMITIVES
from pullback.ops.axes import inverse_permutation
from pullback.ops.shape.slices import Index

WRITES = frozenset({"scatter", "scatter_add", "update_slice"})
REARRANGEMENTS = frozenset({"transpose", "reshape", "copy"})
LONG = 128  # elements; a shorter array is as quick to make anew
_MAX_STEPS = 64


def is_small_part(part: Any, whole: Any) -> bool:
    return whole.size >= LONG and 16 * part.size <= whole.size


def with_sparse_writes(graph: Graph) -> Graph:
    """An equivalent graph, with the same inputs. It leaves those inside its equations alone."""
    if not any(eq.primitive.name in (*WRITES, "embed") for eq in graph.equations):
        return graph
    return _with_late_writes(_Accumulator(graph).run())


class _Accumulator:
    """Rewrites the sums that have a sparse term: one that is zero but for a few elements."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.equations = graph, []
        self.makers: dict[Var, Equation] = {}  # of the sparse variables, as they were written
        self.steps: dict[Var, int] = {}  # how many equations make each from zeros

    def run(self) -> Graph:
        for equation in self.graph.equations:
            terms = summands(equation)
            term = min(
                (x for x in terms if self.steps.get(x)), key=self.steps.__getitem__, default=None
            )
            if term is None:
                self.equations.append(equation)
            else:
                self._added(terms[terms[0] is term], term)
                self.equations[-1].outputs = equation.outputs
            if (steps := self._steps(equation)) is not None and steps <= _MAX_STEPS:
                self.makers[equation.outputs[0]], self.steps[equation.outputs[0]] = equation, steps
        return replace(self.graph, equations=self.equations).pruned()

    def _steps(self, equation: Equation) -> int | None:
        """None if the result is not sparse."""
        name, inputs = equation.primitive.name, equation.inputs
        if name == "full":
            return 0 if equation.params["value"] == 0 else None
        if name == "embed" and is_small_part(inputs[0], equation.outputs[0]):
            return 1
        is_few = name == "scatter_add" and 4 * inputs[1].size <= inputs[0].size
        is_alike = is_few or name in (*REARRANGEMENTS, "embed") or _is_multiple(equation)
        parts = inputs[:1] if is_alike else summands(equation)
        if parts and all(x in self.steps for x in parts):
            return sum(self.steps[x] for x in parts) + any(self.steps[x] or is_few for x in parts)
        return None

    def _emit(self, like: Equation, name: str, *inputs: Any, **params: Any) -> Var:
        primitive = PRIMITIVES[name]
        out = Var(*primitive.output_specs(inputs, params)[0])
        changes = {"inputs": list(inputs), "params": params, "outputs": [out]}
        self.equations.append(replace(like, primitive=primitive, **changes))
        return out

    def _added(self, total: Var, term: Var, scales: Sequence[Equation] = ()) -> Var:
        """`total + term`. The `scales` multiply the term first, and so only its few elements."""
        if not self.steps[term]:
            return total
        maker = self.makers[term]
        name, params, (inner, *rest) = maker.primitive.name, maker.params, maker.inputs
        emit = functools.partial(self._emit, maker)
        if name == "add":
            return self._added(self._added(total, inner, scales), rest[0], scales)
        if _is_multiple(maker):
            return self._added(total, inner, (maker, *scales))
        if name == "scatter_add":
            rest[0] = self._scaled(rest[0], scales)
            return emit(name, self._added(total, inner, scales), *rest)
        if name == "embed":
            return self._added_at(total, self._scaled(inner, scales), maker)
        if name == "transpose":
            total = emit(name, total, axes=inverse_permutation(params["axes"]))
        elif name == "reshape":
            total = emit(name, total, shape=inner.shape)
        return emit(name, self._added(total, inner, scales), **params)

    def _scaled(self, x: Var, scales: Sequence[Equation]) -> Var:
        for scale in scales:
            x = self._emit(scale, scale.primitive.name, x, *scale.inputs[1:])
        return x

    def _added_at(self, total: Var, term: Var, embed: Equation) -> Var:
        """`total` with `term` added to the slice that `embed` fills."""
        index, emit = embed.params["index"], functools.partial(self._emit, embed)
        if self.steps.get(term) == 0:
            return total
        maker = self.makers.get(term, embed)
        inner, *rest = maker.inputs
        if maker.primitive.name == "add":
            return self._added_at(self._added_at(total, inner, embed), rest[0], embed)
        if maker.primitive.name == "scatter_add" and _only_shifts(index, total, len(rest) - 1):
            positions = []
            for x, part in zip(rest[1:], index):
                x = emit("check_index", x, size=len(part), wrap=True)
                positions.append(emit("add", emit("multiply", x, part.step), part.start))
            return emit("scatter_add", self._added_at(total, inner, embed), rest[0], *positions)
        part = emit("slice", total, index=index)
        part = self._added(part, term) if term in self.steps else emit("add", part, term)
        return emit("update_slice", total, part, index=index)


def _is_multiple(equation: Equation) -> bool:
    """Whether it multiplies its first operand by one number, in a way that keeps zeros."""
    name, inputs = equation.primitive.name, equation.inputs
    if name not in ("scale", "negative") or inputs[0].dtype != equation.outputs[0].dtype:
        return False
    return not any(x.shape for x in equation.operands[1:])


def _only_shifts(index: Index, whole: Var, count: int) -> bool:
    """Whether the index keeps every axis, and all of each but the first few."""
    is_whole = index[count:] == tuple(map(range, whole.shape[count:]))
    return is_whole and all(type(part) is range for part in index)


def summands(equation: Equation) -> list[Var]:
    """Those of a sum of two like arrays, and none of anything else."""
    if equation.primitive.name != "add" or kind_of(equation.outputs[0].dtype) not in "fc":
        return []
    (out,), terms = equation.outputs, equation.operands
    return terms if [(x.shape, x.dtype) for x in terms] == [(out.shape, out.dtype)] * 2 else []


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
