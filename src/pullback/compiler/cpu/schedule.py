"""From steps to the words that the runtime follows. See runtime.py for their meaning."""

import ctypes
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from pullback.compiler.cpu import runtime
from pullback.compiler.cpu.body import Signature, signature
from pullback.compiler.cpu.codegen import Source, compile_kernels
from pullback.compiler.cpu.image import FIRST_KERNEL, TURN, WORDS, Image, Sizes
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.progress import Progress
from pullback.compiler.cpu.routines.table import compile_routine, has_routine
from pullback.compiler.cpu.runtime import CALL, JUMP_IF_DIFFERENT, JUMP_UNLESS, POLL, SET, STOP
from pullback.compiler.cpu.small_loops import CALL_COST, Argument, as_one_function
from pullback.compiler.loop_ir import (
    Access,
    Block,
    Buffer,
    Control,
    Effect,
    HostCall,
    Kernel,
    MemoryPlan,
    Preparation,
    Step,
)
from pullback.core.errors import ShapeError
from pullback.core.ir import Var
from pullback.core.mode import suspended

# The whole address space as one buffer, which is NumPy's quickest way to an array at an address.
_FIRST_ADDRESS = 4096
_MEMORY = memoryview((ctypes.c_char * (1 << 62)).from_address(_FIRST_ADDRESS))

Address = tuple[int, int]  # a slot, and an offset in bytes

_THREADED_COST = 1_000_000  # of a whole program: less is over before other threads could help
_NO_PREPARATION = Preparation()


class _InConstant(int):
    """An address that knows which array it lies in."""

    array: np.ndarray


