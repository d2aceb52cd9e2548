"""Graph to graph: 3 × 3 convolutions by Winograd's minimal filtering, F(2 × 2, 3 × 3).

Along one axis, two results take four multiplications instead of six:

    m = (d0 - d2) g0,  (d1 + d2)(g0 + g1 + g2) / 2,  (d2 - d1)(g0 - g1 + g2) / 2,  (d1 - d3) g2
    y = m0 + m1 + m2,  m1 - m2 - m3

So a tile of 2 × 2 takes 16 instead of 36, each a matrix product over the channels. Larger tiles
would save more. But this one rounds no worse than the plain sum, and each result depends on its
own window alone, so zeros stay zeros and a NaN does not spread.
"""

import collections
import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from pullback.compiler.passes.builder import GraphBuilder, change_subgraphs
from pullback.compiler.target import Target
from pullback.core.ir import Equation, Graph, Shape, Var
from pullback.core.tensor import Tensor
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.joining import concatenate_p
from pullback.ops.shape.reshaping import reshape_p, transpose_p
from pullback.ops.shape.slices import embed_p, overlap_add_p, slice_p, windows_p
from pullback.transforms.tracing import build

_PLAIN = ((3, 1, 1),) * 2
_TILES = ((4, 2, 1),) * 2
_WINDOWS, _WEIGHT, _FEATURES = "ncxyuv", "ocuv", "noxy"

# Cycles for an element of a transform: of an image, of a weight, and of one that is only read.
_MOVING, _REORDERING, _READING = 0.6, 1.5, 0.4
_MIN_CYCLES = 1 << 19  # for less, the longer compile would not pay
_MAX_SHARE = 0.85  # of the plain sum's cycles

Grid = list[Tensor]  # a square of arrays, row by row


def by_minimal_filtering(graph: Graph, target: Target, steady: Collection[int] = ()) -> Graph:
    """An equivalent graph. `steady` has the places of the inputs that seldom change."""
    return _Rewriter(graph, target, {graph.inputs[i] for i in steady}).rewritten()


class _Rewriter(GraphBuilder):
    def __init__(self, graph: Graph, target: Target, steady: set[Var]) -> None:
        super().__init__(constants=dict(graph.constants))
        self._graph, self._target, self._steady = graph, target, steady | set(graph.constants)
        self._makers = {y: equation for equation in graph.equations for y in equation.outputs}
        self._readers: dict[Var, list[Equation]] = collections.defaultdict(list)
        for equation in graph.equations:
            for x in equation.operands:
                self._readers[x].append(equation)
            if self._steady.issuperset(equation.operands):
                self._steady.update(equation.outputs)
        self._built: dict[Any, Graph] = {}

    def rewritten(self) -> Graph:
        names: dict[Var, Var] = {}

        def renamed(xs: Sequence[Any]) -> list[Any]:
            return [names.get(x, x) if type(x) is Var else x for x in xs]

        for equation in self._graph.equations:
            if equation.is_control:
                change_subgraphs(equation, lambda inner: by_minimal_filtering(inner, self._target))
            if (found := self._match(equation)) is None:
                is_same = names.keys().isdisjoint(equation.operands)
                self.add(
                    equation if is_same else replace(equation, inputs=renamed(equation.inputs))
                )
                continue
            formula, operands, *extra = found
            key = (formula, *extra, *((x.shape, x.dtype) for x in operands))
            if key not in self._built:
                self._built[key] = build(functools.partial(formula, *extra), operands)
            (names[equation.outputs[0]],) = self.splice(
                self._built[key], renamed(operands), equation
            )
        if not self._built:
            return self._graph
        return self.graph(self._graph.inputs, renamed(self._graph.outputs)).pruned()

    def _match(self, equation: Equation) -> tuple[Any, ...] | None:
        """The formula for the equation's result, its operands, and what else it takes."""
        if equation.primitive is contract_p and (image := self._under(equation.inputs[0])):
            other, out = equation.inputs[1], equation.outputs[0]
            if _is_product(equation, _WINDOWS, _WEIGHT, _FEATURES):
                return (_features, (image, other)) if self._pays(out.shape, other) else None
            if _is_product(equation, _WINDOWS, _FEATURES, _WEIGHT):
                return (_weight, (image, other)) if self._pays(other.shape, out) else None
        # An image's gradient is mostly cropped at once, to take its padding off.
        crop = equation if self._is_crop(equation) else None
        adding = self._makers.get(equation.inputs[0]) if crop else equation
        if not adding or adding.primitive is not overlap_add_p or adding.params["window"] != _PLAIN:
            return None
        if not crop and any(map(self._is_crop, self._readers[equation.outputs[0]])):
            return None
        product, shape = self._makers.get(adding.inputs[0]), equation.outputs[0].shape
        if not product or not _is_product(product, _WEIGHT, _FEATURES, _WINDOWS):
            return None
        if adding.outputs[0].shape[2:] != tuple(n + 2 for n in product.inputs[1].shape[2:]):
            return None
        box = crop.params["index"][2:] if crop else tuple(map(range, shape[2:]))
        return (_image, product.inputs, box) if self._pays(shape, product.inputs[0]) else None

    def _under(self, windows: Any) -> Var | None:
        """The image of which these are the 3 × 3 windows, if they are."""
        maker = self._makers.get(windows)
        is_plain = maker and maker.primitive is windows_p and maker.params["window"] == _PLAIN
        return maker.inputs[0] if maker and is_plain else None

    def _is_crop(self, equation: Equation) -> bool:
        """Whether it takes a box of each channel, from an array that nothing else reads."""
        if equation.primitive is not slice_p:
            return False
        x, index = equation.inputs[0], equation.params["index"]
        is_box = len(index) == 4 and all(type(part) is range and part.step == 1 for part in index)
        is_alone = len(self._readers[x]) == 1 and x not in self._graph.outputs
        return is_box and is_alone and index[:2] == tuple(map(range, x.shape[:2]))

    def _pays(self, result: Shape, weight: Var) -> bool:
        return _pays(result, weight.shape, weight in self._steady, self._target.lanes(weight.dtype))


