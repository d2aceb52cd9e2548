"""Writes docs/supported.md: each array function, and how much of it compiles to native code.

Run it after adding a function or a lowering: `python scripts/list_supported.py`.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pullback as pb
from pullback.compiler.cpu.processor import host
from pullback.compiler.cpu.routines.table import has_routine
from pullback.compiler.loop_ir import HostCall, leaf_steps
from pullback.compiler.stages import plan
from pullback.core.dispatch import FUNCTIONS
from pullback.transforms.tracing import trace

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "supported.md"

INTRODUCTION = """\
# Supported functions

`python scripts/list_supported.py` generates this page. It compiles each function's rows of the op
table, with and without the gradient, and looks at the steps of the program.

| Entry | Meaning under `pb.jit` |
|---|---|
| native | It is generated code, which fuses with its neighbours. |
| routine | It is native code too, with a sort, a solve or the like as a step of its own. |
| calls `name` | It compiles, and the program calls NumPy or SciPy for those primitives. |
| eager only | The shape or dtype of its result depends on its operands' numbers. |
| – | It has no gradient: its operands or its results are not floating-point arrays. |

[NumPy code](numpy.md) covers indexing, assignment and functions that are not listed here.

## What calls NumPy, and why

- A routine that meets NaN, an infinity or a matrix that is all but singular hands that one step to
  NumPy, so that errors and odd values are those of eager code. So do the gradient of `eigvalsh` at
  tied eigenvalues, and `expm` of a norm above about 300,000: there the algorithm shows.
- A routine's operand is empty, or a matrix of more than 2²⁷ elements: there is nothing to gain.
- Second derivatives of `det` beyond 3 rows take an SVD, to be right at singular matrices too.
- Sorting and searching compare one integer key, which a complex number does not fit.
- The back end has no arithmetic in long double. float16 and bfloat16 are computed in float32, which
  does not serve for `nextafter`.
- The `forward` of a `pb.Function` is Python.

| Primitive | Reason |
|---|---|"""

# Why a primitive that the tables name has no native code. One without a reason is an error.
REASONS = {
    ("special.polygamma",): "Only if the order is an array or above 30: code is for one order.",
    ("special.betainc_shape", "special.gammainc_shape"): (
        "SciPy has no derivative in a shape parameter. Ours sums a series until it converges."
    ),
}


def steps(function: Any, operands: list[Any]) -> dict[str, bool]:
    """The primitives that are no kernels of the compiled function, and whether each is native."""
    block = plan(trace(function, operands)[0].graph, {}, host())[1]
    calls = [step.equation for step in leaf_steps(block) if isinstance(step, HostCall)]
    calls.sort(key=lambda equation: not has_routine(equation, host()))  # a fallback wins
    return {equation.primitive.name: has_routine(equation, host()) for equation in calls}


def measure(rows: list[Any]) -> tuple[str, str]:
    """The table's entries for the value and for the gradient."""
    captured = [row for row in rows if row.captures]
    if not captured:
        return "eager only", "eager only" if any(row.has_derivatives for row in rows) else "–"
    values = [steps(row.ours, row.operands()) for row in captured]
    smooth = [row for row in captured if row.has_derivatives]
    gradients = [steps(row.gradients, row.operands()) for row in smooth]
    return described(values), described(gradients)


def described(found: list[dict[str, bool]]) -> str:
    fallbacks = sorted({name for own in found for name, native in own.items() if not native})
    if unexplained := set(fallbacks).difference(*REASONS):
        raise ValueError(f"Write native code for {sorted(unexplained)}, or add to REASONS.")
    if fallbacks:
        return f"calls {listed(fallbacks)}"
    return "–" if not found else "routine" if any(found) else "native"


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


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
    lines = [INTRODUCTION, *(f"| {listed(x)} | {reason} |" for x, reason in REASONS.items()), ""]
    for package, functions in sorted(groups.items()):
        lines += [f"## `{f'pb.{package}'.rstrip('.')}`", ""]
        lines += ["| Function | Value | Gradient |", "|---|---|---|"]
        for function, names in functions.items():
            entries = (listed(names), *measure(rows[function]))
            lines.append(f"| {' | '.join(entries)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
