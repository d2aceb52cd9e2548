"""Making, reshaping, slicing, padding and joining arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from pullback.onnx.expressions import (
    Arithmetic,
    Expression,
    FloatInput,
    Span,
    span_of,
)
from pullback.onnx.rules.table import Site, rounded, rule
from pullback.onnx.writer import DOUBLE, Margins, Value, Writer, carrier

_BEFORE_START = np.iinfo(np.int64).min


def _float(writer: Writer, number: Any) -> Value:
    if type(number) is Arithmetic:
        return number.function(*[_float(writer, x) for x in number.operands])
    return (
        writer.floats[number.name] if type(number) is FloatInput else writer.operand(number, DOUBLE)
    )


@rule("full", moves=True)
def _full(site: Site, shape: Any, dtype: np.dtype, value: Any) -> Value:
    writer = site.writer
    if type(value) in (Expression, Arithmetic, FloatInput):
        number = writer.size(value) if type(value) is Expression else _float(writer, value)
        return replace(rounded(number, dtype), shape=()).expand(shape)
    number = np.array(value, dtype).astype(carrier(dtype))
    return replace(writer.full(shape, number, number.dtype), fill=number.item())


@rule("iota")
def _iota(site: Site, size: Any, dtype: np.dtype) -> Value:
    return site.writer.iota(size)


@rule("reshape", moves=True)
def _reshape(site: Site, x: Value, shape: Any) -> Value:
    return x.reshape(shape)


@rule("transpose", moves=True)
def _transpose(site: Site, x: Value, axes: Any) -> Value:
    return x.transpose(axes)


@rule("broadcast", moves=True)
def _broadcast(site: Site, x: Value, shape: Any) -> Value:
    return x.expand(shape)


@rule("concatenate", moves=True)
def _concatenate(site: Site, *parts: Value, axis: int) -> Value:
    return site.writer.op("Concat", *parts, axis=axis)


def _spans(index: Any) -> list[Span]:
    return [span_of(part) for part in index if part is not None]


def _partial(spans: list[Span], shape: Any) -> dict[int, Span]:
    """The spans that are not the whole of their axes."""
    return {axis: span for axis, span in enumerate(spans) if span != (0, 1, shape[axis])}


def sliced(x: Value, spans: dict[int, Span]) -> Value:
    """The part of `x` that has these spans of some axes."""
    shape = tuple(spans[i].length if i in spans else size for i, size in enumerate(x.shape))
    # ONNX counts a negative end from the back, so only a forward slice can name its own.
    forward = {i: span for i, span in spans.items() if type(span.step) is int and span.step > 0}
    if forward:
        starts, steps, _ = zip(*forward.values())
        stops = [span.start + span.step * span.length for span in forward.values()]
        x = x.op("Slice", starts, stops, list(forward), steps)
    for axis in spans.keys() - forward.keys():
        x = x.op("Gather", _positions(x.writer, spans[axis]), axis=axis)
    return replace(x, shape=shape)


def reversed_along(x: Value, axis: int) -> Value:
    return replace(x.op("Slice", [-1], [_BEFORE_START], [axis], [-1]), shape=x.shape)


def _positions(writer: Writer, span: Span) -> Value:
    return replace(writer.iota(span.length) * span.step + span.start, shape=(span.length,))


def along(positions: Value, axis: int, shape: Any) -> Value:
    """A vector, laid along one axis of an array of this shape."""
    return positions.reshape((shape[axis], *[1] * (len(shape) - axis - 1))).expand(shape)


@rule("slice", moves=True)
def _slice(site: Site, x: Value, index: Any) -> Value:
    return sliced(x, _partial(_spans(index), x.shape)).reshape(site.out.shape)


def padded(x: Value, before: Any, shape: Any, fill: Any = 0) -> Value:
    """`x` at these offsets in an array of one number."""
    after = tuple(size - own - start for size, own, start in zip(shape, x.shape, before))
    if all(amount == 0 for amount in (*before, *after)):
        return x
    margins = Margins(x, tuple(before), after, fill)
    return replace(x.op("Pad", [*before, *after], fill), shape=shape, margins=margins)


def _updated(x: Value, part: Value, spans: dict[int, Span]) -> Value:
    """`x` with the part in place of these spans. Each axis in turn takes the next one's result."""
    if not spans:
        return part
    (axis, span), *others = spans.items()
    if others:
        part = _updated(sliced(x, {axis: span}), part, dict(others))
    if span.step == 1:
        stop = span.start + span.length
        ends = [Span(0, 1, span.start), Span(stop, 1, x.shape[axis] - stop)]
        before, after = ([sliced(x, {axis: end})] * (end.length != 0) for end in ends)
        whole = x.writer.op("Concat", *before, part, *after, axis=axis)
    else:
        positions = along(_positions(x.writer, span), axis, part.shape)
        whole = x.op("ScatterElements", positions, part, axis=axis)
    return replace(whole, shape=x.shape)


@rule("update_slice", moves=True)
def _update_slice(site: Site, x: Value, part: Value, index: Any) -> Value:
    spans = _spans(index)
    if any(span.length == 0 for span in spans):
        return x
    part = part.reshape([span.length for span in spans])
    if x.fill is not None and all(span.step == 1 for span in spans):
        return padded(part, [span.start for span in spans], x.shape, x.fill)
    return _updated(x, part, _partial(spans, x.shape))


@rule("embed", moves=True)
def _embed(site: Site, part: Value, index: Any, shape: Any) -> Value:
    zeros = replace(site.writer.full(shape, 0, part.dtype), fill=0)
    return _update_slice(site, zeros, part, index)


def _window_places(writer: Writer, count: Any, size: int, stride: int, dilation: int) -> Value:
    """The positions of each window's elements, one window after the other."""
    starts = (writer.iota(count) * stride).op("Unsqueeze", [1])
    return (starts + writer.iota(size) * dilation).reshape([count * size])


def _interleaved(lead: int, rank: int) -> list[int]:
    """The order of axes that puts each one of the positions before its axis of the window."""
    return [*range(lead), *(lead + i + rank * half for i in range(rank) for half in (0, 1))]


@rule("windows", moves=True)
def _windows(site: Site, x: Value, window: Any) -> Value:
    shape, lead = site.out.shape, len(x.shape) - len(window)
    for axis, steps in enumerate(window, lead):
        x = x.op("Gather", _window_places(site.writer, shape[axis], *steps), axis=axis)
    order = _interleaved(lead, len(window))
    return x.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())


@rule("overlap_add")
def _overlap_add(site: Site, parts: Value, window: Any, shape: Any) -> Value:
    writer, lead = site.writer, len(shape) - len(window)
    counts = parts.shape[lead : -len(window)]
    sizes = [*shape[:lead], *(count * size for count, (size, _, _) in zip(counts, window))]
    x = parts.transpose(_interleaved(lead, len(window))).reshape(sizes)
    for axis, (count, steps) in enumerate(zip(counts, window), lead):
        places = along(_window_places(writer, count, *steps), axis, sizes)
        sizes[axis] = shape[axis]
        zeros = writer.full(sizes, 0, x.dtype)
        x = zeros.op("ScatterElements", places, x, axis=axis, reduction="add")
    return x
