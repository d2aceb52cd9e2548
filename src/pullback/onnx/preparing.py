"""From a captured graph to one whose every op has a rule."""

from dataclasses import replace
from typing import Any

import numpy as np

from pullback.compiler.passes.builder import GraphBuilder
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import suspended
from pullback.core.tensor import Tensor
from pullback.core.unknown import Undecided
from pullback.nn.functional.attention_rules import _plain_backward, _plain_forward
from pullback.onnx.errors import ExportError
from pullback.onnx.expressions import is_fixed
from pullback.onnx.matrices import FORMULAS
from pullback.onnx.rules import can_write, is_real
from pullback.ops.creation.filled import zeros
from pullback.transforms.tracing import build, decomposed, interpreter

_MAX_FOLDED = 4096  # elements; a larger array is left for the runtime to work out once


def inlined(graph: Graph) -> Graph:
    """The graph with simpler ops in place of each composite one that has no rule."""
    inliner = _Inliner()
    outputs = inliner.splice(graph.pruned(), graph.inputs)
    return inliner.graph(graph.inputs, outputs).pruned()


class _Inliner(GraphBuilder):
    def add(self, equation: Equation) -> list[Var]:
        try:
            simpler = None if can_write(equation) else _simpler(equation)
        except Undecided as undecided:
            undecided.args = (equation.line,)
            raise
        if simpler is None:
            return super().add(_inside(equation, inlined))
        caller = None if equation.subgraphs else equation
        return self.splice(simpler.pruned(), equation.operands, caller)


def _simpler(equation: Equation) -> Graph | None:
    name, params = equation.primitive.name, equation.params
    if name == "checkpoint":
        return params["body"]
    # Attention's loops over blocks suit our compiler. Other runtimes want the whole products.
    if name == "nn.attention":

        def attention(*args: Tensor) -> list[Tensor]:
            unused = [zeros(y.shape, y.dtype) for y in equation.outputs[1:]]
            return [*_plain_forward(*args, **params), *unused]

        return build(attention, equation.operands)
    if name == "nn.attention_gradient":
        return build(lambda *args: _plain_backward(*args, **params), equation.operands)
    if name in FORMULAS and all(is_real(x.dtype) and x.shape[-2] for x in equation.operands):
        return build(lambda *args: FORMULAS[name](*args, **params), equation.operands)
    has_parts = equation.primitive.decompose is not None and name != "random_bits"
    return decomposed(equation) if has_parts else None


def _inside(equation: Equation, change: Any) -> Equation:
    """The equation with a change made to each graph that it holds."""

    def changed(x: Any) -> Any:
        return tuple(map(changed, x)) if type(x) is tuple else change(x) if type(x) is Graph else x

    if not equation.subgraphs:
        return equation
    return replace(equation, params={name: changed(x) for name, x in equation.params.items()})


def folded(graph: Graph) -> Graph:
    """The graph with the small arrays that depend on no input worked out.

    So are the results of an op without a rule, of any size, if they depend on none.
    """
    constants, fixed, kept = dict(graph.constants), set(graph.constants), []
    for equation in graph.equations:
        operands, outputs = equation.operands, equation.outputs
        described = (*equation.params.values(), *(y.shape for y in outputs))
        if not equation.has_effect and fixed.issuperset(operands) and is_fixed(described):
            fixed.update(outputs)
            is_small = not equation.subgraphs and all(y.size <= _MAX_FOLDED for y in outputs)
            is_ready = all(x in constants for x in operands)
            if (is_small and is_ready) or not can_write(equation):
                earlier = [] if is_ready else kept
                known = {x: constants[x] for x in operands} if is_ready else constants
                part = Graph([], known, [*earlier, equation], outputs).pruned(effects=False)
                if (arrays := _worked_out(part)) is not None:
                    constants.update(zip(outputs, arrays))
                    continue
                fixed.difference_update(outputs)
        kept.append(_inside(equation, folded))
    return Graph(graph.inputs, constants, kept, graph.outputs).pruned()


def _worked_out(graph: Graph) -> list[np.ndarray] | None:
    try:
        with suspended():
            return interpreter(graph)()
    except IndexError:
        return None  # it will raise when, and if, it runs


def check_writable(graph: Graph) -> None:
    """Raises for the first op that has no rule."""
    for equation in graph.equations:
        if not can_write(equation):
            raise _refusal(equation)
        for inner in equation.subgraphs:
            check_writable(inner)


def _refusal(equation: Equation) -> ExportError:
    name = equation.primitive.name
    dtypes = dict.fromkeys(str(x.dtype) for x in (*equation.operands, *equation.outputs))
    if any(dtype.startswith("complex") for dtype in dtypes):
        reason = "ONNX has no arithmetic on complex numbers."
    elif name.startswith("function"):
        reason = "A Function's forward is Python code, and a model can hold none."
    else:
        reason = f"ONNX has nothing that computes it on {' and '.join(dtypes)}."
    return ExportError(
        f"The op {name} at {equation.line} cannot be exported. {reason} Write it with other ops, "
        "or compute it outside and pass the result in."
    )
