"""Finds which method a call like `getattr(self, name)(x)` picks, by waiting for it to start.

Searching every method instead would make keys of what the others read, such as the epoch.
"""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any


class Callees:
    """Functions that may run, each with the searches to make if it does."""

    def __init__(self) -> None:
        self._searches: defaultdict[CodeType, list[Callable[[], None]]] = defaultdict(list)
        self._is_open = False

    def add(self, code: CodeType, search: Callable[[], None]) -> None:
        self._searches[code].append(search)
        self._listen()

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        """Makes each search when its function starts inside the block."""
        self._is_open = True
        try:
            self._listen()
            yield
        finally:
            self._is_open = False
            if sys.gettrace() == self._trace:
                sys.settrace(None)

    def _listen(self) -> None:
        if not (self._is_open and self._searches):  # tracing slows a capture down
            return
        if sys.gettrace() is None:
            sys.settrace(self._trace)
        elif sys.gettrace() != self._trace:  # a debugger has the hook, so assume that all run
            while self._searches:
                self._search(next(iter(self._searches)))

    def _trace(self, frame: FrameType, *_: Any) -> None:
        self._search(frame.f_code)

    def _search(self, code: CodeType) -> None:
        for search in self._searches.pop(code, ()):
            search()
