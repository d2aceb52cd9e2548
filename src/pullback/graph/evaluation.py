"""Making the recorded calls, on tensors. `jit` captures this like any other function."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core import tape, tree
from pullback.core.errors import CaptureError, Line, user_line
from pullback.core.halves import kind_of
from pullback.core.mode import mode, setting
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor, constant, value_of, wrap
from pullback.graph.building import check_seed, check_update
from pullback.graph.known import Outcome
from pullback.graph.node import Node, ancestry, label
from pullback.graph.origins import Call, Gradients, Update, Variable
from pullback.transforms.walks import downstream, history, pull_back


class Portion:
    """The part of a graph that some fetches and updates need, given which nodes are fed.

    Attributes:
        fed: The fed nodes that it reads. `evaluate` takes their values in this order.
    """

    def __init__(
        self, fetches: Sequence[Node], updates: Sequence[Node], offered: Sequence[Node]
    ) -> None:
        given = set(offered)
        nodes = ancestry([*fetches, *updates], stop=given)
        needed = set(nodes)
        self.fetches = fetches
        self.fed = [node for node in offered if node in needed]
        self.nodes = [node for node in nodes if node not in given]
        if missing := [node for node in self.nodes if node._origin is None]:
            raise ValueError(f"This run needs a feed for the {' and '.join(map(label, missing))}.")
        self.variables = {
            node: node._origin.tensor for node in self.nodes if type(node._origin) is Variable
        }
        self.wanted: dict[int, list[Node]] = defaultdict(list)  # the xs of each `gradients` call
        self.last_walk = None
        for node in self.nodes:
            if type(node._origin) is Gradients:
                self.wanted[id(node._origin)].append(node.inputs[-1])
                self.last_walk = node._origin
        self.sources = {x for xs in self.wanted.values() for x in xs}
        self._check_updates()

    def _check_updates(self) -> None:
        updates = [(node, node._origin) for node in self.nodes if type(node._origin) is Update]
        counts = Counter(update.tensor for _, update in updates)
        for node, update in updates:
            if not update.adds and counts[update.tensor] > 1:
                raise ValueError(
                    f"One run both assigns to the {label(node.inputs[0])} and updates it again. "
                    "Updates land together, so only several assign_add can be combined."
                )

    def evaluate(self, *feeds: Any) -> list[Tensor]:
        """The value of each fetch. It also makes the updates."""
        run, sources = _Run(self), [t for x, t in self.variables.items() if x in self.sources]
        with setting(grad=True), _differentiable(sources):
            run.compute(feeds)
        with setting(grad=False):
            results = [run.result(node) for node in self.fetches]
            for tensor, value in run.updates.items():
                tensor.data = value
        return results


Plan = Portion  # its name in pickles of executors


@contextlib.contextmanager
def _differentiable(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Puts frozen parameters on the tape for a while. Their modules read them directly."""
    frozen = [t for t in tensors if t._node is None and kind_of(t.dtype) in "fc"]
    for tensor in frozen:
        tensor._node = tape.alias(None)
    try:
        yield
    finally:
        for tensor in frozen:
            tensor._node = None


