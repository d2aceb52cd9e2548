"""What a call will return, before any data exists.

No op has a rule for unknown sizes. Instead the call is captured with stand-ins for whatever is
unknown, several times, and what all the results agree on is known. A run depends on none of
this: it captures the calls again with the shapes that were fed.
"""

import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import Symbol
from pullback.core.errors import CaptureError
from pullback.core.mode import setting
from pullback.core.tensor import Tensor, wrap
from pullback.staging.rehearsal import rehearsal

PartialShape = tuple[int | None, ...] | None

_STAND_INS = (53, 59, 61, 67, 71)  # rare as real sizes, and roomy enough for most windows
_DTYPES = tuple(map(np.dtype, (np.float64, np.int64, np.bool_)))
_OTHER_DTYPES = tuple(map(np.dtype, (np.float32, np.int64, np.complex64)))
_RANKS = (2, 1, 3, 4, 0)
_SMALL_STAND_INS = (7,)  # for trying ranks, where no size is learnt anyway
_MAX_TRIALS = 1024


class Known(NamedTuple):
    """What is known of an array. None stands for an unknown size, rank or dtype."""

    shape: PartialShape = None
    dtype: np.dtype | None = None


class Outcome(NamedTuple):
    """A call's result: a `Known` for each array, and any other leaf as it is."""

    structure: tree.Structure
    leaves: list[Any]


UNKNOWN = Outcome(None, [Known()])


def fits(shape: PartialShape, other: PartialShape) -> bool:
    """Whether one array could have both shapes."""
    if shape is None or other is None:
        return True
    sizes = zip(shape, other)
    return len(shape) == len(other) and all(a == b or None in (a, b) for a, b in sizes)


def infer(function: Callable[[list[Tensor]], Any], operands: Sequence[Known]) -> Outcome:
    """What `function` returns for such operands. It raises if no operands could satisfy it."""
    with warnings.catch_warnings(action="ignore"):
        if all(x.shape is not None for x in operands):
            return _Trials(function, operands, _STAND_INS, _MAX_TRIALS).outcome()
        return _for_any_rank(function, operands)


