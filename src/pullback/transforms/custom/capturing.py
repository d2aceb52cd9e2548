"""Capturing a function and its rule at the call, so that all that they close over is an operand.

A rule may call its own function. The same call again shares the graph that is being recorded. Any
other, as of order n + 1 in the rule for order n, has its rule recorded when that is first needed.
"""

import copy
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pullback.core.capture import Capture, memory_of
from pullback.core.errors import CaptureError, user_line
from pullback.core.ir import Graph, Var
from pullback.core.live import LiveFloat
from pullback.core.mode import mode, setting
from pullback.transforms.tracing import trace


def captured(f: Callable[..., Any], specs: Sequence[Any], sources: Any = ()) -> Capture:
    """`trace`, with the gradients that a later transform may need left on."""
    with setting(grad=True):
        return trace(f, specs, sources)[0]


def refuse_writes(name: str, *captures: Capture) -> None:
    if any(capture.changes for capture in captures):
        raise CaptureError(
            f"{name}, used at {user_line()}, draws random numbers or writes to a tensor from "
            "outside, which its derivative would do again. Do that outside, and pass the result in."
        )


def _identity(source: Any) -> Hashable:
    """A view such as `A.T` is another object each time that it is written."""
    if not isinstance(source, np.ndarray):
        return id(source)
    return source.ctypes.data, source.shape, source.strides, source.dtype


def outside_values(*captures: Capture, first: Iterable[Any] = ()) -> list[Any]:
    """What the captures read from outside, once each."""
    values = [*first, *(x for capture in captures for x in capture.closed.values())]
    return list({_identity(x): x for x in values}.values())


def closed_graph(capture: Capture, outside: Sequence[Any]) -> Graph:
    """The captured graph, from the `outside` values and then its own arguments."""
    graph, places = capture.graph, {_identity(x): i for i, x in enumerate(outside)}
    arrays = [np.asarray(x.value) if type(x) is LiveFloat else x for x in outside]
    consts = [Var(x.shape, x.dtype, graph) for x in arrays]
    names, constants = {}, dict(graph.constants)
    for var, source in capture.closed.items():
        if (place := places.get(_identity(source))) is not None:
            names[var] = consts[place]
        else:
            constants[var] = _made_inside(source)
    for equation in graph.equations:
        equation.inputs = [names.get(x, x) if type(x) is Var else x for x in equation.inputs]
    inputs = consts + [var for var in graph.inputs if var not in capture.closed]
    return Graph(
        inputs, constants, graph.equations, [names.get(y, y) for y in graph.outputs]
    ).pruned()


def _made_inside(source: Any) -> np.ndarray:
    """The numbers of what a rule has made anew on being recorded a second time."""
    if type(source) is LiveFloat:
        return np.asarray(source.fixed())
    if isinstance(source, np.ndarray) and memory_of(source) is not source:
        return np.array(source)
    raise CaptureError(
        "A rule that calls its own function closes over an array, in a higher derivative, that it "
        "did not use in the first. Pass that array as an argument."
    )


@dataclass
class _Recording:
    code: object
    key: Hashable
    outside: list[Any]
    is_repeated: bool = False
    graph: Graph | None = None


class _Open(threading.local):
    def __init__(self) -> None:
        self.recordings: list[_Recording] = []


_open = _Open()


@dataclass
class RuleCapture:
    """How to record the rule of one call.

    Attributes:
        function: The rule, from arrays of these `specs` to a list of them.
        code: What all calls have in common whose rules are the same Python code.
        key: What they have in common if they are the same call, but for the arrays' numbers.
    """

    name: str
    function: Callable[..., Any]
    specs: Sequence[Any]
    code: object
    key: Hashable

    def begin(self, body: Capture) -> tuple[list[Any], Callable[[], Graph]]:
        """The values from outside of the body and the rule, and a way to get the rule's graph."""
        outer = [x for x in _open.recordings if x.code is self.code]
        return self._deferred(body, outer[-1]) if outer else self._at_once(body)

    def _at_once(self, body: Capture) -> tuple[list[Any], Callable[[], Graph]]:
        recording = _Recording(self.code, self.key, outside_values(body))
        capture, known = self._record(recording), len(recording.outside)
        recording.outside = outside_values(capture, first=recording.outside)
        if recording.is_repeated and len(recording.outside) > known:
            capture = self._record(recording)  # the inner calls must take those too
        graph = recording.graph = closed_graph(capture, recording.outside)
        return recording.outside, lambda: graph

    def _deferred(self, body: Capture, outer: _Recording) -> tuple[list[Any], Callable[[], Graph]]:
        outer.is_repeated, around = True, copy.copy(mode.capture)
        assert around is not None
        around.watch = lambda _: None  # the `jit` that watched may have ended by then
        outside = (
            outer.outside if outer.key == self.key else outside_values(body, first=outer.outside)
        )

        def graph() -> Graph:
            if outer.graph is not None and outer.key == self.key:
                return outer.graph
            recording = _Recording(self.code, self.key, outside)
            with setting(capture=around):  # it has ended, but the closures hold its variables
                capture = self._record(recording)
            recording.graph = closed_graph(capture, outside)
            return recording.graph

        return outside, graph

    def _record(self, recording: _Recording) -> Capture:
        _open.recordings.append(recording)
        try:
            capture = captured(self.function, self.specs)
        finally:
            _open.recordings.pop()
        refuse_writes(f"The rule of {self.name}", capture)
        return capture
