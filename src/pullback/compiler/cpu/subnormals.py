"""Taking subnormal numbers for zero while a product's terms are added up, and nowhere else.

Many x86 processors take over a hundred cycles for each operation on one. Two bits of the MXCSR
register turn that off. Other processors have no such cost, and are left alone.
"""

import contextlib
from collections.abc import Iterator

from pullback.compiler.cpu.builder import Function

_FLUSH = 0x8040  # for results, and for operands
# The flags that record past exceptions. Raising one that is down is slow, so all are kept up.
_RAISED = 0x3F


class FloatingMode:
    """Reads the thread's mode where it is made. `restore` must follow before the kernel returns."""

    def __init__(self, code: Function) -> None:
        self._code = code
        self._original, self._exact, self._flushing = (code.stack("i32") for _ in range(3))
        self._call("stmxcsr", self._original)
        mode = code.emit(f"load i32, ptr {self._original}")
        for slot, bits in ((self._exact, _RAISED), (self._flushing, _RAISED | _FLUSH)):
            code.lines.append(f"store i32 {code.emit(f'or i32 {mode}, {bits}')}, ptr {slot}")
        self._differs = code.emit(f"icmp ne i32 {code.emit(f'and i32 {mode}, {_FLUSH}')}, {_FLUSH}")

    def flush(self) -> None:
        self._switch(self._flushing)

    @contextlib.contextmanager
    def flushed(self) -> Iterator[None]:
        self.flush()
        yield
        self._switch(self._exact)

    def restore(self) -> None:
        self._switch(self._original)

    def _switch(self, slot: str) -> None:
        # The branch also keeps LLVM from moving arithmetic across, as it may within one block.
        with self._code.when(self._differs):
            self._call("ldmxcsr", slot)

    def _call(self, instruction: str, slot: str) -> None:
        self._code.declarations.add(f"declare void @llvm.x86.sse.{instruction}(ptr)")
        self._code.lines.append(f"call void @llvm.x86.sse.{instruction}(ptr {slot})")