def _for_any_rank(function: Callable[[list[Tensor]], Any], operands: Sequence[Known]) -> Outcome:
    """Without a rank, all that can be told is how many results there are, and which are 0-d."""
    outcomes = []
    for rank in _RANKS:
        ranked = [Known((None,) * rank, x.dtype) if x.shape is None else x for x in operands]
        try:
            outcome = _Trials(function, ranked, _SMALL_STAND_INS, _MAX_TRIALS // 16).outcome()
        except Exception:  # another rank may suit the function
            continue
        if outcome is not UNKNOWN:
            outcomes.append(outcome)
        if len(outcomes) == 3:
            break
    if not outcomes:
        return UNKNOWN
    structure, leaves = _agreed(outcomes)
    is_scalar = [len(outcomes) == 3 and type(x) is Known and x.shape == () for x in leaves]
    dtypes = [x.dtype if type(x) is Known else None for x in leaves]
    return Outcome(structure, [Known(() if s else None, d) for s, d in zip(is_scalar, dtypes)])


class _Trials:
    """Captures of one function. A guess holds a value for each unknown size, then each dtype."""

    def __init__(
        self,
        function: Callable[[list[Tensor]], Any],
        operands: Sequence[Known],
        stand_ins: Sequence[int],
        limit: int,
    ) -> None:
        self.function, self.operands, self.limit = function, operands, limit
        sizes = [size for x in operands for size in x.shape or ()]
        self.size_count = sizes.count(None)
        self.dtype_count = sum(x.dtype is None for x in operands)
        self.stand_in = next((n for n in stand_ins if n not in sizes), stand_ins[0])
        self.likely_sizes = {1, *(size for size in sizes if size)}

    def outcome(self) -> Outcome:
        guess = self._uniform(self.stand_in)
        first = self._try(guess)
        if isinstance(first, Exception):
            if not guess:
                raise first
            found = self._search(first)
            if found is None:
                return UNKNOWN
            guess, first = found
        others = map(self._try, self._variations(guess))
        agreed = _agreed([first, *(x for x in others if not isinstance(x, Exception))])
        if not guess or agreed is UNKNOWN:
            return agreed
        # A plain value would be built into the graph, and no number of trials makes that safe.
        return agreed._replace(leaves=[x if type(x) is Known else Known() for x in agreed.leaves])

    def _uniform(self, size: int) -> tuple[Any, ...]:
        return (size,) * self.size_count + (_DTYPES[0],) * self.dtype_count

    def _try(self, guess: Sequence[Any]) -> Outcome | Exception:
        sizes, dtypes = iter(guess), iter(guess[self.size_count :])
        try:
            with setting(capture=None, scope=None), rehearsal() as capture:
                inputs = [
                    capture.input(
                        tuple([next(sizes) if n is None else n for n in x.shape or ()]),
                        next(dtypes) if x.dtype is None else x.dtype,
                    )
                    for x in self.operands
                ]
                leaves, structure = tree.flatten(self.function([wrap(x) for x in inputs]))
                return Outcome(structure, [_described(leaf) for leaf in leaves])
        except Exception as error:
            return error

    def _search(self, error: Exception) -> tuple[tuple[Any, ...], Outcome] | None:
        """Looks for sizes and dtypes that the function accepts, since the stand-ins failed."""
        self.likely_sizes |= _named_sizes(error) - {self.stand_in}
        sizes = [self.stand_in, *sorted(self.likely_sizes)]
        choices = [sizes] * self.size_count + [_DTYPES] * self.dtype_count
        for count, guess in enumerate(itertools.product(*choices)):
            if count == self.limit:
                return None
            if not isinstance(result := self._try(guess), Exception):
                return guess, result
        # A complaint that changes with the stand-in is about the unknown size, which may yet fit.
        other, complaint = (
            self._try(self._uniform(2 * self.stand_in)),
            _masked(error, self.stand_in),
        )
        if not isinstance(other, Exception) or _masked(other, 2 * self.stand_in) != complaint:
            return None
        if self.size_count and error.args == (str(error),):
            error.args = (complaint,)
        raise error

    def _variations(self, guess: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
        """Other guesses. Equal sizes change together too, since they may have to stay equal."""
        sizes, dtypes = guess[: self.size_count], guess[self.size_count :]
        places = range(len(sizes))
        groups = {tuple(i for i in places if sizes[i] == size) for size in sizes}
        for group in groups | {tuple(places)} - {()} | {(i,) for i in places[:8]}:
            yield (*(2 * n if i in group else n for i, n in enumerate(sizes)), *dtypes)
            for other in sorted(self.likely_sizes)[: 1 if self.stand_in in sizes else 4]:
                yield (*(other if i in group else n for i, n in enumerate(sizes)), *dtypes)
        for dtype in _OTHER_DTYPES if dtypes else ():
            yield (*sizes, *(dtype if old == _DTYPES[0] else old for old in dtypes))


def _named_sizes(error: Exception) -> set[int]:
    """The numbers in a message and the products of its shapes. One may be what was wanted."""
    text = re.sub(r"\S+:\d+", "", str(error))  # a file and line is no size
    groups = re.findall(r"\([\d, ]+\)", text) + re.findall(r"\b\d+\b", text)
    sizes = {math.prod(map(int, re.findall(r"\d+", group))) for group in groups}
    return {size for size in sizes if 0 < size < 1_000_000}


def _masked(error: Exception, stand_in: int) -> str:
    """The message with None for the stand-in, in the shapes that it quotes."""
    return re.sub(rf"(?<=[( ]){stand_in}(?=[,)])", "None", str(error))


def _described(leaf: Any) -> Any:
    if isinstance(leaf, Symbol):
        raise CaptureError(
            "A recorded call uses a graph node that is not among its arguments. Pass the node in."
        )
    return Known(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor | np.ndarray) else leaf


def _agreed(outcomes: Sequence[Outcome]) -> Outcome:
    structure = outcomes[0].structure
    if any(outcome.structure != structure for outcome in outcomes):
        return UNKNOWN
    return Outcome(structure, [_agreed_leaf(row) for row in zip(*(x.leaves for x in outcomes))])


def _agreed_leaf(row: Sequence[Any]) -> Any:
    if not all(type(x) is Known for x in row):
        return row[0] if len(row) == 1 else Known()
    shapes, dtype = [x.shape for x in row], _if_equal([x.dtype for x in row])
    if None in shapes or len(set(map(len, shapes))) > 1:
        return Known(None, dtype)
    return Known(tuple(map(_if_equal, zip(*shapes))), dtype)


def _if_equal(values: Sequence[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None
