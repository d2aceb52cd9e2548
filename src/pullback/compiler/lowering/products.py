"""Lowering a contraction to register tiles: which axis is the vector, what to pack, how to block.

Matrix products and convolutions take the same path. The operand whose elements are broadcast may
have any strides, so a convolution reads its sliding windows where they lie.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pullback.compiler.loop_ir import (
    Access,
    Buffer,
    Expr,
    Kernel,
    Product,
    Store,
    block_size,
    dense_strides,
    load,
)
from pullback.compiler.lowering import lazy
from pullback.compiler.lowering.lazy import Lazy, Piece
from pullback.compiler.lowering.storage import Storage
from pullback.compiler.target import Target
from pullback.core.halves import SINGLE
from pullback.core.ir import Equation, Shape

_MIN_WORK = 256  # multiplications; less is not worth a tile
_OWN_ROWS = 1.5  # how much larger than all partial sums the operands must be
_FEW_ROWS = 64  # the least depth that pays for storing a partial sum
_TRANSPOSING, _COPYING, _UNFOLDING = 1.0, 0.3, 1.5  # cycles to pack an element
_INTERLEAVING = 8.0


class _Axis(NamedTuple):
    size: int
    a: int  # strides
    b: int


class _Problem(NamedTuple):
    """`sum(a * b)` over `summed`, for each point of `kept`."""

    a: Access
    b: Access
    kept: list[_Axis]
    summed: list[_Axis]

    def swapped(self) -> "_Problem":
        kept, summed = (
            [_Axis(x.size, x.b, x.a) for x in axes] for axes in (self.kept, self.summed)
        )
        return _Problem(self.b, self.a, kept, summed)


class _Choice(NamedTuple):
    cycles: float
    swap: bool
    m: int
    n: int
    rows: int
    columns: int
    pairs: bool = False


def paired(x: Lazy, axis: int) -> Lazy:
    """bfloat16 with each two neighbours along an axis in one element, for a product of `pairs`."""
    whole = [range(size) for size in x.shape]
    parts = [lazy.take(x, (*whole[:axis], whole[axis][i::2], *whole[axis + 1 :])) for i in (0, 1)]
    return lazy.combine(parts, SINGLE, lambda *halves: Expr("pair", SINGLE, halves))


def tiled_product(
    storage: Storage,
    source: Equation,
    a: Lazy,
    b: Lazy,
    rank: int,
    reduce: Callable[..., Lazy],
    pairs: bool = False,
) -> Lazy | None:
    """The sum of `a * b` over all but the first `rank` axes, or None if tiles do not suit it."""
    assert a.access is not None and b.access is not None
    problem = _problem(a.shape, a.access, b.access, rank)
    if a.size < _MIN_WORK or not problem.summed or not (choice := _best(storage, problem)):
        return None
    for x, other in ((a, b), (b, a)):
        if (unfolded := _unfolded(storage, x, other, rank, choice.cycles)) is not None:
            problem, choice = unfolded
            break
    problem, choice = problem.swapped() if choice.swap else problem, choice._replace(pairs=pairs)
    if problem.kept[choice.n].b != 1:  # `b` will be packed, in whatever order suits `a`
        problem.summed.sort(key=lambda x: -abs(x.a))
    return lazy.reshape(_blocked(storage, source, problem, choice, reduce), a.shape[:rank])


def _problem(shape: Shape, a: Access, b: Access, rank: int) -> _Problem:
    axes = list(map(_Axis, shape, a.strides, b.strides))
    summed = sorted(axes[rank:], key=lambda x: -max(abs(x.a), abs(x.b)))
    return _Problem(a, b, _merged(axes[:rank]), _merged(summed))


def _best(storage: Storage, problem: _Problem) -> _Choice | None:
    choices = [*_choices(storage, problem, False), *_choices(storage, problem.swapped(), True)]
    return min(choices, default=None)


def _unfolded(
    storage: Storage, x: Lazy, other: Lazy, rank: int, to_beat: float
) -> tuple[_Problem, _Choice] | None:
    """The product with a copy of the sliding windows `x` as a matrix (im2col), if that pays.

    It does on small feature maps, where the weight is the larger. The weight, or its gradient,
    can then stay as it lies.
    """
    mine, theirs = x.access, other.access
    assert mine is not None and theirs is not None
    size, axes, results = (
        mine.covers(x.shape),
        sum(map(bool, mine.strides)),
        math.prod(x.shape[:rank]),
    )
    is_one_window = axes > 2 and 4 * size <= results  # it does not overlap itself
    is_windows = size > mine.buffer.size or axes > 4 or is_one_window
    if not is_windows or size > max(theirs.covers(x.shape), results):
        return None
    shape = tuple(n if stride else 1 for n, stride in zip(x.shape, mine.strides))
    shared = [i for i in range(len(shape)) if theirs.strides[i]]
    shared.sort(key=lambda i: (i >= rank, -abs(theirs.strides[i])))
    strides = dense_strides(shape, [*shared, *(i for i in range(len(shape)) if i not in shared)])
    matrix = Access(Buffer(size, x.dtype, mine.buffer.depth), 0, strides)
    choice = _best(storage, _problem(x.shape, matrix, theirs, rank))
    if choice is None or choice.cycles + size * _UNFOLDING >= to_beat:
        return None
    matrix = storage.store(lazy.stored(shape, mine), strides, size)
    return _problem(x.shape, matrix, theirs, rank), choice


def _merged(axes: list[_Axis]) -> list[_Axis]:
    merged: list[_Axis] = []
    for axis in axes:
        if merged and merged[-1][1:] == (axis.a * axis.size, axis.b * axis.size):
            merged[-1] = axis._replace(size=merged[-1].size * axis.size)
        elif axis.size > 1:
            merged.append(axis)
    return merged


def _choices(storage: Storage, problem: _Problem, swap: bool) -> list[_Choice]:
    """The estimated cost of each pair of axes for a tile's rows and columns."""
    kept, dtype = problem.kept, problem.a.buffer.dtype
    points, depth = (math.prod(x.size for x in axes) for axes in (kept, problem.summed))
    b_size = math.prod(x.size for x in kept + problem.summed if x.b)
    a_size = min(math.prod(x.size for x in kept + problem.summed if x.a), problem.a.buffer.size)
    choices = []
    for n, column in enumerate(kept):
        for m, row in enumerate(kept):
            if column.a or not column.b or row.b or not row.a:
                continue
            rows, columns, step = storage.target.tile(row.size, column.size, dtype)
            cycles = points / (row.size * column.size) * step * (depth + 4)
            if not storage.is_ready(problem.b.buffer):
                cycles += b_size * (_COPYING if column.b == 1 else _TRANSPOSING)
            if not storage.is_ready(problem.a.buffer) and _is_spread(
                storage.target, [x.a for x in problem.summed], problem.summed, rows, dtype
            ):
                cycles += a_size * _COPYING * 2  # in pieces of less than a vector
            if b_size > problem.b.buffer.size and len(kept) + len(problem.summed) > 3:
                cycles *= 4  # sliding windows: packing them is im2col, and channels suit the rest
            if n != len(kept) - 1:
                # Somebody may need it the other way round, and short rows make that far worse.
                is_short = kept[-1].size < storage.target.lanes(dtype) and column.size > 16
                cycles += points * (_INTERLEAVING if is_short else 1.5 * _TRANSPOSING)
            choices.append(_Choice(cycles, swap, m, n, rows, columns))
    return choices


