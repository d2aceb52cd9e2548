"""Graph to loop IR: each equation becomes a lazy array, or steps that store one."""

import collections
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pullback.compiler.loop_ir import (
    Access,
    Block,
    Buffer,
    Control,
    Effect,
    Expr,
    HostCall,
    Kernel,
    accesses,
    dense_strides,
    leaf_steps,
)
from pullback.compiler.lowering import lazy
from pullback.compiler.lowering.layouts import Layouts
from pullback.compiler.lowering.lazy import Lazy
from pullback.compiler.lowering.rules import RULES, contract, elementwise
from pullback.compiler.lowering.storage import Storage, layout
from pullback.compiler.lowering.writes import early_reads, passed_through
from pullback.compiler.target import Target, is_native
from pullback.core.ir import Equation, Graph, Var
from pullback.transforms.control.sparse_writes import LONG

_MAX_COST = 160  # of one expression
_MAX_RECOMPUTED = 24  # the cost, over all further uses, that is cheaper than a trip to memory
_MAX_REREAD = 12  # loads, of which a depthwise convolution has two for each tap
_MAX_PIECES = 32
_NEVER_GIVE_UP = ("sparse_block",)  # routines that do not hand a step back to NumPy


def lower(
    graph: Graph, in_place: Mapping[int, int], target: Target, steady: Collection[int] = ()
) -> Block:
    """The steps for a graph. Its arguments are the inputs, then the outputs not in place."""
    storage = Storage(target)
    buffers = [
        Buffer(x.size, x.dtype, argument=i, steady=i in steady) for i, x in enumerate(graph.inputs)
    ]
    args = [_all_of(buffer, x) for buffer, x in zip(buffers, graph.inputs)]
    position = len(buffers)
    for i, result in enumerate(_lower_graph(storage, graph, args)):
        if i in in_place:
            _commit(storage, result, buffers[in_place[i]])
        else:
            _commit(storage, result, Buffer(result.size, result.dtype, argument=position))
            position += 1
    return storage.blocks[0]


def _all_of(buffer: Buffer, like: Any) -> Lazy:
    return lazy.stored(like.shape, Access(buffer, 0, dense_strides(like.shape)))


def _commit(storage: Storage, x: Lazy, home: Buffer) -> None:
    """Arranges for `x` to be in `home`, in C order, when the open block ends."""
    access, strides = x.access, dense_strides(x.shape)
    if not x.size or access == (home, 0, strides):
        return
    new = access.buffer if access and access[1:] == (0, strides) else None
    is_free = all(new is not taken for taken, _ in storage.blocks[-1].commits)
    if not (
        new and new.is_temporary and is_free and (new.size, new.depth) == (x.size, storage.depth)
    ):
        fresh = storage.allocate(x.shape, x.dtype)
        storage.write(x, fresh)
        if access and (access.buffer.alias or access.buffer.argument is not None):
            # An input is copied before anything else, so that it may be overwritten in place.
            steps = storage.blocks[-1].steps
            steps.insert(0, steps.pop())
        new = fresh.buffer
    storage.blocks[-1].commits.append((new, home))


def _lower_graph(storage: Storage, graph: Graph, args: Sequence[Lazy]) -> list[Lazy]:
    values = dict(zip(graph.inputs, args))
    for var, array in graph.constants.items():
        if array.size == 1 and storage.target.computes(array.dtype):
            values[var] = lazy.whole(var.shape, lazy.const(array.item(), var.dtype))
        else:
            data = np.require(array, requirements=("C", "A"))
            values[var] = _all_of(Buffer(var.size, var.dtype, constant=data), var)
    uses, in_memory = _count_uses(graph)
    layouts = Layouts(graph, values, storage.target)
    early = early_reads(graph)
    for equation in graph.equations:
        operands = [values[x] if type(x) is Var else x for x in equation.inputs]
        for var, x in zip(equation.outputs, _lower_equation(storage, equation, operands, layouts)):
            if var in early and _reads_rewritten(x):
                x = lazy.stored(x.shape, storage.store(x, dense_strides(x.shape), x.size))
            elif x.access is None and _worth_storing(x, uses[var], var in in_memory):
                x = storage.stored(x)
            values[var] = x
    return [values[var] for var in graph.outputs]


def _reads_rewritten(x: Lazy) -> bool:
    found = accesses(piece.expr for piece in x.pieces)
    return any(access.buffer is not None and access.buffer.root.rewritten for access in found)


