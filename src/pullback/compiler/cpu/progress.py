"""A line on the terminal while a compile takes long. It is erased afterwards."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

_PATIENCE, _INTERVAL = 3.0, 0.25  # seconds


class Progress:
    """What a compile is doing. Setting `stage` changes the line, if one is shown."""

    def __init__(self) -> None:
        self.stage = "planning"

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        over = threading.Event()
        ticker = threading.Thread(target=self._tick, args=(sys.stderr, over), daemon=True)
        try:
            # There may be no stream, a closed one, or no thread to be had.
            with contextlib.suppress(AttributeError, ValueError, RuntimeError):
                if sys.stderr.isatty():
                    ticker.start()
            yield
        finally:
            over.set()
            if ticker.is_alive():
                ticker.join()

    def _tick(self, terminal: TextIO, over: threading.Event) -> None:
        start, width = time.monotonic(), 0
        with contextlib.suppress(OSError, ValueError):  # the terminal has gone
            while not over.wait(_INTERVAL if width else _PATIENCE):
                line = f"Pullback is compiling: {self.stage}, {time.monotonic() - start:.0f} s"
                width = max(width, len(line))
                print(f"\r{line:{width}}", end="", file=terminal, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=terminal, flush=True)
