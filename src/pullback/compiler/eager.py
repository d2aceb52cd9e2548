"""Native code for the few eager ops that NumPy is bad at, such as a large convolution."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.ir import Spec
from pullback.core.mode import suspended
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
) -> np.ndarray:
    """`function(*arrays, **params)`, compiled once for each set of shapes and layouts.

    Each array is read as it lies, and the result's axes lie in memory in this `order`.
    """
    (result,) = _run(function, arrays, order, params)
    return result.transpose(inverse_permutation(order))


def run_all_natively(
    function: Callable[..., Any], arrays: Sequence[np.ndarray], **params: Any
) -> list[np.ndarray]:
    """The same for a function with several results, each of which comes in C order."""
    return _run(function, arrays, None, params)


def _run(
    function: Callable[..., Any], arrays: Sequence[np.ndarray], order: Any, params: dict[str, Any]
) -> list[np.ndarray]:
    orders = tuple(map(memory_order, arrays))
    lying = [array.transpose(own) for array, own in zip(arrays, orders)]
    specs = tuple(Spec(array.shape, array.dtype) for array in lying)
    return _program(function, specs, orders, order, tuple(params.items()))(*lying)


@functools.lru_cache(maxsize=512)
def _program(
    function: Callable[..., Any],
    specs: tuple[Spec, ...],
    orders: tuple[tuple[int, ...], ...],
    order: tuple[int, ...] | None,
    params: tuple[tuple[str, Any], ...],
) -> Callable[..., list[np.ndarray]]:
    from pullback.compiler.program import Program  # LLVM loads on first use

    def on_memory(*lying: Any) -> Any:
        args = [transpose_p(x, axes=inverse_permutation(own)) for x, own in zip(lying, orders)]
        result = function(*args, **dict(params))
        return result if order is None else transpose_p(result, axes=order)

    with suspended():
        return Program(build(on_memory, specs))
