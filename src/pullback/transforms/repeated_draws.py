"""Warns of a NumPy draw in a body that is captured once and then runs many times."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Iterator
from types import BuiltinFunctionType, FrameType, MethodType
from typing import Any

from pullback.core.draws import Draws, generator_of
from pullback.core.errors import Line, user_line
from pullback.core.interpreter import frames
from pullback.core.mode import mode

_NOT_FOLLOWED = ("pullback", "numpy", "scipy", "random", "contextlib", "importlib")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_MAKERS = ("default_rng", "Generator", "RandomState", "Random")


class _Calls:
    """Compares the state of each generator that a call is given, before and after the call."""

    def __init__(self) -> None:
        self.drawn_at: dict[Line, None] = {}
        self._running: dict[int, tuple[Draws, Line]] = {}  # by the frame that calls
        self._makes_its_own = False  # with a seed, it draws the same in a Python loop too

    def start(self, frame: FrameType) -> frames.Follower | None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return None if package in _NOT_FOLLOWED else self._follow

    def _follow(self, frame: FrameType, event: str, _: Any) -> None:
        if id(frame) in self._running:
            draws, line = self._running.pop(id(frame))
            if draws.were_made() and not self._makes_its_own:
                self.drawn_at[line] = None
        op = (frames.instructions(frame.f_code) or {}).get(frame.f_lasti)
        if event == "opcode" and op is not None and op.name in _CALLS:
            operands = frames.values(frame, op.depth + op.growth - 1, op.depth)
            callee: Any = next(x for x in operands if x is not frames.NULL)
            if type(callee) is functools.partial:
                callee, operands = callee.func, [*operands, *callee.args, *callee.keywords.values()]
            if isinstance(callee, MethodType | BuiltinFunctionType):
                operands.append(callee.__self__)
            self._makes_its_own |= getattr(callee, "__name__", "") in _MAKERS
            if generators := [x for x in map(generator_of, operands) if x is not None]:
                line = Line(frame.f_code.co_filename, frame.f_lineno)
                self._running[id(frame)] = Draws(*generators), line


@functools.lru_cache(maxsize=1024)
def _visits(line: Line, code: Any) -> list[int]:
    return [0]


@contextlib.contextmanager
def warning_of_draws(name: str, body: Any) -> Iterator[None]:
    """Follows the user's calls in the block, in which the transform `name` captures the body.

    That doubles its time, so it happens on a line's visits 1, 2, 4 and so on, until one draws.
    """
    is_compiled = mode.capture is not None and mode.capture.host is not None  # `jit` refuses them
    visits = _visits(user_line(), getattr(inspect.unwrap(body), "__code__", type(body)))
    visits[0] += not is_compiled
    if is_compiled or visits[0].bit_count() != 1:
        yield
        return
    calls = _Calls()
    with frames.following(calls.start):
        yield
    for line in calls.drawn_at:
        visits[0] = 0
        warnings.warn_explicit(
            f"A NumPy, SciPy or Python random generator is used at {line}. {name} runs its "
            "function once, so every turn or example gets the same draw. Use pb.random for a new "
            "one each time, or draw outside to share one.",
            RuntimeWarning,
            *line,
        )
