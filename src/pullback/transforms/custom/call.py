"""The primitive that runs one graph for its value, and asks a rule for its derivative."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.ir import Graph
from pullback.core.tensor import Tensor, wrap
from pullback.transforms.batching import batch_size, batched_graph, widened
from pullback.transforms.subgraphs import Flags, GraphPrimitive, specs_of
from pullback.transforms.tracing import interpreter, replay

Tensors = Sequence[Tensor]
Seeds = Sequence[Tensor | None]  # None stands for zeros


class Rule:
    """The derivative of a call. It reads nothing but the call's operands and results."""

    name: str
    guesses = 0  # how many of the last operands the results only start from
    is_implicit = True  # an equation defines the results, and the body only finds them
    is_only_for_derivatives = True  # compiled code is the same whatever it holds

    def __repr__(self) -> str:
        return self.name

    @property
    def identity(self) -> Hashable:
        """Calls that have this in common, and their operands, are one function."""
        return self

    def flow(self, seeded: Flags, count: int) -> list[bool]:
        """Which of the `count` results have a tangent if the flagged operands do."""
        return [any(seeded)] * count

    def push(self, args: Tensors, out: Tensors, tangents: Seeds) -> Seeds:
        """A tangent for each result."""
        raise NotImplementedError

    def pull(self, args: Tensors, out: Tensors, cotangents: Seeds, needs: Flags) -> Seeds:
        """A cotangent for each operand."""
        raise NotImplementedError

    def together(self, flags: Flags) -> list[bool]:
        """The operands that need a batch axis if the flagged ones have it."""
        return list(flags)

    def batched(self, flags: Flags, size: int) -> "Rule":
        """The rule for a batch axis on the flagged operands and on every result."""
        raise NotImplementedError


def is_inexact(x: Any) -> bool:
    return kind_of(x.dtype) in "fc"


def for_batch(graph: Graph, flags: Flags, size: int) -> Graph:
    """The graph with a batch axis on the flagged inputs, any further ones, and all outputs."""
    flags = [*flags, *[True] * (len(graph.inputs) - len(flags))]
    return batched_graph(graph, flags, size, [True] * len(graph.outputs))[0]


def _tensors(values: Sequence[Any]) -> list[Any]:
    return [x if x is None or isinstance(x, Tensor) else wrap(np.asarray(x)) for x in values]


def _vjp(g: Any, out: Any, args: Any, needs: Any, body: Graph, rule: Rule) -> Seeds:
    return rule.pull(_tensors(args), _tensors(out), _tensors(g), needs)


def _jvp(tangents: Any, out: Any, args: Any, body: Graph, rule: Rule) -> Seeds:
    return rule.push(_tensors(args), _tensors(out), _tensors(tangents))


def _batch(args: Any, batched: Any, body: Graph, rule: Rule) -> list[Tensor]:
    size, flags = batch_size(args, batched), rule.together(batched)
    args = widened(args, batched, flags, size)
    return custom_p(*args, body=for_batch(body, flags, size), rule=rule.batched(flags, size))


custom_p: GraphPrimitive = GraphPrimitive(
    "custom",
    lambda *arrays, body, rule: interpreter(body)(*arrays),
    spec=lambda *_, body, rule: specs_of(body.outputs),
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    decompose=lambda *args, body, rule: replay(body, args),
    flow=lambda flags, body, rule: rule.flow(flags, len(body.outputs)),
)
