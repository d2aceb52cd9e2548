"""One captured call: what it read, what it wrote and what it returned."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from types import FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, Literal

import numpy as np

from pullback.core import tape, tree
from pullback.core.capture import Capture
from pullback.core.errors import CaptureError, user_line
from pullback.core.halves import is_bfloat16_number, kind_of
from pullback.core.ir import Var
from pullback.core.labelled.labels import Labels
from pullback.core.labelled.tensors import LabelledTensor, labelled_like
from pullback.core.live import LiveFloat
from pullback.core.mode import Scope, mode, setting
from pullback.core.records import Unbuilt, record_of
from pullback.core.tensor import Tensor, as_tensor, filled_grad, value_of, wrap
from pullback.core.views import View
from pullback.ops.elementwise.identity import as_array
from pullback.staging.discovery.arguments import Containers, Dataclasses, holds_parameters
from pullback.staging.discovery.effects import Effects
from pullback.staging.discovery.places import Place
from pullback.staging.discovery.watcher import Watcher
from pullback.staging.handles import new_handle, plain_array, root
from pullback.staging.holding import held_prints, held_signals
from pullback.transforms.boundary import Boundary
from pullback.transforms.walks import history

_CODE = (type, ModuleType, FunctionType, FrameType, GeneratorType)


@dataclass(eq=False)
class Output:
    """A value that the call made and that outlives it.

    Its history is "none", that of a new "leaf", "kept" from the tensor that it overwrites, or
    "connected" to a tensor from outside.
    """

    var: Var
    node: tape.Node | None
    kind: type = Tensor  # or a subclass, or ndarray
    is_array: bool = False
    history: Literal["none", "leaf", "kept", "connected"] = "none"
    labels: Labels | None = None


def is_array_argument(value: Any) -> bool:
    """Whether an argument is a run-time input. NumPy's integers, like Python's, are keys."""
    if isinstance(value, np.ndarray):
        return kind_of(value.dtype) in "biufc"
    return isinstance(value, np.inexact) or is_bfloat16_number(value)


class Recording:
    """A call, captured and then taken back.

    Ops record themselves in the graph, in `Primitive.apply`. The watcher only finds the Python
    state that the call touches.

    The function gets a stand-in for each tensor argument, so that the graph serves any tensor in
    that position. The attributes name the caller's own tensors again. In their trees, a leaf is
    a `Output`, a tensor from outside, a `LiveFloat`, or a constant.

    Attributes:
        watcher, reads, effects: How the call was followed, what it touched, and what it changed.
        inputs: For the position of each array or float among `leaves`, its `Var` or `LiveFloat`.
        stand_ins: The tensor arguments that had a stand-in, by `id`.
        closed: The tensor, array or `LiveFloat` behind each other input of the graph.
        changes: The new value of each tensor from outside.
        grads: The new `.grad` of each tensor from outside or `Output`.
        grads_read: The `.grad` that each tensor had, if the call looked at it.
        rebound: The tree that the call put in each place.
        entries: What it put in the caller's lists and dicts, which `containers` numbers.
        differentiable: The inputs to which the history of a result leads.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        counters: Collection[Any] = (),
    ) -> None:
        self._function, self.counters = function, counters
        if not self._capture_with_open_dataclasses((args, kwargs)):
            self.leaves, self.structure = tree.flatten((args, kwargs))
            self._capture_as_needed()
        self._warn()

    def _capture_with_open_dataclasses(self, arguments: Any) -> bool:
        """Takes those of numbers for trees, unless the call treats one as an object."""
        opened: list[Any] = []
        self.leaves, self.structure = tree.flatten(
            arguments, lambda x: holds_parameters(x) and not opened.append(x)
        )
        if not opened:
            return False
        try:
            self._capture_as_needed()
            if self._are_copies_enough and self.reads.outside.keys().isdisjoint(map(id, opened)):
                return True
        except Exception:  # it may branch on an array that it finds there
            pass
        self.effects.take_back_side_effects()
        return False

    def _capture_as_needed(self) -> None:
        self._has_live_numbers, self._has_stand_ins = True, True
        try:
            self._capture()
            needs_plain_numbers = self.watcher.needs_plain_floats
        except Exception:
            if not (self.host_tape.has_counters or any(type(x) is float for x in self.leaves)):
                raise
            needs_plain_numbers = True  # some code, such as `json`'s, takes only a real float
        if needs_plain_numbers:
            self._has_live_numbers = False
            self.effects.take_back_side_effects()
            self._capture()
        if self._stand_ins_hid_aliasing():
            self._has_stand_ins = False
            self.effects.take_back_side_effects()
            with held_prints():
                self._capture()

    def _capture(self) -> None:
        watcher = self.watcher = Watcher(self.counters if self._has_live_numbers else ())
        self.host_tape, self.reads, scope = watcher.host_tape, watcher.reads, Scope()
        self.inputs: dict[int, Var | LiveFloat] = {}
        self.stand_ins: dict[int, Tensor] = {}
        self._outputs: dict[int, tuple[Tensor, Output]] = {}
        self.effects = Effects(self.reads)
        objects = [x for x in self.leaves if not (isinstance(x, Tensor) or is_array_argument(x))]
        with held_signals(watcher), setting(scope=scope):
            handles = [self._stand_in(x) if isinstance(x, Tensor) else x for x in self.leaves]
            self._originals = {id(x): leaf for x, leaf in zip(handles, self.leaves)}
            try:
                with Boundary(()), watcher.open() as capture:
                    given = [self._declare(capture, i, x) for i, x in enumerate(handles)]
                    args, kwargs = tree.unflatten(self.structure, given)
                    arrays = {id(given[i]) for i, x in self.inputs.items() if type(x) is Var}
                    copies = Containers((*args, *kwargs.values()), arrays)
                    records = Dataclasses((args, kwargs), self.structure)
                    try:
                        result = watcher.run(self._function, args, kwargs, objects)
                        self._are_copies_enough = records.are_untouched(
                            self.reads.fixed, watcher.typed
                        )
                        result = self._keep(self._checked(result))
                    finally:
                        self.host_tape.undo()
                        self.effects.settle(set(capture.arrays_read))
                    self.used_outside_tensor = scope.used_outside_tensor
                    rebound = {place: self._keep(new) for place, new in self.effects.writes}
                    entries = [(i, key, self._keep(new)) for i, key, new in copies.changes()]
                    grads = [(x, self._keep(x._grad)) for x in capture.grads_written]
                    self._final = {i: getattr(given[i], "_value", None) for i in self.inputs}
            finally:
                self.effects.take_back()
                in_doubt = watcher.close()
            self.effects.adopt(self._was_made_on_the_side, in_doubt.add)
        self.graph, self._has_replaced_an_array = capture.graph, copies.has_replaced_an_array
        self.closed = {var: self._original(source) for var, source in capture.closed.items()}
        self._touched = [
            *capture.closed.values(),
            *capture.grads_read,
            *capture.grads_written,
            *(change.tensor for change in capture.changes),
        ]
        self.result = self._resolve(result)
        self.entries = [(i, key, self._resolve(new)) for i, key, new in entries]
        self.rebound: list[tuple[Place, Any]] = [
            (place, self._resolve(rebound[place])) for place, _ in self.effects.writes
        ]
        self.changes = {
            self._original(tensor): Output(
                var, node, history="kept" if node is tensor._node else "none"
            )
            for tensor, var, node in capture.changes
            if _is_outside(tensor)
        }
        self.grads = [
            (self._resolve(owner), self._resolve(grad))
            for owner, grad in grads
            if _is_outside(owner) or id(owner) in self._outputs
        ]
        self.grads_read = {
            self._original(owner): grad
            for owner, grad in capture.grads_read.items()
            if _is_outside(owner)
        }
        outputs = [output for handle, output in self._outputs.values() if not _is_outside(handle)]
        reached = _classify([*outputs, *self.changes.values()], capture.first_order)
        self.differentiable = {
            var for var, x in capture.closed.items() if isinstance(x, Tensor) and x._node in reached
        }

    def _warn(self) -> None:
        """Of what differs from eager code, but may be right as it stands."""
        finals = [x for i, x in self._final.items() if type(x) is Var and x is not self.inputs[i]]
        lines = [x.line for x in finals if x.line] + [user_line()] * self._has_replaced_an_array
        for line in lines:
            warnings.warn_explicit(
                f"An ndarray argument is written to or replaced at {line}. Under jit that does "
                "not reach the caller's array. Return the new value, or pass a tensor.",
                RuntimeWarning,
                *line,
            )
        for step in self.host_tape.steps:
            if step.kind == "text" and step.function is None:
                warnings.warn_explicit(
                    f"A tensor is turned into text at {step.line}, but inside jit its numbers are "
                    "not known yet. Return it and do that outside.",
                    RuntimeWarning,
                    *step.line,
                )

    def _was_made_on_the_side(self, value: Any) -> bool:
        is_known = id(value) in self._originals or id(value) in self.reads.outside
        return isinstance(value, Tensor) and _is_outside(value) and not is_known

    def _stand_in(self, tensor: Tensor) -> Tensor:
        if not self._has_stand_ins:
            self.reads.reach(tensor, "an argument")
            return tensor
        if id(tensor) not in self.stand_ins:
            kind = tensor._ordinary if isinstance(tensor, View) else type(tensor)
            stand_in = self.stand_ins[id(tensor)] = new_handle(kind, tensor._value, None)
            if tensor._node is not None:
                stand_in._node = tape.leaf(stand_in) if tensor.is_leaf else tape.alias(None)
                stand_in._node.hooks = tensor._node.hooks if tensor.is_leaf else ()
            if hasattr(tensor, "_is_array"):
                as_array(stand_in)
            stand_in._grad = filled_grad(tensor)
            if type(tensor) is LabelledTensor:
                stand_in._labels = tensor._labels
        return self.stand_ins[id(tensor)]

    def _declare(self, capture: Capture, position: int, value: Any) -> Any:
        if type(value) is float and self._has_live_numbers:
            self.inputs[position] = self.host_tape.argument(value)
            return self.inputs[position]
        if not is_array_argument(value):
            return value
        array = plain_array(value)
        self.inputs[position] = capture.input(array.shape, array.dtype, array)
        tensor = labelled_like(value, wrap(self.inputs[position]))
        return as_array(tensor) if isinstance(value, np.ndarray) else tensor

    def _checked(self, result: Any) -> Any:
        for leaf in tree.flatten(result, self._is_new_dataclass)[0]:
            is_new = not (isinstance(leaf, Tensor) or id(leaf) in self.reads.outside)
            if is_new and id(leaf) not in self._originals and self._holds_a_new_tensor(leaf):
                raise CaptureError(
                    f"The compiled call at {user_line()} returns tensors inside a "
                    f"{type(leaf).__name__}. Return a tuple, a list, a dict or a dataclass."
                )
        return result

    def _is_new_dataclass(self, value: Any) -> bool:
        return id(value) not in self.reads.outside and id(value) not in self._originals

    def _holds_a_new_tensor(self, value: Any) -> bool:
        pending, seen = [value], {}
        while pending:
            if isinstance(part := pending.pop(), Tensor):
                if not _is_outside(part):
                    return True
            elif not (id(part) in seen or id(part) in self.reads.outside):
                seen[id(part)] = part
                pending += [] if isinstance(part, _CODE) else gc.get_referents(part)
        return False

    def _keep(self, value: Any) -> Any:
        """Reads a tree's values while the capture is still open."""

        def keep(leaf: Any) -> Any:
            if (record := record_of(leaf)) and self._is_new_dataclass(leaf):
                return Unbuilt(record, self._keep(tuple(getattr(leaf, x) for x in record.names)))
            if isinstance(leaf, np.ndarray) and is_array_argument(leaf):
                return Output(value_of(as_tensor(leaf)), None, np.ndarray)
            if isinstance(leaf, Tensor) and id(leaf) not in self._outputs:
                kind = leaf._ordinary if isinstance(leaf, View) else type(leaf)
                output = Output(value_of(leaf), leaf._node, kind, hasattr(leaf, "_is_array"))
                output.labels = leaf._labels if kind is LabelledTensor else None
                self._outputs[id(leaf)] = leaf, output
            return leaf

        return tree.map_leaves(keep, value)

    def _resolve(self, value: Any) -> Any:
        def resolve(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            return self._original(leaf) if _is_outside(leaf) else self._outputs[id(leaf)][1]

        return tree.map_leaves(resolve, value)

    def _original(self, value: Any) -> Any:
        return self._originals.get(id(value), value) if isinstance(value, Tensor) else value

    @property
    def written(self) -> list[Tensor]:
        """The tensors from outside whose value or `.grad` changes."""
        owners = [owner for owner, _ in self.grads if isinstance(owner, Tensor)]
        return list(dict.fromkeys([*self.changes, *owners]))

    def is_sensitive(self) -> Callable[[Tensor], bool]:
        """A test of whether it matters that a tensor is not also some other one in the call."""
        written = {root(x) for x in self.written}
        differentiates = any(equation.derivative for equation in self.graph.equations)
        return lambda x: root(x) in written or (differentiates and x.requires_grad and x.is_leaf)

    def _stand_ins_hid_aliasing(self) -> bool:
        """Whether an argument shares its numbers with another tensor, and that matters."""
        touched = {id(x): x for x in self._touched if isinstance(x, Tensor)}
        if not self.stand_ins.keys().isdisjoint([*touched, *self.reads.outside]):
            return True
        roots = [root(self._original(x)) for x in touched.values()]
        is_sensitive, seen = self.is_sensitive(), set()
        for tensor in roots:
            if tensor in seen and is_sensitive(tensor):
                return True
            seen.add(tensor)
        return False


def call_eagerly(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Calls the function on what a capture would give it: its own tensor for each array."""

    def enter(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray) and is_array_argument(leaf):
            return as_array(labelled_like(leaf, as_tensor(leaf)))
        return leaf

    if mode.capture is not None:
        args, kwargs = tree.map_leaves(enter, (args, kwargs))
        return function(*args, **kwargs)
    with Boundary((args, kwargs)) as boundary:
        args, kwargs = tree.map_leaves(enter, (args, kwargs))
        result = function(*args, **kwargs)
    return boundary.export(result)


def _is_outside(tensor: Tensor) -> bool:
    """Whether a tensor is older than the capture that has just ended."""
    return not isinstance(tensor, View) and type(tensor._value) is not Var


def _classify(values: Iterable[Output], first_order: int) -> set[tape.Node | None]:
    """Sets each value's `history`, and returns the nodes that those histories lead to."""
    values = [output for output in values if output.history != "kept" and output.node is not None]
    new_leaves = {output.node for output in values if output.node and output.node.is_leaf}
    connected, freed, on_new_leaf = set(), set(), set(new_leaves)
    reached = {output.node for output in values}
    for node in history(reached, first_order):
        parents = [parent for parent in node.parents if parent is not None]
        reached.update(parents)
        if node.args is None or not freed.isdisjoint(parents):
            freed.add(node)
        elif any(parent.order < first_order or parent in connected for parent in parents):
            connected.add(node)
        if node.hooks and node in connected:
            raise CaptureError(
                f"The compiled call at {user_line()} registers a hook on a tensor, and a backward "
                "pass outside could not run it. Compile the backward pass too, or neither."
            )
        if not on_new_leaf.isdisjoint(parents):
            on_new_leaf.add(node)
    for output in values:
        assert output.node is not None
        if output.node.order < first_order or output.node in connected:
            output.history = "connected"
        elif output.node.is_leaf:
            output.history = "leaf"
        if output.node in on_new_leaf and output.node not in freed and not output.node.is_leaf:
            raise CaptureError(
                f"A result made at {output.var.line} depends on a leaf that was made, or switched "
                "on, inside the compiled function, and a later backward pass could not reach it. "
                "Set requires_grad before the call, or detach the result."
            )
    return reached
