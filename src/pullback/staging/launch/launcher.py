"""A variant: a compiled program, and the generated function that checks, runs and commits it.

For `lambda x: np.sum(x)`, that function is about this. `Variant.source` has the real text.

    def launch(args, kwargs):
        if len(args) != 1 or type(args[0]) is not ndarray: return Miss(...)
        if args[0].shape != (100,) or args[0].dtype != float64: return Miss(...)
        countdown[0] -= 1
        if countdown[0] <= 0: return DUE  # for an audit
        result = empty((), float64)
        program.run((args[0], result))
        return result
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pullback.core import tree
from pullback.core.interpreter.references import UNSHARED
from pullback.core.ir import Graph, Var
from pullback.core.live import LiveFloat
from pullback.core.mode import mode
from pullback.core.records import Unbuilt
from pullback.core.tensor import DIALECTS, Tensor
from pullback.core.views import View
from pullback.staging.audit import Audit
from pullback.staging.discovery.places import MISSING
from pullback.staging.discovery.recording import Output, Recording
from pullback.staging.launch.differentiable import Subprogram, stages
from pullback.staging.launch.guards import Guards
from pullback.staging.launch.helpers import Recycler
from pullback.staging.launch.source import Source, as_tuple
from pullback.staging.launch.sparse_gradients import Recipe, recipes
from pullback.staging.launch.varying import Compilation
from pullback.staging.mutex import Mutex

Compile = Callable[[Graph, dict[int, int], list[int]], tuple[Compilation, Callable[..., None]]]


class Variant(NamedTuple):
    """`launch(args, kwargs)` gives the call's result, or a `Miss` and changes nothing."""

    launch: Callable[..., Any]
    compilation: Compilation
    repaid_after: float  # the calls after which a padded program should give way to an exact one
    reason: str | None
    audit: Audit
    source: str


def build(
    call: Recording,
    mutex: Mutex,
    forget: Callable[..., None],
    reason: str | None,
    expects_replacements: bool,
    compile: Compile,
    recyclers: Mapping[int, Recycler],
) -> Variant:
    """Compiles a recording. `forget` is called when an object that it was given has died."""
    builder = _Builder(call, mutex, forget, expects_replacements, compile, recyclers)
    audit = Audit(call, builder.compilation.uses)
    launch, repaid_after = builder.write(audit), getattr(builder.run, "repaid_after", math.inf)
    return Variant(launch, builder.compilation, repaid_after, reason, audit, builder.source.text)


