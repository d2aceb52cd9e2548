"""What a call will return, before any data exists.

`cases` covers every value of the unknown sizes. The ranks and the dtypes are finite sets, so here
each of them gets its turn. A run captures the calls again, with the arrays that were fed.
"""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pullback.core.errors import ShapeError
from pullback.graph.cases import Function, Refusal, over_all_sizes
from pullback.graph.known import UNKNOWN, Known, Outcome, agreed, fits

__all__ = ["Known", "fits", "infer", "infer_elementwise"]  # pickles find `Known` here

_KINDS = tuple(map(np.dtype, (np.float64, np.int64, np.bool_)))
_DTYPES = tuple(dict.fromkeys([*_KINDS, *map(np.dtype, "fFDeGgbhiBHIQ")]))
_MAX_MIXED = 4  # operands of unknown dtype, for trying each mix of kinds
_LOW_RANKS, _HIGH_RANKS = (2, 1, 3, 4, 0), range(5, 65)  # NumPy has at most 64 axes
_MAX_CASES, _MAX_BRIEF_CASES = 256, 3


def infer(function: Function, operands: Sequence[Known], is_op: bool) -> Outcome:
    """What `function` returns for such operands. It raises only if no operands could satisfy it.

    Args:
        function: Takes a tensor for each operand.
        operands: What is known of them.
        is_op: It is one of Pullback's own functions. Their shapes depend on no dtype, and their
            dtypes on no high rank. A module, though, might embed integers and keep floats.
    """
    with warnings.catch_warnings(action="ignore"):
        if any(x.shape is None for x in operands):
            return _over_all_ranks(function, operands, is_op)
        result = _over_all_dtypes(function, operands, is_op)
    if isinstance(result, Refusal):
        raise result.error
    return result


def infer_elementwise(function: Function, operands: Sequence[Known]) -> Outcome:
    """`infer` for a function of scalars, whose result's dtype depends on no shape."""
    if all(x.shape is not None for x in operands):
        return infer(function, operands, True)
    ranked = [Known(x.shape or (), x.dtype) for x in operands]
    return infer(function, ranked, True).without_shapes()


def _over_all_ranks(function: Function, operands: Sequence[Known], is_op: bool) -> Outcome:
    """Several unknown ranks have too many combinations, so then only the structure is found."""

    def of_rank(rank: int) -> list[Known]:
        return [Known((None,) * rank, x.dtype) if x.shape is None else x for x in operands]

    is_countable = sum(x.shape is None for x in operands) == 1
    outcomes: list[Outcome] = []
    for rank in itertools.chain(_LOW_RANKS, _HIGH_RANKS if is_countable else ()):
        if rank in _HIGH_RANKS and not (outcomes and _claims(outcomes[0], dtypes=not is_op)):
            break
        briefly = rank in _HIGH_RANKS or bool(outcomes and not _claims(outcomes[0]))
        result = _over_all_dtypes(function, of_rank(rank), is_op or not is_countable, briefly)
        if isinstance(result, Refusal):
            continue
        if result.is_presumed or not is_countable:
            result = result.without_shapes().without_dtypes()
        outcomes = [agreed([*outcomes, result])]
        if outcomes[0].structure is None and not _claims(outcomes[0]):
            break
    return outcomes[0] if outcomes else UNKNOWN


def _claims(outcome: Outcome, *, shapes: bool = True, dtypes: bool = True) -> bool:
    """Whether it says anything of these, which another case could contradict."""
    return any(
        (shapes and x.shape is not None) or (dtypes and x.dtype is not None) for x in outcome.leaves
    )


def _over_all_dtypes(
    function: Function, operands: Sequence[Known], is_op: bool, briefly: bool = False
) -> Outcome | Refusal:
    """`briefly` stops at the first dtypes that the function takes, as for the high ranks."""
    count = sum(x.dtype is None for x in operands)
    is_countable = count <= (2 if is_op else 1)
    outcomes: list[Outcome] = []
    refusals: list[Refusal] = []
    for dtypes in map(iter, _dtype_choices(count, is_countable)):
        typed = [Known(x.shape, next(dtypes)) if x.dtype is None else x for x in operands]
        limit = _MAX_BRIEF_CASES if briefly else _MAX_CASES
        result = over_all_sizes(function, typed, limit, is_first=not outcomes)
        if isinstance(result, Refusal):
            refusals.append(result)
            if briefly and isinstance(result.error, ShapeError):
                break
            continue
        if not count:
            return result
        outcomes = [agreed([*outcomes, result if is_countable else result.without_dtypes()])]
        if briefly or not _claims(outcomes[0], shapes=not is_op):
            break
    if outcomes:
        return outcomes[0].without_sizes() if count > _MAX_MIXED and not is_op else outcomes[0]
    # A mix that was left out may be the one that suits, but it would mend no shape.
    certain = [x for x in refusals if is_countable or isinstance(x.error, ShapeError)]
    return max(certain, key=_tells_more) if certain else UNKNOWN


def _tells_more(refusal: Refusal) -> tuple[bool, int]:
    return isinstance(refusal.error, ShapeError), refusal.progress


def _dtype_choices(count: int, is_countable: bool) -> Iterator[tuple[Any, ...]]:
    """Dtypes for `count` operands: all alike, then each mix of kinds, then maybe every mix."""
    alike = [(dtype,) * count for dtype in _DTYPES]
    mixed = itertools.islice(itertools.product(_KINDS, repeat=count), len(_KINDS) ** _MAX_MIXED)
    every = itertools.product(_DTYPES, repeat=count) if is_countable else ()
    return iter(dict.fromkeys([*alike, *mixed, *every]))
