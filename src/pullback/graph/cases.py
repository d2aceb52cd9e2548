"""Capturing a call for every value of its unknown sizes, given its operands' ranks and dtypes.

Each unknown size is a `Size`, so the ops' own shape rules do the work. Where code asks what the
facts leave open (`if n < 5`), the capture follows one answer, and another capture the other. The
cases then cover every feed: what they agree on is true, and if all raise, no feed can run.

Where code needs a real int (`range(n)`), no number of cases would do. Examples then show how many
arrays the call returns and of which ranks and dtypes, but never a size.
"""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import Symbol
from pullback.core.errors import CaptureError
from pullback.core.mode import suspended
from pullback.core.tensor import Tensor, wrap
from pullback.core.unknown import Undecided
from pullback.graph.known import UNKNOWN, Known, Outcome, agreed
from pullback.graph.sizes import polynomials
from pullback.graph.sizes.case import MAX_QUESTIONS, Case
from pullback.graph.sizes.facts import Facts, Impossible
from pullback.graph.sizes.polynomials import Polynomial
from pullback.graph.sizes.size import Size, size_of
from pullback.staging.rehearsal import rehearsal

Function = Callable[[Sequence[Any]], Any]

_FEW_VALUES = 8  # a size with no more values than this gets a case for each
# For the first size that code needs. Its further ones stay small, since their product is a cost.
_EXAMPLES = ((6, 6), (1, 1), (120, 6))
_CASES_PER_EXAMPLE = 64
_MAX_EXAMPLE = 10_000
_OF_A_TYPE = (TypeError, AttributeError)
_MAX_STUCK = 4  # cases that get examples
_MAX_OWN_SIZES = 8


class Refusal(NamedTuple):
    """The error of a call that cannot run, and how many ops went well before it."""

    error: Exception
    progress: int


def over_all_sizes(
    function: Function, operands: Sequence[Known], limit: int, is_first: bool
) -> Outcome | Refusal:
    """What `function` gives in all cases. Past `limit` of them, only its structure is presumed.

    Examples can be slow, so the large one is shown only where this `is_first` for the call.
    """
    captures = _Captures(function, operands)
    pending, stuck = deque([Facts()]), []
    while pending and captures.count < limit and len(stuck) <= _MAX_STUCK:
        before = len(pending)
        demanded = captures.make(facts := pending.popleft(), pending)
        if len(pending) - before >= MAX_QUESTIONS - 1:
            limit = min(limit, captures.count + _FEW_VALUES)  # its cases have no end
        if demanded is not None:
            low, high = facts.bounds(demanded)
            if high - low < _FEW_VALUES:
                pending += _narrowed(facts, demanded, range(low, high + 1))
            else:
                stuck.append((facts, demanded))
    are_refused = [captures.is_refused_with_ints(facts) for facts in captures.doubts[:]]
    if not pending and not stuck and all(are_refused):
        return captures.conclusion()
    are_shown = [
        _show_examples(captures, facts, p, _EXAMPLES if is_first and i == 0 else _EXAMPLES[:-1])
        for i, (facts, p) in enumerate(stuck[:_MAX_STUCK])
    ]
    if not captures.outcomes:
        return UNKNOWN
    outcome = agreed(captures.outcomes).without_sizes()
    is_covered = not (pending or captures.is_cut_short) and sum(are_shown) == len(stuck)
    return outcome if is_covered else outcome.without_shapes().without_dtypes()


def _narrowed(facts: Facts, p: Polynomial, values: Sequence[int]) -> list[Facts]:
    cases = []
    for value in values:
        with contextlib.suppress(Impossible):
            (case := facts.copy()).assume(p, value, value)
            cases.append(case)
    return cases


def _show_examples(
    captures: "_Captures", facts: Facts, demanded: Polynomial, examples: Sequence[tuple[int, int]]
) -> bool:
    """Captures a case that needs a value with a few of those. It says whether any returned."""
    if sum([_follow(captures, facts, demanded, *example) for example in examples]):
        return True
    # The call may insist on a size of its own, such as the length of a table that it adds.
    sizes = sorted(captures.sizes_read)[:_MAX_OWN_SIZES]
    return any(_follow(captures, facts, demanded, size, size) for size in sizes)


