"""Register-tiled products. The rest of the kernel runs on each tile while it is at hand."""

import contextlib
import math
from collections.abc import Callable

from pullback.compiler.cpu.body import Point, Signature, share
from pullback.compiler.cpu.builder import Function, Number, Variable, Vector
from pullback.compiler.cpu.target import Cpu
from pullback.compiler.loop_ir import op_cost

_BLOCK_BYTES = 200 << 10  # the panels of `b` that stay in the second cache while `a` passes by


def emit_product(kernel: Signature, cpu: Cpu) -> tuple[Function, int]:
    """The kernel's code, and the number of chunks that it must be called for."""
    tiles = _Tiles(kernel, cpu)
    return tiles.code, tiles.emit()


class _Tiles:
    def __init__(self, kernel: Signature, cpu: Cpu) -> None:
        assert kernel.product is not None
        self.kernel, self.product = kernel, kernel.product
        self.dtype = next(x.dtype for x in kernel.body if x.op == "product")
        self.code = Function(cpu.lanes(self.dtype))

    def emit(self) -> int:
        code, product, shape = self.code, self.product, self.kernel.shape
        others = [axis for axis in range(len(shape)) if axis not in (product.m, product.n)]
        with_b = [axis for axis in others if product.b.strides[axis]]
        a_only = [axis for axis in others if axis not in with_b]
        bands, panels = (
            -(-shape[product.m] // product.rows),
            -(-shape[product.n] // product.columns),
        )
        panel_bytes = math.prod(product.depth) * product.columns * self.dtype.itemsize
        tasks = self.kernel.tasks()
        blocks = -(-panels // max(_BLOCK_BYTES // panel_bytes, 1))
        other_turns = bands * math.prod(shape[axis] for axis in others)
        blocks = min(max(blocks, min(tasks, 8) // other_turns), panels)
        counts = [*(shape[i] for i in with_b), blocks, *(shape[i] for i in a_only), bands]
        chunks, bounds = share(code, counts, tasks)

        point = Point(code, self.kernel, product.n)
        columns: tuple[Number, Number] = (0, panels)
        with contextlib.ExitStack() as stack:
            for axis, (start, stop) in zip([*with_b, None, *a_only], bounds):
                index = stack.enter_context(code.loop(start, stop))
                if axis is not None:
                    point = point.at({axis: index})
                elif blocks > 1:
                    edges = [code.affine(i * panels, [(index, panels)]) for i in (0, 1)]
                    columns = (
                        code.integer("udiv", edges[0], blocks),
                        code.integer("udiv", edges[1], blocks),
                    )

            def row_of_tiles(band: Number, height: int) -> None:
                self._each(
                    columns,
                    shape[product.n],
                    product.columns,
                    lambda panel, width: self._tile(point, band, height, panel, width),
                )

            self._each(bounds[-1], shape[product.m], product.rows, row_of_tiles)
        return chunks

    def _each(
        self,
        bounds: tuple[Number, Number],
        size: int,
        step: int,
        visit: Callable[[Number, int], None],
    ) -> None:
        """Visits the blocks of an axis within these bounds. The last may be narrower."""
        code, (start, stop), (full, rest) = self.code, bounds, divmod(size, step)
        is_whole = isinstance(stop, int)
        if full:
            end = full if is_whole else code.smaller(stop, full) if rest else stop
            with (
                code.when(is_whole or not rest or code.integer("icmp slt", start, end)),
                code.loop(start, end) as i,
            ):
                visit(i, step)
        if rest:
            with code.when(is_whole or code.integer("icmp sgt", stop, full)):
                visit(full, rest)

    def _tile(self, point: Point, band: Number, height: int, panel: Number, width: int) -> None:
        code, product, dtype, lanes = self.code, self.product, self.dtype, self.code.lanes
        counts = [min(lanes, width - i) for i in range(0, width, lanes)]
        a = code.element(
            point.pointer(product.a, dtype), dtype, code.affine(0, [(band, product.a_panel)])
        )
        b = code.element(
            point.pointer(product.b, dtype), dtype, code.affine(0, [(panel, product.b_panel)])
        )
        sums = [[Variable(code.constant(0, dtype)) for _ in counts] for _ in range(height)]
        row_stride, rank = product.a.strides[product.m], len(self.kernel.shape)
        with contextlib.ExitStack() as stack:
            for axis, size in enumerate(product.depth, rank):
                index = stack.enter_context(code.loop(0, size))
                a = code.element(a, dtype, code.affine(0, [(index, product.a.strides[axis])]))
                b = code.element(b, dtype, code.affine(0, [(index, product.b.strides[axis])]))
            across = [
                code.load(code.element(b, dtype, j * lanes), dtype, 1, n)
                for j, n in enumerate(counts)
            ]
            for i, row in enumerate(sums):
                element = code.load(code.element(a, dtype, i * row_stride), dtype, 0, lanes)
                for total, vector in zip(row, across):
                    total.set(element.times_plus(vector, total.get()))
        top, left = (
            code.affine(0, [(band, product.rows)]),
            code.affine(0, [(panel, product.columns)]),
        )
        self._finish(point, top, left, [[total.get() for total in row] for row in sums], counts)

    def _finish(
        self, point: Point, top: Number, left: Number, tile: list[list[Vector]], counts: list[int]
    ) -> None:
        """Runs the kernel's body on the tile: in registers if it is short, else in a loop."""
        code, product, lanes = self.code, self.product, self.code.lanes
        starts = [code.affine(j * lanes, [(left, 1)]) for j in range(len(counts))]
        columns = [point.at({product.n: start}, count) for start, count in zip(starts, counts)]

        def run(i: Number, row: list[Vector]) -> None:
            index = code.affine(top, [(i, 1)])
            for inner in [
                column.at({product.m: index}, None, x) for column, x in zip(columns, row)
            ]:
                for write in self.kernel.writes:
                    inner.write(write)

        is_strided = any(write.access.strides[product.n] != 1 for write in self.kernel.writes)
        if sum(op_cost(x.op) + (x.op == "load") for x in self.kernel.body) <= 3 and not is_strided:
            for i, row in enumerate(tile):
                run(i, row)
            return
        kind, stride = tile[0][0].type, len(counts) * lanes
        spill = code.stack(f"[{len(tile) * len(counts)} x {kind}]")
        for i, vector in enumerate(x for row in tile for x in row):
            code.store(code.element(spill, self.dtype, i * lanes), vector, 1, lanes)
        with code.loop(0, len(tile)) as i:
            offsets = [code.affine(j * lanes, [(i, stride)]) for j in range(len(counts))]
            run(
                i,
                [
                    code.load(code.element(spill, self.dtype, x), self.dtype, 1, lanes)
                    for x in offsets
                ],
            )
