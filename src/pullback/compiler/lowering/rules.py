"""The rules that primitives name as their `lowering`. Returning None leaves the work to NumPy."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.compiler.loop_ir import (
    COMBINERS,
    INDEX,
    Access,
    Expr,
    Kernel,
    Store,
    dense_strides,
    load,
    remap,
    shifted,
)
from pullback.compiler.lowering import lazy
from pullback.compiler.lowering.lazy import Lazy
from pullback.compiler.lowering.products import paired, tiled_product
from pullback.compiler.lowering.storage import Storage, layout
from pullback.compiler.target import operand_dtypes
from pullback.core.halves import is_bfloat16, is_crowded, is_long_sum
from pullback.core.ir import Equation, Shape
from pullback.ops.axes import inverse_permutation
from pullback.ops.shape.slices import Index, Window, along
from pullback.transforms.control.sparse_writes import is_small_part

_BOOL, _DOUBLE = np.dtype(np.bool_), np.dtype(np.float64)
_MAX_OVERLAID = 24  # pieces
_MIN_REUSE = 16  # of each element, for a copy to pay
_MAX_UNROLLED = 9  # elements of a reduction that becomes a plain expression


def elementwise(storage: Storage, source: Equation, args: Sequence[Any]) -> Lazy:
    """An elementwise equation, with broadcasting. An argument may be a Python scalar."""
    op, out, dtypes = source.primitive.name, source.outputs[0], operand_dtypes(source) or []
    whole = next((x for x in args if type(x) is Lazy and x.shape == out.shape), None)
    operands = [
        _stretched(storage, x, out.shape, whole)
        if type(x) is Lazy
        else lazy.whole(out.shape, lazy.const(x, dtype))
        for x, dtype in zip(args, dtypes)
    ]

    def build(*exprs: Expr) -> Expr:
        if op == "cast":
            return lazy.cast(exprs[0], out.dtype, source)
        cast = [lazy.cast(expr, dtype, source) for expr, dtype in zip(exprs, dtypes)]
        return lazy.apply(op, out.dtype, cast, source)

    return lazy.combine(operands, out.dtype, build)


def _short_axes(storage: Storage, x: Lazy) -> tuple[int, int] | None:
    """The two innermost axes, if vectors must span both, as they do group norm's channels."""
    order = [axis for axis in layout(x) if x.shape[axis] > 1]
    is_short = len(order) > 2 and x.shape[order[-1]] < storage.target.lanes(x.dtype)
    return (order[-2], order[-1]) if is_short else None


def _stretched(storage: Storage, x: Lazy, shape: Shape, beside: Lazy | None = None) -> Lazy:
    is_small = beside is not None and 1 < x.size < beside.size // (2 * _MIN_REUSE)
    if beside and is_small and (axes := _short_axes(storage, beside)):
        own, (outer, inner) = [1] * (len(shape) - len(x.shape)) + list(x.shape), axes
        if own[inner] == 1 < own[outer] and _MIN_REUSE * x.size * shape[inner] <= beside.size:
            own[inner] = shape[inner]  # it is repeated in memory, so that the two axes merge
            part, strides = tuple(own), dense_strides(tuple(own), layout(beside))
            x = lazy.stored(part, storage.store(lazy.broadcast(x, part), strides, math.prod(part)))
    if x.shape != shape and x.cost > 1 and math.prod(shape) >= 2 * x.size:
        x = storage.stored(x)  # or each repeat would compute it again
    return lazy.broadcast(x, shape)


def _iota(shape: Shape, axis: int) -> Lazy:
    strides = tuple([int(i == axis and size > 1) for i, size in enumerate(shape)])
    return lazy.whole(shape, Expr("index", INDEX, (), Access(None, 0, strides)))


