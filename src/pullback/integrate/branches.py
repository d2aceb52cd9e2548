"""Capturing a function in which Python branches on its arguments.

The function runs until it asks for a truth value that is not known. It is then run again for each
answer, in the two branches of a `cond`. That is sound since a solver's functions must be pure.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from pullback import ops
from pullback.core.errors import CaptureError, Line, user_line
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce.refusals import refuse
from pullback.transforms.boundary import handles
from pullback.transforms.control.cond import as_predicate, cond

_MOST_PATHS = 64

Answers = tuple[tuple[Line, bool], ...]


class _Fork(BaseException):
    """Ends a run at its first open question. It is no error, so `except Exception` lets it by."""


class _Run:
    """One call of the function, whose first questions have these answers."""

    def __init__(self, f: Callable[..., Tensor], args: Any, answers: Answers) -> None:
        self.question: tuple[Line, Tensor] | None = None
        self.result: Any = None
        self.error: Exception | None = None
        self._answers, capture = list(answers), mode.capture
        assert capture is not None
        capture.decide = self._decide
        try:
            self.result = f(*handles(args))
        except _Fork:
            pass
        except Exception as error:
            if not answers or isinstance(error, CaptureError):
                raise
            self.error = error
        finally:
            capture.decide = None

    def _decide(self, value: Tensor) -> bool:
        line = user_line()
        if not self._answers:
            self.question = self.question or (line, as_predicate(value, "`if`"))
            raise _Fork
        if (answer := self._answers.pop(0))[0] != line:
            _give_up(line, "comes in another order when the function is called again")
        return answer[1]


def _give_up(line: Line, reason: str) -> NoReturn:
    raise CaptureError(
        f"The branch at {line} {reason}. A solver captures each path through its function, so "
        "write np.where, np.maximum, pb.cond or pb.while_loop there."
    )


def with_branches(f: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`f` for use under a capture. An error on one path is raised if a solve takes that path."""

    def branched(*args: Tensor) -> Tensor:
        errors: list[Exception] = []
        failed: dict[Answers, int] = {}
        results: list[Tensor] = []
        forks: set[Answers] = set()

        def follow(answers: Answers) -> tuple[Tensor, Tensor]:
            """The result, and the number of the error or 0."""
            if answers not in failed:
                run = _Run(f, args, answers)
                if run.question is not None:
                    return fork(answers, *run.question)
                if run.error is None:
                    results.append(run.result)
                    return run.result, as_tensor(0)
                errors.append(run.error)
                failed[answers] = len(errors)
            if not results:
                raise _Fork  # the shape of a result is not known yet
            return ops.zeros(results[0].shape, results[0].dtype), as_tensor(failed[answers])

        def fork(answers: Answers, line: Line, predicate: Tensor) -> Any:
            forks.add(answers)
            if len(forks) >= _MOST_PATHS:
                _give_up(line, f"makes more than {_MOST_PATHS} paths")
            yes, no = (lambda x=x: follow((*answers, (line, x))) for x in (True, False))
            try:
                return cond(predicate, yes, no)
            except _Fork:
                return cond(~predicate, no, yes)

        try:
            result, fault = follow(())
        except _Fork:
            raise errors[0] from None
        for number, error in enumerate(errors, 1):
            message = f"The solver has reached a branch that raises {error!r}"
            result = ops.where(refuse(fault == number, message), 0.0, result)
        return result

    return branched
