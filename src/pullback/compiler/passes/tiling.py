"""Graph to graph: run a few rows at a time through many equations.

Where a stretch of equations treats the rows of a batch independently, it becomes a parallel loop
over tiles of rows. The values between the equations then stay in the cache, and the threads meet
once. A sum over the rows, such as a weight's gradient, is accumulated from tile to tile.
"""

import collections
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pullback.compiler.passes.builder import GraphBuilder
from pullback.compiler.passes.row_axes import SUMMED, Cut, cuts, params_for_part
from pullback.compiler.target import Caches, Target, is_native
from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import PRIMITIVES
from pullback.ops.reduce.reductions import Reduction, sum_p
from pullback.ops.rules import full_p
from pullback.ops.shape.joining import concatenate_p
from pullback.ops.shape.reshaping import reshape_p, transpose_p
from pullback.ops.shape.slices import along, slice_p
from pullback.transforms.control.scan_rules import scan_p

_MIN_ROWS = 24  # of a product, so that its register tiles stay full
_MAX_EQUATIONS = 4000
_MIN_SHARE = 0.5

Axis = tuple[Var, int]


def tile_rows(graph: Graph, target: Target) -> Graph:
    """An equivalent graph in which each worthwhile stretch is a "scan" over tiles.

    Two parameters are known to the lowering alone: with `parallel` the turns may run at once, and
    the body's first `n_sums` outputs are added up and not stacked.
    """
    for _ in range(3):  # a model may have several batches
        if sum(map(_made_bytes, graph.equations)) < target.caches.resident:
            break
        native = [equation for equation in graph.equations if is_native(equation, target)]
        tiled = _tile_along(graph, _best_cuts(native, target.caches), target)
        if tiled is None:
            break
        graph = tiled
    return graph


def _made_bytes(equation: Equation) -> int:
    """The memory that an equation would pass through: fusion alone stops at these."""
    if equation.primitive.name == "contract":
        return equation.outputs[0].nbytes
    return equation.inputs[0].nbytes if isinstance(equation.primitive, Reduction) else 0


def _cut_axes(equation: Equation, cut: Cut) -> list[Axis]:
    axes = [(x, axis) for x, axis in zip(equation.inputs, cut.inputs) if axis is not None]
    return axes if cut.output == SUMMED else [*axes, (equation.outputs[0], cut.output)]


def _best_cuts(equations: Sequence[Equation], caches: Caches) -> dict[Equation, Cut]:
    """The cuts along the one batch that accounts for the most memory."""
    known: dict[Axis, list[Axis]] = {}  # the axes that go together share one list
    options = []
    for equation in equations:
        for cut in cuts(equation):
            axes, batch = _cut_axes(equation, cut), None
            for axis in axes:
                if (other := known.get(axis)) is None:
                    batch = known[axis] = [] if batch is None else batch
                    batch.append(axis)
                elif batch is not other:
                    small, batch = sorted((batch or [], other), key=len)
                    known.update(dict.fromkeys(small, batch))
                    batch += small
            options.append((equation, cut, axes[0]))
    batches: dict[int, dict[Equation, Cut | None]] = collections.defaultdict(dict)
    for equation, cut, axis in options:
        own = batches[id(known[axis])]
        own[equation] = None if equation in own else cut  # with two cuts, it has no one way

    def usable(batch: dict[Equation, Cut | None], among: Iterable[Equation]) -> dict[Equation, Cut]:
        return {x: cut for x in among if (cut := batch[x]) and _is_light(x, cut, caches)}

    made = {equation: size for equation in equations if (size := _made_bytes(equation))}
    best = max(
        batches.values(),
        key=lambda batch: sum(map(made.__getitem__, usable(batch, made.keys() & batch))),
        default={},
    )
    return usable(best, best)


