"""What is known of arrays, and of a call's result, before any data exists."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tree

PartialShape = tuple[int | None, ...] | None


class Known(NamedTuple):
    """What is known of an array. None stands for an unknown size, rank or dtype."""

    shape: PartialShape = None
    dtype: np.dtype | None = None


class Outcome(NamedTuple):
    """A call's result: a `Known` for each array, and any other leaf as it is.

    One that `is_presumed` was seen for only some feeds. It has no sizes, and each run checks its
    structure and its ranks.
    """

    structure: tree.Structure
    leaves: list[Any]
    is_presumed: bool = False

    def arrays(self) -> list[Known]:
        """Its leaves, of which the others count as arrays that nothing is known of."""
        return [x if type(x) is Known else Known() for x in self.leaves]

    def without_sizes(self) -> "Outcome":
        leaves = [Known(x.shape and (None,) * len(x.shape), x.dtype) for x in self.arrays()]
        return Outcome(self.structure, leaves, True)

    def without_shapes(self) -> "Outcome":
        return self._replace(leaves=[Known(None, x.dtype) for x in self.arrays()])

    def without_dtypes(self) -> "Outcome":
        return self._replace(leaves=[Known(x.shape) for x in self.arrays()])


UNKNOWN = Outcome(None, [Known()])


def fits(shape: PartialShape, other: PartialShape) -> bool:
    """Whether one array could have both shapes."""
    if shape is None or other is None:
        return True
    sizes = zip(shape, other)
    return len(shape) == len(other) and all(a == b or None in (a, b) for a, b in sizes)


def agreed(outcomes: Sequence[Outcome]) -> Outcome:
    """What is true of each of these."""
    structure = outcomes[0].structure
    if any(outcome.structure != structure for outcome in outcomes):
        return UNKNOWN
    leaves: list[Any] = [
        Known(_agreed_shape([x.shape for x in row]), _if_equal([x.dtype for x in row]))
        for row in zip(*(outcome.arrays() for outcome in outcomes))
    ]
    return Outcome(structure, leaves, any(outcome.is_presumed for outcome in outcomes))


def _agreed_shape(shapes: Sequence[Any]) -> PartialShape:
    if None in shapes or len(set(map(len, shapes))) > 1:
        return None
    return tuple(map(_if_equal, zip(*shapes)))


def _if_equal(values: Sequence[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None
