"""`torch.multiprocessing`: Python's own. A tensor that is sent is copied, never shared."""

import multiprocessing
from collections.abc import Callable
from multiprocessing import connection
from typing import Any

from pullback.torch._spelling import absent, unsupported

__all__ = ["ProcessExitedException", "set_sharing_strategy", "spawn"]


class ProcessExitedException(RuntimeError):
    """One of the processes of `spawn` has failed."""


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Runs `fn(i, *args)` in each of `nprocs` processes. If one fails, the others are ended."""
    if not join:
        unsupported("spawn with join=False", "Start each multiprocessing.Process yourself.")
    context: Any = multiprocessing.get_context(start_method)
    running = {}
    try:
        for i in range(nprocs):
            process = context.Process(target=fn, args=(i, *args), daemon=daemon)
            process.start()
            running[process.sentinel] = i, process
        while running:
            i, process = running.pop(connection.wait(list(running))[0])
            process.join()
            if process.exitcode:
                raise ProcessExitedException(f"Process {i} ended with status {process.exitcode}.")
    finally:
        for _, process in running.values():
            process.terminate()


def set_sharing_strategy(new_strategy: str) -> None:
    """Does nothing: a loader's batches come through pipes."""


def __getattr__(name: str) -> Any:
    if name in multiprocessing.__all__:
        return getattr(multiprocessing, name)
    return absent(__name__)(name)
