"""Warns of a NumPy draw in a body that is captured once and then runs many times."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

from pullback.core.draws import Draws, generator_of
from pullback.core.errors import Line, user_line
from pullback.core.interpreter import frames
from pullback.core.mode import mode

_NOT_FOLLOWED = ("pullback.", "numpy.", "scipy.", "importlib.", "_frozen_importlib")
_MAKES_ONE = ("default_rng", "Generator", "RandomState", "Random")


@functools.lru_cache(maxsize=1024)
def _visits(line: Line, code: Any) -> list[None]:
    return []


@contextlib.contextmanager
def warning_of_draws(name: str, body: Any) -> Iterator[None]:
    """Follows the body the first time that this line gives it to `name`, since that is slow."""
    visits = _visits(user_line(), getattr(inspect.unwrap(body), "__code__", type(body)))
    if visits or (mode.capture is not None and mode.capture.host is not None):  # `jit` refuses
        yield
        return
    calls: list[tuple[Draws, Line]] = []  # each call of a generator, while it runs
    drawn: list[Line] = []
    makes_its_own = False

    def follow(frame: FrameType, event: str, _: Any) -> None:
        nonlocal makes_its_own
        drawn.extend(line for draws, line in calls if draws.were_made() and not makes_its_own)
        calls.clear()
        op = (frames.instructions(frame.f_code) or {}).get(frame.f_lasti)
        if (
            event == "opcode"
            and op is not None
            and op.name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
        ):
            operands = frames.values(frame, op.depth + op.growth - 1, op.depth)
            callee: Any = next(x for x in operands if x is not frames.NULL)
            owner = getattr(callee, "__self__", None) if inspect.isroutine(callee) else None
            makes_its_own |= callable(callee) and getattr(callee, "__name__", "") in _MAKES_ONE
            found = map(generator_of, [*operands, owner])
            if generators := [x for x in found if x is not None]:
                calls.append((Draws(*generators), Line(frame.f_code.co_filename, frame.f_lineno)))

    def start(frame: FrameType) -> frames.Follower | None:
        module = str(frame.f_globals.get("__name__"))
        return None if module == "random" or module.startswith(_NOT_FOLLOWED) else follow

    with frames.following(start):
        yield
    for line in dict.fromkeys(drawn):
        warnings.warn_explicit(
            f"A NumPy, SciPy or Python random generator is used at {line}. {name} runs its "
            "function once, so every turn or example gets the same draw. Use pb.random for a new "
            "one each time, or draw outside to share one.",
            RuntimeWarning,
            *line,
        )
    visits += [] if drawn else [None]
