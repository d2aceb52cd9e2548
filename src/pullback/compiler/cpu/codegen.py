"""From signatures to machine code. Equal kernels compile once, across programs too."""

import re
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pullback.compiler.cpu import machine_code
from pullback.compiler.cpu.body import Signature
from pullback.compiler.cpu.disk import key_of
from pullback.compiler.cpu.matmul import emit_product
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.progress import Progress
from pullback.compiler.cpu.small_loop_code import emit_small_loop
from pullback.compiler.cpu.small_loops import SmallLoop
from pullback.compiler.cpu.vector_loops import emit_loops

Source = Signature | SmallLoop

_OUTSIDE_NAME = re.compile(r"^(?:declare [^@\n]*|(?=\S+ = external ))@(?!llvm\.)([\w.$]+)", re.M)


class ObjectCode(NamedTuple):
    """A kernel's machine code, before it has an address."""

    name: str
    chunks: int
    symbols: list[str]  # what it uses from outside
    data: bytes


@dataclass
class CompiledKernel:
    """A compiled kernel. Its code is freed with the last program that uses it."""

    address: int
    code: ObjectCode
    memory: object


_compiled: weakref.WeakValueDictionary[tuple[Cpu, Source], CompiledKernel] = (
    weakref.WeakValueDictionary()
)


def module_source(signatures: Iterable[Source], cpu: Cpu) -> tuple[str, list[int]]:
    """LLVM IR with the functions k0, k1 and so on, and the number of chunks of each."""
    parts, declarations, counts = [], set(), []
    for i, kernel in enumerate(signatures):
        if isinstance(kernel, SmallLoop):
            code, chunks = emit_small_loop(kernel), 1
        else:
            code, chunks = (emit_product if kernel.product else emit_loops)(kernel, cpu)
        parts.append(code.finish(f"k{i}"))
        declarations |= code.declarations
        counts.append(chunks)
    bits = 8 * cpu.vector_bytes
    widths = f'"min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
    return "\n".join(
        [*parts, *sorted(declarations), f"attributes #0 = {{ nounwind {widths} }}"]
    ), counts


def compile_kernels(
    signatures: Iterable[Source], cpu: Cpu, progress: Progress
) -> dict[Source, CompiledKernel]:
    """Each kernel is a module of its own, so the cache has it for any program that needs it."""
    found = {kernel: _compiled.get((cpu, kernel)) for kernel in signatures}
    missing = [kernel for kernel, native in found.items() if native is None]
    facts: list[tuple[str, int, list[str]]] = []

    def sources() -> Iterator[str]:
        for i, kernel in enumerate(missing, 1):
            progress.stage = f"kernel {i} of {len(missing)}"
            source, (chunks,) = module_source([kernel], cpu)
            name = f"k{key_of(source)[:32]}"  # unlike that of any kernel that is loaded with it
            facts.append((name, chunks, _OUTSIDE_NAME.findall(source)))
            yield source.replace("@k0(", f"@{name}(", 1)

    if missing:
        objects = machine_code.object_code(sources(), cpu)
        codes = [ObjectCode(*known, data) for known, data in zip(facts, objects, strict=True)]
        for kernel, native in zip(missing, load_kernels(codes, cpu)):
            found[kernel] = _compiled[cpu, kernel] = native
    return {kernel: native for kernel, native in found.items() if native is not None}


def load_kernels(codes: Sequence[ObjectCode], cpu: Cpu) -> list[CompiledKernel]:
    data = {code.name: code.data for code in codes}
    addresses, memory = machine_code.load(data.values(), [code.name for code in codes], cpu)
    return [CompiledKernel(address, code, memory) for address, code in zip(addresses, codes)]