class Schedule:
    """A program's words, with everything that they point to.

    Attributes:
        starts: Where each step of the outermost block begins in the words, and where the last ends.
        kernels: The signature of each kernel, and of each small loop.
    """

    def __init__(
        self, block: Block, plan: MemoryPlan, arguments: int, first: Preparation = _NO_PREPARATION
    ) -> None:
        flag, arguments = arguments, arguments + len(first.kept) + bool(first.steps)
        self.plan, self._arguments, self._first = plan, arguments, first
        self.arena_slot, self.scratch_slot, self.slots = arguments + 1, arguments + 2, arguments + 3
        self.kernels: list[Source] = []
        self.starts = [0]
        self._words: list[Any] = []
        self._calls: list[int] = []  # where each kernel's address goes
        self._turns: list[int] = []  # and each parallel loop's schedule
        self._host_calls: list[tuple[int, HostCall, list[int]]] = []  # with a routine's arguments
        self._windows: dict[Buffer, int] = {}
        self._python: list[object] = []  # what the words point to by its address in this process
        self._in_parallel, self._depth = False, 0
        cost = 0.0
        skip = self._jump(JUMP_UNLESS, flag + 1, 0) if first.steps else 0
        for count, step in enumerate(block.steps, 1):
            cost += self._step(step)
            if count == first.steps:
                self._land(skip)
            self.starts.append(len(self._words))
        if cost < _THREADED_COST:
            self.kernels = [
                x._replace(threaded=False) if isinstance(x, Signature) else x for x in self.kernels
            ]
        self.starts[: first.steps] = [self.starts[first.steps]] * first.steps  # they take no time
        self._words += [STOP, 0, 0, 0]

    def link(self, cpu: Cpu, progress: Progress) -> Image:
        """Compiles the kernels, and finishes the words. It uses the schedule up."""
        runtime.runtime()  # small loops call its functions by name
        natives = compile_kernels(self.kernels, cpu, progress)
        targets = {kernel: i for i, kernel in enumerate(natives, FIRST_KERNEL)}
        words, pointers = np.array(self._words, np.int64), []
        for at, kernel in zip(self._calls, self.kernels):
            pointers.append((at, targets[kernel]))
            if (chunks := natives[kernel].code.chunks) != 1:
                words[at + 1] = chunks
        for at in self._turns:
            pointers += [(at - 4, TURN), (at, WORDS)]
            words[at], words[at + 2] = 8 * self._words[at], self.slots
        constants: dict[int, tuple[int, np.ndarray]] = {}
        for at, word in enumerate(self._words):
            if type(word) is _InConstant:
                target = FIRST_KERNEL + len(natives) + len(constants)
                pointers.append((at, constants.setdefault(id(word.array), (target, word.array))[0]))
                words[at] -= word.array.ctypes.data
        for at, step, numbers in self._host_calls:
            if has_routine(step.equation, cpu):
                progress.stage = step.equation.primitive.name
                routine, arguments = compile_routine(step, cpu), np.array(numbers, np.int64)
                words[at], words[at + 4] = routine.address, arguments.ctypes.data
                self._python += [routine, arguments]
        self._words, self._calls, self._host_calls = [], [], []
        return Image(
            Sizes(self._arguments, self.slots, self.plan.arena_bytes, self.plan.scratch_bytes),
            words,
            np.array(pointers, np.int64).reshape(-1, 2),
            list(natives.values()),
            [array for _, array in constants.values()],
            self._python,
            self._first,
        )

    def _address(self, buffer: Buffer, elements: int = 0) -> Address:
        offset = elements * buffer.dtype.itemsize
        if buffer in self._windows:
            return self._windows[buffer], offset
        if buffer.alias is not None:
            return self._address(buffer.alias, elements + buffer.start)
        if buffer.argument is not None:
            return buffer.argument + 1, offset
        if buffer.constant is not None:
            address = _InConstant(buffer.constant.ctypes.data + offset)
            address.array = buffer.constant
            return 0, address
        if buffer in self.plan.scratch:
            return self.scratch_slot, self.plan.scratch[buffer] + offset
        return self.arena_slot, self.plan.arena[buffer] + offset

    def _call(self, address: int, chunks: int, arguments: list[Address]) -> None:
        assert len(arguments) <= runtime.MAX_ARGUMENTS
        self._words += [CALL, address, chunks, len(arguments)]
        self._words += [word for argument in arguments for word in argument]

    def _block(self, block: Block) -> float:
        self._depth += 1
        cost = sum(self._step(step) for step in block.steps)
        self._depth -= 1
        return cost

    def _step(self, step: Step) -> float:
        """Appends a step, and returns its cost."""
        if isinstance(step, Kernel):
            kernel, arguments = signature(step, threaded=not self._in_parallel)
            self.kernels.append(kernel)
            self._calls.append(len(self._words) + 1)
            self._call(0, 1, [self._address(*argument) for argument in arguments])
            return kernel.cost() + CALL_COST
        if isinstance(step, HostCall):
            self._host_call(step)
            return 1000 * CALL_COST
        if step.kind != "branch" and (cost := self._small_loop(step)) is not None:
            return cost
        assert isinstance(step, Control)
        if step.kind == "branch":
            return self._branch(step)
        return self._while(step) if step.kind == "while" else self._repeat(step)

    def _small_loop(self, step: Control | Effect) -> float | None:
        """Appends the step as one call if that pays, and then returns its cost."""

        def is_own(buffer: Buffer) -> bool:
            return not self._in_parallel or buffer in self.plan.scratch

        if (found := as_one_function(step, self._depth, self._in_parallel, is_own)) is None:
            return None
        function, arguments, cost = found
        self.kernels.append(function)
        self._calls.append(len(self._words) + 1)
        for i, x in enumerate(arguments):
            if isinstance(x, Signature):
                self.kernels.append(x)
                self._calls.append(len(self._words) + 5 + 2 * i)
        self._call(0, 1, list(map(self._passed, arguments)))
        return cost + CALL_COST

    def _passed(self, x: Argument) -> Address:
        if isinstance(x, Effect):
            check = x.source
            self._python.append(lambda _: check.primitive.evaluate(np.True_, **check.params))
            return 0, id(self._python[-1])
        return self._address(x) if isinstance(x, Buffer) else (0, 0)  # `link` fills in a kernel

    def _host_call(self, step: HostCall) -> None:
        # The arguments are the slots in use, so an op may have any number of operands.
        accesses = [x for x in (*step.inputs, *step.outputs) if type(x) is Access]
        addresses = [self._address(access.buffer, access.offset) for access in accesses]
        function = _numpy_caller(step, addresses)
        self._python.append(function)
        self._host_calls.append((len(self._words) + 1, step, [id(function), *chain(*addresses)]))
        self._call(runtime.runtime().python, 1, [(0, id(function))])

    def _jump(self, op: int, a: int, b: int) -> int:
        self._words += [op, a, b, 0]
        return len(self._words) - 4

    def _land(self, jump: int, at: int | None = None) -> None:
        self._words[jump + 3] = (len(self._words) if at is None else at) - jump

    def _poll(self, cost: float) -> None:
        if not self._in_parallel:
            self._words += [POLL, int(min(cost + CALL_COST, 2**60)), 0, 0]

    def _test(self, step: Control) -> int:
        assert step.test is not None
        return self._jump(JUMP_UNLESS, *self._address(step.test.buffer, step.test.offset))

    def _branch(self, step: Control) -> float:
        otherwise = self._test(step)
        cost = self._block(step.blocks[1])
        leave = self._jump(JUMP_IF_DIFFERENT, 0, 1)
        self._land(otherwise)
        cost = max(cost, self._block(step.blocks[0]))
        self._land(leave)
        return cost

    def _while(self, step: Control) -> float:
        top = len(self._words)
        cost = self._block(step.blocks[0])
        leave = self._test(step)
        cost += self._block(step.blocks[1])
        self._poll(cost)
        self._land(self._jump(JUMP_IF_DIFFERENT, 0, 1), top)
        self._land(leave)
        return cost

    def _is_shared_out(self, step: Control) -> bool:
        return step.kind == "parallel" and not self._in_parallel

    def _repeat(self, step: Control) -> float:
        turn, self.slots = self.slots, self.slots + 1
        if self._is_shared_out(step):
            numbers = (len(self._words) + 18, 0, turn, self.scratch_slot, self.plan.scratch_bytes)
            self._turns.append(len(self._words) + 5)
            self._call(0, step.count, [(0, number) for number in numbers])
            skip = self._jump(JUMP_IF_DIFFERENT, 0, 1)
            self._in_parallel = True
            cost = self._one_turn(step, turn)
            self._in_parallel = False
            self._words += [STOP, 0, 0, 0]
            self._land(skip)
        else:
            self._words += [SET, turn, 0, 0, 0, 0]
            top = len(self._words)
            cost = self._one_turn(step, turn)
            self._words += [SET, turn, turn, 1, 0, 0]
            self._poll(cost)
            self._land(self._jump(JUMP_IF_DIFFERENT, turn, step.count), top)
        return cost * step.count

    def _one_turn(self, step: Control, turn: int) -> float:
        for window in step.windows:
            if window.step:
                self._words += [
                    SET,
                    self.slots,
                    *self._address(window),
                    turn,
                    window.step * window.dtype.itemsize,
                ]
                self._windows[window], self.slots = self.slots, self.slots + 1
        return self._block(step.blocks[0])


