"""The report that a compiled function's `.explain()` gives."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pullback.compiler.program import Program
from pullback.compiler.reports import KernelReport
from pullback.core.errors import Line
from pullback.core.ir import Graph
from pullback.printing.listing import subgraphs
from pullback.printing.text import Report, counted, printable, shortened

_MAX_ROWS = 40
_MAX_NOTES = 10


@dataclass
class _Row:
    kernel: KernelReport
    count: int = 0
    seconds: float = 0.0


def explain(
    program: Program,
    captured_graph: Graph,
    inputs: Sequence[np.ndarray] | None,
    recompile_reason: str | None,
    is_padded: bool = False,
) -> Report:
    """Says what a program does and what slows it down.

    Args:
        program: The compiled code.
        captured_graph: Its graph before simplification, where every line of the user's is known.
        inputs: Arrays to time the kernels on, or None for no times.
        recompile_reason: Why this variant was compiled, or None for the first.
        is_padded: The program serves several shapes.
    """
    kernels = _timed_if_possible(program, inputs)
    total = sum(kernel.seconds or 0.0 for kernel in kernels if not kernel.depth)
    is_untimed = inputs is not None and not total
    has_while = any(kernel.ops == ("while",) for kernel in kernels)
    summary = (
        f"{counted(len(kernels), 'kernel')} from "
        f"{counted(len(captured_graph.equations), 'captured equation')}"
    )
    fallbacks = [(", ".join(k.ops), k.line) for k in kernels if k.kind == "numpy"]
    lines = [
        summary + (f", {_duration(total)} in all" if total else ""),
        *_table(kernels, total),
        *(["Sizes that vary are rounded up, to share this program."] if is_padded else []),
        *(["It cannot be timed on stand-in inputs."] if kernels and is_untimed else []),
        *(["Each while loop is timed for one turn."] if total and has_while else []),
        "",
        f"Arena: {_size(program.arena_bytes)}",
        *_notes("Fell back to NumPy", fallbacks),
        *_notes("Widened float32 to float64", list(_widenings(captured_graph))),
        f"Last recompiled: {printable(recompile_reason or 'never')}",
    ]
    return Report("\n".join(lines))


def _timed_if_possible(program: Program, inputs: Sequence[np.ndarray] | None) -> list[KernelReport]:
    """The inputs may be stand-ins, which an op may refuse."""
    if inputs is not None:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            return program.kernels(tuple(inputs), inside=True)
    return program.kernels(None, inside=True)


def _table(kernels: Sequence[KernelReport], total: float) -> list[str]:
    """A row for each kernel in order, or for many, a row for each kind with the slowest first."""
    is_long = len(kernels) > _MAX_ROWS
    groups: dict[object, _Row] = {}
    for i, kernel in enumerate(kernels):
        key = (kernel.kind, kernel.shape, kernel.ops, kernel.line) if is_long else i
        row = groups.setdefault(key, _Row(kernel))
        row.count += 1
        row.seconds += kernel.seconds or 0.0
    rows = list(groups.values())
    if is_long:
        rows.sort(key=lambda row: (-row.seconds, -row.count))
    cells = [("count" if is_long else "#", "time", "share", "kind", "shape", "line", "ops")]
    cells += [
        (
            f"{row.count if is_long else i:,}",
            _duration(row.seconds) if total else "-",
            f"{row.seconds / total:.0%}" if total else "-",
            ("" if is_long else "  " * row.kernel.depth) + row.kernel.kind,
            str(row.kernel.shape),
            _place(row.kernel.line),
            shortened(printable(", ".join(dict.fromkeys(row.kernel.ops))), 60),
        )
        for i, row in enumerate(rows[:_MAX_ROWS])
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, ">>><<<<", widths))
        for row in cells
    ]
    if rest := rows[_MAX_ROWS:]:
        seconds = sum(row.seconds for row in rest if row.kernel.kind != "control")
        share = f", {seconds / total:.0%} of the time" if total else ""
        lines.append(f"... and {counted(sum(row.count for row in rest), 'more kernel')}{share}")
    return ["", *map(str.rstrip, lines)] if rows else []


def _widenings(graph: Graph) -> Iterator[tuple[str, Line | None]]:
    for equation in graph.equations:
        is_wide = any(y.dtype == np.float64 for y in equation.outputs)
        if bodies := subgraphs(equation):
            for body in bodies.values():
                yield from _widenings(body)
        elif is_wide and any(x.dtype == np.float32 for x in equation.operands):
            yield equation.primitive.name, equation.line


def _notes(title: str, events: Sequence[tuple[str, Line | None]]) -> list[str]:
    """One line for each of the user's lines on which something happened."""
    by_line: dict[Line | None, dict[str, None]] = {}
    for what, line in events:
        by_line.setdefault(line, {})[what] = None
    notes = [
        printable(f"  {shortened(', '.join(whats), 60)}" + (f" at {line}" if line else ""))
        for line, whats in by_line.items()
    ]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"  ... and on {counted(len(notes) - _MAX_NOTES, 'more line')}"]
    return [f"{title}:", *notes] if notes else [f"{title}: nothing"]


def _place(line: Line | None) -> str:
    return "" if line is None else printable(f"{os.path.basename(line.file)}:{line.number}")


def _duration(seconds: float) -> str:
    if seconds < 1e-6:
        return f"{seconds * 1e9:.0f} ns"
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def _size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return counted(count, "byte")
