"""A capture that is only looked at, and so must leave no trace."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pullback.core.capture import Capture
from pullback.core.live import HostTape


@contextlib.contextmanager
def rehearsal() -> Iterator[Capture]:
    """A `Capture` that also takes back changes to hyperparameters and to modules' attributes."""
    saved: dict[int, tuple[Any, Any]] = {}

    def watch(thing: Any) -> None:
        if id(attributes := vars(thing)) not in saved:
            for holder in (attributes, *attributes.values()):
                if type(holder) in (dict, list):
                    saved.setdefault(id(holder), (holder, holder.copy()))

    host = HostTape()
    try:
        with Capture(host, watch) as capture:
            yield capture
    finally:
        host.undo()
        for holder, contents in saved.values():
            holder.clear()
            (holder.update if type(holder) is dict else holder.extend)(contents)
