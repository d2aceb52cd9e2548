"""Capturing a call at every value of its dynamic sizes.

Where code compares sizes, a capture follows one answer, and another capture the other. So the cases
cover all sizes. Each ends with a graph, or with the error that the function raises there.
"""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from pullback.core.errors import Line, user_line
from pullback.core.unknown import Undecided
from pullback.graph.sizes import polynomials
from pullback.graph.sizes.case import Case
from pullback.graph.sizes.facts import Facts, Impossible
from pullback.graph.sizes.polynomials import Polynomial
from pullback.onnx.errors import ExportError
from pullback.onnx.expressions import evaluated
from pullback.onnx.symbols import spelled, unknown_axis, unknown_float

_MAX_CASES = 256
_FEW_VALUES = 8  # a size that code needs, and that has no more values, gets a case for each


class Answer(NamedTuple):
    """Whether `size == 0`, or whether `size < 0`."""

    size: Any
    relation: str
    is_true: bool

    def holds(self, value_of: Callable[[Any], Any]) -> Any:
        size = value_of(self.size)
        if self.relation == "==":
            return size == 0 if self.is_true else size != 0
        return size < 0 if self.is_true else size >= 0

    def __str__(self) -> str:
        relation = self.relation if self.is_true else {"==": "!=", "<": ">="}[self.relation]
        offset = dict(getattr(self.size, "terms", ())).get((), 0)
        return f"{self.size - offset} {relation} {-offset}"


class Path(Case):
    """A case that notes its answers, from which a model can tell when it applies.

    Attributes:
        forks: The cases that it has split off.
        line: Where it last asked a question or needed a value.
    """

    def __init__(self, facts: Facts, answers: tuple[Answer, ...] = ()) -> None:
        super().__init__(facts)
        self.answers = answers
        self.forks: list[Path] = []
        self.line: Line | None = None

    def is_zero(self, p: Polynomial) -> bool:
        return self._ask(super().is_zero, p, "==", usual=True)

    def is_negative(self, p: Polynomial) -> bool:
        return self._ask(super().is_negative, p, "<", usual=False)

    def _ask(self, ask: Callable[..., bool], p: Polynomial, relation: str, usual: bool) -> bool:
        count = len(self.others)
        try:
            return ask(p)
        finally:
            if len(self.others) > count:
                other = self.others[-1]
                size = spelled(other, p)
                self.forks.append(Path(other, (*self.answers, Answer(size, relation, not usual))))
                self.answers += (Answer(size, relation, usual),)
                self.line = user_line()

    def demand(self, p: Polynomial) -> NoReturn:
        try:
            super().demand(p)
        except Undecided as undecided:
            undecided.args = (user_line(),)
            raise

    def needed_at(self) -> Line:
        """The line that needed the value which `demanded` gives."""
        return next(error.args[0] for error, _ in self._demands if not error.is_dismissed)

    def __str__(self) -> str:
        return " and ".join(map(str, self.answers))


@dataclass(eq=False)
class Outcome:
    """How a case has ended: with a result, or with an error."""

    path: Path
    result: Any = None
    error: Exception | None = None

    def covers(self, sizes: Mapping[str, int]) -> bool:
        value_of = functools.partial(evaluated, axis=sizes.__getitem__)
        return all(answer.holds(value_of) for answer in self.path.answers)


def over_all_sizes(capture: Callable[[Path], Any], least: Mapping[str, int]) -> list[Outcome]:
    """What `capture` gives in each case, where the axes have at least these sizes."""
    facts = Facts()
    for name, size in least.items():
        facts.assume(unknown_axis(facts, name), low=size)
    pending, outcomes, count = deque([Path(facts)]), [], 0
    while pending:
        path, count = pending.popleft(), count + 1
        outcome = _follow(capture, path)
        assert len(path.forks) == len(path.others)
        pending += path.forks
        if (needed := path.demanded()) is not None:
            pending += _one_for_each_value(path, needed)
        elif outcome is not None:
            outcomes.append(outcome)
        if count + len(pending) > _MAX_CASES:
            raise ExportError(
                f"The function tells more than {_MAX_CASES} cases of its dynamic sizes apart, "
                f"lately at {path.line}. Write a loop over a size with pb.scan, or take the axis "
                "out of dynamic_axes."
            )
    return outcomes


def _follow(capture: Callable[[Path], Any], path: Path) -> Outcome | None:
    try:
        return Outcome(path, capture(path))
    except (Impossible, Undecided):
        return None
    except Exception as error:
        if path.demanded() is None and isinstance(error, ExportError):
            raise
        return Outcome(path, error=error)
    finally:
        path.is_open = False


def _one_for_each_value(path: Path, needed: Polynomial) -> list[Path]:
    """The cases in which a number that the code needs is known, if they are few."""
    facts, paths = path._facts, []
    with contextlib.suppress(Impossible):
        low, high = facts.bounds(needed)
        if high - low >= _FEW_VALUES:
            raise _needs_a_value(path, needed)
        for value in range(low, high + 1):
            gap = polynomials.add(needed, polynomials.constant(-value))
            with contextlib.suppress(Impossible):
                (narrowed := facts.copy()).assume(gap, 0, 0)
                answers = [Answer(spelled(facts, gap), "==", True)] * (low < high)
                paths.append(Path(narrowed, (*path.answers, *answers)))
    return paths


def _needs_a_value(path: Path, needed: Polynomial) -> ExportError:
    if needed == unknown_float(path._facts):
        return ExportError(
            f"The code at {path.needed_at()} needs the value of a float that the model gets or "
            "computes only when it runs. Write NumPy's functions for those of math, and pb.where "
            "for `if`. Otherwise fix the number: bind a float argument with functools.partial, or "
            "take the axis that it comes from out of dynamic_axes."
        )
    return ExportError(
        f"The code at {path.needed_at()} needs the value of the dynamic size "
        f"{spelled(path._facts, needed)}. Write x.shape[0] for len(x), n ** 0.5 for math.sqrt(n), "
        "tensors for NumPy's arrays, as in pb.arange(n), and pb.scan for a loop over range(n). If "
        "none of those is the cause, the op needs a fixed size: take the axis out of dynamic_axes."
    )
