"""Writes docs/supported.md: each array function, and how much of it compiles to native code.

Run it after adding a function or a lowering: `python scripts/list_supported.py`.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import pullback as pb
from pullback.compiler.program import Program
from pullback.core.dispatch import FUNCTIONS
from pullback.transforms.tracing import trace

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "supported.md"

INTRODUCTION = """\
# Supported functions

`python scripts/list_supported.py` generates this page. It compiles each function's real-valued
rows of the op table, with and without the gradient, and looks at the steps of the program.

| Entry | Meaning under `pb.jit` |
|---|---|
| native | It is generated code, which fuses with its neighbours. |
| calls `name` | It compiles, and the program calls NumPy or SciPy for those primitives. |
| eager only | The shape or dtype of its result depends on its operands' numbers. |
| – | It has no gradient: its operands or its results are not floating-point arrays. |

Steps on complex numbers and float16 call NumPy. [NumPy code](numpy.md) covers indexing,
assignment and functions that are not listed here.
"""


def fallbacks(function: Any, operands: list[Any]) -> set[str]:
    """The primitives that the compiled function leaves to NumPy."""
    kernels = Program(trace(function, operands)[0].graph).kernels()
    return {name for kernel in kernels if kernel.kind == "numpy" for name in kernel.ops}


def is_real(row: Any) -> bool:
    operands = row.operands()
    return not any(map(pb.iscomplexobj, [*operands, *row.ours(*operands)]))


def measure(rows: list[Any]) -> tuple[str, str]:
    """The table's entries for the value and for the gradient."""
    real = [row for row in rows if is_real(row)] or rows
    captured = [row for row in real if row.captures]
    if not captured:
        return "eager only", "eager only" if any(row.has_derivatives for row in real) else "–"
    values = [fallbacks(row.ours, row.operands()) for row in captured]
    smooth = [row for row in captured if row.has_derivatives]
    gradients = [fallbacks(row.gradients, row.operands()) for row in smooth]
    return described(values), described(gradients)


def described(found: list[set[str]]) -> str:
    names = ", ".join(f"`{name}`" for name in sorted(set().union(*found)))
    return "–" if not found else f"calls {names}" if names else "native"


def page() -> str:
    sys.path.insert(0, str(ROOT / "tests"))
    from support.op_table import all_rows  # pyright: ignore[reportMissingImports]

    for package in ("linalg", "fft", "special", "stats"):
        getattr(pb, package)
    rows, groups = defaultdict(list), defaultdict(lambda: defaultdict(list))
    for row in (row for group in all_rows().values() for row in group):
        for function in {FUNCTIONS[name] for name in row.covers if name in FUNCTIONS}:
            rows[function].append(row)
    for path, function in sorted(FUNCTIONS.items()):
        package, _, name = path.partition(".") if "." in path else ("", "", path)
        groups[package][function].append(name)
    lines = [INTRODUCTION]
    for package, functions in sorted(groups.items()):
        lines += [f"## `{f'pb.{package}'.rstrip('.')}`", ""]
        lines += ["| Function | Value | Gradient |", "|---|---|---|"]
        for function, names in functions.items():
            entries = (", ".join(f"`{name}`" for name in names), *measure(rows[function]))
            lines.append(f"| {' | '.join(entries)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
