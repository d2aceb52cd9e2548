"""Catches draws from random generators and from iterators, which a graph would freeze."""

import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np

from pullback.core.errors import CaptureError, Line


def is_generator(value: Any) -> bool:
    kinds = np.random.Generator | np.random.RandomState | random.Random
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


class Generators:
    """The global generators and some others, with their present states."""

    def __init__(self, named: Sequence[Any]) -> None:
        self._generators = [np.random, random, *named]
        self._states = [_get_state(generator) for generator in self._generators]
        self._pickled = pickle.dumps(self._states)

    def have_drawn(self) -> bool:
        return pickle.dumps([_get_state(x) for x in self._generators]) != self._pickled

    def restore(self) -> None:
        for generator, state in zip(self._generators, self._states):
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                (getattr(generator, "set_state", None) or generator.setstate)(state)

    def refuse_draws(
        self, run: Callable[[], object], is_users: Callable[[FrameType], bool]
    ) -> None:
        """Runs line by line, which is slow, and raises if a line draws."""
        last: Line | None = None

        def trace(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal last
            if not is_users(frame):
                return None
            if last is not None and self.have_drawn():
                raise _frozen(last)
            at = frame.f_back if event == "return" else frame
            if at is not None and is_users(at):
                last = Line(at.f_code.co_filename, at.f_lineno)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            run()
        finally:
            sys.settrace(previous)


@contextlib.contextmanager
def refusing_next(lines: Collection[Line]) -> Iterator[None]:
    """Raises if one of these lines calls `next`, before the item is taken."""

    def profile(frame: FrameType, event: str, callee: Any) -> None:
        if event != "c_call" or callee is not next:
            return
        if (line := Line(frame.f_code.co_filename, frame.f_lineno)) in lines:
            raise CaptureError(
                f"An iterator from outside is advanced at {line}. A compiled function would use "
                "the same item on every call. Call next outside and pass the item in."
            )

    if not lines or sys.getprofile() is not None:  # a profiler could not be put back
        yield
        return
    sys.setprofile(profile)
    try:
        yield
    finally:
        sys.setprofile(None)


def _get_state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if hasattr(generator, "get_state"):
        return generator.get_state(legacy=False)
    return generator.getstate()


def _frozen(line: Line) -> CaptureError:
    return CaptureError(
        f"A NumPy or Python random generator is used at {line}. A compiled function would repeat "
        "the same draw on every call. Use pb.random, or draw outside and pass the numbers in."
    )
