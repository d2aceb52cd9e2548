"""Watches a function run, and gives each frame of the user's or a library's a `Follower`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection
from types import CodeType, FrameType
from typing import Any

from pullback.core.capture import Capture
from pullback.core.errors import CaptureError, Line
from pullback.core.interpreter import frames
from pullback.core.live import HostTape
from pullback.core.mode import mode
from pullback.staging.discovery.authors import (
    WATCHED,
    Author,
    author,
    author_of,
    is_watched,
    package_of,
)
from pullback.staging.discovery.follower import Follower
from pullback.staging.discovery.instructions import steps_of
from pullback.staging.discovery.reads import Reads
from pullback.staging.discovery.unwatched import Handover


class Watcher:
    """Follows one captured call.

    Attributes:
        failure: Why some of the call could not be followed, if that is so.
        has_watched: Some of the code that ran was not our own.
        needs_plain_floats: It asked for the type of a float that is a run-time input.
        has_output: It wrote to a log, a file or the like, which cannot be taken back.
        reads_the_world: It read something that no key can hold, such as a file or the clock.
        interruption: What to call at the next instruction, where an exception does no harm.
    """

    def __init__(self, counters: Collection[tuple[int, str, Any]]) -> None:
        self.reads, self.host_tape, self.counters = Reads(), HostTape(), counters
        self.failure: str | None = None
        self.refusal: CaptureError | None = None
        self.has_watched = self.has_output = self.reads_the_world = self.needs_plain_floats = False
        self.interruption: Callable[[], None] | None = None
        self.typed: set[int] = set()  # the `id` of each value whose type the call asked for
        self.made: set[CodeType] = set()  # of the functions that the call defines
        self.running: list[Follower] = []
        self.in_doubt = Handover(self.reads, is_read=False)
        self._watched: dict[int, Any] = {}
        self._import: FrameType | None = None
        self._ignored: set[Any] = set()  # modules
        self._package = ""

    def open(self) -> Capture:
        """The capture to run the call in."""
        self.capture = Capture(self.host_tape, self.watch)
        return self.capture

    def run(self, function: Any, args: Any, kwargs: Any, objects: list[Any]) -> Any:
        """Calls the function. `objects` are those of its arguments that are from outside."""
        self._package, handover = package_of(function), Handover(self.reads)
        for value in (function, *objects):
            self.reads.reach(value, type(value).__name__)
        if author_of(function) not in WATCHED:
            handover.add([function, *objects])
        try:
            with frames.following(self._start, self._ignored) as is_intact:
                result = function(*args, **kwargs)
                if not is_intact():
                    self.failure = self.failure or "Python's trace hook cannot follow it"
        finally:
            self.running.clear()
            if self.refusal is not None:  # even if the function caught it
                raise self.refusal
        handover.add([result])
        handover.finish(self.capture.arrays_read)
        self.in_doubt.finish(self.capture.arrays_read)
        return result

    def close(self) -> Handover:
        """Lets go of the call's values, which cycles would keep until the next collection."""
        in_doubt = self.in_doubt
        del self.reads, self.capture, self.in_doubt, self._watched
        return in_doubt

    def watch(self, owner: Any) -> None:
        """Makes keys of all the attributes of a module or an optimizer, which our code reads."""
        reads = self.reads
        is_newborn = id(owner) not in reads.outside and not vars(owner)
        if id(owner) not in self._watched:
            self._watched[id(owner)] = owner
            if not is_newborn:
                reads.whole(reads.namespace(owner, type(owner).__name__), False, is_namespace=True)
                is_ours = not is_watched(type(owner), "forward")  # or it is seen what that reads
                self.in_doubt.add(
                    x for name, x in vars(owner).items() if is_ours or name == "_buffers"
                )
                reads.read(reads.attribute(owner, "forward") if callable(owner) else None)

    def _start(self, frame: FrameType) -> frames.Follower | None:
        if self._import is not None:
            return None
        code, module = frame.f_code, frame.f_globals.get("__name__")
        if code.co_filename.startswith("<frozen importlib"):
            self._import = frame
            return self._until_imported
        who = author(str(module), frame.f_globals.get("__file__") or code.co_filename)
        if who not in WATCHED:
            self._ignored.add(module)
            return None
        if (self.running and self.running[-1].is_muted) or _tidies_up(frame):
            return None
        if mode.capture is None or mode.capture.host is not self.host_tape:
            return None  # such as a `Function`'s `forward`, which runs again on every call
        is_called = who is not Author.STANDARD or (
            self.running and self.running[-1].frame is frame.f_back
        )
        if not (is_called or id(frames.function_of(frame)) in self.reads.outside):
            return None
        if (steps := steps_of(code)) is None:
            self.failure = f"the bytecode of {code.co_qualname} is of an unknown kind"
            return None
        package = str(module).partition(".")[0]
        is_users = who is Author.USER or (who is Author.LIBRARY and package == self._package)
        self.has_watched = True
        self.running.append(Follower(self, frame, steps, "" if is_users else package))
        return self.running[-1]

    def _until_imported(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "return":
            self._import = None

    def line(self) -> Line:
        """The innermost line of the user's that is running."""
        frame = next((x for x in self.running[::-1] if x.is_users), self.running[-1]).frame
        return Line(frame.f_code.co_filename, frame.f_lineno)


def _tidies_up(frame: FrameType) -> bool:
    """Whether the frame runs only because an object has died, as a weak reference's callback."""
    code = frame.f_code
    first: Any = frames.values(frame, 0, 1)[0] if code.co_argcount else None
    is_callback = issubclass(type(first), weakref.ref) and "<locals>" in code.co_qualname
    return code.co_name == "__del__" or (is_callback and first() is None)
