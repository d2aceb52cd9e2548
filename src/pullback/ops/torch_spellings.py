"""PyTorch's names for functions, wherever NumPy leaves them free."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import pullback as pb
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.ir import Shape
from pullback.core.mode import mode, no_grad
from pullback.core.tensor import Tensor
from pullback.ops import torch_keywords
from pullback.ops.axes import as_ints, normalize_axis
from pullback.ops.creation import iota
from pullback.ops.dtypes import DEVICE, check_device
from pullback.ops.identity import as_array
from pullback.ops.torch_keywords import Selected

__all__ = [
    "FloatTensor",
    "LongTensor",
    "as_tensor",
    "bernoulli",
    "bmm",
    "cat",
    "chunk",
    "clamp",
    "clone",
    "device",
    "div",
    "eq",
    "erf",
    "flatten",
    "from_numpy",
    "gather",
    "get_rng_state",
    "index_select",
    "inference_mode",
    "is_tensor",
    "lerp",
    "log_softmax",
    "mm",
    "mul",
    "multinomial",
    "neg",
    "norm",
    "numel",
    "permute",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "repeat_interleave",
    "rsqrt",
    "set_grad_enabled",
    "set_rng_state",
    "softmax",
    "sub",
    "tensor",
    "topk",
    "unbind",
    "unsqueeze",
]  # fmt: skip

inference_mode = no_grad


class set_grad_enabled:
    """Switches the recording of history, at once; a `with` block switches it back at its end."""

    def __init__(self, enabled: bool) -> None:
        self._before, mode.grad = mode.grad, bool(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        mode.grad = self._before


def get_rng_state() -> Any:
    """`random.state_dict`."""
    return pb.random.state_dict()


def set_rng_state(new_state: Any) -> None:
    """`random.load_state_dict`."""
    pb.random.load_state_dict(new_state)


class device(str):
    """A device's name. There is only "cpu"."""

    def __new__(cls, name: Any = "cpu") -> "device":
        check_device(name)
        return super().__new__(cls, DEVICE)

    @property
    def type(self) -> str:
        return DEVICE


def _finished(x: Tensor, where: Any, requires_grad: bool) -> Tensor:
    check_device(where)
    return Tensor(x, requires_grad=True) if requires_grad else as_array(x)


def _sizes(size: tuple[Any, ...]) -> Shape:
    return as_ints(size[0] if len(size) == 1 else size)


def _source(generator: Any) -> Any:
    return generator or pb.random.default_generator