class _Builder:
    """Making one compiles the graph to native code. `write` then generates the launcher."""

    def __init__(
        self,
        call: Recording,
        mutex: Mutex,
        forget: Callable[..., None],
        expects_replacements: bool,
        compile: Compile,
        recyclers: Mapping[int, Recycler],
    ) -> None:
        self.recyclers = (recyclers[i] for i in itertools.count())
        self.call, self.mutex, self.source = call, mutex, Source()
        self.gives_tensors = (
            call.used_outside_tensor
            or mode.scope is not None
            or any(isinstance(x, Tensor) for x in call.leaves)
            or any(output.kind in DIALECTS for output in _outputs(call.result))
        )
        stored = _outputs([call.result, call.rebound, call.entries])
        self.grads: list[tuple[Any, Any]] = [
            (x, grad) for x, grad in call.grads if type(x) is not Output or x in stored
        ]
        self.unfilled = self._leave_unfilled(set(stored))
        grads = [grad for _, grad in self.grads] + [parts for _, _, parts in self.unfilled]
        self.handles = list(dict.fromkeys([*stored, *_outputs(grads)]))
        # Switching `requires_grad` rebinds a tensor to the value that it has.
        self.changes = {
            tensor: output
            for tensor, output in call.changes.items()
            if call.closed.get(output.var) is not tensor
        }
        self.outputs = [*self.handles, *self.changes.values()]
        self.connected = [output for output in self.outputs if output.history == "connected"]
        self.overwritten: dict[Output, Tensor] = {}
        self.reused_grads: dict[Output, Tensor] = {}
        if not self.connected:  # or else the backward pass needs the old values
            self._choose_in_place(set(stored))
        self.has_effects = any(step.kind == "effect" for step in call.host_tape.steps)
        self.has_state = self.has_effects or any(
            [call.changes, self.grads, self.unfilled, call.rebound, call.entries]
        )
        self.has_run = bytearray(1)  # the native code sets it, along with the state
        in_place = self._arrange()
        self.compilation, self.run = compile(self.graph, in_place, self._steady())
        self.guards = Guards(
            self.source, call, set(self.overwritten.values()), forget, mutex, expects_replacements
        )
        self.buffers: dict[Output, str] = {}
        self.names: dict[Output, str] = {}

    def _leave_unfilled(self, stored: set[Output]) -> list[tuple[Tensor, Recipe, list[Output]]]:
        """Takes the sparse gradients out of `grads`: their owners, recipes and parts."""
        counts = Counter(grad for _, grad in self.grads if type(grad) is Output)
        plain = {x: grad for x, grad in self.grads if _is_plain(x, grad) and grad not in stored}
        found = recipes(self.call.graph, [x.var for x in plain.values() if counts[x] == 1])
        sparse = {x: found[grad.var] for x, grad in plain.items() if grad.var in found}
        self.grads = [(x, grad) for x, grad in self.grads if type(x) is Output or x not in sparse]
        return [
            (x, recipe, [Output(var, None, np.ndarray) for var in recipe.parts])
            for x, recipe in sparse.items()
        ]

    def _choose_in_place(self, stored: set[Output]) -> None:
        for tensor, output in self.changes.items():
            fits = (tensor.shape, tensor.dtype) == (output.var.shape, output.var.dtype)
            if fits and not isinstance(type(tensor)._value, property):  # as a view's is
                self.overwritten[output] = tensor
        for owner, grad in self.grads:
            if _is_plain(owner, grad) and grad not in stored:
                self.reused_grads[grad] = owner

    def _arrange(self) -> dict[int, int]:
        """Makes the graph to compile, and says which input each output overwrites, if any."""
        graph = self.graph = self.call.graph.pruned(output.var for output in self.outputs)
        read = {var for equation in graph.equations for var in equation.operands}
        read.update(graph.outputs)
        graph.inputs = [var for var in graph.inputs if var in read]
        position = {id(self.call.closed.get(var)): i for i, var in enumerate(graph.inputs)}
        self.write_only: dict[Var, Output] = {}
        in_place = {}
        for i, output in enumerate(self.outputs):
            if output in self.overwritten and id(self.overwritten[output]) in position:
                in_place[i] = position[id(self.overwritten[output])]
            elif output in self.overwritten or output in self.reused_grads:
                in_place[i] = len(graph.inputs)
                graph.inputs.append(Var(output.var.shape, output.var.dtype, self.call.graph))
                self.write_only[graph.inputs[-1]] = output
        self.flag = Var((), np.dtype(np.bool_))
        if self.has_state:
            in_place[len(graph.outputs)] = len(graph.inputs)
            graph.inputs.append(self.flag)
            graph.outputs.append(true := Var((), self.flag.dtype))
            graph.constants[true] = np.array(True)
        return in_place

    def _steady(self) -> list[int]:
        """The inputs that are likely the same on the next call: weights that it does not train."""
        call = self.call
        replaced = [x for place, _ in call.rebound for x in tree.flatten(place.before)[0]]
        passing = {id(x) for x in (*call.leaves, *call.written, *replaced)}
        return [
            i
            for i, var in enumerate(self.graph.inputs)
            if isinstance(x := call.closed.get(var), Tensor)
            and not (id(x) in passing or isinstance(x, View) or var in call.differentiable)
        ]

    def write(self, audit: Audit) -> Callable[..., Any]:
        source = self.source
        with contextlib.ExitStack() as blocks:
            if self.has_state:
                blocks.enter_context(source.block(f"with {source.name(self.mutex)}.lock"))
            with self._missing_on_error():
                self.guards.write()
            whole = self._whole_or_not_at_all() if self.has_state else contextlib.nullcontext([])
            with whole as commit:
                if self.call.host_tape.steps:
                    with self._missing_on_error():
                        self.guards.write_host_steps()
                left = f"{source.name(audit.countdown)}[0]"
                source.line(f"{left} -= 1")
                source.line(f"if {left} <= 0: return {source.miss_form.format('DUE')}")
                inputs = self._run()
                with source.recorded() as lines:
                    self._commit(inputs)
                commit += lines
            source.line(f"return {self._tree(self.call.result, self.gives_tensors)}")
        return source.finish()

    @contextlib.contextmanager
    def _missing_on_error(self) -> Iterator[None]:
        """If the error is the user's, capturing again raises it from their own line."""
        with self.source.block("try"):
            yield
        with self.source.block("except Exception"):
            self.source.line(self.source.miss("something that it reads is gone or has changed"))

    @contextlib.contextmanager
    def _whole_or_not_at_all(self) -> Iterator[list[str]]:
        """Ctrl-C can strike between any two lines, so only the native code knows if it has run.

        If it has, the commit is made again, which does no harm. If not, the effects are undone.
        """
        source, commit = self.source, []
        source.line(f"{source.name(self.has_run)}[0] = 0")
        if self.has_effects:
            source.line("undos = []")
            source.miss_form = "undo_all(undos, {})"
        with source.block("try"):
            yield commit
        with source.block("except BaseException"):
            with source.block(f"if {source.name(self.has_run)}[0]"):
                for line in commit:
                    source.line(line)
            if self.has_effects:
                source.line("else: undo_all(undos)")
            source.line("raise")

    def _run(self) -> list[str]:
        source, fresh = self.source, []
        for output in self.outputs:
            if output in self.overwritten:
                self.buffers[output] = self.guards.values[id(self.overwritten[output])]
            elif output in self.reused_grads:
                self._reuse_grad(output)
            else:
                fresh.append(
                    self.buffers.setdefault(output, source.local(self._allocation(output)))
                )
        inputs = [self._input(var) for var in self.graph.inputs]
        source.line(f"{source.constant(self.run)}({as_tuple([*inputs, *fresh])})")
        return inputs

    def _allocation(self, output: Output) -> str:
        is_large = Recycler.MIN_BYTES <= output.var.nbytes <= Recycler.MAX_BYTES
        maker = self.source.constant(next(self.recyclers).take) if is_large else "empty"
        return f"{maker}({self._spec(output)})"

    def _spec(self, output: Output) -> str:
        return f"{self.source.constant(output.var.shape)}, {self.source.name(output.var.dtype)}"

    def _reuse_grad(self, output: Output) -> None:
        """The last gradient, of any variant, takes the new one if only its owner holds it."""
        source = self.source
        grad = f"{source.name(self.reused_grads[output])}._grad"
        handle = self.names[output] = source.local(grad)
        buffer = self.buffers[output] = source.local(
            f"{handle}._value if type({handle}) is {source.name(output.kind)} else None"
        )
        ours, spec, mutex = source.memory(), self._spec(output), source.name(self.mutex)
        taken_over = f"({ours} := inherited({buffer}, {spec}, {mutex}))"
        with source.block(
            f"if {buffer} is None or {handle}._node is not None "
            f"or ({buffer} is not {ours}() and {buffer} is not {taken_over}()) "
            f"or getrefcount({grad}) != {UNSHARED} or getrefcount({handle}._value) != {UNSHARED}"
        ):
            source.line(f"{buffer} = empty({spec})")
            source.line(f"{handle} = new_handle({source.name(output.kind)}, {buffer}, None)")
            source.line(f"{ours} = claim({buffer}, {mutex})")

    def _input(self, var: Var) -> str:
        if var is self.flag:
            return self.source.constant(np.frombuffer(self.has_run, np.bool_).reshape(()))
        if var in self.write_only:
            return self.buffers[self.write_only[var]]
        origin = self.call.closed.get(var)
        if isinstance(origin, Tensor):
            return self.guards.values[id(origin)]
        if type(origin) is LiveFloat:
            name = self.guards.floats[origin.index]
            is_taken_as_it_is = var.dtype == np.float64 and not self.connected
            return (
                name
                if is_taken_as_it_is
                else self.source.local(f"array({name}, {self.source.name(var.dtype)})")
            )
        name = self.guards.inputs[var] if origin is None else self.source.name(origin)
        if self.connected:  # the caller may refill it before the backward pass
            return self.source.local(f"array({name})")
        return name if origin is None or type(origin) is np.ndarray else f"plain_array({name})"

    def _commit(self, inputs: list[str]) -> None:
        source, call = self.source, self.call
        nodes = self._history(inputs)
        if mode.scope is not None:
            seen = [*call.leaves, *(call.closed.values() if call.used_outside_tensor else ())]
            tensors = [source.name(x) for x in seen if isinstance(x, Tensor)]
            source.line(f"note_outside({as_tuple(tensors)})")
        needs_handle = set(
            self.handles
            if self.gives_tensors
            else _outputs([call.rebound, call.entries, self.grads])
        )
        for output in self.handles:
            if (
                output in needs_handle
                and output not in self.names
                and output.kind is not np.ndarray
            ):
                self._handle(output, nodes.get(output, "None"))
        for tensor, output in call.changes.items():
            self._change(tensor, output, nodes.get(output, "None"))
        for owner, grad in self.grads:
            source.line(f"{self._tree(owner)}._grad = {self._tree(grad)}")
        for owner, recipe, parts in self.unfilled:
            arrays = as_tuple([self.buffers[part] for part in parts])
            source.line(f"{source.name(owner)}._grad = {source.constant(recipe.unfilled)}{arrays}")
        for place, new in call.rebound:
            where = ", ".join(map(source.name, (place.holder, place.kind, place.key)))
            source.line(f"store({where}, {self._tree(new)})")
        for number, key, new in call.entries:
            holder, key = self.guards.containers[number], source.name(key)
            is_gone = new is MISSING
            source.line(
                f"{holder}.pop({key}, 0)" if is_gone else f"{holder}[{key}] = {self._tree(new)}"
            )

    def _history(self, inputs: list[str]) -> dict[Output, str]:
        """Puts the call on the tape, and returns the expression for each output's node."""
        if not self.connected:
            return {}
        source, call = self.source, self.call
        given = dict(zip(self.graph.inputs, inputs))
        buffers = {output.var: self.buffers[output] for output in self.connected}
        parents = {
            var: f"{source.name(call.closed[var])}._node"
            for var in call.differentiable & given.keys()
        }
        picks: dict[Var, str] = {}
        for graph in stages(self.graph, list(buffers)):
            parts = (
                [given.get(var) or buffers[var] for var in graph.inputs],
                [buffers[var] for var in graph.outputs],
                [parents.get(var) or picks.get(var, "None") for var in graph.inputs],
            )
            attach = source.constant(Subprogram(graph).node)
            node = source.local(f"{attach}({', '.join(map(as_tuple, parts))})")
            picks.update({var: f"{node}.pick({i})" for i, var in enumerate(graph.outputs)})
        return {output: picks[output.var] for output in self.connected}

    def _handle(self, output: Output, node: str) -> None:
        source, old = self.source, output.node
        make = "wrap(" if output.kind is Tensor else f"new_handle({source.name(output.kind)}, "
        name = self.names[output] = source.local(f"{make}{self.buffers[output]}, {node})")
        if output.labels is not None:
            source.line(f"{name}._labels = {source.constant(output.labels)}")
        if output.is_array and not output.var.shape:
            source.line(f"{name}._is_array = True")
        if output.history == "leaf":
            source.line(f"make_leaf({name})")
        elif output.history == "connected" and old and old.owner and not old.is_leaf:
            source.line(f"{name}.retain_grad()")

    def _change(self, tensor: Tensor, output: Output, node: str) -> None:
        source, name = self.source, self.source.name(tensor)
        value = self.buffers.get(output, f"{name}._value")
        if isinstance(tensor, View):
            source.line(f"write_view({name}, {value}, {node}, {output.history == 'kept'})")
        elif output.history in ("none", "connected"):
            source.line(f"{name}._rebind({value}, {node})")
        elif output in self.buffers and output not in self.overwritten:
            source.line(f"{name}._value = {value}")
        if output.history == "leaf":
            source.line(f"make_leaf({name})")

    def _tree(self, value: Any, tensors: bool = True) -> str:
        """An expression that builds the tree anew."""
        leaves, structure = tree.flatten(value)
        return self._nest(structure, (self._leaf(leaf, tensors) for leaf in leaves))

    def _leaf(self, leaf: Any, tensors: bool) -> str:
        if type(leaf) is LiveFloat:
            return self.guards.floats[leaf.index]
        if type(leaf) is not Output:
            return self.source.name(leaf)
        if leaf not in self.names:
            return self.buffers[leaf]
        return self.names[leaf] if tensors else f"array({self.buffers[leaf]})"

    def _nest(self, structure: tree.Structure, leaves: Iterator[str]) -> str:
        if structure is None:
            return next(leaves)
        kind, keys, parts = structure
        if kind is type(None):
            return "None"
        if kind is Unbuilt:
            return f"{next(leaves)}(*{self._nest(parts[1], leaves)})"
        children = as_tuple([self._nest(part, leaves) for part in parts])
        if kind is tuple:
            return children
        if keys is not None:
            return f"{self.source.name(kind)}(zip({self.source.constant(keys)}, {children}))"
        return f"list({children})" if kind is list else f"{self.source.name(kind)}(*{children})"


def _is_plain(owner: Any, grad: Any) -> bool:
    """Whether an outside tensor gets a new gradient with no history."""
    is_new = type(grad) is Output and grad.history == "none"
    return is_new and isinstance(owner, Tensor) and grad.kind is owner._ordinary


def _outputs(value: Any) -> dict[Output, None]:
    """The tree's `Output` leaves, each once and in order."""
    return {leaf: None for leaf in tree.flatten(value)[0] if type(leaf) is Output}
