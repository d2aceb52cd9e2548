"""Drives the op table through export: each row must agree in onnxruntime, or be refused.

python -m exporting.sweep [way ...] [row ...]
"""

import collections
import sys
import warnings

import numpy as np
from exporting.running import Exported

import pullback as pb
from support.op_table import all_rows, is_inexact

WAYS = ("float64", "float32", "dynamic", "odd")
NEED_ORDER = {"digitize", "interp", "searchsorted"}  # repeating their operands would unsort them
NEED_RANK = {"linalg.cholesky_ex"}  # rounding decides at which repeated row it stops


def _function(row):
    if not row.has_derivatives:
        return row.ours
    return lambda *operands: (row.ours(*operands), row.gradients(*operands))


def _dynamic(row, operands):
    """Axes of one size get one name. Other sizes are tried, where the row takes them."""
    axes = {i: {axis: f"n{n}" for axis, n in enumerate(x.shape)} for i, x in enumerate(operands)}
    model = Exported(_function(row), tuple(operands), axes).check(*operands)
    growth = 0 if row.name in NEED_ORDER | NEED_RANK else 3
    for change in (lambda n: n + growth, lambda n: 1, lambda n: max(n - 1, 1)):
        others = [
            x[np.ix_(*[np.arange(change(n)) % n for n in x.shape])] if x.ndim and x.size else x
            for x in operands
        ]
        if any(x.size == 0 for x in operands):
            return
        try:
            model.f(*map(pb.asarray, others))
        except Exception:
            continue
        model.check(*others, tolerance=1e-9)


def _odd(row, operands):
    """The values alone, with zeros, infinities and NaN among the operands."""
    rng, model = row.rng("odd"), Exported(row.ours, tuple(operands))
    for _ in range(4):
        odd = [0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]
        others = [
            np.where(rng.random(x.shape) < 0.3, rng.choice(odd, x.shape), x).astype(x.dtype)
            if is_inexact(x)
            else x
            for x in operands
        ]
        try:
            row.ours(*others)
        except Exception:
            continue
        model.check(*others)


def check(row, way):
    """Raises `ExportError` if the row is refused, and something else if its model is wrong."""
    operands = row.operands()
    if way == "float32":
        operands = [x.astype(np.float32) if x.dtype == np.float64 else x for x in operands]
    with warnings.catch_warnings(action="ignore"):
        if way in ("dynamic", "odd"):
            (_dynamic if way == "dynamic" else _odd)(row, operands)
        else:
            tolerance = 2e-4 if way == "float32" else 1e-10
            Exported(_function(row), tuple(operands)).check(*operands, tolerance=tolerance)


def rows():
    return [row for group in all_rows().values() for row in group if row.captures]


def applies(row, way):
    # How far a NaN spreads through a matrix depends on the algorithm.
    is_undefined = way == "odd" and row.name.startswith((*NEED_ORDER, "nn.attention", "linalg."))
    return not (way in row.skip or "jit" in row.skip or is_undefined)


def main(words):
    names, counts = set(words) - set(WAYS), collections.Counter()
    for way in [way for way in WAYS if way in words] or WAYS:
        refused = set()
        for row in rows():
            if (names and row.name not in names) or not applies(row, way):
                continue
            try:
                check(row, way)
                counts["agree"] += 1
            except pb.onnx.ExportError:
                counts["refused"] += 1
                refused.add(row.name)
            except Exception as error:
                counts["wrong"] += 1
                print(f"WRONG {way} {row.name}: {' '.join(repr(error).split())[:300]}", flush=True)
        print(f"Refused in {way}:", *sorted(refused))
    print(dict(counts))
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
