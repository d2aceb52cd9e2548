"""The code of a `SmallLoop`. Its variables are on the stack, and LLVM moves them to registers."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from pullback.compiler.cpu import runtime
from pullback.compiler.cpu.body import Point, Signature
from pullback.compiler.cpu.builder import BOOL, Function, Number, Variable, Vector
from pullback.compiler.cpu.elementwise import emit
from pullback.compiler.cpu.small_loops import Act, Flow, Part, Place, SmallLoop, Work
from pullback.compiler.cpu.vector_loops import identity
from pullback.compiler.loop_ir import COMBINERS, INDEX, shifted

_BYTE = np.dtype(np.uint8)


def emit_small_loop(loop: SmallLoop) -> Function:
    return _Writer(loop).code


class _Host(Function):
    """A function that kernels are written into. Each finds its own arguments in `pointers`."""

    def __init__(self) -> None:
        super().__init__(lanes=1)
        self.pointers: dict[int, str] = {}

    def argument(self, index: int) -> str:
        return self.pointers[index]

    def own_argument(self, index: int) -> str:
        return super().argument(index)

    def run(self, name: str, *args: str) -> None:
        """Calls a function that has no result. Each argument begins with its type."""
        self.declarations.add(f"declare void @{name}({', '.join(x.split()[0] for x in args)})")
        self.lines.append(f"call void @{name}({', '.join(args)})")

    def copy(self, target: str, source: str, nbytes: int) -> None:
        self.run(
            "llvm.memcpy.p0.p0.i64", f"ptr {target}", f"ptr {source}", f"i64 {nbytes}", "i1 false"
        )

    def jump(self, condition: str, label: str) -> None:
        onward = self.fresh()
        self.lines += [f"br i1 {condition}, label %{label}, label %{onward}", f"{onward}:"]

    @contextlib.contextmanager
    def rarely(self, condition: Vector) -> Iterator[None]:
        """Like `when`. The hint lets LLVM save registers for a call only if it happens."""
        then, done = self.fresh(), self.fresh()
        hint = '!prof !{!"branch_weights", i32 1, i32 100000}'
        self.lines += [f"br {condition}, label %{then}, label %{done}, {hint}", f"{then}:"]
        yield
        self.label(done)

    def label(self, name: str) -> None:
        self.lines += [f"br label %{name}", f"{name}:"]


class _Writer:
    def __init__(self, loop: SmallLoop) -> None:
        self.code = code = _Host()
        self.frame, self.failed, self.polls = code.own_argument(-1), code.fresh(), loop.polls
        self.held = {x.argument: code.stack(f"[{x.nbytes} x i8]") for x in loop.held}
        self.budget = Variable(self._field(runtime.FRAME_BUDGET))
        lasting = [x for x in loop.held if x.outlives]
        for x in lasting:
            code.copy(self.held[x.argument], code.own_argument(x.argument), x.nbytes)
        self._block([loop.part], [])
        for x in lasting:
            code.copy(code.own_argument(x.argument), self.held[x.argument], x.nbytes)
        if self.polls:
            self._set_field(runtime.FRAME_BUDGET, self.budget.get())
        code.label(self.failed)

    def _field(self, index: int) -> Vector:
        return self.code.load(self.code.element(self.frame, INDEX, index), INDEX, 0, 1)

    def _set_field(self, index: int, value: Vector) -> None:
        self.code.store(self.code.element(self.frame, INDEX, index), value, 0, 1)

    def _leave_if_failed(self) -> None:
        status = self.code.emit(f"load atomic i64, ptr {self.frame} monotonic, align 8")
        self.code.jump(self.code.integer("icmp ne", status, 0), self.failed)

    def _pointer(self, place: Place, turns: Sequence[Number]) -> str:
        base = self.held.get(place.argument) or self.code.own_argument(place.argument)
        offset = self.code.affine(place.offset, [(turns[i], size) for i, size in place.moves])
        return self.code.element(base, _BYTE, offset)

    def _holds(self, place: Place | None, turns: Sequence[Number]) -> Vector:
        assert place is not None
        return self.code.load(self._pointer(place, turns), BOOL, 0, 1)

    def _block(self, parts: Sequence[Part], turns: list[Number]) -> None:
        """`turns` has the turn of each enclosing `Flow`, from the outermost."""
        for part in parts:
            if isinstance(part, Flow):
                self._flow(part, turns)
            elif isinstance(part, Work):
                self._work(part, [self._pointer(place, turns) for place in part.places])
            elif part.kind == "check":
                self._check(part, self._holds(part.place, turns))
            else:
                self._transfer(part, self._pointer(part.place, turns))

    def _flow(self, flow: Flow, turns: list[Number]) -> None:
        code, inside = self.code, [*turns, 0]
        if flow.kind == "repeat":
            with code.loop(0, flow.turns) as turn:
                self._block(flow.blocks[0], [*turns, turn])
                self._poll(flow.cost)
            return
        start, done = code.fresh(), code.fresh()
        if flow.kind == "while":
            code.label(start)
            self._block(flow.blocks[0], inside)
            code.jump((~self._holds(flow.test, turns)).name, done)
            self._block(flow.blocks[1], inside)
            self._poll(flow.cost)
            code.lines += [f"br label %{start}", f"{done}:"]
        else:
            code.jump(self._holds(flow.test, turns).name, start)
            self._block(flow.blocks[0], inside)
            code.lines += [f"br label %{done}", f"{start}:"]
            self._block(flow.blocks[1], inside)
            code.label(done)

    def _poll(self, cost: int) -> None:
        if not self.polls:
            return
        self.budget.set(left := self.budget.get() - cost)
        with self.code.rarely(left < 0):
            self.code.run("pullback_poll", f"ptr {self.frame}")
            self._leave_if_failed()
            self.budget.set(left.like(runtime.POLL_INTERVAL))

    def _work(self, work: Work, pointers: list[str]) -> None:
        code = self.code
        if isinstance(work.kernel, int):
            args = self._table(pointers)
            function = code.own_argument(work.kernel)
            code.lines.append(f"call void {function}(ptr {args}, i64 0, i64 %thread)")
        else:
            code.pointers = {-1: self.frame, **dict(enumerate(pointers))}
            _unroll(code, work.kernel)
        if work.can_raise:
            self._leave_if_failed()

    def _table(self, pointers: list[str]) -> str:
        """A kernel's arguments, with the frame before them."""
        code = self.code
        table = code.stack(f"[{len(pointers) + 1} x ptr]")
        for i, pointer in enumerate([self.frame, *pointers]):
            code.lines.append(f"store ptr {pointer}, ptr {code.element(table, INDEX, i)}")
        return code.element(table, INDEX, 1)

    def _check(self, act: Act, is_wrong: Vector) -> None:
        assert act.error is not None
        with self.code.rarely(is_wrong):
            args = self._table([self.code.own_argument(act.error)])
            self.code.run("pullback_python", f"ptr {args}", "i64 0", "i64 0")
            self._leave_if_failed()

    def _transfer(self, act: Act, pointer: str) -> None:
        code, top = self.code, self._field(runtime.FRAME_TOP)
        new = top + act.nbytes if act.kind == "push" else top - act.nbytes
        self._set_field(runtime.FRAME_TOP, new)
        if act.kind == "push":
            with code.rarely(new > self._field(runtime.FRAME_ROOM)):
                code.run("pullback_grow", f"ptr {self.frame}")
                self._leave_if_failed()
        stack = code.emit(f"load ptr, ptr {code.element(self.frame, INDEX, runtime.FRAME_STACK)}")
        if act.kind == "push":
            code.copy(code.element(stack, _BYTE, top.name), pointer, act.nbytes)
        else:
            code.copy(pointer, code.element(stack, _BYTE, new.name), act.nbytes)


def _unroll(code: Function, kernel: Signature) -> None:
    """Writes the kernel's points one after the other, in order."""
    root, totals = Point(code, kernel, 0), {}
    for indices in itertools.product(*map(range, kernel.shape)):
        point = root.at(dict(enumerate(indices)))
        for write in kernel.writes:
            if write.how not in COMBINERS:
                point.write(write)
                continue
            value, target = point.values[write.value], shifted(write.access, indices, ())
            total = totals.get(target) or value.like(identity(write.how, value.dtype))
            totals[target] = emit(COMBINERS[write.how], value, total)
    for target, total in totals.items():
        code.store(root.pointer(target, total.dtype), total, 0, 1)
