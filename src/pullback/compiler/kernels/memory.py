"""Writing results where they belong, and laying the temporaries out in one arena."""

import bisect
import collections

from pullback.compiler.kernels.borrowing import Borrowings
from pullback.compiler.kernels.fuse import fuse
from pullback.compiler.kernels.overwriting import drop_copies
from pullback.compiler.loop_ir import (
    Access,
    Block,
    Buffer,
    Control,
    Kernel,
    MemoryPlan,
    Step,
    Store,
    load,
    walk,
)
from pullback.compiler.target import Target

_MIN_REPLACED = 1 << 12  # elements; small loops hold far fewer in registers


def resolve_commits(block: Block, target: Target, protected: frozenset[int] = frozenset()) -> None:
    """Lets each committed buffer live in its home where that is safe, and else copies it last.

    The arguments at the `protected` positions are written only once nothing can raise.
    """
    originals = drop_copies(block)
    readers, writers = collections.defaultdict(list), collections.defaultdict(list)
    for position, step in enumerate(block.steps):
        for buffer in step.reads():
            readers[originals.get(buffer, buffer)].append(position)
        for buffer in step.writes():
            writers[originals.get(buffer, buffer)].append(position)
    risky = [i for i, step in enumerate(block.steps) if protected and step.can_raise()]
    copies, borrowings = Block(block.depth), Borrowings(block.steps, risky)
    for new, home in block.commits:
        new = originals.get(new, new)
        first = writers[new][0]
        is_early = home.argument in protected and risky and first <= risky[-1]
        late_readers = [i for i in readers[home] if i >= first]
        is_safe = all(_reads_first(block.steps[i], new, home, i == first) for i in late_readers)
        if new.rewritten and late_readers:
            is_safe = is_safe and late_readers == [first]
        if new.alias is None and is_safe and is_early:
            is_early = not borrowings.arrange(new, home, writers[new], readers[new])
        if new.alias is None and is_safe and not is_early:
            new.alias = home
        else:
            source, place = (Access(buffer, 0, (1,)) for buffer in (new, home))
            copies.steps.append(Kernel((new.size,), [Store(place, load(source))]))
            copies.commits.append((home, home))
    fuse(copies, target)
    for step in block.steps:
        for inner in step.blocks if isinstance(step, Control) else []:
            resolve_commits(inner, target)
    block.steps = [x for x in borrowings.steps() if not _copies_to_itself(x)] + copies.steps
    block.commits = []


def _copies_to_itself(step: Step) -> bool:
    return isinstance(step, Kernel) and all(
        (s.how, s.offset, s.value.op, s.value.args) == ("set", None, "load", ())
        and s.value.attr == s.access._replace(buffer=s.access.buffer.alias)
        for s in step.stores
    )


def _reads_first(step: Step, new: Buffer, old: Buffer, is_first_writer: bool) -> bool:
    """Whether the step reads only elements of `old` that it then writes, itself, to `new`."""
    if not isinstance(step, Kernel) or (
        step.product and old in (step.product.a[0], step.product.b[0])
    ):
        return False
    if not step.shape and is_first_writer:
        return True  # straight-line code does all its loads before its stores
    written = {s.access[1:] for s in step.stores if s.access.buffer is new and s.how == "set"}
    loads = [e for e in walk(step.roots()) if e.op == "load" and e.attr.buffer is old]
    return all(not e.args and e.attr[1:] in written for e in loads)


def plan_memory(block: Block, target: Target) -> MemoryPlan:
    plan = MemoryPlan()
    plan.arena_bytes = _place(
        block, plan, plan.arena, _Space(target.caches.line), in_parallel=False
    )
    return plan


def _touched(step: Step) -> set[Buffer]:
    buffers = step.reads() | step.writes()
    if isinstance(step, Control):
        buffers.update(step.windows)
        buffers.update(b for block in step.blocks for inner in block.steps for b in _touched(inner))
    return {b for b in (x.root for x in buffers) if b.is_temporary}


def _can_replace(step: Step, new: Buffer, old: Buffer) -> bool:
    """Whether `new` may lie where `old` did, and so be written to lines that are in the cache."""
    if not isinstance(step, Kernel) or step.serial or not _MIN_REPLACED <= step.size == new.size:
        return False
    if (old.size, old.dtype) != (new.size, new.dtype) or old in step.writes():
        return False
    stores = [s for s in step.stores if s.access.buffer.root is new]
    is_whole = [(s.offset, s.access.covers(step.shape)) for s in stores] == [(None, step.size)]
    is_direct = all(b.alias is None for b in step.reads() | step.writes() if b.root in (old, new))
    return is_whole and is_direct and _reads_first(step, new, old, is_first_writer=False)


class _Space:
    """Hands out the lowest gap that fits, which is also the one most likely to be in the cache."""

    def __init__(self, line: int) -> None:
        self.line = line
        self._gaps: list[tuple[int, int]] = [(0, 1 << 200)]  # (start, end), sorted
        self.peak = 0

    def room_for(self, buffer: Buffer) -> int:
        """An odd number of cache lines, which keeps equal arrays out of the same cache sets."""
        lines = -(-max(buffer.size * buffer.dtype.itemsize, 1) // self.line)
        return (lines | 1) * self.line

    def take(self, size: int) -> int:
        i = next(i for i, (start, end) in enumerate(self._gaps) if end - start >= size)
        start, end = self._gaps[i]
        self._gaps[i : i + 1] = [(start + size, end)] if start + size < end else []
        self.peak = max(self.peak, start + size)
        return start

    def give(self, start: int, size: int) -> None:
        gaps, end = self._gaps, start + size
        i = bisect.bisect(gaps, (start, end))
        if gaps[i][0] == end:
            end = gaps.pop(i)[1]
        if i and gaps[i - 1][1] == start:
            i -= 1
            start = gaps.pop(i)[0]
        gaps.insert(i, (start, end))


def _place(
    block: Block, plan: MemoryPlan, offsets: dict[Buffer, int], space: _Space, in_parallel: bool
) -> int:
    """Gives each buffer of the block room from its first step to its last."""
    touched = [[b for b in _touched(step) if b.depth == block.depth] for step in block.steps]
    last = {buffer: i for i, buffers in enumerate(touched) for buffer in buffers}
    for i, (step, buffers) in enumerate(zip(block.steps, touched)):
        dying = [b for b in buffers if last[b] == i and b in offsets]
        for buffer in sorted(buffers, key=space.room_for, reverse=True):
            if buffer in offsets:
                continue
            if old := next((x for x in dying if _can_replace(step, buffer, x)), None):
                offsets[buffer], last[old] = offsets[old], -1
                dying.remove(old)
            else:
                offsets[buffer] = space.take(space.room_for(buffer))
        if isinstance(step, Control):
            for inner in step.blocks:
                if step.kind == "parallel" and not in_parallel:
                    size = _place(inner, plan, plan.scratch, _Space(space.line), in_parallel=True)
                    plan.scratch_bytes = max(plan.scratch_bytes, size)
                else:
                    _place(inner, plan, offsets, space, in_parallel)
        for buffer in buffers:
            if last[buffer] == i:
                space.give(offsets[buffer], space.room_for(buffer))
    return space.peak