class _Run:
    """The values of one evaluation."""

    def __init__(self, portion: Portion) -> None:
        self.portion = portion
        self.values: dict[Node, Any] = {}
        self.shared: dict[int, Any] = {}  # the results of each call that has several
        self.updates: dict[Tensor, Tensor] = {}

    def compute(self, feeds: Sequence[Any]) -> None:
        portion, values = self.portion, self.values
        for node, feed in zip(portion.fed, feeds, strict=True):
            values[node] = _source(feed) if node in portion.sources else as_tensor(feed)
        for node, tensor in portion.variables.items():  # read first, before a module changes any
            needs_cast = node in portion.sources and tensor._node is None
            values[node] = _source(tensor) if needs_cast else _handle(tensor)
        equations, here = mode.capture.graph.equations if mode.capture else [], user_line()
        for node in portion.nodes:
            if node in values:
                continue
            start, first_order = len(equations), tape.next_order()
            try:
                value = self._value(node)
            except Exception as error:
                error.add_note(f"This happened in the graph's {label(node)}.")
                raise
            values[node] = _source(value) if node in portion.sources else value
            _credit(equations[start:], here, node._line)
            if mode.observer is not None and isinstance(value, Tensor):
                _credit(history([value._node], first_order), here, node._line)

    def result(self, node: Node) -> Tensor:
        # Integers that this run differentiates have become floats on the way.
        is_exact = self.portion.sources and node.dtype is not None and node.dtype.kind in "biu"
        return ops.stop_gradient(as_tensor(self.values[node], node.dtype if is_exact else None))

    def _value(self, node: Node) -> Any:
        origin = node._origin
        if type(origin) is Call:
            if node._index is None:
                return self._call(origin, node)
            if id(origin) not in self.shared:
                self.shared[id(origin)] = tree.flatten(self._call(origin, node))[0]
            return self.shared[id(origin)][node._index]
        if type(origin) is Gradients:
            if id(origin) not in self.shared:
                self.shared[id(origin)] = self._walk(origin)
            return self.shared[id(origin)][node.inputs[-1]]
        if type(origin) is Update:
            return self._update(origin, *(self.values[x] for x in node.inputs))
        assert isinstance(origin, np.ndarray)
        return constant(origin)

    def _call(self, call: Call, node: Node) -> Any:
        operands = [self.values[x] for x in node.inputs]
        if call.tracked and call.outcome is None and isinstance(call.function, Primitive):
            return call.apply(operands)
        with setting(grad=call.tracked):
            result = call.apply(map(_handle, operands))  # a module may write to its argument
        if call.outcome is not None:
            _confirm(call.outcome, result)
        return result

    def _walk(self, call: Gradients) -> dict[Node, Tensor]:
        xs = {x: self.values[x] for x in self.portion.wanted[id(call)]}
        seeds = []
        with setting(differentiating=True):
            for output, given in zip(call.ys, call.seeds):
                y = as_tensor(self.values[output])
                seed = ops.ones_like(y) if given is None else as_tensor(self.values[given], y.dtype)
                check_seed(seed.shape, y.shape)
                seeds.append((y._node, seed))
        sources = {x._node for x in xs.values()}
        oldest = min(source.order for source in sources)
        nodes = downstream(history((root for root, _ in seeds), oldest), sources)
        # Only a later walk could differentiate this one.
        found = pull_back(nodes, seeds, sources, create_graph=call is not self.portion.last_walk)
        return {x: found[t._node] if t._node in found else ops.zeros_like(t) for x, t in xs.items()}

    def _update(self, update: Update, old: Tensor, value: Any) -> Tensor:
        tensor, value = update.tensor, as_tensor(value)
        check_update(update, value)
        value = as_tensor(value, tensor.dtype)
        if not update.adds:
            self.updates[tensor] = value
            return value
        new = as_tensor(old, tensor.dtype) + value
        self.updates[tensor] = self.updates[tensor] + value if tensor in self.updates else new
        return new


def _confirm(outcome: Outcome, result: Any) -> None:
    """Raises unless a call's result has the form for which its nodes were made."""
    if outcome.structure is None and outcome.leaves[0].shape is None:
        return
    leaves, structure = tree.flatten(result)
    if structure != outcome.structure:
        now, then = tree.describe(structure), tree.describe(outcome.structure)
    else:
        shapes = zip(leaves, [known.shape for known in outcome.leaves if outcome.is_presumed])
        ranks = [(np.ndim(x), len(shape)) for x, shape in shapes if shape is not None]
        if not (wrong := [pair for pair in ranks if pair[0] != pair[1]]):
            return
        now, then = (f"an array of {rank} axes" for rank in wrong[0])
    raise CaptureError(
        f"A call returns {now} in this run, but it returned {then} when the graph was built. Give "
        "its placeholders the sizes that this depends on, or build the node again."
    )


def _handle(value: Any) -> Any:
    return wrap(value_of(value), value._node) if isinstance(value, Tensor) else value


def _source(value: Any) -> Tensor:
    """The value with a tape node of its own, to differentiate with respect to."""
    x = as_tensor(value)
    x = x if kind_of(x.dtype) in "fc" else as_tensor(x, np.float64)
    return wrap(value_of(x), tape.alias(x._node))


def _credit(steps: Sequence[Any], running: Line, building: Line) -> None:
    """Reports should name the line that built a node, and not the one that ran it."""
    for step in steps:
        if getattr(step, "line", None) == running:
            step.line = type(step.line)(*building)