def reduce(storage: Storage, how: str, x: Lazy, axes: Sequence[int], source: Equation) -> Lazy:
    """A reduction that keeps its axes, with size 1."""
    shape = tuple([1 if i in axes else size for i, size in enumerate(x.shape)])
    count = math.prod(x.shape[axis] for axis in axes)
    if count == 0:
        return lazy.whole(shape, lazy.const(how in ("prod", "min"), x.dtype))
    if (short := _short_axes(storage, x)) and short[0] not in axes and short[1] in axes:
        others = [axis for axis in axes if axis != short[1]]
        if count >= _MIN_REUSE * x.shape[short[1]]:
            return reduce(storage, how, reduce(storage, how, x, others, source), short[1:], source)
    is_contiguous = layout(x)[-1:] == [max(axes, default=-1)] and math.prod(shape) > 1
    if count <= (4 if is_contiguous else _MAX_UNROLLED) and count * x.cost <= 200:
        terms = []
        for point in itertools.product(*(range(x.shape[axis]) for axis in axes)):
            at = dict(zip(axes, point))
            index = [range(at[i], at[i] + 1) if i in at else range(n) for i, n in enumerate(shape)]
            terms.append(lazy.take(x, tuple(index)))
        join = lambda a, b: lazy.apply(COMBINERS[how], x.dtype, (a, b), source)  # noqa: E731
        return lazy.combine(terms, x.dtype, lambda *exprs: functools.reduce(join, exprs))
    if any(piece.shape[axis] != x.shape[axis] for piece in x.pieces for axis in axes):
        x = storage.stored(x)
    out = storage.allocate(shape, x.dtype, layout(x))
    for piece in x.pieces:
        store = Store(shifted(out, piece.start, piece.shape), piece.expr, how)
        storage.emit(Kernel(piece.shape, [store], sources=(source,)))
    return lazy.stored(shape, out)


def _reduction(how: str) -> Callable[..., Lazy]:
    return lambda storage, equation, x, axes, keepdims: storage.reshape(
        reduce(storage, how, x, axes, equation), equation.outputs[0].shape
    )


def _position(how: str) -> Callable[..., Lazy]:
    def rule(storage: Storage, equation: Equation, x: Lazy, axes: Shape, keepdims: bool) -> Lazy:
        x = storage.stored(x)
        best = lazy.broadcast(storage.stored(reduce(storage, how, x, axes, equation)), x.shape)

        def candidate(value: Expr, best: Expr, position: Expr) -> Expr:
            tests = (Expr("equal", _BOOL, (value, best)), Expr("not_equal", _BOOL, (value, value)))
            last = lazy.const(x.shape[axes[0]] - 1, INDEX)
            return Expr("where", INDEX, (Expr("logical_or", _BOOL, tests), position, last))

        candidates = lazy.combine([x, best, _iota(x.shape, axes[0])], INDEX, candidate)
        return _reduction("min")(storage, equation, candidates, axes, keepdims)

    return rule