def tensor(
    data: Any, dtype: DTypeLike | None = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A new tensor with a copy of `data`. Its dtype is NumPy's choice: floats are float64."""
    return _finished(Tensor(data, requires_grad, dtype), device, False)


def _typed(data: Any, dtype: DTypeLike) -> Tensor:
    if type(data) is int:
        raise TypeError(f"This takes data, not a size. Write pb.empty({data}, dtype=...).")
    return Tensor(data, dtype=dtype)


def FloatTensor(data: Any) -> Tensor:
    """`tensor(data, float32)`."""
    return _typed(data, np.float32)


def LongTensor(data: Any) -> Tensor:
    """`tensor(data, int64)`."""
    return _typed(data, np.int64)


def as_tensor(data: Any, dtype: DTypeLike | None = None, device: Any = None) -> Tensor:
    """`asarray`."""
    return pb.asarray(data, dtype, device=device)


def from_numpy(array: np.ndarray) -> Tensor:
    """A tensor with a copy of the array. Unlike in PyTorch, they share no memory."""
    return Tensor(array)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a `Tensor`."""
    return isinstance(x, Tensor)


def rand(
    *size: Any,
    generator: Any = None,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Uniform numbers in [0, 1), float32 by default."""
    draw = _source(generator).random(_sizes(size), np.float32 if dtype is None else dtype)
    return _finished(draw, device, requires_grad)


def randn(
    *size: Any,
    generator: Any = None,
    dtype: DTypeLike | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Standard normal numbers, float32 by default."""
    draw = _source(generator).standard_normal(_sizes(size), np.float32 if dtype is None else dtype)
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
    return _finished(_source(generator).integers(low, high, size).astype(dtype), device, False)


def randperm(n: int, *, generator: Any = None, device: Any = None) -> Tensor:
    """The numbers below `n` in a random order."""
    return _finished(_source(generator).permutation(n), device, False)


@dispatched
def bernoulli(input: Any, *, generator: Any = None) -> Tensor:
    """1 with these probabilities and else 0, in their dtype."""
    input = pb.asarray(input)
    return _source(generator).bernoulli(input).astype(input.dtype)


@dispatched
def multinomial(
    input: Any, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    """Indices into a row of weights, or into each row of a matrix, in proportion to them."""
    input = pb.asarray(input)
    if input.ndim not in (1, 2):
        raise ShapeError(f"multinomial needs a vector or a matrix, not shape {input.shape}.")
    return _source(generator)._weighted(input, num_samples, replacement)


def cat(tensors: Any, dim: int = 0, *, axis: int | None = None) -> Tensor:
    """`concatenate`."""
    return pb.concatenate(tensors, dim if axis is None else axis)


def clone(input: Any) -> Tensor:
    """`copy`, which keeps the history."""
    return pb.copy(input)


def unsqueeze(input: Any, dim: int) -> Tensor:
    """`expand_dims`."""
    return pb.expand_dims(input, dim)


def permute(input: Any, dims: Sequence[int]) -> Tensor:
    """`transpose`."""
    return pb.transpose(input, dims)


def eq(input: Any, other: Any) -> Tensor:
    """`equal`, element by element."""
    return pb.equal(input, other)


def mm(input: Any, mat2: Any) -> Tensor:
    """`matmul`."""
    return pb.matmul(input, mat2)


bmm = mm


def _method(name: str) -> Callable[..., Any]:
    def function(input: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(pb.asarray(input), name)(*args, **kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`input.{name}(...)`."
    return function


mul, div, sub, neg = _method("mul"), _method("div"), _method("sub"), _method("neg")
norm, numel = _method("norm"), _method("numel")
index_select, repeat_interleave = _method("index_select"), _method("repeat_interleave")


def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """`input + weight * (end - input)`."""
    return pb.add(input, weight * pb.subtract(end, input))


def erf(input: Any) -> Tensor:
    """`special.erf`."""
    return pb.special.erf(input)


def rsqrt(input: Any) -> Tensor:
    """`1 / sqrt(input)`."""
    return 1 / pb.sqrt(input)


def softmax(input: Any, dim: int) -> Tensor:
    """`special.softmax` along one axis."""
    return pb.special.softmax(input, axis=dim)


def log_softmax(input: Any, dim: int) -> Tensor:
    """`special.log_softmax` along one axis."""
    return pb.special.log_softmax(input, axis=dim)


@dispatched
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """`input` held within the bounds. On a bound, all of the gradient goes to `input`."""
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both.")
    x = pb.asarray(input)
    x = x if min is None else pb.where((x >= min) | pb.isnan(x), x, min)
    return x if max is None else pb.where((x <= max) | pb.isnan(x), x, max)


@dispatched
def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """A view with the axes from `start_dim` to `end_dim` merged into one."""
    x = pb.asarray(input)
    shape = x.shape or (1,)
    first, last = (normalize_axis(axis, len(shape)) for axis in (start_dim, end_dim))
    if first > last:
        raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}.")
    return x.reshape((*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def positions(x: Tensor, dim: int, index: Any) -> tuple[Tensor, ...]:
    """The NumPy index for what `gather` reads and `scatter` writes. Nothing is broadcast."""
    index, dim = pb.asarray(index), normalize_axis(dim, x.ndim)
    sizes = enumerate(zip(index.shape, x.shape))
    if index.ndim != x.ndim or any(own > size for axis, (own, size) in sizes if axis != dim):
        raise ShapeError(f"An index of shape {index.shape} does not fit {x.shape} along dim {dim}.")
    if index.dtype.kind not in "iu":
        raise IndexError(f"An index array holds integers, not {index.dtype}.")
    return tuple(
        index if axis == dim else iota(size).reshape(size, *(1,) * (x.ndim - 1 - axis))
        for axis, size in enumerate(index.shape)
    )


@dispatched
def gather(input: Any, dim: int, index: Any) -> Tensor:
    """Elements chosen along one axis: with `dim=1`, `out[i, j] = input[i, index[i, j]]`."""
    x = pb.asarray(input)
    return x[positions(x, dim, index)]


@dispatched
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Selected:
    """The `k` largest or smallest elements along an axis, in order, and their indices."""
    order = pb.argsort(input, axis=dim, descending=largest, stable=True)
    if not 0 <= k <= order.shape[dim]:
        raise ShapeError(f"topk cannot take {k} of {order.shape[dim]} elements.")
    return torch_keywords.select(input, pb.take(order, iota(k), axis=dim), dim)


@dispatched
def chunk(input: Any, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of equal size; the last may be smaller."""
    if chunks < 1:
        raise ValueError(f"chunks must be positive, not {chunks}.")
    x = pb.asarray(input)
    return torch_keywords.split(x, -(-x.shape[normalize_axis(dim, x.ndim)] // chunks), dim)


@dispatched
def unbind(input: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis, without that axis."""
    return tuple(pb.moveaxis(input, dim, 0))
