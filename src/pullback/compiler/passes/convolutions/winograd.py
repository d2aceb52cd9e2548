"""3 × 3 convolutions by Winograd's minimal filtering, F(2 × 2, 3 × 3).

Along one axis, two results take four multiplications instead of six:

    m = (d0 - d2) g0,  (d1 + d2)(g0 + g1 + g2) / 2,  (d2 - d1)(g0 - g1 + g2) / 2,  (d1 - d3) g2
    y = m0 + m1 + m2,  m1 - m2 - m3

So a tile of 2 × 2 takes 16 instead of 36, each a matrix product over the channels. Larger tiles
would save more. But this one rounds no worse than the plain sum, and each result depends on its
own window alone, so zeros stay zeros and a NaN does not spread.
"""

from collections.abc import Callable

from pullback.compiler.passes.convolutions.problem import (
    FEATURES,
    IMAGE,
    WEIGHT,
    Problem,
    ends,
    framed,
)
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.joining import concatenate_p
from pullback.ops.shape.reshaping import reshape_p, transpose_p
from pullback.ops.shape.slices import along, slice_p, windows_p

_PLAIN = ((3, 1, 1),) * 2
_LABELS = "ncxyuv,ocuv,noxy"

# Cycles for an element of a transform: of an image, of a weight, and of one that is only read.
_MOVING, _REORDERING, _READING = 0.6, 3.0, 0.4
_MIN_CYCLES = 1 << 19  # for less, the longer compile would not pay
_MAX_SHARE = 0.85  # of the plain sum's cycles

Line = list[Tensor]  # the arrays along one side of a tile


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
        return _filtered(padded, _reordered(a, (2, 3, 0, 1))[::-1, ::-1], sides)
    padded = framed(a, [range(-x.start, n + 2 - x.start) for x, n in zip(problem.box, even)])
    if problem.find == FEATURES:
        return _filtered(padded, _reordered(b, (2, 3, 1, 0)), sides)
    return _weight(padded, framed(b, list(map(range, even))))


def _of_image(d: Line) -> Line:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _of_weight(g: Line) -> Line:
    outer = g[0] + g[2]
    return [g[0], (outer + g[1]) * 0.5, (outer - g[1]) * 0.5, g[2]]


def _to_features(m: Line) -> Line:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _of_features(y: Line) -> Line:
    """The transpose of `_to_features`."""
    return [y[0], y[0] + y[1], y[0] - y[1], -y[1]]


def _to_weight(m: Line) -> Line:
    """The transpose of `_of_weight`."""
    mean = (m[1] + m[2]) * 0.5
    return [m[0] + mean, (m[1] - m[2]) * 0.5, mean + m[3]]


def _both_ways(transform: Callable[[Line], Line], x: Tensor, axes: Shape) -> Tensor:
    for axis in axes:
        parts = [along(x.shape, axis, range(i, i + 1)) for i in range(x.shape[axis])]
        x = concatenate_p(*transform([slice_p(x, index=part) for part in parts]), axis=axis)
    return x


def _reordered(x: Tensor, axes: Shape) -> Tensor:
    """The transpose, stored in its own order so that what follows reads whole vectors."""
    x = transpose_p(x, axes=axes)
    return reshape_p(reshape_p(x, shape=(x.size,)), shape=x.shape)


def _tiles(x: Tensor, side: int, axes: Shape) -> Tensor:
    """Squares that lie 2 apart, with the axes (batch, channel, x, y, i, j) in this order."""
    return transpose_p(windows_p(x, window=((side, 2, 1),) * 2), axes=axes)


def _filtered(image: Tensor, taps: Tensor, sides: Shape) -> Tensor:
    """The correlation with taps of (3, 3, input, output), as far as the sides reach."""
    tiles = _both_ways(_of_image, _tiles(image, 4, (4, 5, 0, 2, 3, 1)), (0, 1))
    weights = _both_ways(_of_weight, taps, (0, 1))
    (batch, rows, columns), channels = tiles.shape[2:5], taps.shape[-1]
    # With the places in one axis, each of the 16 products is stored as one long matrix.
    tiles = reshape_p(tiles, shape=(4, 4, batch, rows * columns, taps.shape[-2]))
    products = contract_p(tiles, weights, labels=("ijnpc", "ijco", "ijnpo"))
    products = reshape_p(products, shape=(4, 4, batch, rows, columns, channels))
    y = _both_ways(_to_features, transpose_p(products, axes=(2, 3, 0, 4, 1, 5)), (2, 4))
    whole = reshape_p(y, shape=(batch, 2 * rows, 2 * columns, channels))
    return ends(transpose_p(whole, axes=(0, 3, 1, 2)), list(map(range, sides)))


def _weight(image: Tensor, features: Tensor) -> Tensor:
    order = (0, 4, 5, 2, 3, 1)  # not the forward pass's, or they would be held from there to here
    tiles = _both_ways(_of_image, _tiles(image, 4, order), (1, 2))
    results = _both_ways(_of_features, _tiles(features, 2, order), (1, 2))
    products = contract_p(results, tiles, labels=("nijxyo", "nijxyc", "ijoc"))
    return _reordered(_both_ways(_to_weight, products, (0, 1)), (2, 3, 0, 1))
