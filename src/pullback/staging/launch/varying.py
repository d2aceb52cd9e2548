"""Shapes that vary: once a function has had a few, further ones share padded programs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from pullback.compiler.passes.pad import Guide
from pullback.compiler.passes.padding import Padding, outline, with_zeros
from pullback.compiler.program import Program, Shelf, graph_key
from pullback.core.ir import Graph, Shape, Var

_EXACT = 2  # shapes that get their own programs anyway, such as a batch and an epoch's last
_MAX_FAMILIES = 8
# In the units of `padding.work`. A compile counts several times over, since it also takes memory.
_PER_COPY, _PER_COPIED_ELEMENT = 20_000, 4
_PER_COMPILE, _PER_COMPILED_EQUATION = 5e8, 4e6


class PaddedRun:
    """Runs a padded program as `Program.run` would run the true graph.

    Attributes:
        repaid_after: The number of calls whose waste is worth a compile of the true graph.
    """

    def __init__(self, program: Program, padding: Padding, graph: Graph, in_place: Any) -> None:
        fresh = [i for i in range(len(graph.outputs)) if i not in in_place]
        self._run, self._extras, self._count = program.run, padding.extras, len(graph.inputs)
        self._inputs = _larger(graph.inputs, padding.graph.inputs)
        self._outputs = _larger(*([x.outputs[i] for i in fresh] for x in (graph, padding.graph)))
        copied = [np.prod(shape) for _, shape in self._inputs + self._outputs]
        waste = padding.waste + sum(_PER_COPY + _PER_COPIED_ELEMENT * size for size in copied)
        price = _PER_COMPILE + _PER_COMPILED_EQUATION * len(graph.equations)
        self.repaid_after = price / max(waste, _PER_COPY)

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        inputs, results = list(arrays[: self._count]), arrays[self._count :]
        outputs = list(results)
        for i, shape in self._inputs:
            inputs[i] = with_zeros(inputs[i], shape)
        for i, shape in self._outputs:
            outputs[i] = np.empty(shape, results[i].dtype)
        try:
            self._run((*inputs, *self._extras, *outputs))
            self._cut(outputs, results)
        except BaseException:  # Ctrl-C may strike after the native code: the call is then committed
            self._cut(outputs, results)
            raise

    def _cut(self, outputs: list[np.ndarray], results: tuple[np.ndarray, ...]) -> None:
        for i, _ in self._outputs:
            results[i][...] = outputs[i][tuple(map(slice, results[i].shape))]


def _larger(true: list[Var], padded: list[Var]) -> list[tuple[int, Shape]]:
    return [(i, y.shape) for i, (x, y) in enumerate(zip(true, padded)) if x.shape != y.shape]


@dataclass
class _Family:
    """The graphs with one outline: the first of them, and the inputs' shapes in each."""

    first: Guide
    shapes: set[tuple[Shape, ...]] = field(default_factory=set)

    def is_crowded_at(self, shapes: tuple[Shape, ...]) -> bool:
        """Whether these are one of many nearby sizes, and not a step of a sweep."""
        sizes, others = sum(shapes, ()), [sum(x, ()) for x in self.shapes - {shapes}]
        near = (all(max(p) < 2 * min(p) or p[0] == p[1] for p in zip(sizes, x)) for x in others)
        return len(others) >= _EXACT and any(near)


@dataclass
class Compilation:
    """What a variant runs.

    Attributes:
        graph: That of the program, whose sizes may be padded.
        uses: How many variants have been given this program.
    """

    program: Program
    graph: Graph
    uses: int = 1


class Programs:
    """The programs of one compiled function."""

    def __init__(self) -> None:
        self._families: dict[Any, _Family] = {}
        self._shelf = Shelf()
        self._padded: WeakValueDictionary[str, Compilation] = WeakValueDictionary()

    def get(
        self, graph: Graph, in_place: Mapping[int, int], steady: list[int], exact: bool = False
    ) -> tuple[Compilation, Callable[..., None]]:
        """A compilation that serves the graph, and the function that runs it."""
        shapes = tuple(x.shape for x in graph.inputs)
        family = self._families.setdefault(outline(graph), _Family(Guide(graph)))
        for oldest in list(self._families)[:-_MAX_FAMILIES]:
            del self._families[oldest]
        found = None if exact else self._shared(graph, in_place, steady, family, shapes)
        family.shapes.add(shapes)
        if found is None:
            program = Program(graph, in_place, steady, self._shelf)
            return Compilation(program, graph), program.run
        return found

    def _shared(
        self, graph: Graph, in_place: Any, steady: list[int], family: _Family, shapes: Any
    ) -> tuple[Compilation, PaddedRun] | None:
        is_first = shapes == tuple(x.shape for x in family.first.graph.inputs)
        if is_first or not (self._padded or family.is_crowded_at(shapes)):
            return None
        if (padding := family.first.pad(graph)) is None:
            return None
        if any(padding.graph.inputs[i].shape != shapes[i] for i in in_place.values()):
            return None  # state is written where it lies
        steady = [i for i in steady if padding.graph.inputs[i].shape == shapes[i]]
        if (key := graph_key(padding.graph, in_place, steady)) is None:
            return None
        if (found := self._padded.get(key)) is not None:
            found.uses += 1
        else:
            program = Program(padding.graph, in_place, steady, self._shelf)
            program.forget_stages()
            found = self._padded[key] = Compilation(program, padding.graph)
        return found, PaddedRun(found.program, padding, graph, in_place)
