"""PyTorch's names for drawing random tensors. `pullback` offers them at its top level."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor
from pullback.ops.axes import as_ints
from pullback.ops.dtypes import check_device
from pullback.ops.elementwise.identity import as_array

__all__ = [
    "bernoulli", "get_rng_state", "multinomial", "rand", "rand_like", "randint", "randn",
    "randn_like", "randperm", "set_rng_state",
]  # fmt: skip


def get_rng_state() -> Any:
    """`random.state_dict`."""
    return random.state_dict()


def set_rng_state(new_state: Any) -> None:
    """`random.load_state_dict`."""
    random.load_state_dict(new_state)


def _finished(x: Tensor, where: Any, requires_grad: bool) -> Tensor:
    check_device(where)
    return Tensor(x, requires_grad=True) if requires_grad else as_array(x)


def _sizes(size: tuple[Any, ...]) -> Shape:
    return as_ints(size[0] if len(size) == 1 else size)


def source(generator: Any) -> Any:
    """The generator to draw from."""
    return generator or random.default_generator


def rand(
    *size: Any,
    generator: Any = None,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform numbers in [0, 1), float32 by default."""
    draw = source(generator).random(_sizes(size), np.float32 if dtype is None else dtype)
    return _finished(draw, device, requires_grad)


def randn(
    *size: Any,
    generator: Any = None,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Standard normal numbers, float32 by default."""
    draw = source(generator).standard_normal(_sizes(size), np.float32 if dtype is None else dtype)
    return _finished(draw, device, requires_grad)


@dispatched
def rand_like(input: Any, **options: Any) -> Tensor:
    """`rand` with the shape and dtype of `input`."""
    return rand(input.shape, **{"dtype": input.dtype, **options})


@dispatched
def randn_like(input: Any, **options: Any) -> Tensor:
    """`randn` with the shape and dtype of `input`."""
    return randn(input.shape, **{"dtype": input.dtype, **options})


def randint(
    low: int = 0,
    high: Any = None,
    size: Sequence[int] | None = None,
    *,
    generator: Any = None,
    dtype: DTypeLike = np.int64,
    device: Any = None,
) -> Tensor:
    """Integers: `randint(high, size)` or `randint(low, high, size)`."""
    high, size = (None, high) if size is None else (high, size)
    if not isinstance(size, Sequence):
        raise TypeError("randint needs a size, as in randint(10, (3,)).")
    return _finished(source(generator).integers(low, high, size).astype(dtype), device, False)


def randperm(n: int, *, generator: Any = None, device: Any = None) -> Tensor:
    """The numbers below `n` in a random order."""
    return _finished(source(generator).permutation(n), device, False)


@dispatched
def bernoulli(input: Any, *, generator: Any = None) -> Tensor:
    """1 with these probabilities and else 0, in their dtype."""
    input = ops.asarray(input)
    return source(generator).bernoulli(input).astype(input.dtype)


@dispatched
def multinomial(
    input: Any, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    """Indices into a row of weights, or into each row of a matrix, in proportion to them."""
    input = ops.asarray(input)
    if input.ndim not in (1, 2):
        raise ShapeError(f"multinomial needs a vector or a matrix, not shape {input.shape}.")
    return source(generator)._weighted(input, num_samples, replacement)