def _is_light(equation: Equation, cut: Cut, caches: Caches) -> bool:
    """Large weights do better in one product that passes over them once, unless it dwarfs them."""
    whole = [x for x, axis in zip(equation.inputs, cut.inputs) if axis is None and type(x) is Var]
    whole += equation.outputs if cut.output == SUMMED else []
    most = max(caches.shared, 0 if cut.output == SUMMED else equation.outputs[0].nbytes // 16)
    return equation.primitive.name == "gather" or all(x.nbytes <= most for x in whole)


@dataclass
class _Region:
    cuts: dict[Equation, Cut] = field(default_factory=dict)
    axes: dict[Var, int] = field(default_factory=dict)  # of the values that it makes
    waiting: list[Equation] = field(default_factory=list)  # what needs the whole region first
    blocked: set[Var] = field(default_factory=set)


def _tile_along(graph: Graph, chosen: dict[Equation, Cut], target: Target) -> Graph | None:
    parts: list[Equation | _Region] = []
    region = _Region()
    for equation in graph.equations:
        cut, operands = chosen.get(equation), equation.operands
        waits = any(x in region.axes or x in region.blocked for x in operands)
        # Work on labels alone stays outside, or a count of them would cut the region in two.
        is_aside = cut and (cut.output == SUMMED or all(x.dtype.kind in "biuc" for x in operands))
        if cut is None or (
            is_aside and operands and not waits and equation.primitive.name != "contract"
        ):
            is_late = waits or (equation.has_effect and bool(region.waiting))
            (region.waiting if is_late else parts).append(equation)
            region.blocked.update(equation.outputs if is_late else [])
            continue
        fits = all(
            x not in region.blocked and region.axes.get(x, axis) == axis
            for x, axis in zip(equation.inputs, cut.inputs)
            if type(x) is Var
        )
        if not fits or len(region.cuts) == _MAX_EQUATIONS:
            parts += [region, *region.waiting]
            region = _Region()
        region.cuts[equation] = cut
        region.axes[equation.outputs[0]] = cut.output
    parts += [region, *region.waiting]

    readers: dict[Var, list[Equation | None]] = collections.defaultdict(list)
    readers.update({var: [None] for var in graph.outputs})
    for equation in graph.equations:
        for var in equation.operands:
            readers[var].append(equation)
    equations, changed = [], False
    for part in parts:
        if isinstance(part, Equation):
            equations.append(part)
            continue
        needed = [y for y in part.axes if any(reader not in part.cuts for reader in readers[y])]
        loop = _Tiler(part, needed).equations(target) if part.cuts else None
        equations += loop or part.cuts
        changed = changed or loop is not None
    return replace(graph, equations=equations).pruned() if changed else None


class _Tiler:
    """Rewrites one region. Its rows are counted in units that every cut axis is a multiple of."""

    def __init__(self, region: _Region, needed: list[Var]) -> None:
        self.region, self.result = region, GraphBuilder()
        makers = {equation.outputs[0]: equation for equation in region.cuts}
        # A view costs nothing to take again outside, and would be a copy as an output.
        self.exported, outside, pending = dict[Var, None](), set[Equation](), list(needed)
        while pending:
            if (maker := makers.get(var := pending.pop())) is None:
                continue
            inner = makers.get(maker.inputs[0]) if maker.primitive.name == "reshape" else None
            is_copy = inner is not None and inner.primitive.name == "transpose"
            if (maker.primitive.view or maker.primitive is full_p) and not is_copy:
                outside.add(maker)
                pending += maker.operands
            else:
                self.exported[var] = None
        self.views = [equation for equation in region.cuts if equation in outside]
        self.inside = Graph(equations=list(region.cuts)).pruned(self.exported).equations
        self.sums = [y for y in self.exported if region.axes[y] == SUMMED]
        self.stacks = [y for y in self.exported if region.axes[y] != SUMMED]
        sources = {
            (x, axis): None
            for equation in self.inside
            for x, axis in zip(equation.inputs, region.cuts[equation].inputs)
            if type(x) is Var and x not in makers
        }
        self.whole = [x for x, axis in sources if axis is None]
        self.sliced: list[Axis] = [(x, axis) for x, axis in sources if axis is not None]
        sizes = [x.shape[axis] for eq in self.inside for x, axis in _cut_axes(eq, region.cuts[eq])]
        self.units = math.gcd(*sizes)

    def equations(self, target: Target) -> list[Equation] | None:
        """The region as a loop, or None if that would not pay."""
        stacked = sum(x.nbytes for x in self.stacks)
        # What crosses the border must be stored, though without a loop it might have been fused.
        crossing = stacked + sum(x.nbytes for x, _ in self.sliced)
        saved = self._passed_bytes() - stacked
        if saved < max(target.caches.resident, crossing * _MIN_SHARE) or self.units < target.cores:
            return None
        rows, turns, chunks = self._layout(sum(map(_made_bytes, self.inside)), target)
        covered = rows * turns * chunks
        slices = [self._stacked(x, axis, covered, (chunks, turns)) for x, axis in self.sliced]
        outputs = self._loop(slices, rows, turns, chunks)
        sums, stacks = outputs[: len(self.sums)], outputs[len(self.sums) :]
        totals = [self.result.emit(sum_p, y, axes=(0,), keepdims=False) for y in sums]
        wholes = [self._unstacked(y, self.region.axes[var]) for y, var in zip(stacks, self.stacks)]
        if covered < self.units:
            rest = [self._rows(x, axis, covered, self.units) for x, axis in self.sliced]
            values = self._part(self.result.equations, self.whole, rest, self.units - covered)
            totals = [
                self.result.emit(PRIMITIVES["add"], y, values[var])
                for y, var in zip(totals, self.sums)
            ]
            wholes = [
                self.result.emit(concatenate_p, y, values[var], axis=self.region.axes[var])
                for y, var in zip(wholes, self.stacks)
            ]
        for var, y in zip([*self.sums, *self.stacks], [*totals, *wholes]):
            self.result.add(Equation(reshape_p, [y], {"shape": var.shape}, [var]))
        return self.result.equations + self.views

    def _passed_bytes(self) -> int:
        """The size of what one kernel of the region would store for another."""
        bases: dict[Var, Var | None] = {}
        passed = set()
        for equation in self.inside:
            name, own = equation.primitive.name, [bases.get(x) for x in equation.operands]
            bases[equation.outputs[0]] = own[0] if equation.primitive.view else equation.outputs[0]
            if _made_bytes(equation) or name in ("windows", "overlap_add"):
                # A plain sum fuses with whatever makes its terms.
                is_last = name == "sum" and equation.outputs[0] in self.exported
                passed.update([] if is_last else own)
        return sum(x.nbytes for x in passed if x is not None)

    def _layout(self, made: int, target: Target) -> tuple[int, int, int]:
        """Units in a tile, tiles in a chunk, and chunks. Each chunk has its own partial sums."""
        cores, tile_bytes = target.cores, target.caches.rows
        products = [
            (eq, self.region.cuts[eq]) for eq in self.inside if eq.primitive.name == "contract"
        ]
        height = min((_height(equation, cut) for equation, cut in products), default=math.inf)
        ideal = max(tile_bytes * self.units / max(made, 1), _MIN_ROWS * self.units / height, 1)
        ideal = min(ideal, max(self.units / (2 * cores), 1))
        partial_bytes = sum(x.nbytes for x in self.sums)
        wanted = max(2 * cores, min(8 * cores, made // (100 * partial_bytes))) if self.sums else 0
        options = []
        for rows in range(
            max(int(ideal / 2), 1), min(int(2 * ideal), self.units) + 1, max(int(ideal / 2000), 1)
        ):
            tiles = self.units // rows
            for chunks in range(1, min(2 * wanted, tiles) + 1) if self.sums else [tiles]:
                left = self.units - rows * (tiles // chunks) * chunks
                idle = -(-chunks // cores) * cores / chunks - 1
                penalty = (
                    abs(math.log(rows / ideal)) / 8
                    + idle
                    + 4 * left / self.units
                    + 0.15 * bool(left)
                )
                penalty += abs(math.log(chunks / wanted)) / 20 if self.sums else 0
                options.append((penalty, rows, tiles // chunks, chunks))
        return min(options)[1:]

    def _rows(self, x: Var, axis: int, start: int, stop: int) -> Var:
        each = x.shape[axis] // self.units
        return self.result.emit(
            slice_p, x, index=along(x.shape, axis, range(start * each, stop * each))
        )

    def _stacked(self, x: Var, axis: int, covered: int, lead: tuple[int, int]) -> Var:
        x = self._rows(x, axis, 0, covered)
        shape = (*x.shape[:axis], *lead, x.shape[axis] // math.prod(lead), *x.shape[axis + 1 :])
        order = (axis, axis + 1, *range(axis), *range(axis + 2, len(shape)))
        return self.result.emit(
            transpose_p, self.result.emit(reshape_p, x, shape=shape), axes=order
        )

    def _unstacked(self, y: Var, axis: int) -> Var:
        y = self.result.emit(
            transpose_p, y, axes=(*range(2, axis + 2), 0, 1, *range(axis + 2, y.ndim))
        )
        shape = (*y.shape[:axis], math.prod(y.shape[axis : axis + 3]), *y.shape[axis + 3 :])
        return self.result.emit(reshape_p, y, shape=shape)

    def _part(
        self, into: list[Equation], whole: Sequence[Var], sliced: Sequence[Var], rows: int
    ) -> dict[Any, Var]:
        """Appends the region's equations for this many units, and returns their values."""
        values: dict[Any, Var] = dict(zip([(x, None) for x in self.whole], whole))
        values.update(zip(self.sliced, sliced))
        for equation in self.inside:
            cut, var = self.region.cuts[equation], equation.outputs[0]
            shape = [
                n // self.units * rows if i == cut.output else n for i, n in enumerate(var.shape)
            ]
            out = values[var] = values[var, cut.output] = Var(tuple(shape), var.dtype)
            inputs = [
                values[x, axis] if type(x) is Var else x
                for x, axis in zip(equation.inputs, cut.inputs)
            ]
            params = params_for_part(equation, cut, out)
            into.append(replace(equation, inputs=inputs, params=params, outputs=[out]))
        return values

    def _loop(self, slices: list[Var], rows: int, turns: int, chunks: int) -> list[Var]:
        """For each chunk: its partial sums, and then the stacks of its tiles' values."""
        count = len(self.whole)
        tile = Graph([*_like(self.whole), *_like(slices, drop=2)])
        values = self._part(tile.equations, tile.inputs[:count], tile.inputs[count:], rows)
        tile.outputs = [values[y] for y in (*self.sums, *self.stacks)]
        chunk = Graph([*_like(self.whole), *_like(slices, drop=1)])
        chunk.outputs = self._scan(
            chunk.equations, tile, chunk.inputs, turns, len(self.sums), False
        )
        return self._scan(self.result.equations, chunk, [*self.whole, *slices], chunks, 0, True)

    def _scan(
        self,
        into: list[Equation],
        body: Graph,
        inputs: list[Var],
        length: int,
        n_sums: int,
        parallel: bool,
    ) -> list[Var]:
        outputs = _like(body.outputs[:n_sums])
        outputs += [Var((length, *y.shape), y.dtype) for y in body.outputs[n_sums:]]
        params = {"body": body, "n_consts": len(self.whole), "n_carry": 0, "length": length}
        params |= {"reverse": False, "n_sums": n_sums, "parallel": parallel}
        into.append(Equation(scan_p, inputs, params, outputs, self.inside[0].line))
        return outputs


def _height(equation: Equation, cut: Cut) -> float:
    """How many rows, or terms of its sum, a product has along and beside the cut."""
    if None not in cut.inputs and cut.output != SUMMED:
        return math.inf  # each part is a whole product
    own, other = (0, 1) if cut.inputs[0] is not None else (1, 0)
    labels = equation.params["labels"]
    rivals = labels[2] if cut.output == SUMMED else labels[other]
    return math.prod(
        n for n, label in zip(equation.inputs[own].shape, labels[own]) if label not in rivals
    )


def _like(variables: Iterable[Var], drop: int = 0) -> list[Var]:
    return [Var(x.shape[drop:], x.dtype) for x in variables]
