"""Merging kernels that walk the same points, and dropping the stores that nobody reads."""

import collections
import itertools
from dataclasses import dataclass, field, replace

from pullback.compiler.kernels.nests import in_stages, in_strips, normalized
from pullback.compiler.loop_ir import (
    Access,
    Block,
    Buffer,
    Control,
    Expr,
    Kernel,
    NeedsCopy,
    Step,
    accesses,
    permuted,
    reshaped,
    shifted,
    substitute,
    walk,
)
from pullback.compiler.target import Target

# Compile time grows faster than a kernel's size, so kernels are capped, in expressions.
_MAX_LOOP, _MAX_STRAIGHT = 240, 400
_NEAR = 12  # steps
_FIRST = -(1 << 40)  # the position of the first group at the front
_MAX_UNROLLED, _LARGE = 4, 1 << 14  # points


def fuse(block: Block, target: Target) -> None:
    """Fuses the block and those inside it, in place."""
    fuser = _Fuser()
    for step in block.steps:
        if isinstance(step, Kernel):
            fuser.add_kernel(_unrolled(normalized(step)))
            continue
        for inner in step.blocks if isinstance(step, Control) else []:
            fuse(inner, target)
        fuser.append(step)
    steps = [group.step for group in fuser.front + fuser.groups if group.step is not None]
    live = _without_dead_stores(steps, {new for new, _ in block.commits})
    live = [normalized(step) if isinstance(step, Kernel) else step for step in live]
    block.steps = [
        in_strips(part, target) for step in live for part in in_stages(step, block.depth)
    ]


def _unrolled(kernel: Kernel) -> Kernel:
    """A kernel of a few points as straight-line code, which can join any other such code."""
    if not kernel.shape or kernel.size > _MAX_UNROLLED or kernel.product or not _is_plain(kernel):
        return kernel
    points = itertools.product(*map(range, kernel.shape))
    copies = [kernel.remapped((), lambda a, p=point: shifted(a, p, ())) for point in points]
    return replace(kernel, shape=(), stores=[store for copy in copies for store in copy.stores])


def _is_plain(kernel: Kernel) -> bool:
    return all(s.how == "set" and not s.access.buffer.rewritten for s in kernel.stores)


@dataclass(eq=False)
class _Group:
    step: Step | None  # None once it has moved on
    position: int
    weight: int = 0
    loads: list[Access] = field(default_factory=list)
    values: dict[Access, Expr] = field(default_factory=dict)  # what its plain stores write
    is_read: bool = False


class _Fuser:
    """Takes steps in order. A kernel joins an earlier group if its operands are ready."""

    def __init__(self) -> None:
        self.groups: list[_Group] = []
        self._writers: dict[Buffer, list[_Group]] = collections.defaultdict(list)
        self._readers: dict[Buffer, list[_Group]] = collections.defaultdict(list)
        # Straight-line code that needs only inputs runs first, so that nothing waits for it.
        self.front: list[_Group] = []
        self._straight: list[_Group] = []

    def append(self, step: Step, to_front: bool = False) -> _Group:
        group = _Group(step, _FIRST + len(self.front) if to_front else len(self.groups))
        (self.front if to_front else self.groups).append(group)
        self._note(group, step.reads(), step.writes())
        return group

    def _note(self, group: _Group, reads: set[Buffer], writes: set[Buffer]) -> None:
        for buffer in reads:
            self._readers[buffer].append(group)
            for writer in self._writers[buffer]:
                writer.is_read = writer.is_read or writer is not group
        for buffer in writes:
            if group not in self._writers[buffer][-1:]:
                self._writers[buffer].append(group)

    def add_kernel(self, kernel: Kernel) -> None:
        exprs = walk(kernel.roots())
        loads = [e.attr for e in exprs if e.op == "load"]
        is_ordered = any(store.access.buffer.rewritten for store in kernel.stores)
        is_checked = bool(kernel.shape) and any(e.op == "check_index" for e in exprs)
        if is_ordered or is_checked:
            for source in (a.buffer for a in loads if is_ordered and a.buffer.root.rewritten):
                for reader in self._readers[source]:
                    reader.is_read = (
                        True  # moved later, it would keep the write from being in place
                    )
            self.append(kernel).weight = _MAX_STRAIGHT
            return
        reads = kernel.reads()
        needed = sorted({g for b in reads for g in self._writers[b]}, key=lambda g: -g.position)
        earliest = needed[0].position if needed else _FIRST
        if kernel.product is not None:
            candidates = []
        elif kernel.shape:
            siblings = [
                g for b in dict.fromkeys(a.buffer for a in loads) for g in self._readers[b][-3:]
            ]
            # A copy made early only takes up memory, and a sibling's loads have left the cache.
            recent = len(self.groups) - _NEAR
            candidates = [g for g in needed[:4] if len(exprs) > 1 or g.position >= recent]
            candidates += [g for g in siblings if g.position >= max(earliest, recent)]
        else:
            nearby = self.front[-1:] if earliest < 0 else self._straight[-4:]
            candidates = [g for g in nearby if g.position >= earliest]
        for group in candidates:
            fits = group.weight + len(exprs) <= (_MAX_LOOP if kernel.shape else _MAX_STRAIGHT)
            can_move = group.position >= earliest or not group.is_read
            if fits and can_move and self._join(group, kernel, loads):
                if group.position < earliest:
                    self.groups[group.position] = _Group(None, group.position)
                    group.position = len(self.groups)
                    self.groups.append(group)
                group.weight += len(exprs)
                self._note(group, reads, kernel.writes())
                return
        group = self.append(kernel, to_front=not kernel.shape and earliest < 0)
        group.weight = len(exprs)
        _describe(group, kernel)
        if not kernel.shape and earliest >= 0:
            self._straight.append(group)

    def _join(self, group: _Group, kernel: Kernel, loads: list[Access]) -> bool:
        host = group.step
        if not isinstance(host, Kernel) or host.size != kernel.size:
            return False
        if host.product is not None and not _is_plain(kernel):
            return False
        pair = _aligned(host, group, kernel, loads) if kernel.shape else (host, kernel)
        if pair is None or len({k.reduced_axes() for k in pair if k.shape} - {None}) > 1:
            return False
        values = group.values if pair[0] is host else _values(pair[0])
        for expr in walk(pair[1].roots()):
            if expr.op == "load" and group in self._writers[expr.attr.buffer]:
                is_elsewhere = not kernel.shape  # another element, which another kernel writes
                if expr.args or not (expr.attr in values or is_elsewhere):
                    return False
        if pair[0] is not host:
            group.step, group.loads, group.values = pair[0], [], {}
            _describe(group, pair[0])
        host, kernel = pair
        roots = substitute(kernel.roots(), lambda e: e if e.args else values.get(e.attr, e))
        _describe(group, kernel)
        stores = kernel.with_roots(roots)
        group.values.update(_values(replace(kernel, stores=stores)))
        host.stores += stores
        host.sources += kernel.sources
        return True


