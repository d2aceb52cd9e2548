"""Register-tiled products. The rest of the kernel runs on each tile while it is at hand."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from pullback.compiler.cpu.body import Bounds, Point, Signature, part, share
from pullback.compiler.cpu.builder import Function, Number, Variable, Vector
from pullback.compiler.cpu.halves import pairs_times_plus
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.subnormals import FloatingMode
from pullback.compiler.loop_ir import Access, op_cost

_BLOCK_BYTES = 200 << 10  # the panels of `b` that stay in the second cache while `a` passes by
_MIN_FLUSHED = 32  # the depth from which a tile hides the cost of two switches of mode
_FAR_BYTES = 1 << 18  # from this size on, an array that the body walks is likely not in the cache
_PAGE_BYTES = 4096
_MIN_BETWEEN = 2  # turns of the depth for each row that is fetched

Tile = list[list[Vector]]


def emit_product(kernel: Signature, cpu: Cpu) -> tuple[Function, int]:
    """The kernel's code, and the number of chunks that it must be called for."""
    tiles = _Tiles(kernel, cpu)
    chunks = tiles.emit(cpu)
    if tiles.mode:
        tiles.mode.restore()
    return tiles.code, chunks


class _Tiles:
    """A band is a row of tiles, and a panel a column of them."""

    def __init__(self, kernel: Signature, cpu: Cpu) -> None:
        assert kernel.product is not None
        self.kernel, self.product = kernel, kernel.product
        self.dtype = next(x.dtype for x in kernel.body if x.op == "product")
        self.lanes = cpu.lanes(self.dtype)  # of a register
        whole_row = 1 << (self.product.columns - 1).bit_length()
        self.code = Function(whole_row if kernel.is_deep() else self.lanes)  # for the body
        self.height, self.width = kernel.shape[self.product.m], kernel.shape[self.product.n]
        # Arithmetic in the body must be exact. Without any, one switch serves all the tiles.
        self.switches = any(x.args for x in kernel.body) or any(
            write.how != "set" for write in kernel.writes
        )
        pays = not self.switches or math.prod(self.product.depth) >= _MIN_FLUSHED
        self.mode = FloatingMode(self.code) if cpu.is_x86 and pays else None
        if self.mode and not self.switches:
            self.mode.flush()
        self.line, self.far = cpu.caches.line, self._far_arrays()

    def _far_arrays(self) -> dict[Access, np.dtype]:
        """What the body reads or writes row by row, and would have to wait for."""
        kernel, product = self.kernel, self.product
        found = {x.attr: x.dtype for x in kernel.body if x.op == "load" and not x.args}
        found.update({x.access: kernel.body[x.value].dtype for x in kernel.writes})
        return {
            access: dtype
            for access, dtype in found.items()
            if access.strides[product.n] == 1
            and access.covers(kernel.shape) * dtype.itemsize >= _FAR_BYTES
        }

    def _next_band(self) -> range:
        """The lines of `a` to fetch on each turn of the depth, as offsets from this band's.

        Where each turn reads a few lines of another page, the processor fetches none ahead.
        """
        product, size = self.product, self.dtype.itemsize
        turns, step = product.depth[0], abs(product.a.strides[len(self.kernel.shape)]) * size
        is_short = 0 < product.a_panel * size <= 2 * self.line * math.prod(product.depth[1:])
        if not is_short or step < _PAGE_BYTES or turns * step < _FAR_BYTES:
            return range(0)
        return range(2 * product.a_panel - 1, product.a_panel - 1, -self.line // size)

    def emit(self, cpu: Cpu) -> int:
        code, product, shape = self.code, self.product, self.kernel.shape
        others = [axis for axis in range(len(shape)) if axis not in (product.m, product.n)]
        with_b = [axis for axis in others if product.b.strides[axis]]
        a_only = [axis for axis in others if axis not in with_b]
        bands, panels = -(-self.height // product.rows), -(-self.width // product.columns)
        panel_bytes = math.prod(product.depth) * product.columns * self.dtype.itemsize
        inside = self._inside_rows(with_b, panels * panel_bytes)
        with_b = [axis for axis in with_b if axis not in inside]
        others = [axis for axis in others if axis not in inside]
        tasks = self.kernel.tasks()
        blocks = -(-panels // max(_BLOCK_BYTES // panel_bytes, 1))
        other_turns = bands * math.prod(shape[axis] for axis in others)
        blocks = min(max(blocks, min(tasks, 8) // other_turns), panels)
        # Each core takes a share of the larger operand, and so keeps it from kernel to kernel.
        cores = min(cpu.cores, tasks)
        shares = 1 if others or blocks == 1 or 2 * self.height < self.width else min(cores, bands)
        if blocks > 1 and shares == 1 and not with_b:
            blocks = min(-(-blocks // cores) * cores, panels)
        parts = min(-(-tasks // (shares * blocks)), bands // shares) if shares > 1 else bands
        counts = [*(shape[i] for i in with_b), shares, blocks, *(shape[i] for i in a_only), parts]
        chunks, bounds = share(code, counts, math.prod(counts) if shares > 1 else tasks)

        point, axes = Point(code, self.kernel, product.n), [*with_b, None, None, *a_only]
        with contextlib.ExitStack() as stack:
            indices = []
            for axis, (start, stop) in zip(axes, bounds):
                indices.append(stack.enter_context(code.outer_loop(start, stop)))
                point = point if axis is None else point.at({axis: indices[-1]})
            own, block = indices[len(with_b) : len(with_b) + 2]
            rows, columns = bounds[-1], part(code, block, blocks, panels)
            if shares > 1:
                rows = part(code, code.affine(rows[0], [(own, parts)]), shares * parts, bands)
            band = stack.enter_context(code.outer_loop(*rows))
            for axis in inside:
                point = point.at({axis: stack.enter_context(code.outer_loop(0, shape[axis]))})
            self._each_panel(columns, lambda panel, width: self._tile(point, band, panel, width))
        return chunks

    def _inside_rows(self, batch: list[int], b_bytes: int) -> list[int]:
        """The batch axes that lie within each row of `a`, if a band can visit them all.

        With them outermost, each would walk through all of `a` for a few lines of every row.
        """
        strides, shape = self.product.a.strides, self.kernel.shape
        axes = [axis for axis in batch if 0 < abs(strides[axis]) < abs(strides[self.product.m])]
        fits = math.prod(shape[axis] for axis in axes) * b_bytes <= 8 * _BLOCK_BYTES
        return axes if fits and self.height >= 8 * self.product.rows else []

    def _each_panel(self, bounds: Bounds, visit: Callable[[Number, int], None]) -> None:
        """The last panel may be narrower."""
        code, (start, stop) = self.code, bounds
        (full, rest), is_whole = divmod(self.width, self.product.columns), isinstance(stop, int)
        if full:
            end = full if is_whole else code.smaller(stop, full) if rest else stop
            has_any = is_whole or not rest or code.integer("icmp slt", start, end)
            with code.when(has_any), code.outer_loop(start, end) as panel:
                visit(panel, self.product.columns)
        if rest:
            with code.when(is_whole or code.integer("icmp sgt", stop, full)):
                visit(full, rest)

    def _each_height(self, band: Number, visit: Callable[[int], None]) -> None:
        """The last band may be lower."""
        code, (full, rest) = self.code, divmod(self.height, self.product.rows)
        for height, test in ((self.product.rows * bool(full), "icmp slt"), (rest, "icmp eq")):
            if height:
                with code.when(not (full and rest) or code.integer(test, band, full)):
                    visit(height)

    def _multiply(
        self, a: str, b: str, height: int, counts: list[int], fetch: Callable[[Number], None]
    ) -> Tile:
        code, product, dtype, lanes = self.code, self.product, self.dtype, self.lanes
        sums = [[Variable(code.constant(0, dtype)) for _ in counts] for _ in range(height)]
        times_plus = pairs_times_plus if product.pairs else Vector.times_plus
        row_stride = product.a.strides[product.m]
        *loops, (last, last_size) = enumerate(product.depth, len(self.kernel.shape))
        unrolled = last_size if loops and last_size <= 5 else 1  # such as a row of a window
        with contextlib.ExitStack() as stack:
            if self.mode and self.switches:
                stack.enter_context(self.mode.flushed())
            for i, (axis, size) in enumerate([*loops, (last, last_size // unrolled)]):
                bounds: Bounds = 0, size
                if self.far and not i and size >= _MIN_BETWEEN * height:
                    fetch(turn := stack.enter_context(code.outer_loop(0, height)))
                    bounds = part(code, turn, height, size)
                index = stack.enter_context(code.loop(*bounds))
                a = self._step(a, index, product.a.strides[axis])
                b = self._step(b, index, product.b.strides[axis])
                for offset in () if i else self._next_band():
                    code.prefetch(code.element(a, dtype, offset))
            for k in range(unrolled):
                here = self._step(b, k, product.b.strides[last])
                across = [
                    code.load(self._step(here, j, lanes), dtype, 1, n) for j, n in enumerate(counts)
                ]
                for i, row in enumerate(sums):
                    offset = i * row_stride + k * product.a.strides[last]
                    element = code.load(code.element(a, dtype, offset), dtype, 0, lanes)
                    for total, vector in zip(row, across):
                        total.set(times_plus(element, vector, total.get()))
        return [[total.get() for total in row] for row in sums]

    def _step(self, pointer: str, index: Number, stride: int) -> str:
        return self.code.element(pointer, self.dtype, self.code.affine(0, [(index, stride)]))

    def _tile(self, point: Point, band: Number, panel: Number, width: int) -> None:
        """Computes a tile and runs the body on it: in registers if it is short, else in a loop."""
        code, product, kernel, lanes = self.code, self.product, self.kernel, self.code.lanes
        counts = [min(lanes, width - i) for i in range(0, width, lanes)]
        a = self._step(point.pointer(product.a, self.dtype), band, product.a_panel)
        b = self._step(point.pointer(product.b, self.dtype), panel, product.b_panel)

        def columns() -> list[Point]:
            starts = [code.affine(i, [(panel, product.columns)]) for i in range(0, width, lanes)]
            return [point.at({product.n: start}, count) for start, count in zip(starts, counts)]

        def fetch(i: Number) -> None:
            """One row of each far array, so that they arrive while the tile is multiplied."""
            for access, dtype in self.far.items():
                along = [(i, 1), (band, product.rows)]
                terms = [(index, step * access.strides[product.m]) for index, step in along]
                offset = code.affine(0, [*terms, (panel, product.columns)])
                row = code.element(point.pointer(access, dtype), dtype, offset)
                for j in range(0, width, self.line // dtype.itemsize):
                    code.prefetch(code.element(row, dtype, j))

        def finish(columns: list[Point], i: Number, row: list[Vector]) -> None:
            index = {product.m: code.affine(i, [(band, product.rows)])}
            for inner in [column.at(index, None, x) for column, x in zip(columns, row)]:
                for write in kernel.writes:
                    inner.write(write)

        def in_registers(height: int) -> None:
            tile, points = self._multiply(a, b, height, counts, fetch), columns()
            for i, row in enumerate(tile):
                finish(points, i, row)

        is_strided = any(write.access.strides[product.n] != 1 for write in kernel.writes)
        weight = sum(op_cost(x.op) + (x.op == "load") for x in kernel.body)
        if weight <= 3 and not is_strided and (weight == 0 or math.prod(product.depth) < 64):
            self._each_height(band, in_registers)
            return
        registers = [min(self.lanes, width - i) for i in range(0, width, self.lanes)]
        spill = code.stack(f"[{product.rows * len(counts)} x {code.type(self.dtype)}]")

        def to_memory(height: int) -> None:
            code.lanes = self.lanes
            for i, row in enumerate(self._multiply(a, b, height, registers, fetch)):
                for j, x in enumerate(row):
                    cell = code.element(spill, self.dtype, i * len(counts) * lanes + j * self.lanes)
                    code.store(cell, x, 1, self.lanes)
            code.lanes = lanes

        self._each_height(band, to_memory)
        height, points = min(product.rows, self.height), columns()
        if self.height % height:
            height = code.smaller(code.affine(self.height, [(band, -height)]), height)
        with code.loop(0, height) as i:
            row = self._step(spill, i, len(counts) * lanes)
            filled = min(lanes, len(registers) * self.lanes)
            cells = [self._step(row, j, lanes) for j in range(len(counts))]
            finish(points, i, [code.load(cell, self.dtype, 1, filled) for cell in cells])
