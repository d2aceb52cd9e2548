"""The processor that code is made for."""

import functools
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np

from pullback.compiler.cpu import machine_code
from pullback.compiler.cpu.cores import usable_cores
from pullback.compiler.cpu.elementwise import has_arithmetic
from pullback.compiler.target import Caches

# For a core with 32 kB of first-level cache and at least 512 kB of second.
_CACHES = Caches(
    line=64, near=32 << 10, panel=64 << 10, rows=320 << 10, shared=64 << 10, resident=3 << 20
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
        return min(usable_cores(), 64)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def caches(self) -> Caches:
        return _CACHES

    @property
    def multiplies_pairs(self) -> bool:
        return self.vector_bytes == 64 and "+avx512bf16" in self.features.split(",")

    def computes(self, dtype: np.dtype) -> bool:
        return has_arithmetic(dtype) and dtype.char not in "eEFD"  # halves and complex numbers

    def lanes(self, dtype: np.dtype) -> int:
        return max(self.vector_bytes // max(dtype.itemsize, 4), 1)

    def tile(self, rows: int, columns: int, dtype: np.dtype) -> tuple[int, int, float]:
        lanes = self.lanes(dtype)
        height, width, cycles = _best_tile(rows, -(-columns // lanes), self.registers)
        return height, width * lanes, cycles

    def assembly(self, source: str) -> str:
        """The code as text, for any instruction set."""
        return machine_code.assembly(source, self)

    def compile(self, sources: Iterable[str], names: Sequence[str]) -> tuple[list[int], object]:
        """The addresses of these names, and an object that keeps their code alive.

        The code is cached by its text, so that should name what it uses and hold no address.
        """
        return machine_code.load(machine_code.object_code(sources, self), names, self)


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
