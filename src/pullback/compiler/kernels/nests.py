"""Rearranging one kernel's loops: fewer axes, strips for the cache, and stages for a long sum."""

import math

from pullback.compiler.loop_ir import (
    Access,
    Buffer,
    Kernel,
    Step,
    Store,
    accesses,
    block_size,
    dense_strides,
    load,
    permuted,
    shifted,
)
from pullback.compiler.target import Target

_MAX_TURNS = 1 << 15  # of one accumulator


def normalized(kernel: Kernel) -> Kernel:
    """The kernel with as few axes as its accesses allow, in the order of memory."""
    if kernel.product is not None or not kernel.shape:
        return kernel
    shape, first = kernel.shape, kernel.stores[0]
    used = [store.access for store in kernel.stores] + accesses(kernel.roots())
    order = [axis for axis, size in enumerate(shape) if size > 1]
    if first.offset is None:  # the order of a scatter's points decides which write wins
        lead = first.access
        if first.reduces:
            lead = max((a for a in used if a.buffer), key=lambda a: a.covers(shape))
        order.sort(key=lambda axis: -abs(lead.strides[axis]) or -math.inf)
    axes, sizes = [], []
    for axis in order:
        if axes and all(a.strides[axes[-1]] == a.strides[axis] * shape[axis] for a in used):
            axes[-1], sizes[-1] = axis, sizes[-1] * shape[axis]
        else:
            axes.append(axis)
            sizes.append(shape[axis])
    if axes == list(range(len(shape))):
        return kernel
    return kernel.remapped(tuple(sizes), lambda access: permuted(access, axes))


def in_strips(step: Step, target: Target) -> Step:
    """A copy that reads down columns takes a few rows at a time, and so uses up each cache line."""
    if not isinstance(step, Kernel) or step.product or len(step.shape) < 2 or step.size < 1 << 14:
        return step
    shape, used = step.shape, [a for a in accesses(step.roots()) if a.buffer]
    if not used or not all(s.offset is None and s.how == "set" for s in step.stores) or step.serial:
        return step
    strides = max(used, key=lambda access: access.covers(shape)).strides
    axis = max(range(len(shape)), key=lambda i: abs(strides[i]))
    line = target.caches.line // 4  # in elements of float32
    rows = 2 * line if axis == len(shape) - 1 else line // 2
    is_down = any(0 < abs(x) < line for x in strides[:axis]) and abs(strides[axis]) >= 4 * line
    if not is_down or shape[axis] % rows or shape[axis] == rows:
        return step
    box = (shape[axis] // rows, *shape[:axis], rows, *shape[axis + 1 :])
    return step.remapped(box, lambda a: a._replace(strides=(a.strides[axis] * rows, *a.strides)))


def in_stages(step: Step, depth: int) -> list[Step]:
    """Splits a long reduction into partial ones, to keep its low bits and to use the threads.

    The split depends on shapes alone, so the result has the same bits at any thread count.
    """
    axes = step.reduced_axes() if isinstance(step, Kernel) else None
    if not isinstance(step, Kernel) or not axes:
        return [step]
    shape, axis = step.shape, axes[0]
    turns = math.prod(shape[i] for i in axes)
    kept, inner = step.size // turns, turns // shape[axis]
    # Down columns there is one accumulator for a result, and rows should stay in the cache.
    is_down = axes[-1] != len(shape) - 1
    most = min(max(_MAX_TURNS // kept, 64), 2048) if is_down else _MAX_TURNS
    if turns <= 2 * most:
        return [step]
    block = block_size(shape[axis], max(most // inner, 1))
    count, rest = divmod(shape[axis], block)
    results = tuple(1 if i in axes else size for i, size in enumerate(shape))
    stacked = (count + bool(rest), *results)
    strides = dense_strides(stacked)
    partials = {
        i: Access(Buffer(math.prod(stacked), s.value.dtype, depth), 0, strides)
        for i, s in enumerate(step.stores)
        if s.reduces
    }
    stages = []
    for first, blocks, size in ((0, count, block), (count, 1, rest))[: 1 + bool(rest)]:
        box = (blocks, *shape[:axis], size, *shape[axis + 1 :])

        def move(a: Access, first: int = first, box: tuple[int, ...] = box) -> Access:
            return shifted(a._replace(strides=(a.strides[axis] * block, *a.strides)), (first,), box)

        part = step.remapped(box, move)
        for i, partial in partials.items():
            part.stores[i] = part.stores[i]._replace(access=shifted(partial, (first,), box))
        stages += in_stages(normalized(part), depth)
    finals = [
        Store(s.access._replace(strides=(0, *s.access.strides)), load(partials[i]), s.how)
        for i, s in enumerate(step.stores)
        if s.reduces
    ]
    return stages + in_stages(normalized(Kernel(stacked, finals, sources=step.sources)), depth)