def _numpy_caller(step: HostCall, addresses: list[Address]) -> Callable[[int], None]:
    """The Python function that the runtime calls for an op with no native code."""
    equation = step.equation
    primitive, word = equation.primitive, ctypes.c_int64.from_address

    def call(arguments: int) -> None:
        slots = word(arguments - 16).value
        pointers = (word(slots + 8 * slot).value + offset for slot, offset in addresses)
        args = [
            _array_at(next(pointers), x, var).copy() if type(x) is Access else x
            for x, var in zip(step.inputs, equation.inputs)
        ]
        with suspended(), np.errstate(all="ignore"):
            results = primitive.evaluate(*args, **equation.params)
        for access, var, result in zip(
            step.outputs, equation.outputs, results if primitive.multiple else [results]
        ):
            if np.shape(result) != var.shape:
                raise ShapeError(
                    f"{primitive} at {equation.line} gave shape {np.shape(result)}, but "
                    f"{var.shape} when it was captured. A shape cannot depend on the numbers."
                )
            _array_at(next(pointers), access, var)[...] = result

    return call


def _array_at(address: int, access: Access, var: Var) -> np.ndarray:
    if not var.size:
        return np.empty(var.shape, var.dtype)
    strides = [stride * var.dtype.itemsize for stride in access.strides]
    return np.ndarray(var.shape, var.dtype, _MEMORY, address - _FIRST_ADDRESS, strides)
