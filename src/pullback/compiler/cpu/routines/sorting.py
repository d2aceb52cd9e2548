"""Sorting and searching, on integer keys that are ordered as NumPy orders the numbers."""

from dataclasses import replace

import numpy as np

from pullback.compiler.cpu.builder import Vector
from pullback.compiler.cpu.elementwise import cast
from pullback.compiler.cpu.routines.arrays import Operand, Work, converted, copy, items
from pullback.compiler.cpu.routines.code import Code, Index, as_index
from pullback.compiler.loop_ir import INDEX

_COUNTED = 160  # up to this length, comparing all pairs in vectors is the quickest sort
_DIGITS = 256
_SEARCHES = 4  # made at once, so that one need not wait for another's loads


def _key(x: Vector) -> Vector:
    """An int64. The zeros of both signs are equal, and NaN is last."""
    if x.dtype.kind == "f":
        whole = np.dtype(f"i{x.dtype.itemsize}")
        bits, most = (x + 0).convert("bitcast", whole), np.iinfo(whole).max
        x = x.is_nan().select(most, (bits < 0).select(bits ^ most, bits))
    return cast(x, INDEX) ^ np.iinfo(INDEX).min if x.dtype == np.uint64 else converted(x, INDEX)


def argsort(code: Code, x: Operand, out: Operand, axis: int) -> None:
    sort = _sort_by_counting if x.shape[axis] <= _COUNTED else _sort_by_digits
    for line, order in items(code, (x.along(axis), 1), (out.along(axis), 1)):
        sort(code, line, order)


def _sort_by_counting(code: Code, line: Operand, order: Operand) -> None:
    """An element's place is the number of smaller ones, and of equal ones before it."""
    (n,), wide = line.shape, code.wide(code.cpu.lanes(INDEX))
    keys = Work(code, line.shape, INDEX)
    for i in code.span(0, n):
        keys[i] = _key(line[i])
    for first, count in wide.vectors(n):
        own = wide.load(keys.address(first), INDEX, 1, count)
        positions = wide.index(first) + wide.constants(range(wide.lanes), INDEX)
        places = Work.holding(wide.index(0))
        for j in code.span(0, first):
            places[()] += cast(~(wide.splat(keys[j].name, INDEX) > own), INDEX)
        for j in code.span(first, first + count):
            other = wide.splat(keys[j].name, INDEX)
            is_before = (other < own) | (other.equals(own) & (wide.index(j) < positions))
            places[()] += cast(is_before, INDEX)
        for j in code.span(first + count, n):
            places[()] += cast(wide.splat(keys[j].name, INDEX) < own, INDEX)
        for lane in range(count):
            order[places.index((), lane)] = code.index(first + lane)


def _sort_by_digits(code: Code, line: Operand, order: Operand) -> None:
    """A stable pass for each byte of the keys, from the lowest, unless all agree in it."""
    (n,), width = line.shape, line.dtype.itemsize
    is_signed = line.dtype.kind in "if" or width == 8
    pairs, starts = Work(code, (2, n, 2), INDEX), Work(code, (_DIGITS,), INDEX)
    side = Work.holding(code.index(0))  # which half of `pairs` is current
    for i in code.span(0, n):
        key = _key(line[i])
        pairs[0, i, 0] = key ^ (1 << (8 * width - 1)) if is_signed else key
        pairs[1, i, 0] = code.index(i)
    for byte in code.span(0, width):
        old = side.index(())

        def digit(i: Index, byte: Index = byte, old: Index = old) -> Index:
            shifted = pairs[0, i, old] >> code.index(byte * 8)
            return as_index(shifted & (_DIGITS - 1))

        for d in code.span(0, _DIGITS):
            starts[d] = code.index(0)
        for i in code.span(0, n):
            starts[digit(i)] += 1
        with code.when((starts[digit(0)] < n).name):
            total = Work.holding(code.index(0))
            for d in code.span(0, _DIGITS):
                starts[d], total[()] = total[()], total[()] + starts[d]
            for i in code.span(0, n):
                place = starts.index(d := digit(i))
                starts[d] += 1
                for part in (0, 1):
                    pairs[part, place, 1 - old] = pairs[part, i, old]
            side[()] = code.index(1 - old)
    for i in code.span(0, n):
        order[i] = pairs[1, i, side.index(())]


def leading(code: Code, x: Operand, out: Operand, axis: int, count: int, descending: bool) -> None:
    """Keeps the least keys so far in order. Most elements are only compared with the last."""
    for line, order in items(code, (x.along(axis), 1), (out.along(axis), 1)):
        keys, positions = (Work(code, (count,), INDEX) for _ in range(2))
        for j in code.span(0, count):
            keys[j] = positions[j] = code.index(0)
        for i in code.turns(x.shape[axis]):
            key, here = ~_key(line[i]) if descending else _key(line[i]), code.index(i)
            with code.when(((here < count) | (key < keys[count - 1])).name):
                keys[count - 1], positions[count - 1] = key, here
                for step in code.span(1, count):
                    j = count - step
                    moves = (here < code.index(j)) | (key < keys[j - 1])  # or that place is empty
                    keys.swap(j, j - 1, moves)
                    positions.swap(j, j - 1, moves)
        copy(positions, order)


def searchsorted(code: Code, x: Operand, values: Operand, out: Operand, side: str) -> None:
    """Bisection with no branch: every search of one length takes the same steps."""
    lanes = _SEARCHES if out.count(0) >= _SEARCHES else 1
    lead = (*x.strides[:-1], *[0] * (len(out.shape) - len(x.shape) + 1))
    x = replace(x, shape=(*out.shape, x.shape[-1]), strides=(*lead, x.strides[-1]))
    for table, value, result in items(code.wide(lanes), (x, 1), (values, 0), (out, 0)):
        keys, lows = [_key(value.lane(i)[()]) for i in range(lanes)], [code.index(0)] * lanes
        left = x.shape[-1] + 1  # the number of places that are still possible
        while left > 1:
            step = left // 2
            for lane, (key, low) in enumerate(zip(keys, lows)):
                probe = _key(table.lane(lane)[as_index(low) + (step - 1)])
                is_beyond = probe.compare("lt" if side == "left" else "le", key)
                lows[lane] = low + (-cast(is_beyond, INDEX) & step)
            left -= step
        result[()] = result.code.gathered([low.name for low in lows], INDEX)
