"""Runs a one-line program of `w` in every way, against what it gives on plain arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb

# Each gives the value of `f(w)`.
WAYS = {
    "eager": lambda f, w: f(pb.asarray(w)),
    "jvp": lambda f, w: pb.jvp(f, (w,), (np.ones(w.shape),))[0],
    "grad": lambda f, w: pb.vjp(f, w)[0],
    "vmap": lambda f, w: pb.vmap(lambda _, w: f(w), (0, None))(np.ones(1), w)[0],
    "scan": lambda f, w: pb.scan(lambda w, _: (w, f(w)), w, length=1)[1][0],
    "jit": lambda f, w: pb.jit(f)(w),
    "grad of jit": lambda f, w: pb.vjp(pb.jit(f), w)[0],
    "jit of grad": lambda f, w: pb.jit(lambda w: pb.vjp(f, w)[0])(w),
}


def program(source, data):
    return eval(compile(f"lambda w: {source}", "program.py", "eval"), {"np": np, **data})


def numbers(result):
    return np.asarray(getattr(result, "magnitude", result))


def check_agrees(f, w, way):
    expected = numbers(f(w))
    assert_allclose(np.squeeze(numbers(WAYS[way](f, w))), np.squeeze(expected))
    if way == "jvp":
        step = np.linspace(1, 2, w.size).reshape(w.shape)
        slope = (numbers(f(w + 1e-6 * step)) - numbers(f(w - 1e-6 * step))) / 2e-6
        tangent = np.where(np.isnan(expected), np.nan, pb.jvp(f, (w,), (step,))[1])
        assert_allclose(tangent, slope, rtol=1e-5, atol=1e-6)


def check_refused(f, w, way, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message) as error:
        pb.asarray(WAYS[way](f, w))
    assert "program.py:1" in str(error.value) or "operand_ways.py" in str(error.value)
