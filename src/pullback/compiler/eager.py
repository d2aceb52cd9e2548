"""Native code for the few eager ops that NumPy is bad at, such as a large convolution."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.ir import Spec
from pullback.core.mode import suspended
from pullback.core.tree import tree_map
from pullback.ops.axes import inverse_permutation
from pullback.ops.shape.reshaping import transpose_p
from pullback.transforms.tracing import build


def memory_order(array: np.ndarray) -> tuple[int, ...]:
    """The axes from outermost to innermost."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))


def run_natively(
    function: Callable[..., Any],
    arrays: Sequence[np.ndarray],
    order: tuple[int, ...],
    **params: Any,
) -> Any:
    """`function(*arrays, **params)`, compiled once for each set of shapes and layouts.

    It gives an array, or a list of several. Each operand is read as it lies, and each result's
    axes lie in memory in this `order`.
    """
    orders = tuple(map(memory_order, arrays))
    lying = [array.transpose(own) for array, own in zip(arrays, orders)]
    specs = tuple(Spec(array.shape, array.dtype) for array in lying)
    results = _program(function, specs, orders, order, tuple(params.items()))(*lying)
    results = [result.transpose(inverse_permutation(order)) for result in results]
    return results if len(results) > 1 else results[0]


@functools.lru_cache(maxsize=512)
def _program(
    function: Callable[..., Any],
    specs: tuple[Spec, ...],
    orders: tuple[tuple[int, ...], ...],
    order: tuple[int, ...],
    params: tuple[tuple[str, Any], ...],
) -> Callable[..., list[np.ndarray]]:
    from pullback.compiler.program import Program  # LLVM loads on first use

    def on_memory(*lying: Any) -> Any:
        args = [transpose_p(x, axes=inverse_permutation(own)) for x, own in zip(lying, orders)]
        return tree_map(lambda y: transpose_p(y, axes=order), function(*args, **dict(params)))

    with suspended():
        return Program(build(on_memory, specs))
