"""All the calls of LLVM: from its text to object code, on many threads, and from that to memory."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

from pullback.compiler.cpu.disk import key_of, open_cache
from pullback.compiler.cpu.threads import get_num_threads

if TYPE_CHECKING:
    from pullback.compiler.cpu.processor import Cpu

# Never level 0: its instruction selector folds scalar loads into wider ones, which overrun.
_LEVEL = 2
_PASSES = ("sroa",)  # the code is already vectorized, and only needs its variables in registers
RECIPE = (llvmlite.__version__, llvm.llvm_version_info, _LEVEL, _PASSES)

_BACKLOG = 8  # modules that wait for each helper, which bounds LLVM's memory

_lock = threading.RLock()  # held for a whole compile


def _before_fork() -> None:
    """No other thread may be inside LLVM. To free an object it takes only llvmlite's own lock."""
    _lock.acquire()
    ffi.lib._lock.__enter__()


def _after_fork() -> None:
    ffi.lib._lock.__exit__()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )

# llvmlite holds one lock around all its calls, since its users may share a context. LLVM itself
# lets threads work at once if each has its own context and target machine. So the one slow call
# is made directly: (machine, module, as an object, where to put an error) -> buffer.
_emit = ctypes.CFUNCTYPE(
    ffi.LLVMMemoryBufferRef,
    ffi.LLVMTargetMachineRef,
    ffi.LLVMModuleRef,
    ctypes.c_int,
    ctypes.POINTER(ctypes.c_char_p),
)(("LLVMPY_TargetMachineEmitToMemory", ffi.lib))  # type: ignore[arg-type]

# A context must outlive its module, and after an error the collector might free them in any order.
_open_contexts: dict[int, object] = {}


def _machine(cpu: Cpu) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.name, cpu.features, opt=_LEVEL, jit=True)


class _Module:
    """Parsed text, in a context of its own. Only `emit` is for other threads to call."""

    def __init__(self, source: str, cpu: Cpu, machine: llvm.TargetMachine, key: str = "") -> None:
        self.key, self._buffer, self._error = key, None, ctypes.c_char_p()
        self._context = context = llvm.create_context()
        _open_contexts[id(context)] = context
        self.parsed = llvm.parse_assembly(source, context)
        # These are closed here since Ctrl-C is lost if it strikes in a finalizer.
        with (
            machine.target_data as layout,
            llvm.create_new_module_pass_manager() as passes,
            llvm.PipelineTuningOptions(0) as options,
            llvm.create_pass_builder(machine, options) as builder,
        ):
            self.parsed.triple, self.parsed.data_layout = cpu.triple, str(layout)
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(self.parsed, builder)

    def emit(self, machine: llvm.TargetMachine) -> None:
        self._buffer = _emit(machine, self.parsed, 1, ctypes.byref(self._error))

    def object_code(self) -> bytes:
        if not self._buffer:
            raise RuntimeError(f"LLVM could not compile a kernel: {self._error.value!r}")
        start = ffi.lib.LLVMPY_GetBufferStart(self._buffer)
        return ctypes.string_at(start, ffi.lib.LLVMPY_GetBufferSize(self._buffer))

    def close(self) -> None:
        buffer, self._buffer = self._buffer, None
        if buffer:
            ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
        self.parsed.close()
        self._context.close()
        del _open_contexts[id(self._context)]


class _Crew:
    """The calling thread, which parses, and helpers, which emit for as long as modules wait.

    The caller emits too whenever it is far enough ahead, so it can do without any helper.
    """

    def __init__(self, cpu: Cpu, helpers: int) -> None:
        self._cpu, self._helpers = cpu, helpers
        self._machines: list[llvm.TargetMachine] = []  # the first is the caller's
        self._spare: list[llvm.TargetMachine] = []
        self._threads: list[threading.Thread] = []
        self._waiting: collections.deque[_Module] = collections.deque()
        self._emitted: collections.deque[_Module] = collections.deque()

    def add(self, key: str, source: str) -> None:
        if not self._machines:
            self._machines.append(_machine(self._cpu))
        self._waiting.append(_Module(source, self._cpu, self._machines[0], key))
        if len(self._waiting) > 1:
            self._call_for_help()
        self._work(self._machines[0], leave=_BACKLOG * self._helpers)

    def finish(self) -> None:
        if self._machines:
            self._work(self._machines[0])
        for thread in self._threads:
            thread.join()

    def results(self) -> Iterator[tuple[str, bytes]]:
        """The key and the code of each module that has been finished since the last time."""
        while self._emitted:
            with contextlib.closing(self._emitted.popleft()) as module:
                result = module.key, module.object_code()
            yield result

    def close(self) -> None:
        """After Ctrl-C or an error, it waits only for the modules that have been begun."""
        for module in self._take():
            module.close()
        self.finish()
        while self._emitted:
            self._emitted.popleft().close()

    def _call_for_help(self) -> None:
        if not self._spare and len(self._machines) <= self._helpers:
            self._machines.append(_machine(self._cpu))
            self._spare.append(self._machines[-1])
        if self._spare:
            thread = threading.Thread(target=self._help, args=(self._spare.pop(),))
            with contextlib.suppress(RuntimeError):  # the system has no thread to give
                thread.start()
                self._threads.append(thread)

    def _help(self, machine: llvm.TargetMachine) -> None:
        self._work(machine)
        self._spare.append(machine)

    def _work(self, machine: llvm.TargetMachine, leave: int = 0) -> None:
        for module in self._take(leave):
            try:
                module.emit(machine)
            finally:
                self._emitted.append(module)

    def _take(self, leave: int = 0) -> Iterator[_Module]:
        with contextlib.suppress(IndexError):  # another thread took the last
            while len(self._waiting) > leave:
                yield self._waiting.popleft()


def object_code(sources: Iterable[str], cpu: Cpu) -> list[bytes]:
    """Each text's code, from the cache if it is there. LLVM works while later texts are made."""
    cache, recipe = open_cache(), key_of(RECIPE, cpu.triple, cpu.name, cpu.features)
    keys: list[str] = []
    codes: dict[str, bytes | None] = {}

    def keep(results: Iterable[tuple[str, bytes]]) -> None:
        for key, code in results:
            codes[key] = code
            if cache:
                cache.write(key, code)

    with _lock, contextlib.closing(_Crew(cpu, get_num_threads() - 1)) as crew:
        for source in sources:
            keys.append(key := key_of(recipe, source))
            if key not in codes:
                codes[key] = cache.read(key) if cache else None
                if codes[key] is None:
                    crew.add(key, source)
                    keep(crew.results())
        crew.finish()
        keep(crew.results())
    finished = {key: code for key, code in codes.items() if code is not None}
    return [finished[key] for key in keys]


def load(codes: Iterable[bytes], names: Sequence[str], cpu: Cpu) -> tuple[list[int], object]:
    """The addresses of these names in the object code, and an object that keeps it in memory."""
    with _lock:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(cpu))
        for code in codes:
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return [engine.get_function_address(name) for name in names], engine


def are_defined(symbols: Iterable[str]) -> bool:
    """Whether code that uses these names can be loaded. LLVM ends the process if it cannot."""
    with _lock:
        return all(map(llvm.address_of_symbol, symbols))


def assembly(source: str, cpu: Cpu) -> str:
    """The code as text, for any instruction set."""
    with _lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = _machine(cpu)
        with contextlib.closing(_Module(source, cpu, machine)) as module:
            module.parsed.verify()
            return machine.emit_assembly(module.parsed)
