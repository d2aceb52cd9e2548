"""Holds back signals and printed text for the length of a capture."""

import contextlib
import io
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, x)]


@contextlib.contextmanager
def held_signals(watcher: Any) -> Iterator[None]:
    """Lets Ctrl-C in only between the user's instructions, and after the block.

    In between, it could leave a capture half taken back. A second one does not wait.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers: dict[int, Any] = {x: signal.getsignal(x) for x in _SIGNALS if is_main}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}
    pending: list[int] = []

    def deliver() -> None:
        watcher.interruption = None
        while pending:
            handlers[number := pending.pop(0)](number, None)

    def hold(number: int, _: Any) -> None:
        pending.append(number)
        watcher.interruption = deliver
        if pending.count(signal.SIGINT) > 1:
            deliver()

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is hold:
                signal.signal(number, handler)
        deliver()


class _Held:
    """A stream that keeps what this thread writes, and passes on what others do."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.text, self._thread = stream, io.StringIO(), threading.get_ident()

    def write(self, text: str) -> int:
        is_held = threading.get_ident() == self._thread and self in (sys.stdout, sys.stderr)
        return (self.text if is_held else self.stream).write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def held_prints() -> Iterator[list[_Held]]:
    """Keeps what this thread prints. `release` prints it after all, as an exception does."""
    held = [_Held(sys.stdout), _Held(sys.stderr)]
    try:
        with contextlib.redirect_stdout(held[0]), contextlib.redirect_stderr(held[1]):  # pyright: ignore[reportArgumentType]
            yield held
    except BaseException:
        release(held)
        raise


def release(held: list[_Held]) -> None:
    for each in held:
        print(each.text.getvalue(), end="", file=each.stream)
