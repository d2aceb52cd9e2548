"""Eager casts of large arrays between halves and float32, by one small program for every shape."""

import functools

import numpy as np

from pullback.compiler.eager import memory_order
from pullback.compiler.program import Program
from pullback.core.halves import BLOCK
from pullback.core.ir import Spec
from pullback.core.mode import suspended
from pullback.ops.axes import inverse_permutation
from pullback.ops.elementwise.identity import cast_p
from pullback.transforms.tracing import trace


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """An array of at least `BLOCK` elements in another dtype, with its axes in the same order."""
    order = memory_order(array)
    lying = array.transpose(order)
    flat, out = lying.ravel(), np.empty(array.size, dtype)
    run, last = _program(array.dtype, dtype).run, array.size - BLOCK
    for start in (*range(0, last, BLOCK), last):  # the last overlaps
        run((flat[start : start + BLOCK], out[start : start + BLOCK]))
    return out.reshape(lying.shape).transpose(inverse_permutation(order))


@functools.cache
def _program(old: np.dtype, new: np.dtype) -> Program:
    with suspended():
        return Program(trace(lambda x: cast_p(x, dtype=new), [Spec((BLOCK,), old)])[0].graph)
