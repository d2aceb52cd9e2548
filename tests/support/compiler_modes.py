"""Test modes for the compiler: guard pages, and thresholds that small programs reach."""

import contextlib
import ctypes
import mmap
from unittest import mock

import numpy as np

import pullback as pb
from pullback.compiler import stages
from pullback.compiler.cpu import body, executable, matmul, processor, schedule, vector_loops
from pullback.compiler.kernels import memory, nests, preparing
from pullback.compiler.loop_ir import Control, MemoryPlan
from pullback.compiler.lowering import products, rules
from pullback.compiler.passes import tiling
from pullback.compiler.passes.convolutions import winograd


def guarded(shape, dtype, at_end):
    """An array that ends at, or starts after, a page that nothing may touch. It holds garbage."""
    size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    memory[:] = 0xFF  # NaN, so that reading what was never written shows
    for start in (0, page + inner):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (inner - size if at_end else 0)
    return memory[start : start + size].view(dtype).reshape(shape)


def _buffers(block):
    for step in block.steps:
        if isinstance(step, Control):
            yield from step.windows
            for inner in step.blocks:
                yield from _buffers(inner)
        else:
            yield from step.reads() | step.writes()


@contextlib.contextmanager
def guard_pages(at_end=True):
    """Programs compiled inside have each buffer against a guard page: a stray access crashes."""
    run = executable.Executable.run

    def copied(array):
        copy = guarded(array.shape, array.dtype, at_end)
        copy[...] = array
        return copy

    def plan_memory(block, cpu):
        for buffer in {buffer.root for buffer in _buffers(block)}:
            if buffer.constant is not None:
                buffer.constant = copied(buffer.constant)
            elif buffer.argument is None:
                buffer.constant = guarded(buffer.size, buffer.dtype, at_end)
        return MemoryPlan()

    def run_on_copies(self, arrays):
        arrays = tuple(map(np.asarray, arrays))
        copies = tuple(map(copied, arrays))
        run(self, copies)
        for array, copy in zip(arrays, copies):
            if array.tobytes() != copy.tobytes():
                array[...] = copy

    with (
        mock.patch.object(stages, "plan_memory", plan_memory),
        mock.patch.object(executable.Executable, "run", run_on_copies),
        threads(1),  # tiles have no scratch space of their own here
    ):
        yield


@contextlib.contextmanager
def threads(count):
    before = pb.get_num_threads()
    pb.set_num_threads(count)
    try:
        yield
    finally:
        pb.set_num_threads(before)


@contextlib.contextmanager
def small_machine():
    """Tiny caches and cheap threads: small programs get tiled, prepared, blocked and shared out."""
    tiny = processor.host().caches._replace(near=64, panel=512, rows=512, resident=64)
    with (
        mock.patch.multiple(tiling, _MIN_ROWS=2, _MIN_SHARE=0),
        mock.patch.multiple(products, _MIN_WORK=8),
        mock.patch.multiple(rules, _MIN_REUSE=2),
        mock.patch.object(processor, "_CACHES", tiny),
        mock.patch.multiple(memory, _MIN_REPLACED=128),
        mock.patch.multiple(nests, _MAX_TURNS=16),
        mock.patch.multiple(preparing, _MIN_BYTES=1),
        mock.patch.multiple(winograd, _is_faster=lambda *_: True),
        mock.patch.multiple(matmul, _BLOCK_BYTES=1024, _FAR_BYTES=0),
        mock.patch.multiple(vector_loops, _STREAMED_BYTES=0, _LONG_ROW_BYTES=0, _MIN_STREAMED=5),
        mock.patch.multiple(schedule, _THREADED_COST=0),
        mock.patch.multiple(body, _SHARED_COST=80, _TASK_COST=40, _MAX_INLINED=0),
    ):
        yield