def _is_spread(
    target: Target, strides: Sequence[int], summed: list[_Axis], width: int, dtype: np.dtype
) -> bool:
    """Whether a tile's walk through the depth touches far more memory than it uses."""
    span = sum(abs(stride) * x.size for stride, x in zip(strides, summed)) * dtype.itemsize
    return min(map(abs, strides), default=0) > 4 * width and span > target.caches.near


def _blocked(
    storage: Storage,
    source: Equation,
    problem: _Problem,
    choice: _Choice,
    reduce: Callable[..., Lazy],
) -> Lazy:
    """Cuts a deep sum into blocks, for the cache and for accuracy."""
    kept, (outer, *inner) = problem.kept, problem.summed
    dtype, shape = problem.a.buffer.dtype, tuple(x.size for x in problem.kept)
    limit = storage.target.caches.panel // (choice.columns * dtype.itemsize)
    turn = math.prod(x.size for x in inner)
    cores, results = storage.target.cores, math.prod(shape)
    by_core = storage.depth == 0 and outer.size % cores == 0 and _has_own_rows(problem, cores)
    if by_core:
        limit = min(limit, outer.size * turn // cores)
    # With a batch inside each row, a few rows must stay in the cache while all of it passes by.
    # Their partial sums are still much smaller than they are.
    few = max(_FEW_ROWS, 4 * min(kept[choice.m].size, kept[choice.n].size))
    by_rows = not inner and few < limit and _has_batch_in_rows(problem, storage.target)
    if by_rows:
        limit = few
    if outer.size * turn <= limit or outer.size == 1:
        return _emit(storage, source, problem, choice, None)
    block = block_size(outer.size, max(limit // turn, 1))
    count, rest = divmod(outer.size, block)

    def part(start: int, size: int) -> _Problem:
        a = problem.a._replace(offset=problem.a.offset + start * outer.a)
        b = problem.b._replace(offset=problem.b.offset + start * outer.b)
        return _Problem(
            a, b, kept, _merged([outer._replace(size=size), *inner]) or [_Axis(1, 0, 0)]
        )

    # A small result gets a partial sum for each block, which also gives the threads their work.
    is_small = results * count <= max(math.sqrt(results) * outer.size * turn / 4, 1 << 14)
    if count > 1 and (is_small or by_rows or (by_core and count == cores)):
        split = part(0, block)._replace(
            kept=[_Axis(count, block * outer.a, block * outer.b), *kept]
        )
        partials = _emit(
            storage, source, split, choice._replace(m=choice.m + 1, n=choice.n + 1), None
        )
        total = lazy.reshape(reduce(storage, "sum", partials, (0,), source), shape)
        total = storage.stored(total) if rest else total
    else:
        total = None
        for start in range(0, count * block, block):
            total = _emit(storage, source, part(start, block), choice, total)
    assert total is not None
    return _emit(storage, source, part(count * block, rest), choice, total) if rest else total


def _has_batch_in_rows(problem: _Problem, target: Target) -> bool:
    """Whether the sum is over the rows of large operands, with a batch axis inside each row."""
    outer, dtype = problem.summed[0], problem.a.buffer.dtype
    span = outer.size * min(abs(outer.a), abs(outer.b)) * dtype.itemsize
    return span > target.caches.rows and any(
        0 < abs(x.a) < abs(outer.a) and 0 < abs(x.b) < abs(outer.b) for x in problem.kept
    )


def _has_own_rows(problem: _Problem, cores: int) -> bool:
    """Whether each core should sum over the rows that it made, as for a weight's gradient.

    The cores then exchange partial sums instead of operands, which pays if those are smaller.
    """
    axes, outer = problem.kept + problem.summed, problem.summed[0]
    sizes = [
        math.prod(x.size for x in axes if stride(x)) for stride in (lambda x: x.a, lambda x: x.b)
    ]
    is_outermost = all(x.a <= outer.a and x.b <= outer.b for x in axes)
    results = math.prod(x.size for x in problem.kept)
    return cores > 1 and is_outermost and sum(sizes) >= max(_OWN_ROWS * cores * results, 1 << 17)


def _emit(
    storage: Storage, source: Equation, problem: _Problem, choice: _Choice, addend: Lazy | None
) -> Lazy:
    kept, summed, m, n = problem.kept, problem.summed, choice.m, choice.n
    dtype, axes = problem.a.buffer.dtype, kept + summed
    shape, sizes = tuple(x.size for x in kept), tuple(x.size for x in axes)
    a = problem.a._replace(strides=tuple(x.a for x in axes))
    b = problem.b._replace(strides=tuple(x.b for x in axes))
    a_panel, b_panel = choice.rows * kept[m].a, choice.columns

    def is_spread(access: Access, width: int) -> bool:
        return _is_spread(storage.target, access.strides[len(kept) :], summed, width, dtype)

    b_reuse = math.prod(x.size for x in kept if not x.b)
    is_hoisted = storage.is_ready(b.buffer)
    if kept[n].b != 1 or (
        is_spread(b, choice.columns) and (is_hoisted or b_reuse >= 4 * choice.rows)
    ):
        b, b_panel = _packed(storage, b, sizes, n, choice.columns, len(kept))
    a_reuse = math.prod(x.size for x in kept if not x.a)
    if is_spread(a, choice.rows):
        if image := _packed_image(storage, a, sizes, m, choice.rows, a_reuse // choice.columns):
            a, a_panel = image
        elif a_reuse > 4 * choice.columns and a.covers(sizes) <= a.buffer.size:
            a, a_panel = _packed(storage, a, sizes, m, choice.rows, len(kept))

    out = storage.allocate(shape, dtype, [*(i for i in range(len(kept)) if i != n), n])
    value = Expr("product", dtype, (), None, source)
    if addend is not None:
        value = Expr("add", dtype, (value, addend.pieces[0].expr))
    rank = len(kept)
    summed = _merged(list(map(_Axis, sizes[rank:], a.strides[rank:], b.strides[rank:]))) or summed
    a = a._replace(strides=a.strides[:rank] + tuple(x.a for x in summed))
    b = b._replace(strides=b.strides[:rank] + tuple(x.b for x in summed))
    depth = tuple(x.size for x in summed)
    product = Product(
        a, b, depth, m, n, choice.rows, choice.columns, a_panel, b_panel, choice.pairs
    )
    storage.emit(Kernel(shape, [Store(out, value)], product))
    return lazy.stored(shape, out)


def _packed_image(
    storage: Storage, windows: Access, sizes: Shape, axis: int, width: int, passes: int
) -> tuple[Access, int] | None:
    """`_packed` for windows that overlap: it copies their image, and slides them over the copy.

    The axis must be the image's channels. The windows are read `passes` times.
    """
    others = [(n, step) for i, (n, step) in enumerate(zip(sizes, windows.strides)) if i != axis]
    pitch = math.gcd(*(step for _, step in others))  # from pixel to pixel
    if windows.strides[axis] != 1 or pitch < sizes[axis] or min(windows.strides) < 0:
        return None
    shape = sizes[axis], 1 + sum((n - 1) * step for n, step in others) // pitch
    reads = windows.covers(sizes) / math.prod(shape)
    if reads <= 1 or reads * passes <= 4:
        return None
    image, panel = _packed(storage, windows._replace(strides=(1, pitch)), shape, 0, width, 1)
    strides = [1 if i == axis else step // pitch * width for i, step in enumerate(windows.strides)]
    return image._replace(strides=tuple(strides)), panel


def _packed(
    storage: Storage, access: Access, sizes: tuple[int, ...], axis: int, width: int, rank: int
) -> tuple[Access, int]:
    """A copy in panels of `width` along `axis`, each contiguous, and the distance between them."""
    stride, (full, rest) = access.strides[axis], divmod(sizes[axis], width)
    own = [size if step else 1 for size, step in zip(sizes, access.strides)]
    pieces = []
    for first, count, lanes in ((0, full, width), (full, 1, rest)):
        if count and lanes:
            own[axis] = count
            strides = [*access.strides, stride]
            strides[axis] = stride * width if count > 1 else 0
            start = tuple(first * (i == axis) for i in range(len(strides)))
            source = Access(access.buffer, access.offset + first * width * stride, tuple(strides))
            pieces.append(Piece(start, (*own, lanes), load(source)))
    own[axis] = full + bool(rest)
    shape = (*own, width)
    order = [*(i for i in range(rank) if i != axis), axis, *range(rank, len(shape))]
    panels = Lazy(shape, np.dtype(access.buffer.dtype), pieces)
    packed = storage.store(panels, dense_strides(shape, order), math.prod(shape))
    strides = [1 if i == axis else step for i, step in enumerate(packed.strides[:-1])]
    return packed._replace(strides=tuple(strides)), packed.strides[axis]
