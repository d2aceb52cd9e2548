"""Vector loops for maps, reductions and scatters."""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pullback.compiler.cpu.body import Bounds, Point, Signature, Write, dependencies, share
from pullback.compiler.cpu.builder import Function, Variable, Vector
from pullback.compiler.cpu.elementwise import emit, has_arithmetic
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.loop_ir import COMBINERS, Access, op_cost

_LONG_TURN = 16  # vectors
_STREAMS = 4  # walks through memory at once: one leaves the bus idle, and dozens are not foreseen
_STREAMED_BYTES, _LONG_ROW_BYTES, _MIN_STREAMED = 1 << 20, 1 << 10, 16  # the last is in rows
_WAYS, _WAY_BYTES = 8, 4096  # of the first cache


def emit_loops(kernel: Signature, cpu: Cpu) -> tuple[Function, int]:
    """The kernel's code, and the number of chunks that it must be called for."""
    axis, lanes = _vector_axis(kernel, cpu)
    code = Function(lanes, "+f16c" in cpu.features.split(","))
    point = Point(code, kernel, axis)
    if not kernel.shape:
        for write in kernel.writes:
            point.write(write)
        return code, 1
    return code, _Nest(point).emit(cpu.cores)


def _vector_axis(kernel: Signature, cpu: Cpu) -> tuple[int, int]:
    """The axis whose vectors cost the least for each point, and their width."""
    body, last = kernel.body, max(len(kernel.shape) - 1, 0)
    is_opaque = not all(has_arithmetic(x.dtype) for x in body)
    if not kernel.shape or kernel.serial or is_opaque or any(x.op == "check_index" for x in body):
        return last, 1
    masks, floats = dependencies(body), [x.dtype for x in body if x.dtype.kind == "f"]
    lanes = max(map(cpu.lanes, floats or [x.dtype for x in body]))

    def cost(axis: int, lanes: int) -> float:
        def moving(access: Access, is_gather: bool = False) -> float:
            stride = abs(access.strides[axis])
            return 1.5 * lanes if is_gather or stride > 2 else (0.5, 1, 3)[stride]

        total, size = 0.0, kernel.shape[axis]
        for instruction, mask in zip(body, masks):
            if instruction.op == "load":
                total += moving(
                    instruction.attr, any(masks[i] >> axis & 1 for i in instruction.args)
                )
            elif mask:
                total += op_cost(instruction.op) / 2
        for write in kernel.writes:
            if write.offset is not None and not write.access.strides[axis] and lanes > 1:
                return math.inf  # along a scatter's indices, two lanes might write to one place
            if write.offset is not None and size < lanes:
                return math.inf  # a row that fills no vector is sooner written one by one
            if write.how in COMBINERS:
                total += 1 + (
                    0
                    if write.access.strides[axis]
                    else 6 * size / _turns(kernel) / -(-size // lanes)
                )
            else:
                total += moving(write.access, abs(write.access.strides[axis]) > 1) * (
                    1 + (write.how == "add")
                )
        return total * (-(-size // lanes) + (0.5 if size % lanes else 0)) / size

    options = [(cost(axis, lanes), -axis, lanes) for axis in range(len(kernel.shape))]
    _, axis, lanes = min([*options, (cost(last, 1), -last, 1)])
    size = kernel.shape[-axis]
    is_wide = kernel.is_deep() or (cpu.vector_bytes < cpu.caches.line and _is_crowded(kernel))
    if lanes > 1 and is_wide and (size % (2 * lanes) == 0 or size > 16 * lanes):
        lanes *= 2
    return -axis, lanes


def _is_crowded(kernel: Signature) -> bool:
    """Whether a turn touches more lines of one set than the first cache can hold there.

    Each would be gone by the next turn, so it had better be used up in this one.
    """
    used = set(kernel.accesses())
    sets = Counter((x.buffer, x.offset * dtype.itemsize % _WAY_BYTES) for x, dtype in used)
    return max(sets.values()) > _WAYS


def _reduced_axes(kernel: Signature) -> list[int]:
    write = next((w for w in kernel.writes if w.how in COMBINERS), None)
    return [axis for axis, stride in enumerate(write.access.strides) if not stride] if write else []


def _turns(kernel: Signature) -> int:
    return math.prod(kernel.shape[axis] for axis in _reduced_axes(kernel))


def identity(how: str, dtype: np.dtype) -> float | int:
    if how in ("sum", "prod"):
        return int(how == "prod")
    if dtype.kind == "f":
        return -math.inf if how == "max" else math.inf
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if how == "max" else high


class _Nest:
    """Kept axes run outside and reduced ones inside, with the vector axis last in its group."""

    def __init__(self, root: Point) -> None:
        self.root, self.code, self.kernel = root, root.code, root.kernel
        self.axis, self.lanes = root.vector_axis, root.code.lanes
        self.reductions = [w for w in self.kernel.writes if w.how in COMBINERS]
        reduced = _reduced_axes(self.kernel)
        self.is_across = self.axis in reduced  # the lanes themselves are reduced
        others = [axis for axis in range(len(self.kernel.shape)) if axis != self.axis]
        self.outer = [axis for axis in others if axis not in reduced]
        self.inner = [axis for axis in others if axis in reduced]
        # Several accumulators hide the latency of an addition.
        weight = sum(op_cost(x.op) + (x.op == "load") for x in self.kernel.body)
        used = [access for access, _ in self.kernel.accesses()]
        weight += 2 * self.lanes * sum(abs(x.strides[self.axis]) > 2 for x in used)  # lane by lane
        most = 4 if weight <= 8 else 2 if weight <= 30 else 1
        vectors = self.kernel.shape[self.axis] // self.lanes
        # Copies do all their loads before their stores, which a serial kernel cannot allow.
        is_hot = self.kernel.cost() > 4000 and not self.kernel.serial
        self.copies = max(min(most if is_hot and (reduced or vectors <= most) else 1, vectors), 1)
        has_room = not self.is_across or (most == 4 and len(self.reductions) == 1)  # in registers
        self.streamed = self._streamed_axis() if has_room else None
        if self.streamed is not None and self.is_across:
            self.copies = min(self.copies, 2)  # for each stream
        self.blocks, self.rest = divmod(self.kernel.shape[self.axis], self.copies * self.lanes)

    def _streamed_axis(self) -> int | None:
        """The rows of a large matrix that is only reduced, as in its product with a vector.

        They are cut into a few runs, which are read side by side, each from start to end.
        """
        kernel, rows = self.kernel, self.outer[-1:] if self.is_across else self.inner
        if len(rows) != 1 or kernel.serial or len(self.reductions) < len(kernel.writes):
            return None
        is_large = any(
            x.attr.strides[self.axis] == 1
            and x.attr.covers(kernel.shape) * x.dtype.itemsize >= _STREAMED_BYTES
            and kernel.shape[self.axis] * x.dtype.itemsize >= _LONG_ROW_BYTES
            for x in kernel.body
            if x.op == "load" and not x.args
        )
        return rows[0] if is_large and kernel.shape[rows[0]] >= _MIN_STREAMED else None

    def emit(self, cores: int) -> int:
        shape, tasks = self.kernel.shape, self.kernel.tasks()
        counts = [shape[axis] if axis != self.streamed else self._run for axis in self.outer]
        if not self.is_across:
            if self.streamed is not None:  # rows stay whole, if that leaves enough to share
                tasks = min(tasks, max(math.prod(counts), 2 * cores))
            counts.append(max(self.blocks, 1))
        chunks, bounds = share(self.code, counts[: self._independent()], tasks)
        bounds += [(0, count) for count in counts[len(bounds) :]]
        outer = [axis for axis in self.outer if axis != self.streamed]
        with self._loops(self.root, outer, bounds) as point:
            if self.streamed is not None:
                (self._stream_across if self.is_across else self._stream_down)(point, bounds[-1])
            elif self.is_across:
                self._reduce_across([point])
            else:
                self._along(point, bounds[-1], self._reduce_down if self.reductions else self._map)
        return chunks

    @property
    def _run(self) -> int:
        """The rows in each stream. The last may have fewer."""
        assert self.streamed is not None
        return -(-self.kernel.shape[self.streamed] // _STREAMS)

    def _independent(self) -> int | None:
        """How many of the outer loops have turns that never write to the same place."""
        shape, first = self.kernel.shape, self.kernel.writes[0]
        if self.kernel.serial or first.offset is not None:
            return 0
        if first.how != "add":
            return None
        spans = [abs(stride) * (size - 1) for stride, size in zip(first.access.strides, shape)]
        return int(
            bool(self.outer)
            and abs(first.access.strides[self.outer[0]]) > sum(spans) - spans[self.outer[0]]
        )

    @contextlib.contextmanager
    def _loops(
        self, point: Point, axes: Sequence[int], bounds: Sequence[Bounds]
    ) -> Iterator[Point]:
        turn = math.prod(n for i, n in enumerate(self.kernel.shape) if i not in point.indices)
        with contextlib.ExitStack() as stack:
            for axis, (start, stop) in zip(axes, bounds):
                turn //= self.kernel.shape[axis]
                loop = self.code.outer_loop if turn >= _LONG_TURN * self.lanes else self.code.loop
                point = point.at({axis: stack.enter_context(loop(start, stop))})
            yield point

    def _along(self, point: Point, bounds: Bounds, visit: Callable[[list[Point]], None]) -> None:
        """Visits the vector axis block by block. The chunk with the last one takes the rest."""
        code, lanes, width = self.code, self.lanes, self.copies * self.lanes
        if self.blocks:
            with code.loop(*bounds) as block:
                starts = [code.affine(i, [(block, width)]) for i in range(0, width, lanes)]
                visit([point.at({self.axis: start}) for start in starts])
        if self.rest:
            with code.when(
                isinstance(bounds[1], int) or code.integer("icmp eq", bounds[1], self.blocks)
            ):
                size = self.kernel.shape[self.axis]
                starts = range(self.blocks * width, size, lanes)
                visit([point.at({self.axis: i}, min(lanes, size - i)) for i in starts])

    def _map(self, points: list[Point]) -> None:
        for write in self.kernel.writes:
            for point in points if write.how not in COMBINERS else []:
                point.write(write)

    def _accumulators(self, copies: int) -> list[list[Variable]]:
        kinds = [(w.how, self.kernel.body[w.value].dtype) for w in self.reductions]
        return [
            [Variable(self.code.constant(identity(*kind), kind[1])) for kind in kinds]
            for _ in range(copies)
        ]

    def _accumulate(self, points: list[Point], accumulators: list[list[Variable]]) -> None:
        self._map(points)
        for point, variables in zip(points, accumulators):
            for write, variable in zip(self.reductions, variables):
                value = point.values[write.value]
                if self.is_across and point.count < self.lanes:
                    if value.dtype.kind == "f":
                        # LLVM takes 0 / 0 in the spare lanes for 0, and would drop the mask.
                        value = value.call("arithmetic.fence")
                    value = self.code.first(point.count).select(
                        value, identity(write.how, value.dtype)
                    )
                variable.set(_combine(write, value, variable.get()))

    def _reduce_down(self, points: list[Point]) -> None:
        accumulators, inside = self._accumulators(len(points)), points
        with contextlib.ExitStack() as stack:
            for axis in self.inner:
                index = stack.enter_context(self.code.loop(0, self.kernel.shape[axis]))
                inside = [point.at({axis: index}) for point in inside]
            self._accumulate(inside, accumulators)
        self._store_down(points, accumulators)

    def _store_down(self, points: list[Point], accumulators: list[list[Variable]]) -> None:
        for point, variables in zip(points, accumulators):
            for write, variable in zip(self.reductions, variables):
                total = variable.get()
                pointer = point.pointer(write.access, total.dtype)
                self.code.store(pointer, total, write.access.strides[self.axis], point.count)

    def _stream_down(self, point: Point, bounds: Bounds) -> None:
        """Takes a row of each stream in each pass. Between passes the totals wait in the result."""
        code, (axis,) = self.code, self.inner

        def visit(points: list[Point]) -> None:
            accumulators = self._accumulators(len(points))
            with code.when(code.integer("icmp ne", turn, 0)):
                for point, variables in zip(points, accumulators):
                    for write, variable in zip(self.reductions, variables):
                        dtype, stride = variable.get().dtype, write.access.strides[self.axis]
                        pointer = point.pointer(write.access, dtype)
                        variable.set(code.load(pointer, dtype, stride, point.count))
            with code.loop(0, streams) as stream:
                row = code.affine(0, [(stream, self._run), (turn, 1)])
                self._accumulate([point.at({axis: row}) for point in points], accumulators)
            self._store_down(points, accumulators)

        with code.outer_loop(0, self._run) as turn:
            left = code.affine(self.kernel.shape[axis] + self._run - 1, [(turn, -1)])
            streams = code.integer("udiv", left, self._run)
            self._along(point, bounds, visit)

    def _stream_across(self, point: Point, bounds: Bounds) -> None:
        """A stream that has run out repeats the last row, and stores the same total again."""
        code, axis = self.code, self.outer[-1]
        size = self.kernel.shape[axis]
        with code.outer_loop(*bounds) as turn:
            rows = [code.affine(start, [(turn, 1)]) for start in range(0, size, self._run)]
            rows[-1] = code.smaller(rows[-1], size - 1)
            self._reduce_across([point.at({axis: row}) for row in rows])

    def _reduce_across(self, rows: list[Point]) -> None:
        sums = [self._accumulators(self.copies) for _ in rows]

        def visit(places: list[Point]) -> None:
            self._accumulate(places, sums[0])
            for row, accumulators in zip(rows[1:], sums[1:]):
                beside = [row.at(x.indices | row.indices, x.count) for x in places]
                self._accumulate(beside, accumulators)

        bounds = [(0, self.kernel.shape[axis]) for axis in self.inner]
        with self._loops(rows[0], self.inner, bounds) as inside:
            self._along(inside, (0, self.blocks), visit)
        for row, accumulators in zip(rows, sums):
            self._store_across(row, accumulators)

    def _store_across(self, point: Point, accumulators: list[list[Variable]]) -> None:
        for write, variables in zip(self.reductions, zip(*accumulators)):
            total = functools.reduce(
                functools.partial(_combine, write), [v.get() for v in variables]
            )
            distance = self.lanes
            while distance := distance // 2:
                total = _combine(
                    write, total, total.shuffle(total, [i ^ distance for i in range(self.lanes)])
                )
            self.code.store(point.pointer(write.access, total.dtype), total, 0, 1)


def _combine(write: Write, x: Vector, y: Vector) -> Vector:
    return emit(COMBINERS[write.how], x, y)
