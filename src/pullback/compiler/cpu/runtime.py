"""Loads runtime.ll, and keeps the thread pool.

A schedule is an array of 64-bit words, and it addresses memory through slots. Slot 0 holds zero,
and those after it hold the addresses of the arrays passed, of the temporaries and of the scratch
space. Its instructions are:

    CALL kernel, chunks, count, then `count` pairs (slot, offset) that make the arguments
    SET slot, base slot, offset, index slot, scale     slot = base + offset + index * scale
    JUMP_IF_DIFFERENT slot, value, distance
    JUMP_UNLESS slot, offset, distance                 taken if the byte there is 0
    POLL work, 0, 0                                    looks for Ctrl-C after enough work
    STOP 0, 0, 0
"""

import ctypes
import functools
import importlib.resources
import os
import string
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np

from pullback.compiler.cpu.arenas import pages
from pullback.compiler.cpu.processor import Cpu, host
from pullback.compiler.cpu.threads import begin_era

STOP, CALL, SET, JUMP_IF_DIFFERENT, JUMP_UNLESS, POLL = range(6)
BAD_LAYOUT, RAISED = 1, 3  # statuses, with body.BAD_INDEX
FRAME_BUDGET, FRAME_STACK, FRAME_TOP, FRAME_ROOM, FRAME_SLOTS = 3, 4, 5, 6, 7
POLL_INTERVAL = 200_000_000  # in additions: some tens of milliseconds
MAX_ARGUMENTS = 1024
_POOL_WORDS, _SEAT_WORDS = 64, 16

_PYTHON_API = (
    "PyEval_SaveThread", "PyEval_RestoreThread", "PyGILState_Ensure", "PyGILState_Release",
    "PyErr_CheckSignals", "PyObject_CallOneArg", "PyLong_FromVoidPtr", "Py_DecRef",
    "PyThread_acquire_lock", "PyThread_release_lock",
    "PyMem_RawRealloc", "PyMem_RawFree", "PyErr_NoMemory", "PyErr_Occurred", "PyLong_FromLongLong",
)  # fmt: skip
_METH_FASTCALL = 0x80


class _Method(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_Method), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Runtime(NamedTuple):
    enter: _Method
    python: int  # the addresses of the runtime's own kernels, and of a worker's loop
    turn: int
    worker: int
    code: object


def source(cpu: Cpu) -> str:
    is_x86 = cpu.triple.startswith("x86")
    text = (
        importlib.resources.files("pullback.compiler.cpu").joinpath("runtime.ll").read_text("ascii")
    )
    return string.Template(text).substitute(
        pause="call void @llvm.x86.sse2.pause()"
        if is_x86
        else "call void @llvm.aarch64.hint(i32 1)",
        tuple_items=tuple.__basicsize__,
        object_header=object.__basicsize__,
        max_arguments=MAX_ARGUMENTS + 2,
        poll_interval=POLL_INTERVAL,
        spins=8192,
        bad_layout=BAD_LAYOUT,
        raised=RAISED,
        CALL=CALL,
        SET=SET,
        JUMP_IF_DIFFERENT=JUMP_IF_DIFFERENT,
        JUMP_UNLESS=JUMP_UNLESS,
        POLL=POLL,
    )


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@functools.cache
def runtime() -> Runtime:
    for name in _PYTHON_API:
        llvm.add_symbol(name, _address(ctypes.pythonapi[name]))
    for kind in (float, tuple, np.ndarray):
        llvm.add_symbol(f"pullback_{kind.__name__}", id(kind))
    give_way = (
        ctypes.windll.kernel32.SwitchToThread
        if sys.platform == "win32"
        else ctypes.CDLL(None).sched_yield
    )
    llvm.add_symbol("yield_processor", _address(give_way))
    (enter, *addresses), code = host().compile(
        [source(host())], ["enter", "python", "turn", "worker", "poll_signals", "grow"]
    )
    for name, i in (("python", 0), ("poll", 3), ("grow", 4)):  # for small loops and routines
        llvm.add_symbol(f"pullback_{name}", addresses[i])
    method = _Method(b"enter", enter, _METH_FASTCALL, None)
    _forever.append((code, method))
    return Runtime(method, addresses[0], addresses[1], addresses[2], code)


def entrance(
    words: np.ndarray, threads: int, arguments: int, temporaries: int, scratch: int
) -> Callable[[np.ndarray, tuple[np.ndarray, ...]], int]:
    """A function from an arena and the arrays to a status. `words` must outlive it.

    The last two are offsets into the arena, which begins with the frame. The function is a
    built-in one, since a call through ctypes would take longer than a small program.
    """
    fields = np.array([words.ctypes.data, pool(threads), arguments, temporaries, scratch], np.int64)
    return _new_builtin(runtime().enter, fields, None)


_forever: list[object] = []  # what the workers use: they outlive the interpreter's own cleanup
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_forever))
_pools: dict[int, int] = {}
_pools_lock = threading.Lock()


def pool(threads: int) -> int:
    """The address of the pool of this many threads, the caller among them; 0 for one thread."""
    with _pools_lock:
        if threads > 1 and threads not in _pools:
            _pools[threads] = _start_pool(threads)
        return _pools.get(threads, 0)


def _start_pool(threads: int) -> int:
    pointer, api = ctypes.c_void_p, ctypes.pythonapi
    new_lock = ctypes.PYFUNCTYPE(pointer)(("PyThread_allocate_lock", api))
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, pointer, ctypes.c_int)(("PyThread_acquire_lock", api))
    start = ctypes.PYFUNCTYPE(ctypes.c_ulong, pointer, pointer)(("PyThread_start_new_thread", api))
    memory, address = pages(8 * (_POOL_WORDS + _SEAT_WORDS * threads))
    words = memory.view(np.int64)
    words[0] = threads
    for thread in range(1, threads):
        lock, data = new_lock(), np.array([address, thread], np.int64)
        acquire(lock, 1)
        words[_POOL_WORDS + _SEAT_WORDS * thread + 2] = lock
        _forever.append((memory, data))
        start(runtime().worker, data.ctypes.data)  # if it fails, the others take its chunks
    return address


def _forget_pools() -> None:
    """A forked process has none of the workers."""
    global _pools_lock
    _pools.clear()
    _pools_lock = threading.Lock()
    begin_era()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pools)
