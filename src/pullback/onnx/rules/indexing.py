"""Indexing by arrays, sorting and searching."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pullback.onnx.expressions import Span
from pullback.onnx.rules.shapes import along, sliced
from pullback.onnx.rules.table import Site, keeps_order, rule
from pullback.onnx.writer import BOOL, DOUBLE, INT, SINGLE, Value


def _checked(index: Value, size: Any, wrap: bool = True) -> Value:
    """The index, counted from the start. One that is out of range ends the run."""
    writer = index.writer
    size = writer.operand(size, INT)
    index = (index < 0).select(index + size, index) if wrap else index
    return index + writer.check((index < 0) | (index >= size), "an index is out of range")


@rule("check_index", moves=True)
def _check_index(site: Site, index: Any, *bound: Value, size: Any, wrap: bool) -> Value:
    return _checked(site.writer.operand(index, INT), bound[0] if bound else size, wrap)


def _rows(x: Value, indices: Sequence[Value]) -> tuple[Value, Value]:
    """`x` with the indexed axes as one, and the positions in that."""
    positions = _checked(indices[0], x.shape[0])
    for index, size in zip(indices[1:], x.shape[1:]):
        positions = positions * size + _checked(index, size)
    count = len(indices)
    return x.reshape([math.prod(x.shape[:count]), math.prod(x.shape[count:])]), positions


@rule("gather", moves=True)
def _gather(site: Site, x: Value, *indices: Value, **_: Any) -> Value:
    if len(indices) == 1:
        return x.op("Gather", indices[0])
    rows, positions = _rows(x, indices)
    return rows.op("Gather", positions).reshape(site.out.shape)


@rule("scatter", "scatter_add")
def _scatter(site: Site, x: Value, updates: Value, *indices: Value, **_: Any) -> Value:
    writer, count = site.writer, math.prod(indices[0].shape)
    rows, positions = _rows(x, indices)
    positions, updates = positions.reshape([count]), updates.reshape([count, rows.shape[1]])
    places = along(positions, 0, updates.shape)
    if site.equation.primitive.name == "scatter_add":
        if x.dtype == SINGLE and type(count) is int and count > 4096:  # a long sum
            rows, updates = rows.cast(DOUBLE), updates.cast(DOUBLE)
        return rows.op("ScatterElements", places, updates, reduction="add").reshape(x.shape)
    if count != 1:  # ONNX leaves the order of repeated writes open, so each gets the last's value
        turns = writer.full(rows.shape[:1], 0, INT)
        last = turns.op("ScatterElements", positions, writer.iota(count), reduction="max")
        updates = updates.op("Gather", last.op("Gather", positions))
    return rows.op("ScatterElements", places, updates).reshape(x.shape)


@rule(
    "scatter_extreme",
    applies=lambda x: keeps_order(x) and x.params["how"] in ("maximum", "minimum"),
)
def _scatter_extreme(site: Site, x: Value, updates: Value, positions: Value, how: str) -> Value:
    x, updates = (y.cast(INT) if y.dtype == BOOL else y for y in (x, updates))
    best = x.op("ScatterElements", positions, updates, reduction=how[:3])
    if x.dtype == INT:
        return best
    own, given = (y.is_nan().cast(INT) for y in (x, updates))
    return (own.op("ScatterElements", positions, given, reduction="add") > 0).select(np.nan, best)


def _top(x: Value, axis: int, count: Any, descending: bool) -> Value:
    """ONNX's first positions, in which equal elements keep their order."""
    values, positions = x.writer.value(x.dtype), x.writer.value(INT)
    inputs = [x, x.writer.sizes([count])]
    x.writer.node("TopK", inputs, [values, positions], axis=axis, largest=int(descending))
    return positions


@rule("leading", applies=keeps_order, moves=True)
def _leading(site: Site, x: Value, axis: int, count: Any, descending: bool) -> Value:
    """NaN counts as larger than infinity."""
    if x.dtype.kind != "f":
        return _top(x.cast(INT), axis, count, descending)
    is_nan, size = x.is_nan(), x.shape[axis]
    if x.dtype == SINGLE:  # float64 has room for one more key
        keys = is_nan.select(np.inf, x.cast(DOUBLE).op("Clip", -1e300, 1e300))
        return _top(keys, axis, count, descending)
    order = _top(is_nan.select(0, x), axis, size, descending)
    flags = is_nan.cast(INT).op("GatherElements", order, axis=axis)
    order = order.op("GatherElements", _top(flags, axis, size, descending), axis=axis)
    return sliced(replace(order, shape=x.shape), {axis: Span(0, 1, count)})


@rule("argsort", applies=keeps_order, moves=True)
def _argsort(site: Site, x: Value, axis: int) -> Value:
    return _leading(site, x, axis, x.shape[axis], descending=False)


@rule("searchsorted", applies=lambda x: keeps_order(x) and x.inputs[0].dtype == x.inputs[1].dtype)
def _searchsorted(site: Site, x: Value, values: Value, side: str) -> Value:
    """Finds the bits of each answer, from the highest down."""
    writer, (*lead, size) = site.writer, x.shape
    if size == 0:
        return writer.full(values.shape, 0, INT)
    shape = (*lead, math.prod(values.shape[len(lead) :]))
    x, keys = (y.cast(INT) if y.dtype == BOOL else y for y in (x, values.reshape(shape)))

    def step(_: Value, carry: list[Value]) -> list[Value]:
        found, bit = carry
        tried = found + bit
        last = x.op("GatherElements", (tried > size).select(0, tried - 1), axis=-1)
        is_before = last < keys if side == "left" else last <= keys
        if x.dtype != INT:
            is_before = is_before | (
                keys.is_nan() & ~last.is_nan() if side == "left" else keys.is_nan()
            )
        return [(is_before & (tried <= size)).select(tried, found), bit / 2]

    bits = size.bit_length() if type(size) is int else 40
    start = [writer.full(shape, 0, INT), writer.size(1 << (bits - 1))]
    return writer.loop(bits, start, step)[0].reshape(values.shape)