def _pays(result: Shape, weight: Shape, is_ready: bool, rate: int) -> bool:
    """Whether it wins, at `rate` multiplications a cycle. A ready weight is transformed once."""
    (batch, _, height, width), (outputs, inputs, *_) = result, weight
    tiles, pairs = batch * -(-height // 2) * -(-width // 2), inputs * outputs
    plain = 9 * pairs * (batch * height * width / rate + is_ready * _READING)
    cycles = 16 * pairs * (tiles / rate + (_READING if is_ready else _REORDERING))
    cycles += 16 * tiles * (inputs + outputs) * _MOVING
    return min(inputs, outputs) >= 2 * rate and plain >= _MIN_CYCLES and cycles < _MAX_SHARE * plain


def _is_product(equation: Equation, *labels: str) -> bool:
    """Whether it contracts floats of one dtype with these labels, by whatever letters."""
    if equation.primitive is not contract_p:
        return False
    dtypes = {x.dtype.char for x in (*equation.inputs, *equation.outputs)}
    own, wanted = ",".join(equation.params["labels"]), ",".join(labels)
    return dtypes in ({"f"}, {"d"}) and [*map(own.index, own)] == [*map(wanted.index, wanted)]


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


def _stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
    return concatenate_p(*[reshape_p(x, shape=shape) for x in parts], axis=axis)


def _reordered(x: Tensor, axes: Shape) -> Tensor:
    """The transpose, stored in its own order so that what follows reads whole vectors."""
    x = transpose_p(x, axes=axes)
    return reshape_p(reshape_p(x, shape=(x.size,)), shape=x.shape)


def _cells(x: Tensor, window: Any) -> Grid:
    """For each place in a tile, what all the tiles have there, as (batch, row, column, channel)."""
    even = (*x.shape[:2], *(n + n % 2 for n in x.shape[2:]))
    if even != x.shape:
        x = embed_p(x, index=tuple(map(range, x.shape)), shape=even)
    tiles, side = transpose_p(windows_p(x, window=window), axes=(4, 5, 0, 2, 3, 1)), window[0][0]
    rest = tuple(map(range, tiles.shape[2:]))
    return [slice_p(tiles, index=(i, j, *rest)) for i in range(side) for j in range(side)]


def _filtered(image: Tensor, taps: Grid) -> Tensor:
    """The correlation with nine matrices of (input, output)."""
    tiles = _stacked(_both_ways(_of_image, _cells(image, _TILES), 4), 0)
    weights = _stacked(_both_ways(_of_weight, taps, 3), 0)
    products = contract_p(tiles, weights, labels=("knxyc", "kco", "knxyo"))
    y = _both_ways(_to_features, list(products), 4)
    batch, rows, columns, channels = y[0].shape
    whole = _stacked([_stacked(y[:2], 3), _stacked(y[2:], 3)], 2)
    whole = reshape_p(whole, shape=(batch, 2 * rows, 2 * columns, channels))
    sizes = (batch, image.shape[2] - 2, image.shape[3] - 2, channels)
    return transpose_p(slice_p(whole, index=tuple(map(range, sizes))), axes=(0, 3, 1, 2))


def _features(image: Tensor, weight: Tensor) -> Tensor:
    return _filtered(image, [tap for row in _reordered(weight, (2, 3, 1, 0)) for tap in row])


def _image(box: tuple[range, range], weight: Tensor, features: Tensor) -> Tensor:
    """A box of the transposed convolution, which correlates with the weight turned round."""
    sizes, lead = features.shape[2:], tuple(map(range, features.shape[:2]))
    inside, shape = tuple(range(2, 2 + n) for n in sizes), tuple(n + 4 for n in sizes)
    padded = embed_p(features, index=lead + inside, shape=features.shape[:2] + shape)
    needed = slice_p(padded, index=lead + tuple(range(r.start, r.stop + 2) for r in box))
    return _filtered(needed, [tap for row in _reordered(weight, (2, 3, 0, 1)) for tap in row][::-1])


def _weight(image: Tensor, features: Tensor) -> Tensor:
    # In another order than the forward pass has them, or they would be held from there to here.
    tiles = _stacked(_both_ways(_of_image, _cells(image, _TILES), 4), 1)
    results = _stacked(_both_ways(_of_features, _cells(features, ((2, 2, 1),) * 2), 2), 1)
    products = contract_p(results, tiles, labels=("nkxyo", "nkxyc", "koc"))
    taps = _stacked(_both_ways(_to_weight, list(products), 4), 0)
    return reshape_p(_reordered(taps, (1, 2, 0)), shape=(*taps.shape[1:], 3, 3))
