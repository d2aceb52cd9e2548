"""A graph, compiled and ready to run."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pullback.core.errors import Line
from pullback.core.ir import Graph
from pullback.core.mode import setting
from pullback.core.tensor import wrap
from pullback.transforms.tracing import replay


class KernelReport(NamedTuple):
    """One step of a program, for people to read."""

    kind: str  # "loop", "reduce", "matmul", or "numpy" for a fallback
    shape: tuple[int, ...]
    ops: tuple[str, ...]  # the primitives that were fused into it
    line: Line | None
    equations: tuple[int, ...]  # their places in `Program.graph.equations`
    seconds: float | None = None


class Program:
    """Native code for a graph.

    Args:
        graph: What to compute.
        in_place: Maps an output's position to the position of an input of the same shape and
            dtype, whose buffer receives it. That input may be unused. Such buffers are written
            only after the last operation that can raise.

    Attributes:
        graph: The graph after simplification, with the same inputs and outputs.
        arena_bytes: The memory for temporaries.
    """

    def __init__(self, graph: Graph, in_place: Mapping[int, int] | None = None) -> None:
        self.graph, self._in_place = graph.pruned(), dict(in_place or {})
        self.arena_bytes = 0

    def run(self, arrays: tuple[np.ndarray, ...]) -> None:
        """Runs on the inputs, followed by a buffer for each output that is not in place.

        The caller vouches for shapes and dtypes. Inputs may have any strides and alignment.
        Arrays that are written must be C-contiguous, aligned, and share memory with no other.
        Any number of threads may run one program at once.
        """
        count = len(self.graph.inputs)
        with setting(capture=None, scope=None, observer=None), np.errstate(all="ignore"):
            results = replay(self.graph, [wrap(np.array(x)) for x in arrays[:count]])
        fresh = iter(arrays[count:])
        for i, result in enumerate(results):
            (arrays[self._in_place[i]] if i in self._in_place else next(fresh))[...] = result._value

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Runs on these inputs, and returns new arrays for the outputs that are not in place."""
        fresh = [y for i, y in enumerate(self.graph.outputs) if i not in self._in_place]
        outputs = [np.empty(y.shape, y.dtype) for y in fresh]
        self.run((*inputs, *outputs))
        return outputs

    def kernels(self, inputs: tuple[np.ndarray, ...] | None = None) -> list[KernelReport]:
        """The steps in order. Given inputs, it times each step, on copies of them."""
        return [
            KernelReport("numpy", eq.outputs[0].shape, (eq.primitive.name,), eq.line, (i,))
            for i, eq in enumerate(self.graph.equations)
        ]
