"""Every row of the op table on float16 and bfloat16, against float64 on the same numbers."""

import ml_dtypes
import numpy as np
import pytest

import pullback as pb
from fuzz.random_calls import assert_close
from support.op_table import all_rows

ROWS = [
    pytest.param(row, id=f"{stem}-{row.name}")
    for stem, group in all_rows().items()
    for row in group
    if not row.skip & {"float32", "halves"} and any(x.dtype == np.float64 for x in row.operands())
]


def operands(row, dtype):
    """In numbers that both halves hold."""
    return [
        x.astype(ml_dtypes.bfloat16).astype(dtype) if x.dtype == np.float64 else x
        for x in row.operands()
    ]


def with_gradients(row):
    def function(*xs):
        smooth, point = row.smooth_part(xs)
        outputs, pullback = pb.vjp(smooth, *point)
        seeds = [np.cos(np.arange(y.size)).reshape(y.shape).round(1) for y in outputs]
        return [*row.ours(*xs), *pullback(seeds)]

    return function if row.has_derivatives else row.ours


def as_wide(results):
    return [pb.asarray(y).numpy().astype(complex) for y in results]


@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("row", ROWS)
def test_values_and_gradients(row):
    function, dtypes = with_gradients(row), []
    wanted = function(*operands(row, np.float64))
    for half in (np.float16, ml_dtypes.bfloat16):
        got = function(*operands(row, half))
        assert_close(as_wide(got), as_wide(wanted), 8 * float(pb.finfo(half).eps), str(half))
        dtypes.append([pb.asarray(y).dtype.name.replace("bfloat", "float") for y in got])
    assert dtypes[0] == dtypes[1]


@pytest.mark.slow
@pytest.mark.one_in(5)
@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "row", [x for x in ROWS if x.values[0].captures and "jit" not in x.values[0].skip]
)
def test_compiled_against_eager(row, half):
    function, xs = with_gradients(row), operands(row, half)
    got, wanted = pb.jit(function)(*xs), function(*xs)
    assert [pb.asarray(y).dtype for y in got] == [pb.asarray(y).dtype for y in wanted]
    assert_close(as_wide(got), as_wide(wanted), 4 * float(pb.finfo(half).eps), "compiled")
