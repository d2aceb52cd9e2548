"""Finding where functions of the solution cross zero."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pullback import ops
from pullback.core.ir import Graph
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.stepping import Piece, Walk
from pullback.ops.index.gathers import scatter_p
from pullback.transforms.control.cond import cond
from pullback.transforms.control.scan import scan
from pullback.transforms.tracing import replay

_HALVINGS = 60  # of a step, which leave less than a rounding error


class EventRule(NamedTuple):
    """What to do about one function's zeros.

    Attributes:
        direction: 1 or -1 for only those where it rises or falls, and 0 for all.
        terminal: The solve ends at this many, unless that is 0.
        room: How many can be kept.
    """

    direction: int
    terminal: int
    room: int


class Found(NamedTuple):
    """The events so far.

    Attributes:
        values: Those of the functions, at the end of the last step.
        times: Each function's `room` in turn, and last a place for what is not kept.
        cause: The number of the function that has ended the solve, from 1, or else 0.
    """

    values: Tensor
    counts: Tensor
    times: Tensor
    states: Tensor
    cause: Tensor


class Watcher:
    """Looks for a change of sign over each step, in graphs of `(t, y, *consts)`."""

    def __init__(
        self, graphs: Sequence[Graph], rules: Sequence[EventRule], consts: Sequence[Tensor]
    ) -> None:
        self._graphs, self._consts = graphs, consts
        self._directions, self._terminals, self._rooms = map(np.array, zip(*rules))
        self._total = int(self._rooms.sum())

    def start(self, t: Tensor, y: Tensor) -> Found:
        count, places = len(self._graphs), self._total + 1
        times, states = ops.full((places,), np.nan), ops.full((places, len(y)), np.nan)
        return Found(self._values(t, y), ops.zeros(count, np.int64), times, states, as_tensor(0))

    def overflows(self, found: Found) -> Tensor:
        return ops.any(found.counts > self._rooms)

    def kinds(self, found: Found) -> Tensor:
        """For each place, the number of its function, or -1 if it is empty."""
        owners = np.repeat(np.arange(len(self._rooms)), self._rooms)
        return ops.where(ops.isnan(found.times[:-1]), -1, owners + 1)

    def after(self, walk: Walk, piece: Piece, found: Found) -> tuple[Walk, Found]:
        """Notes the events in a step, and takes the walk back to a terminal one."""
        old, new = found.values, self._values(walk.t, walk.y)
        rises = (old <= 0) & (new >= 0) & (self._directions >= 0)
        falls = (old >= 0) & (new <= 0) & (self._directions <= 0)
        crossed = (rises | falls) & walk.held
        t, y, found = cond(
            ops.any(crossed),
            lambda: self._noted(walk, piece, found, crossed),
            lambda: (walk.t, walk.y, found),
        )
        return walk._replace(t=t, y=y), found._replace(values=new)

    def _values(self, t: Tensor, y: Tensor) -> Tensor:
        return ops.stack([replay(graph, [t, y, *self._consts])[0] for graph in self._graphs])

    def _noted(
        self, walk: Walk, piece: Piece, found: Found, crossed: Tensor
    ) -> tuple[Tensor, Tensor, Found]:
        fractions = self._roots(piece, found.values)
        times = ops.where(fractions == 1, walk.t, piece.t + fractions * piece.h)
        states = piece.at(fractions[:, None])
        stops = ops.where(crossed & (found.counts + 1 == self._terminals), fractions, np.inf)
        first = ops.argmin(stops)
        happened, ends = crossed & (fractions <= stops[first]), stops[first] < np.inf
        places = np.cumsum(self._rooms) - self._rooms + found.counts
        places = ops.where(happened & (found.counts < self._rooms), places, self._total)
        found = found._replace(
            counts=found.counts + happened,
            times=scatter_p(found.times, times, places),
            states=scatter_p(found.states, states, places),
            cause=ops.where(ends, first + 1, 0),
        )
        return ops.where(ends, times[first], walk.t), ops.where(ends, states[first], walk.y), found

    def _roots(self, piece: Piece, before: Tensor) -> Tensor:
        """For each function, the fraction of the step at which it has just lost its sign."""

        def halve(late: Tensor, width: Tensor) -> tuple[Tensor, None]:
            middle = late - width
            values = [
                replay(graph, [piece.t + x * piece.h, piece.at(x), *self._consts])[0]
                for graph, x in zip(self._graphs, middle)
            ]
            return ops.where(ops.sign(before) * ops.stack(values) > 0, late, middle), None

        late, _ = scan(halve, ops.ones(len(self._graphs)), 0.5 ** np.arange(1, _HALVINGS + 1))
        return ops.where(before == 0, 0.0, late)