def _values(kernel: Kernel) -> dict[Access, Expr]:
    return {store.access: store.value for store in kernel.stores if store.how == "set"}


def _describe(group: _Group, kernel: Kernel) -> None:
    if kernel.shape:
        group.loads += [a for a in accesses(kernel.roots()) if a.buffer and all(a.strides)]
    group.values.update(_values(kernel))


def _aligned(
    host: Kernel, group: _Group, kernel: Kernel, loads: list[Access]
) -> tuple[Kernel, Kernel] | None:
    """Both kernels over one box, in which an access that they share is the same."""
    for own in (access for access in loads if all(access.strides)):
        for other in (*group.values, *group.loads):
            if own[:2] != other[:2]:
                continue
            if (moved := _onto(kernel, own, host.shape, other)) is not None:
                return None if _is_across_tiles(host, moved) else (host, moved)
            if not host.product and (moved := _onto(host, other, kernel.shape, own)) is not None:
                return moved, kernel
    # Large copies of different places gain nothing together, and apart they can share their code.
    is_copy = kernel.size >= _LARGE and all(store.value.op == "load" for store in kernel.stores)
    return (host, kernel) if host.shape == kernel.shape and not (host.product or is_copy) else None


def _is_across_tiles(host: Kernel, kernel: Kernel) -> bool:
    """Whether a product's tiles would walk several large arrays lane by lane.

    Apart from it, the kernel follows their order, and reads only the product so.
    """
    if host.product is None or kernel.size < _LARGE:
        return False
    used = {*accesses(kernel.roots()), *(store.access for store in host.stores + kernel.stores)}
    return sum(abs(x.strides[host.product.n]) > 1 for x in used if all(x.strides)) > 2


def _onto(kernel: Kernel, own: Access, shape: tuple[int, ...], other: Access) -> Kernel | None:
    """The kernel over `shape`, such that its access `own` becomes `other`."""
    if kernel.shape == shape and own == other:
        return kernel
    mine = sorted(range(len(own.strides)), key=lambda axis: -abs(own.strides[axis]))
    theirs = sorted(range(len(shape)), key=lambda axis: -abs(other.strides[axis]))
    old, new = tuple(kernel.shape[i] for i in mine), tuple(shape[i] for i in theirs)
    back = [theirs.index(axis) for axis in range(len(shape))]

    def move(access: Access) -> Access:
        return permuted(reshaped(permuted(access, mine), old, new), back)

    try:
        return kernel.remapped(shape, move) if move(own) == other else None
    except NeedsCopy:
        return None


def _without_dead_stores(steps: list[Step], live: set[Buffer]) -> list[Step]:
    kept = []
    for step in reversed(steps):
        if isinstance(step, Kernel):
            step.stores = [
                s for s in step.stores if s.access.buffer in live or s.value.op == "check_index"
            ]
            if not step.stores:
                continue
            if step.product and all(expr.op != "product" for expr in walk(step.roots())):
                step.product = None  # only what had joined it is left
        live |= step.reads()
        kept.append(step)
    return kept[::-1]