def contract(storage: Storage, equation: Equation, a: Lazy, b: Lazy, order: Sequence[int]) -> Lazy:
    """A contraction, whose result is best laid out with its axes in this order."""
    left, right, out = equation.params["labels"]
    kept, back = "".join(out[axis] for axis in order), inverse_permutation(order)
    space = kept + "".join(label for label in left if label not in kept)
    sizes = dict(zip(left + right, a.shape + b.shape))
    shape = tuple(sizes[label] for label in space)

    def spread(x: Lazy, own: str, sizes: dict[str, int] = sizes) -> Lazy:
        x = lazy.transpose(storage.stored(x), [own.index(label) for label in space if label in own])
        x = lazy.reshape(x, tuple(sizes[i] if i in own else 1 for i in space))
        return lazy.broadcast(x, tuple(sizes[i] for i in space))

    def wide(x: Lazy) -> Lazy:
        return _cast(x, dtype, equation)

    dtype = equation.outputs[0].dtype  # an operand may hold halves instead
    even = [label for label in space[len(kept) :] if label in right and sizes[label] % 2 == 0]
    is_paired = is_bfloat16(a.dtype) and a.dtype == b.dtype and storage.target.multiplies_pairs
    if math.prod(shape) and is_paired and even:
        halved = {**sizes, even[-1]: sizes[even[-1]] // 2}
        tiled = [
            spread(paired(x, own.index(even[-1])), own, halved)
            for x, own in ((a, left), (b, right))
        ]
        product = tiled_product(storage, equation, tiled[0], tiled[1], len(kept), reduce, True)
        if product is not None:
            return lazy.transpose(product, back)
    a, b = (a, wide(b)) if a.size > b.size else (wide(a), b)  # the larger is read as it lies
    if math.prod(shape) and dtype.kind == "f":
        # Tiles read a widened copy. If none suits, nothing reads the copy, and fusion drops it.
        tiled = spread(wide(a), left), spread(wide(b), right)
        product = tiled_product(storage, equation, *tiled, len(kept), reduce)
        if product is not None:
            return lazy.transpose(product, back)
    factors = [wide(x) for x in _in_one_order(storage, spread(a, left), spread(b, right))]
    terms = lazy.combine(factors, dtype, lambda *xs: Expr("multiply", dtype, xs, None, equation))
    total = reduce(storage, "sum", terms, range(len(kept), len(space)), equation)
    return lazy.transpose(lazy.reshape(total, shape[: len(kept)]), back)


def _in_one_order(storage: Storage, *factors: Lazy) -> list[Lazy]:
    """A far smaller factor, such as a depthwise weight, is copied if vectors could not load it."""
    shape, ordered = factors[0].shape, list(factors)
    used = [x.access for x in factors if x.access]
    for i, (own, other) in enumerate(zip(used, used[::-1])):
        size, order = own.covers(shape), layout(factors[1 - i])
        steps = [own.strides[axis] for axis, step in enumerate(other.strides) if abs(step) == 1]
        if max(map(abs, steps), default=0) > 1 and _MIN_REUSE * size <= other.covers(shape):
            part = tuple([n if stride else 1 for n, stride in zip(shape, own.strides)])
            copy = storage.store(lazy.stored(part, own), dense_strides(part, order), size)
            ordered[i] = lazy.stored(shape, copy)
    return ordered


def _update_slice(storage: Storage, _: Equation, x: Lazy, part: Lazy, index: Index) -> Lazy:
    # One of a run of small writes: laid over the last, every few would copy the whole array.
    is_written = len(x.pieces) > _MAX_OVERLAID or (x.access and x.access.buffer.root.rewritten)
    if lazy.is_box(index) and not (is_written and is_small_part(part, x)):
        return lazy.overlay(x, part, index)
    is_blank = len(part.shape) == len(x.shape) and all(p.expr.op == "zero" for p in x.pieces)
    out = storage.rewritable(x, layout(part if is_blank else x))
    storage.write(part, lazy.sliced(out, index))
    return lazy.stored(x.shape, out)


def _zeros(shape: Shape, dtype: np.dtype) -> Lazy:
    return lazy.whole(shape, Expr("zero", dtype))


def _windows(storage: Storage, equation: Equation, x: Lazy, window: Window) -> Lazy:
    shape = equation.outputs[0].shape
    return lazy.stored(shape, lazy.windowed(storage.access(x), shape, window))


def _overlap_add(storage: Storage, _: Equation, x: Lazy, window: Window, shape: Shape) -> Lazy:
    order = [axis for axis in layout(x) if axis < len(shape)]
    is_apart = all(stride >= (size - 1) * dilation + 1 for size, stride, dilation in window)
    if is_apart and x.size == math.prod(shape):
        out = storage.allocate(shape, x.dtype, order)
    else:
        out = storage.rewritable(_zeros(shape, x.dtype), order)
    storage.write(x, lazy.windowed(out, x.shape, window), "set" if is_apart else "add")
    return lazy.stored(shape, out)


def _check_index(
    storage: Storage, equation: Equation, index: Lazy, *bound: Lazy, size: Any, wrap: bool
) -> Lazy:
    limits = [lazy.broadcast(x, index.shape).pieces[0].expr for x in bound]

    def checked(expr: Expr, shape: Shape) -> Expr:
        if not bound and expr.op == "const" and 0 <= expr.attr < size:
            return lazy.cast(expr, INDEX)
        if not bound and expr.op == "index":
            spans = [stride * (n - 1) for stride, n in zip(expr.attr.strides, shape)]
            low, high = (expr.attr.offset + sum(pick(s, 0) for s in spans) for pick in (min, max))
            if low >= 0 and high < size:
                return expr
        may_wrap = wrap and expr.dtype.kind == "i"
        args = lazy.cast(expr, INDEX), *limits
        return Expr("check_index", INDEX, args, (size, may_wrap), equation)

    pieces = [p._replace(expr=checked(p.expr, p.shape)) for p in index.pieces]
    result = Lazy(index.shape, INDEX, pieces)
    return storage.stored(result) if result.cost or len(pieces) > 1 else result


def _selected(
    storage: Storage, equation: Equation, base: Access, sizes: Shape, indices: Sequence[Lazy]
) -> tuple[Access, Expr]:
    """The access of what the indices select from `base`, and the offset to add at each point."""
    rest = (0,) * (len(sizes) - len(indices))
    terms = []
    for index, size, stride in zip(indices, sizes, base.strides):
        if equation.params.get("in_range"):
            index = storage.stored(index) if len(index.pieces) > 1 else index
        else:
            index = _check_index(storage, equation, index, size=size, wrap=True)
        position = remap([index.pieces[0].expr], lambda a: a._replace(strides=a.strides + rest))[0]
        terms.append(Expr("multiply", INDEX, (position, lazy.const(stride, INDEX)), None, equation))
    strides = (0,) * len(indices[0].shape) + base.strides[len(indices) :]
    return base._replace(strides=strides), functools.reduce(
        lambda *xs: Expr("add", INDEX, xs), terms
    )


def _gather(storage: Storage, equation: Equation, x: Lazy, *indices: Lazy, **_: Any) -> Lazy | None:
    if not indices[0].size:
        return Lazy(equation.outputs[0].shape, x.dtype, [])
    if not x.size:
        return None
    access, offset = _selected(storage, equation, storage.access(x), x.shape, indices)
    return lazy.whole(equation.outputs[0].shape, Expr("load", x.dtype, (offset,), access, equation))


def _cast(x: Lazy, dtype: np.dtype, source: Equation) -> Lazy:
    return lazy.combine([x], dtype, lambda expr: lazy.cast(expr, dtype, source))


def _scatter(how: str) -> Callable[..., Lazy]:
    def rule(
        storage: Storage, equation: Equation, x: Lazy, updates: Lazy, *indices: Lazy, **_: Any
    ) -> Lazy:
        if not updates.size:
            return x
        places = math.prod(x.shape[: len(indices)])
        if how == "add" and is_crowded(x.dtype, indices[0].size, places):
            wide = (_cast(y, _DOUBLE, equation) for y in (x, updates))
            return _cast(rule(storage, equation, *wide, *indices), x.dtype, equation)
        value = (updates if len(updates.pieces) == 1 else storage.stored(updates)).pieces[0].expr
        out = storage.rewritable(x, layout(x) if x.access and is_small_part(updates, x) else None)
        access, offset = _selected(storage, equation, out, x.shape, indices)
        storage.emit(Kernel(updates.shape, [Store(access, value, how, offset)]))
        return lazy.stored(x.shape, out)

    return rule


def _cumsum(storage: Storage, equation: Equation, x: Lazy, axis: int) -> Lazy:
    if is_long_sum(x.dtype, x.shape[axis]):
        wide = _cumsum(storage, equation, _cast(x, _DOUBLE, equation), axis)
        return _cast(wide, x.dtype, equation)
    out, count = storage.rewritable(x), x.shape[axis]
    if count > 1:
        parts = [along(x.shape, axis, range(i, i + count - 1)) for i in (0, 1)]
        before, here = (lazy.sliced(out, part) for part in parts)
        total = Expr("add", x.dtype, (load(before), load(here)), None, equation)
        shape = (*x.shape[:axis], count - 1, *x.shape[axis + 1 :])
        storage.emit(Kernel(shape, [Store(here, total)], serial=True))
    return lazy.stored(x.shape, out)


RULES: dict[str, Callable[..., Lazy | None]] = {
    "reshape": lambda storage, _, x, shape: storage.reshape(x, shape),
    "transpose": lambda storage, _, x, axes: lazy.transpose(x, axes),
    "broadcast": lambda storage, _, x, shape: _stretched(storage, x, shape),
    "slice": lambda storage, _, x, index: lazy.take(x, index),
    "windows": _windows,
    "overlap_add": _overlap_add,
    "update_slice": _update_slice,
    "embed": lambda storage, equation, x, index, shape: _update_slice(
        storage, equation, _zeros(shape, x.dtype), x, index
    ),
    "concatenate": lambda storage, equation, *parts, axis: lazy.concatenate(
        parts, axis, equation.outputs[0].shape
    ),
    "full": lambda storage, _, shape, dtype, value: lazy.whole(shape, lazy.const(value, dtype)),
    "iota": lambda storage, _, size, dtype: lazy.combine(
        [_iota((size,), 0)], dtype, lambda position: lazy.cast(position, dtype)
    ),
    **{name: _reduction(name) for name in COMBINERS},
    "argmax": _position("max"),
    "argmin": _position("min"),
    "check_index": _check_index,
    "gather": _gather,
    "scatter": _scatter("set"),
    "scatter_add": _scatter("add"),
    "cumsum": _cumsum,
}
