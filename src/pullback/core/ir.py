"""The graph that a capture records: a list of equations over variables."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from pullback.core.errors import CaptureError, Line, user_line

if TYPE_CHECKING:
    from pullback.core.primitive import Primitive

Shape = tuple[int, ...]


class Spec(NamedTuple):
    """A shape and a dtype."""

    shape: Shape
    dtype: np.dtype


class Var:
    """An array that will exist when its graph runs."""

    __slots__ = ("dtype", "graph", "line", "shape")

    def __init__(
        self, shape: Shape, dtype: np.dtype, graph: Graph | None = None, line: Line | None = None
    ) -> None:
        self.shape, self.dtype, self.graph, self.line = shape, dtype, graph, line

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise self.escaped()

    def escaped(self) -> CaptureError:
        """The error for using this variable after its capture has ended."""
        made = f" made at {self.line}" if self.line else ""
        return CaptureError(
            f"A captured value{made} is used after its call, at {user_line()}. It holds no "
            "numbers. Return it from the function instead of storing it in a list or an object."
        )


@dataclass(slots=True, eq=False)
class Equation:
    """`outputs = primitive(*inputs, **params)`. An elementwise input may be a Python scalar."""

    primitive: Primitive
    inputs: list[Any]
    params: dict[str, Any]
    outputs: list[Var]
    line: Line | None = None
    detached: bool = False  # recorded under `no_grad`, so no gradient passes through it
    derivative: bool = False  # recorded by a derivative rule

    @property
    def operands(self) -> list[Var]:
        """The inputs that are variables."""
        return [x for x in self.inputs if type(x) is Var]

    @property
    def subgraphs(self) -> list[Graph]:
        """The graphs among the parameters: a loop's body, or the branches of a `cond`."""
        groups = (x if type(x) is tuple else (x,) for x in self.params.values())
        return [x for group in groups for x in group if type(x) is Graph]

    @property
    def is_control(self) -> bool:
        """Whether it is a loop or a branch that compiles as such."""
        return (
            self.primitive.lowering is not None and self.primitive.multiple and bool(self.subgraphs)
        )

    @property
    def has_effect(self) -> bool:
        """Whether it must run even if its result is unused, for itself or for a subgraph."""
        if self.primitive.has_effect or not self.params:
            return self.primitive.has_effect
        return any(x.has_effect for graph in self.subgraphs for x in graph.equations)


@dataclass(eq=False, repr=False)
class Graph:
    """A pure function, as equations in an order that can run."""

    inputs: list[Var] = field(default_factory=list)
    constants: dict[Var, np.ndarray] = field(default_factory=dict)
    equations: list[Equation] = field(default_factory=list)
    outputs: list[Var] = field(default_factory=list)

    def pruned(self, outputs: Iterable[Var] | None = None, *, effects: bool = True) -> Graph:
        """This graph with only what `outputs` and the effects need. It keeps all its inputs."""
        outputs = list(self.outputs if outputs is None else outputs)
        needed, kept = set(outputs), []
        for equation in reversed(self.equations):
            if not needed.isdisjoint(equation.outputs) or (effects and equation.has_effect):
                kept.append(equation)
                needed.update(equation.operands)
        constants = {var: value for var, value in self.constants.items() if var in needed}
        return Graph(list(self.inputs), constants, kept[::-1], outputs)
