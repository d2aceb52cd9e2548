"""The processor that code is made for, and LLVM's part in making it."""

import functools
import os
import platform
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np

from pullback.compiler.cpu.elementwise import has_arithmetic
from pullback.compiler.target import Caches

# For a core with 32 kB of first-level cache and at least 512 kB of second.
_CACHES = Caches(
    line=64, near=32 << 10, panel=64 << 10, rows=320 << 10, shared=64 << 10, resident=3 << 20
)

_lock = threading.Lock()  # LLVM's global context is not thread-safe


def _new_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_new_lock,
    )


@dataclass(frozen=True)
class Cpu:
    """The `Target`: an instruction set, with the size and number of its vector registers."""

    triple: str
    name: str
    features: str
    vector_bytes: int
    registers: int

    @property
    def cores(self) -> int:
        return min(os.cpu_count() or 1, 64)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def caches(self) -> Caches:
        return _CACHES

    def computes(self, dtype: np.dtype) -> bool:
        return has_arithmetic(dtype) and dtype.char not in "eEFD"  # halves and complex numbers

    def lanes(self, dtype: np.dtype) -> int:
        return max(self.vector_bytes // max(dtype.itemsize, 4), 1)

    def tile(self, rows: int, columns: int, dtype: np.dtype) -> tuple[int, int, float]:
        lanes = self.lanes(dtype)
        height, width, cycles = _best_tile(rows, -(-columns // lanes), self.registers)
        return height, width * lanes, cycles

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(self.triple)
        # Never level 0: its instruction selector folds scalar loads into wider ones, which overrun.
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)

    def _parse(self, source: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
        """The code is already vectorized, so the one pass it needs puts variables in registers."""
        module = llvm.parse_assembly(source)
        module.triple, module.data_layout = self.triple, str(machine.target_data)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions(0)))
        return module

    def assembly(self, source: str) -> str:
        """The code as text, for any instruction set."""
        with _lock:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
            machine = self.machine()
            module = self._parse(source, machine)
            module.verify()
            return machine.emit_assembly(module)

    def compile(self, sources: Iterable[str], names: Sequence[str]) -> tuple[list[int], object]:
        """The addresses of these functions, and an object that keeps their code alive."""
        with _lock:
            machine = self.machine()
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            for source in sources:
                with self._parse(source, machine) as module:  # only its machine code is kept
                    engine.add_object_file(
                        llvm.ObjectFileRef.from_data(machine.emit_object(module))
                    )
            engine.finalize_object()
            return [engine.get_function_address(name) for name in names], engine


@functools.lru_cache(maxsize=1024)
def _best_tile(rows: int, vectors: int, registers: int) -> tuple[int, int, float]:
    """The tile, in rows and vectors, that covers the product in the fewest cycles."""

    def cycles(height: int, width: int) -> float:
        # Two multiply-adds and two loads a cycle, and four cycles before an accumulator is free.
        busy = max(height * width / 2, (height + width) / 2 + 0.25, 4.25)
        return busy + 0.05 * (height + width) if height and width else 0

    options = []
    for width in range(1, min(vectors, 4) + 1):
        for height in range(1, min(rows, (registers - width - 1) // width, 12) + 1):
            (down, bottom), (across, side) = divmod(rows, height), divmod(vectors, width)
            total = sum(
                count * times * cycles(h, w)
                for count, h in ((down, height), (1, bottom))
                for times, w in ((across, width), (1, side))
            )
            # A lower tile streams more of `b` from the cache for the same work.
            options.append((total * (1 + 0.4 / height), height, width))
    total, height, width = min(options)
    return height, width, total


def x86(name: str, features: str = "", triple: str = "x86_64-unknown-linux-gnu") -> Cpu:
    enabled = set(features.split(","))
    if {"+avx512f", "+avx512vl", "+avx512dq", "+avx512bw"} <= enabled:
        return Cpu(triple, name, features, 64, 32)
    return Cpu(triple, name, features, 32 if "+avx2" in enabled else 16, 16)


def aarch64(
    name: str = "generic", features: str = "+neon", triple: str = "aarch64-unknown-linux-gnu"
) -> Cpu:
    return Cpu(triple, name, features, 16, 32)


@functools.cache
def host() -> Cpu:
    """This machine. `PULLBACK_CPU=avx2` or `sse2` uses less of an x86 processor than it has."""
    triple, name = llvm.get_process_triple(), llvm.get_host_cpu_name()
    wanted = os.environ.get("PULLBACK_CPU")
    if platform.machine().lower() in ("arm64", "aarch64"):
        return aarch64(name, "+neon", triple)
    features = llvm.get_host_cpu_features()
    if wanted == "avx2" and features.get("avx2"):
        return x86("x86-64-v3", "+avx2,+fma", triple)
    if wanted == "sse2":
        return x86("x86-64", "+sse2", triple)
    if wanted:
        raise ValueError(f"PULLBACK_CPU={wanted!r} is not a level that this processor has.")
    return x86(name, features.flatten(), triple)
