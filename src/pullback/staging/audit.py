"""The audit: capturing again now and then, to notice a change that no key can hold.

Watching cannot see inside a file, the clock or a C extension. So on its calls 2, 4, 8 and so on, a
variant is compared with a fresh capture.
"""

import hashlib
import itertools
import os
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.capture import memory_of, same_bits
from pullback.core.errors import Line, user_line
from pullback.core.ir import Graph, Var
from pullback.core.live import LiveFloat
from pullback.staging.discovery.places import is_atom
from pullback.staging.discovery.recording import Output, Recording

Summary = list[tuple[int, Line | None]]  # a hash for each thing that a call does, and its line


class Audit:
    """When one variant is audited, and what it is compared with.

    Attributes:
        countdown: Each launch takes 1 from its item, and asks for the audit once that reaches 0.
        calls: How many the variant had served at its last audit.
        counters: The numbers that its capture took for inputs, as an audit must too.
        counts: The whole numbers that it added to and did not use, each with that line.
        is_repeatable: If not, the variant serves one call, and the countdown ends at the next.
        is_on_trial: Its first call filled a library's cache, so its second must be audited.
    """

    def __init__(self, call: Recording, uses: int = 1) -> None:
        """`uses` counts the captures, this one too, that have led to the same program."""
        setting, watcher, effects = os.environ.get("PULLBACK_CHECK", ""), call.watcher, call.effects
        if setting not in ("", "0", "1"):
            raise ValueError(f"PULLBACK_CHECK is 0 (no audits) or 1 (every call), not {setting!r}.")
        self._is_always, self.is_repeatable = setting == "1", effects.is_repeatable
        self._is_needed = self._is_always or (watcher.reads_the_world and setting != "0")
        # Another capture repeats output, and for a moment changes state that a thread may be using.
        self._is_harmless = watcher.has_watched and not watcher.has_output and setting != "0"
        self._minds_threads = bool(call.written or effects.writes or effects.side_effects)
        self.is_on_trial, self.counters = effects.has_filled_caches, call.counters
        may_capture = self._is_needed or self._is_harmless or self.is_on_trial
        self._summary, self._loose = (summary(call), _loose(call)) if may_capture else ([], [])
        self.counts = {x.identity: x.counted_at for x in effects.side_effects if x.counted_at}
        self.calls, self.countdown = 1, [2]
        self._agreed = uses  # those captures stand for the audits of as many calls

    @property
    def should_capture(self) -> bool:
        is_alone = not self._minds_threads or threading.active_count() == 1
        is_due = self._is_harmless and is_alone and 2 * self.calls > self._agreed
        return self._is_needed or self.is_on_trial or is_due

    def difference(self, call: Recording) -> Line | None:
        """The first line at which a fresh capture does something else, if there is one."""
        for old, new in itertools.zip_longest(self._summary, summary(call), fillvalue=(0, None)):
            if old[0] != new[0]:
                return new[1] or old[1] or user_line()
        for (_, old), (var, new) in zip(self._loose, _loose(call)):
            if old is not new and not same_bits(old, new):
                uses = (x.line for x in call.graph.equations if any(y is var for y in x.operands))
                return next(uses, None) or user_line()
        return None

    def postpone(self) -> None:
        """Waits for as many calls again as there have been."""
        wait = 1 if self._is_always else 2 * self.calls
        self.calls = self.calls + 1 if self._is_always else wait
        self.countdown[0], self.is_on_trial = wait + 1, False  # this call's own launch counts too


def summary(call: Recording) -> Summary:
    """What the call computes, returns and writes, in a form that keeps none of it alive."""
    state = [(x.label, new) for x, new in call.rebound if x.is_read or _outputs(new)]
    grads = [grad for _, grad in call.grads]
    effects = [call.result, state, call.entries, [*call.changes.values()], grads]
    steps = [x for x in call.host_tape.steps if x.kind not in ("argument", "shown")]
    found: Summary = [(hash((x.kind, _described(x.args))), x.line) for x in steps]
    graph = call.graph.pruned(output.var for output in _outputs(effects))
    found += _equations(graph, call.closed)
    leaves, structure = tree.flatten(effects)
    return [*found, (hash((tree.describe(structure), *map(_described, leaves))), None)]


def _loose(call: Recording) -> list[tuple[Var, np.ndarray]]:
    """The arrays that ops read and that no place holds, such as one loaded from a file."""
    arrays = [(var, x) for var, x in call.closed.items() if isinstance(x, np.ndarray)]
    return [(var, x) for var, x in arrays if id(memory_of(x)) not in call.reads.arrays]


def _outputs(value: Any) -> list[Output]:
    return [leaf for leaf in tree.flatten(value)[0] if type(leaf) is Output]


def _equations(graph: Graph, closed: Any = ()) -> Iterator[tuple[int, Line | None]]:
    names: dict[Var, Any] = {x: (i,) for i, x in enumerate(graph.inputs) if x not in closed}
    names.update((var, _described(value)) for var, value in graph.constants.items())

    seen: dict[Graph, int] = {}

    def name(x: Any) -> Any:
        return (names.setdefault(x, len(names)), x.shape, x.dtype) if type(x) is Var else repr(x)

    for equation in graph.equations:
        for inner in equation.subgraphs:
            yield from [(seen[inner], None)] if inner in seen else _equations(inner)
            seen.setdefault(inner, len(seen))
        parts = map(name, (*equation.inputs, *equation.outputs))
        params = _described([*equation.params.values()])
        yield hash((equation.primitive, *parts, params)), equation.line
    yield hash((*map(name, graph.outputs),)), None


def _described(value: Any) -> Any:
    """A plain value exactly, and any other by its kind."""
    if type(value) in (tuple, list):
        return (*map(_described, value),)
    if type(value) is LiveFloat:
        return "number", value.index
    if isinstance(value, np.ndarray):
        return hashlib.blake2b(value.tobytes()).digest()
    if hasattr(type(value), "plain_arguments"):  # the call of a `Function`
        return _described(value.plain_arguments)
    return repr(value) if is_atom(value) else type(value).__name__