def _count_uses(graph: Graph) -> tuple[dict[Var, float], set[Var]]:
    """How often each variable is read, and those that something needs in memory anyway."""
    uses = collections.defaultdict[Var, float](float, collections.Counter(graph.outputs))
    in_memory = set(graph.outputs)
    for equation in reversed(graph.equations):
        primitive, operands = equation.primitive, equation.operands
        if primitive.view and not primitive.reads_memory:
            x, out = operands[0], equation.outputs[0]
            # Slices that share an array out among them read it only once between them.
            uses[x] += uses[out] * (min(out.size / x.size, 1) if x.size else 1)
            in_memory.update([x] if out in in_memory and 4 * out.size >= x.size else [])
        else:
            for x in set(operands):
                uses[x] += 1
            in_memory.update(operands if primitive.reads_memory else [])
    return uses, in_memory


def _worth_storing(x: Lazy, uses: float, in_memory: bool) -> bool:
    if x.cost > _MAX_COST or len(x.pieces) > _MAX_PIECES:
        return True
    if in_memory and (x.cost or len(x.pieces) > 1):
        return True
    if uses < 1.5 or not x.cost:
        return False
    if x.size <= 4 or x.cost * (uses - 1) > _MAX_RECOMPUTED:
        return True
    is_wide = any(len(set(accesses([piece.expr]))) > _MAX_REREAD for piece in x.pieces)
    return is_wide or len(_whole_buffers(x)) > 1


def _whole_buffers(x: Lazy) -> set[Buffer]:
    """Those of which `x` reads as much as it has elements."""
    piece = max(x.pieces, key=lambda p: math.prod(p.shape))
    found = [a for a in accesses([piece.expr]) if a.covers(piece.shape) == math.prod(piece.shape)]
    return {access.buffer for access in found} - {None}


def _with_residuals_stored(storage: Storage, args: list[Any]) -> list[Any]:
    """Stores a factor of the backward pass that is made of several values of the forward pass.

    Fusion then computes it back there, and holds one array in the meantime instead of several.
    """
    if sum(type(x) is Lazy and x.size >= 1 << 16 for x in args) < 2:
        return args
    reads = [_whole_buffers(x) if type(x) is Lazy else set() for x in args]
    is_old = [all(map(storage.is_old, own)) for own in reads]
    return [
        storage.stored(x) if old and len(own) > 1 and not all(is_old) else x
        for x, own, old in zip(args, reads, is_old)
    ]


def _lower_equation(
    storage: Storage, equation: Equation, args: list[Any], layouts: Layouts
) -> list[Lazy]:
    name, outputs = equation.primitive.lowering or "", equation.outputs
    if name in _CONTROL:
        return _CONTROL[name](storage, equation, args, **equation.params)
    if not any(y.size for y in outputs) and not equation.has_effect and name != "gather":
        return [Lazy(y.shape, y.dtype, []) for y in outputs]
    result = None
    if is_native(equation, storage.target):
        if name == "contract":
            result = contract(storage, equation, *args, order=layouts.of_product(equation))
        elif name == "elementwise":
            result = elementwise(storage, equation, _with_residuals_stored(storage, args))
        else:
            result = RULES[name](storage, equation, *args, **equation.params)
    if result is not None:
        return [result]
    inputs = [storage.access(x) if type(x) is Lazy else x for x in args]
    results = [storage.allocate(y.shape, y.dtype) for y in outputs]
    storage.emit(HostCall(equation, inputs, results))
    return [lazy.stored(y.shape, access) for y, access in zip(outputs, results)]


def _carries(storage: Storage, initial: Sequence[Lazy]) -> tuple[list[Buffer], list[Lazy]]:
    """A buffer for each carry, and its value as the loop's body sees it."""
    homes = [storage.rewritable(x).buffer for x in initial]
    # An alias one level down keeps what depends on a carry from being hoisted.
    inner = [Buffer(b.size, b.dtype, b.depth + 1, alias=b) for b in homes]
    return inner, [_all_of(buffer, x) for buffer, x in zip(inner, initial)]


