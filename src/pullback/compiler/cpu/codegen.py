"""From signatures to machine code. Equal kernels compile once, across programs too."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass

from pullback.compiler.cpu.body import Signature
from pullback.compiler.cpu.matmul import emit_product
from pullback.compiler.cpu.processor import Cpu
from pullback.compiler.cpu.small_loop_code import emit_small_loop
from pullback.compiler.cpu.small_loops import SmallLoop
from pullback.compiler.cpu.vector_loops import emit_loops

Source = Signature | SmallLoop

_MODULE_SIZE = 12  # kernels that LLVM holds at once, which bounds its memory


@dataclass
class CompiledKernel:
    """A compiled kernel. Its code is freed with the last program that uses it."""

    address: int
    chunks: int
    code: object


_compiled: weakref.WeakValueDictionary[tuple[Cpu, Source], CompiledKernel] = (
    weakref.WeakValueDictionary()
)


def module_source(signatures: Iterable[Source], cpu: Cpu, first: int = 0) -> tuple[str, list[int]]:
    """LLVM IR with the functions k0, k1 and so on, and the number of chunks of each."""
    parts, declarations, counts = [], set(), []
    for i, kernel in enumerate(signatures, first):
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


def compile_kernels(signatures: Iterable[Source], cpu: Cpu) -> dict[Source, CompiledKernel]:
    found = {kernel: _compiled.get((cpu, kernel)) for kernel in signatures}
    missing = [kernel for kernel, native in found.items() if native is None]
    if missing:
        starts = range(0, len(missing), _MODULE_SIZE)
        modules = [module_source(missing[i : i + _MODULE_SIZE], cpu, i) for i in starts]
        names, counts = (
            [f"k{i}" for i in range(len(missing))],
            [n for _, own in modules for n in own],
        )
        addresses, code = cpu.compile([source for source, _ in modules], names)
        for kernel, address, chunks in zip(missing, addresses, counts):
            found[kernel] = _compiled[cpu, kernel] = CompiledKernel(address, chunks, code)
    return {kernel: native for kernel, native in found.items() if native is not None}
