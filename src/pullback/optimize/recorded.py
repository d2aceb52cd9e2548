"""The user's function as a graph, and what the searches share."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pullback.core import tree
from pullback.core.mode import mode, no_grad
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.transforms.custom.capturing import (
    captured,
    closed_graph,
    outside_values,
    refuse_writes,
)
from pullback.transforms.subgraphs import descendants
from pullback.transforms.tracing import interpreter, replay

T = TypeVar("T")


class Recorded:
    """A function from an array like `x` to a list of arrays, captured once.

    Attributes:
        consts: All that it closes over, its `args` among them.
    """

    def __init__(self, solver: str, f: Callable[[Tensor], Sequence[Any]], x: Tensor) -> None:
        capture = captured(lambda x: [as_tensor(y) for y in f(x)], [x], [x])
        refuse_writes(f"The function given to {solver}", capture)
        outside = outside_values(capture)
        self.graph, self.dtype = closed_graph(capture, outside), x.dtype
        self.consts = [as_tensor(value) for value in outside]

    def at(self, consts: Sequence[Tensor], x: Tensor) -> Tensor:
        """The first result, with its history, for other consts. Any further ones are ignored."""
        inputs = [*consts[: len(self.consts)], x]
        return as_tensor(replay(self.graph, inputs)[0], self.dtype)

    def traced(self, x: Tensor) -> Tensor:
        return self.at(self.consts, x)

    def __call__(self, x: Any) -> list[Any]:
        """The results for a search, which works in float64 and keeps no history."""
        inputs = [*self.consts, as_tensor(x, self.dtype)]
        if mode.capture is None:
            results = map(wrap, self._run(*[value.numpy() for value in inputs]))
        else:
            results = replay(self.graph, inputs)
        return [as_tensor(y, np.float64) for y in results]

    @functools.cached_property
    def _run(self) -> Callable[..., list[np.ndarray]]:
        return interpreter(self.graph)

    @property
    def is_elementwise(self) -> bool:
        """Whether each element of the result depends on the same one of `x`, and on no other."""
        x = self.graph.inputs[-1]
        varied = descendants(self.graph, [x])
        steps = [eq for eq in self.graph.equations if not varied.isdisjoint(eq.outputs)]
        keeps_places = (eq.primitive.elementwise or eq.primitive.name == "reshape" for eq in steps)
        return all(keeps_places) and all(y.size == x.size for y in varied)


def recorded(solver: str, f: Callable[[Tensor], Any], x: Tensor) -> tuple[Recorded, Tensor]:
    """`f` from and to a vector, and the start as a vector in the dtype that `f` gives."""

    def flat(v: Tensor) -> list[Tensor]:
        y = f(v.reshape(x.shape))
        if y is None:
            raise TypeError(f"The function given to {solver} returns None.")
        if (y := as_tensor(y)).dtype.kind == "c":
            raise TypeError(f"{solver} needs a real function. Return the two parts side by side.")
        return [y.reshape(-1)]

    start = x.reshape(-1)
    function = Recorded(solver, flat, start)
    if start.dtype != np.float64 and function.graph.outputs[0].dtype == np.float64:
        start = as_tensor(start, np.float64)
        function = Recorded(solver, flat, start)
    return function, start


class Stopping(NamedTuple):
    """When a search ends. A tolerance of 0 is met only exactly.

    Attributes:
        eps: The rounding level of the function.
        limit: The most iterations.
        refines: The user has named no tolerance. So a search that meets the default has succeeded,
            but goes on for a while: what is computed from the solution is then accurate too.
    """

    eps: float
    limit: Any
    refines: bool
    gtol: Any = 0.0
    xtol: Any = 0.0
    ftol: Any = 0.0

    def last_turn(self, last: Any, turn: Any, is_met: Any) -> Any:
        """The iteration at which to stop, given whether the tolerance is met in this one."""
        return np.where(is_met, np.minimum(last, 2 * turn + 20 if self.refines else turn), last)


REFINEMENT = 1e-5  # how far past a default tolerance a search goes


def rounding(x: Tensor) -> float:
    return float(np.finfo(x.dtype).eps)


@contextlib.contextmanager
def searching() -> Iterator[None]:
    """A search has no derivative, and meets infinities on purpose."""
    with no_grad(), np.errstate(all="ignore"):
        yield


def wide(x: Any) -> Any:
    return as_tensor(x, np.float64)


def whole(n: Any) -> Any:
    return as_tensor(n, np.int64)


def choose(condition: Any, chosen: T, other: T) -> T:
    """`where`, over trees."""
    return tree.tree_map(lambda a, b: np.where(condition, a, b), chosen, other)


def length(x: Any) -> Any:
    """The Euclidean norm, scaled so that no square overflows."""
    size = largest(x)
    return size * np.sqrt(np.sum(np.square(x / np.where(size > 0, size, 1))))


def largest(x: Any) -> Any:
    return np.max(abs(x))


def all_finite(*arrays: Any) -> Any:
    return functools.reduce(np.logical_and, [np.all(np.isfinite(x)) for x in arrays])


def clipped(x: Any, bounds: Sequence[Any]) -> Any:
    return np.minimum(np.maximum(x, bounds[0]), bounds[1]) if bounds else x


def without_blocked(step: Any, x: Any, bounds: Sequence[Any]) -> Any:
    """The step, without the elements that lead out from a bound."""
    if not bounds:
        return step
    return np.where(((x <= bounds[0]) & (step < 0)) | ((x >= bounds[1]) & (step > 0)), 0, step)


def free_unknowns(gradient: Any, x: Any, bounds: Sequence[Any]) -> Any:
    """1 for each unknown that no bound holds back from going downhill, and 0 for the others."""
    return wide(without_blocked(-gradient, x, bounds) == -gradient)