def _scan(
    storage: Storage,
    equation: Equation,
    args: list[Lazy],
    body: Graph,
    n_consts: int,
    n_carry: int,
    length: int,
    reverse: bool,
    n_sums: int = 0,
    parallel: bool = False,
) -> list[Lazy]:
    consts, initial = args[:n_consts], args[n_consts : n_consts + n_carry]
    if length == 0:
        return [*initial, *(Lazy(y.shape, y.dtype, []) for y in equation.outputs[n_carry:])]
    depth, windows = storage.depth, []

    def window(access: Access) -> Buffer:
        start, step = access.offset, access.strides[0]
        start, step = (start + (length - 1) * step, -step) if reverse else (start, step)
        size = access.buffer.size // length
        windows.append(
            Buffer(
                size, access.buffer.dtype, depth + 1, alias=access.buffer, start=start, step=step
            )
        )
        return windows[-1]

    slices = []
    for x in args[n_consts + n_carry :]:
        access = storage.access(x)
        slices.append(lazy.stored(x.shape[1:], Access(window(access), 0, access.strides[1:])))
    homes, carried = _carries(storage, initial)
    stacks = []
    with storage.nested() as block:
        results = _lower_graph(storage, body, [*consts, *carried, *slices])
        for home, x in zip(homes, results):
            _commit(storage, x, home)
        for term in results[:n_sums]:
            order = layout(term)
            total = storage.allocate(term.shape, term.dtype, order)
            total.buffer.depth, total.buffer.rewritten = depth, True
            storage.write(lazy.whole(term.shape, Expr("zero", term.dtype)), total, depth=depth)
            homes.append(home := Buffer(term.size, term.dtype, depth + 1, alias=total.buffer))
            before = lazy.stored(term.shape, total._replace(buffer=home))
            after = lazy.combine(
                [before, term], term.dtype, lambda *xs: Expr("add", xs[0].dtype, xs)
            )
            _commit(storage, lazy.transpose(after, order), home)
            stacks.append(lazy.stored(term.shape, total))
        for y in results[n_carry + n_sums :]:
            order = layout(y)
            access = storage.allocate((length, *y.shape), y.dtype, [0, *(i + 1 for i in order)])
            access.buffer.depth = depth
            _commit(storage, lazy.transpose(y, order), window(access))
            stacks.append(lazy.stored((length, *y.shape), access))
    needs_python = not all(map(_runs_on_any_thread, leaf_steps(block)))
    kind = "parallel" if parallel and not needs_python else "repeat"
    storage.emit(Control(kind, [block], equation, depth, length, windows + homes))
    return [*_finished(homes, initial), *stacks]


def _runs_on_any_thread(step: Kernel | HostCall | Effect) -> bool:
    if isinstance(step, HostCall):
        return step.equation.primitive.routine in _NEVER_GIVE_UP
    return isinstance(step, Kernel)


def _finished(homes: Sequence[Buffer], likes: Sequence[Any]) -> list[Lazy]:
    return [_all_of(home.alias or home, like) for home, like in zip(homes, likes)]


def _while(
    storage: Storage, equation: Equation, args: list[Lazy], test: Graph, body: Graph, n_consts: int
) -> list[Lazy]:
    homes, carried = _carries(storage, args[n_consts:])
    flag = storage.allocate((), np.dtype(np.bool_))
    with storage.nested() as first:
        _commit(storage, _lower_graph(storage, test, [*args[:n_consts], *carried])[0], flag.buffer)
    with storage.nested() as second:
        for home, x in zip(homes, _lower_graph(storage, body, [*args[:n_consts], *carried])):
            _commit(storage, x, home)
    storage.emit(Control("while", [first, second], equation, storage.depth, 0, homes, flag))
    return _finished(homes, equation.outputs)


def _cond(
    storage: Storage, equation: Equation, args: list[Lazy], branches: Sequence[Graph]
) -> list[Lazy]:
    flag, blocks = storage.access(args[0]), []
    homes = [storage.allocate(y.shape, y.dtype).buffer for y in equation.outputs]
    # A long array that the branches only write to is changed where it lies, like a carry.
    carried, windows = {}, []
    for i, place in passed_through(equation).items():
        if args[1 + place].size >= LONG:
            (homes[i],), (carried[place],) = _carries(storage, [args[1 + place]])
            windows.append(homes[i])
    # What a branch computes from these is not hoisted, so that the other does not pay for it.
    operands = []
    for place, x in enumerate(args[1:]):
        if place in carried:
            x = carried[place]
        elif (access := x.access) is not None:
            windows.append(
                Buffer(access.buffer.size, x.dtype, storage.depth + 1, alias=access.buffer)
            )
            x = lazy.stored(x.shape, access._replace(buffer=windows[-1]))
        operands.append(x)
    for branch in branches:
        with storage.nested() as block:
            for home, x in zip(homes, _lower_graph(storage, branch, operands)):
                _commit(storage, x, home)
        blocks.append(block)
    storage.emit(Control("branch", blocks, equation, storage.depth, 0, windows, flag))
    return _finished(homes, equation.outputs)


def _push(storage: Storage, equation: Equation, args: list[Lazy]) -> list[Lazy]:
    if size := args[0].size:
        storage.emit(Effect("push", equation, storage.dense(args[0]), size))
    return args


def _pop(storage: Storage, equation: Equation, _: list[Lazy], **spec: Any) -> list[Lazy]:
    x = lazy.stored(spec["shape"], access := storage.allocate(**spec))
    if x.size:
        storage.emit(Effect("pop", equation, access, x.size))
    return [x]


def _check(storage: Storage, equation: Equation, args: list[Lazy], **_: Any) -> list[Lazy]:
    storage.emit(Effect("check", equation, storage.access(args[0]), 1))
    return args


_CONTROL: dict[str, Callable[..., list[Lazy]]] = {
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "push": _push,
    "pop": _pop,
    "check": _check,
}
