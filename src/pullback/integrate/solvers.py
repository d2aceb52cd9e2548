"""From an adaptive loop to a primitive: how it compiles, runs eagerly and batches.

The loop's first operand is the most turns that it may take, and its last result the turns taken.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.ir import Equation, Graph, Spec, Var
from pullback.core.mode import suspended
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.transforms.batching import batch_size
from pullback.transforms.control.scan_rules import scan_p
from pullback.transforms.subgraphs import Flags, GraphPrimitive, select
from pullback.transforms.tracing import build, decomposed, interpreter

UNLIMITED = 2**62  # turns

_INTERPRETED = 100_000  # equations, which take NumPy about as long as compiling would


def solver(name: str, loop: Callable[..., list[Tensor]], **rules: Any) -> GraphPrimitive:
    """The primitive for `loop(*operands, **params)`, with the other rules of a `GraphPrimitive`."""

    def evaluate(*arrays: np.ndarray, **params: Any) -> list[np.ndarray]:
        specs = tuple(Spec(x.shape, x.dtype) for x in arrays)
        with suspended():
            return _runner(_problem(primitive, specs, tuple(params.items())))(*arrays)

    def batch(args: Any, batched: Flags, **params: Any) -> list[Tensor]:
        """One example after another: each takes its own steps, and none waits for the slowest."""
        specs = [Spec(x.shape[flag:], x.dtype) for x, flag in zip(args, batched)]
        body, shared = (
            build(functools.partial(primitive, **params), specs),
            [not x for x in batched],
        )
        body.inputs = select(body.inputs, shared) + select(body.inputs, batched)
        return scan_p(
            *select(args, shared),
            *select(args, batched),
            body=body,
            n_consts=sum(shared),
            n_carry=0,
            length=batch_size(args, batched),
            reverse=False,
        )

    primitive = GraphPrimitive(name, evaluate, decompose=loop, batch=batch, **rules)
    return primitive


class _Problem:
    """One application of a solver, equal to any other that computes the same function."""

    def __init__(self, equation: Equation) -> None:
        from pullback.compiler.program import graph_key  # LLVM loads on first use

        self.equation = equation
        self._key = graph_key(Graph(equation.inputs, {}, [equation], equation.outputs), {})

    def __hash__(self) -> int:
        return hash(self._key or id(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Problem) and self._key is not None and self._key == other._key


@functools.lru_cache(maxsize=16)
def _problem(
    primitive: Primitive, specs: Sequence[Spec], params: Sequence[tuple[str, Any]]
) -> _Problem:
    inputs = [Var(*spec) for spec in specs]
    outputs = [Var(*spec) for spec in primitive.output_specs(inputs, dict(params))]
    return _Problem(Equation(primitive, inputs, dict(params), outputs))


class _Runner:
    """Interprets a loop until that has cost as much as compiling it would, and then compiles it.

    It counts turns and not seconds, so that a program gives the same bits each time it is run.
    """

    def __init__(self, problem: _Problem) -> None:
        self._graph = decomposed(problem.equation).pruned()
        self._turns_left = _INTERPRETED // _size(self._graph)
        self._native: Callable[..., list[np.ndarray]] | None = None

    def __call__(self, most: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        if (left := self._turns_left) > 0:
            results = interpreter(self._graph)(np.asarray(min(most, left)), *arrays)
            self._turns_left = left - max(int(results[-1]), 1)
            if results[-1] < left:
                return results
        if self._native is None:
            from pullback.compiler.program import Program

            self._native = Program(self._graph)
        return self._native(most, *arrays)


_runner = functools.lru_cache(maxsize=64)(_Runner)


def _size(graph: Graph) -> int:
    return sum(1 + sum(map(_size, equation.subgraphs)) for equation in graph.equations)