def _follow(captures: "_Captures", facts: Facts, p: Polynomial, first: int, further: int) -> bool:
    """Whether any case returns, with these values for the unknowns that are needed."""
    pending, found = deque(_with_example(facts, p, first)), len(captures.outcomes)
    limit = captures.count + _CASES_PER_EXAMPLE
    while pending and captures.count < limit:
        if (demanded := captures.make(facts := pending.popleft(), pending)) is not None:
            pending.extendleft(_with_example(facts, demanded, further))
        elif first > further and len(captures.outcomes) > found:
            return True  # the large example is slow, and the others have been through these cases
    captures.is_cut_short |= bool(pending)
    return len(captures.outcomes) > found


def _with_example(facts: Facts, p: Polynomial, value: int) -> list[Facts]:
    """The case in which one of the unknowns in `p` is as near to the value as it can be."""
    with contextlib.suppress(Impossible):
        unknowns = [polynomials.unknown(x) for m, _ in facts.simplified(p) for x in m]
        p = unknowns[0] if unknowns else p
        low, high = facts.bounds(p)
        return _narrowed(facts, p, [min(max(value, low), high)] if low <= _MAX_EXAMPLE else [])
    return []


class _Captures:
    """What one call has given in the cases so far."""

    def __init__(self, function: Function, operands: Sequence[Known]) -> None:
        self.function, self.operands = function, operands
        self.count, self.is_cut_short = 0, False
        self.outcomes: list[Outcome] = []
        self.refusals: list[Refusal] = []
        self.doubts: list[Facts] = []  # cases in which code may have refused a `Size` itself
        self.sizes_read: set[int] = set()

    def make(self, facts: Facts, pending: deque[Facts]) -> Polynomial | None:
        """Captures one case, narrowing `facts` to it. Returns the size that stopped it, if any."""
        case, self.count = Case(facts), self.count + 1
        try:
            result = self._capture(case)
        except (Impossible, Undecided):
            result = None
        finally:
            case.is_open = False
        pending += case.others
        if (demanded := case.demanded()) is not None:
            with contextlib.suppress(Impossible):
                facts.bounds(demanded)
                return demanded
        elif type(result) is Outcome:
            self.outcomes.append(result)
        elif type(result) is Refusal:
            self.refusals.append(result)
        return None

    def _capture(self, case: Case) -> Outcome | Refusal:
        sizes = (size_of(case, case.facts.unknown(i)) for i in itertools.count())
        shapes = [[next(sizes) if n is None else n for n in x.shape or ()] for x in self.operands]
        with suspended(), rehearsal() as capture:
            inputs = [capture.input(tuple(s), x.dtype) for s, x in zip(shapes, self.operands)]
            try:
                leaves, structure = tree.flatten(self.function([wrap(x) for x in inputs]))
                return Outcome(structure, [_described(leaf) for leaf in leaves])
            except Exception as error:
                is_symbolic = any(type(n) is Size for shape in shapes for n in shape)
                if is_symbolic and isinstance(error, _OF_A_TYPE):
                    self.doubts.append(case.facts)
                refusal = Refusal(error, len(capture.graph.equations))
        read = (n for x in (*capture.graph.inputs, *capture.graph.constants) for n in x.shape)
        self.sizes_read.update(n for n in read if type(n) is int and n)
        return refusal

    def is_refused_with_ints(self, facts: Facts) -> bool:
        """Whether a case's TypeError is its own, or only came of a `Size` being no real int."""
        for i in range(sum((x.shape or ()).count(None) for x in self.operands)):
            examples = (_with_example(facts, facts.unknown(i), value) for value in range(2, 10))
            facts = next(itertools.chain.from_iterable(examples), facts)
        doubts, refusals = len(self.doubts), len(self.refusals)
        self.make(facts, deque())
        is_refused = any(isinstance(x.error, _OF_A_TYPE) for x in self.refusals[refusals:])
        return is_refused and len(self.doubts) == doubts

    def conclusion(self) -> Outcome | Refusal:
        if not self.outcomes:
            return max(self.refusals, key=lambda refusal: refusal.progress)
        is_certain = all(None not in (x.shape or ()) for x in self.operands)
        return self.outcomes[0] if is_certain else agreed(self.outcomes)


def _described(leaf: Any) -> Any:
    """A `Known` for an array among a call's results, and anything else as it is."""
    if isinstance(leaf, Symbol):
        raise CaptureError(
            "A recorded call uses a graph node that is not among its arguments. Pass the node in."
        )
    if not isinstance(leaf, Tensor | np.ndarray):
        return leaf
    return Known(tuple([n.known() if type(n) is Size else n for n in leaf.shape]), leaf.dtype)
