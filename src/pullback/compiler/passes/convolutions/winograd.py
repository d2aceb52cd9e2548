"""3 × 3 convolutions by Winograd's minimal filtering, F(2 × 2, 3 × 3).

Along one axis, two results take four multiplications instead of six:

    m = (d0 - d2) g0,  (d1 + d2)(g0 + g1 + g2) / 2,  (d2 - d1)(g0 - g1 + g2) / 2,  (d1 - d3) g2
    y = m0 + m1 + m2,  m1 - m2 - m3

So a tile of 2 × 2 takes 16 instead of 36, each a matrix product over the channels. Larger tiles
would save more. But this one rounds no worse than the plain sum, and each result depends on its
own window alone, so zeros stay zeros and a NaN does not spread.
"""

from collections.abc import Callable
from typing import Any

from pullback.compiler.passes.convolutions.problem import (
    FEATURES,
    IMAGE,
    WEIGHT,
    Problem,
    framed,
    stacked,
)
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.reshaping import reshape_p, transpose_p
from pullback.ops.shape.slices import slice_p, windows_p

_PLAIN = ((3, 1, 1),) * 2
_TILES = ((4, 2, 1),) * 2
_LABELS = "ncxyuv,ocuv,noxy"

# Cycles for an element of a transform: of an image, of a weight, and of one that is only read.
_MOVING, _REORDERING, _READING = 0.6, 1.5, 0.4
_MIN_CYCLES = 1 << 19  # for less, the longer compile would not pay
_MAX_SHARE = 0.85  # of the plain sum's cycles

Grid = list[Tensor]  # a square of arrays, row by row


def pays(problem: Problem, lanes: int) -> bool:
    labels = ",".join(problem.labels)
    is_plain = [*map(labels.index, labels)] == [*map(_LABELS.index, _LABELS)]
    return is_plain and problem.window == _PLAIN and _is_faster(problem, lanes)


def _is_faster(problem: Problem, rate: int) -> bool:
    """At `rate` multiplications a cycle. A ready weight is transformed once."""
    height, width = _sides(problem)
    batch, (outputs, inputs, *_) = problem.shapes[IMAGE][0], problem.shapes[WEIGHT]
    tiles, pairs = batch * -(-height // 2) * -(-width // 2), inputs * outputs
    plain = 9 * pairs * (batch * height * width / rate + problem.is_ready * _READING)
    cycles = 16 * pairs * (tiles / rate + (_READING if problem.is_ready else _REORDERING))
    cycles += 16 * tiles * (inputs + outputs) * _MOVING
    return min(inputs, outputs) >= 2 * rate and plain >= _MIN_CYCLES and cycles < _MAX_SHARE * plain


def _sides(problem: Problem) -> Shape:
    """Of what the tiles cover."""
    return tuple(map(len, problem.box)) if problem.find == IMAGE else problem.places


def formula(problem: Problem, a: Tensor, b: Tensor) -> Tensor:
    sides = _sides(problem)
    even = [n + n % 2 for n in sides]
    if problem.find == IMAGE:  # a correlation with the weight turned round
        padded = framed(b, [range(x.start - 2, x.start + n) for x, n in zip(problem.box, even)])
        taps = [tap for row in _reordered(a, (2, 3, 0, 1)) for tap in row]
        return _filtered(padded, taps[::-1], sides)
    padded = framed(a, [range(-x.start, n + 2 - x.start) for x, n in zip(problem.box, even)])
    if problem.find == FEATURES:
        return _filtered(padded, [tap for row in _reordered(b, (2, 3, 1, 0)) for tap in row], sides)
    return _weight(padded, framed(b, list(map(range, even))))


def _of_image(d: Grid) -> Grid:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _of_weight(g: Grid) -> Grid:
    ends = g[0] + g[2]
    return [g[0], (ends + g[1]) * 0.5, (ends - g[1]) * 0.5, g[2]]


def _to_features(m: Grid) -> Grid:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _of_features(y: Grid) -> Grid:
    """The transpose of `_to_features`."""
    return [y[0], y[0] + y[1], y[0] - y[1], -y[1]]


def _to_weight(m: Grid) -> Grid:
    """The transpose of `_of_weight`."""
    ends = (m[1] + m[2]) * 0.5
    return [m[0] + ends, (m[1] - m[2]) * 0.5, ends + m[3]]


def _both_ways(transform: Callable[[Grid], Grid], grid: Grid, side: int) -> Grid:
    columns = [transform(grid[j::side]) for j in range(side)]
    return [x for row in zip(*columns) for x in transform(list(row))]


def _reordered(x: Tensor, axes: Shape) -> Tensor:
    """The transpose, stored in its own order so that what follows reads whole vectors."""
    x = transpose_p(x, axes=axes)
    return reshape_p(reshape_p(x, shape=(x.size,)), shape=x.shape)


def _cells(x: Tensor, window: Any) -> Grid:
    """For each place in a tile, what all the tiles have there, as (batch, row, column, channel)."""
    tiles, side = transpose_p(windows_p(x, window=window), axes=(4, 5, 0, 2, 3, 1)), window[0][0]
    rest = tuple(map(range, tiles.shape[2:]))
    return [slice_p(tiles, index=(i, j, *rest)) for i in range(side) for j in range(side)]


def _filtered(image: Tensor, taps: Grid, sides: Shape) -> Tensor:
    """The correlation with nine matrices of (input, output)."""
    tiles = stacked(_both_ways(_of_image, _cells(image, _TILES), 4), 0)
    weights = stacked(_both_ways(_of_weight, taps, 3), 0)
    products = contract_p(tiles, weights, labels=("knxyc", "kco", "knxyo"))
    y = _both_ways(_to_features, list(products), 4)
    batch, rows, columns, channels = y[0].shape
    whole = stacked([stacked(y[:2], 3), stacked(y[2:], 3)], 2)
    whole = reshape_p(whole, shape=(batch, 2 * rows, 2 * columns, channels))
    sizes = (batch, *sides, channels)
    return transpose_p(slice_p(whole, index=tuple(map(range, sizes))), axes=(0, 3, 1, 2))


def _weight(image: Tensor, features: Tensor) -> Tensor:
    # In another order than the forward pass has them, or they would be held from there to here.
    tiles = stacked(_both_ways(_of_image, _cells(image, _TILES), 4), 1)
    results = stacked(_both_ways(_of_features, _cells(features, ((2, 2, 1),) * 2), 2), 1)
    products = contract_p(results, tiles, labels=("nkxyo", "nkxyc", "koc"))
    taps = stacked(_both_ways(_to_weight, list(products), 4), 0)
    return reshape_p(_reordered(taps, (1, 2, 0)), shape=(*taps.shape[1:], 3, 3))
