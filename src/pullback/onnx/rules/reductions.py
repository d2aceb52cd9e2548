"""Reductions, and running sums and products."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pullback.onnx.rules.arithmetic import strong_product
from pullback.onnx.rules.table import Site, keeps_order, rule
from pullback.onnx.writer import BOOL, DOUBLE, INT, SINGLE, Value

_SHORT = 4096  # terms; a longer sum in float32 would lose its low bits


def _reduced(op: str, x: Value, axes: Any, keepdims: bool) -> Value:
    return x.op(op, list(axes), keepdims=int(keepdims)) if axes else x


def _count(flags: Value, axes: Any, keepdims: bool) -> Value:
    return _reduced("ReduceSum", flags.cast(INT), axes, keepdims)


def _as_rows(x: Value, axes: Any) -> Value:
    """A matrix with a row for each result of the reduction."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in (kept, axes)]
    return x.transpose([*kept, *axes]).reshape(sizes)


@rule("sum")
def _sum(site: Site, x: Value, axes: Any, keepdims: bool) -> Value:
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype == SINGLE and not (type(count) is int and count <= _SHORT):
        x = x.cast(DOUBLE)
    if x.dtype.kind == "f":
        return _reduced("ReduceSum", x, axes, keepdims)
    # A runtime may add integers as floats, but multiplies matrices of them exactly.
    ones = site.writer.full([count, 1], 1, INT)
    return _as_rows(x.cast(INT), axes).op("MatMul", ones).reshape(site.out.shape)


@rule("prod")
def _prod(site: Site, x: Value, axes: Any, keepdims: bool) -> Value:
    if x.dtype.kind == "f":
        return _reduced("ReduceProd", x, axes, keepdims)
    rows = _as_rows(x.cast(INT), axes)
    start = site.writer.full(rows.shape[:1], 1, INT)
    (product,) = site.writer.loop(
        rows.shape[1], [start], lambda i, carry: [carry[0] * rows.op("Gather", i, axis=1)]
    )
    return product.reshape(site.out.shape)


@rule("any")
def _any(site: Site, x: Value, axes: Any, keepdims: bool) -> Value:
    return _count(x, axes, keepdims) > 0


@rule("all")
def _all(site: Site, x: Value, axes: Any, keepdims: bool) -> Value:
    return _count(~x, axes, keepdims) == 0


@rule("max", "min", applies=keeps_order)
def _extreme(site: Site, x: Value, axes: Any, keepdims: bool) -> Value:
    op = f"Reduce{site.equation.primitive.name.title()}"
    if x.dtype.kind != "f":
        return _reduced(op, x.cast(INT), axes, keepdims)
    has_nan = _any(site, x.is_nan(), axes, keepdims)  # which a runtime may pass over
    return has_nan.select(np.nan, _reduced(op, x, axes, keepdims))


@rule("argmax", "argmin", applies=keeps_order)
def _position(site: Site, x: Value, axes: Any, keepdims: bool) -> Value:
    def first(op: str, y: Value) -> Value:
        y = y.cast(INT) if y.dtype == BOOL else y
        return y.op(op, axis=axes[0], keepdims=int(keepdims), dtype=INT)

    found = first("ArgMax" if site.equation.primitive.name == "argmax" else "ArgMin", x)
    if x.dtype.kind != "f":
        return found
    is_nan = x.is_nan()
    return _any(site, is_nan, axes, keepdims).select(first("ArgMax", is_nan), found)


@rule("cumsum")
def _cumsum(site: Site, x: Value, axis: int) -> Value:
    return x.cast(DOUBLE if x.dtype.kind == "f" else INT).op("CumSum", site.writer.size(axis))


def _running(step: Callable[..., Value], start: int, axis: int, *arrays: Value) -> Value:
    """Each `last = step(last, *elements)` along an axis."""
    arrays = tuple(x.cast(INT) if x.dtype == BOOL else x for x in arrays)
    x, writer = arrays[0], arrays[0].writer
    rest = x.shape[:axis] + x.shape[axis + 1 :]

    def turn(i: Value, carry: list[Value]) -> list[Value]:
        elements = [y.op("Gather", i, axis=axis) for y in arrays]
        return [replace(step(carry[0], *elements), shape=rest)] * 2

    _, rows = writer.loop(x.shape[axis], [writer.full(rest, start, x.dtype)], turn)
    order = [*range(1, axis + 1), 0, *range(axis + 1, len(x.shape))]
    return rows.reshape((x.shape[axis], *rest)).transpose(order)


@rule("cumprod")
def _cumprod(site: Site, x: Value, axis: int) -> Value:
    return _running(lambda last, factor: last * factor, 1, axis, x)


@rule("recurrence")
def _recurrence(site: Site, factors: Value, terms: Value, axis: int) -> Value:
    return _running(lambda last, a, b: strong_product(last, a) + b, 0, axis, factors, terms)
