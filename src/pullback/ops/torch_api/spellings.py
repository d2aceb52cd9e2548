"""PyTorch's names for functions, wherever NumPy leaves them free."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.mode import no_grad, setting
from pullback.core.tensor import Tensor
from pullback.core.unknown import as_int
from pullback.ops.axes import normalize_axis
from pullback.ops.contract.products import matmul
from pullback.ops.creation.filled import iota
from pullback.ops.dtypes import DEVICE, check_device
from pullback.ops.elementwise.arithmetic import add, equal, isnan, subtract, where
from pullback.ops.elementwise.identity import as_array, asarray, copy
from pullback.ops.elementwise.transcendental import sqrt
from pullback.ops.index.sorting import leading
from pullback.ops.shape.arranging import with_axis
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import expand_dims, moveaxis, transpose
from pullback.ops.torch_api import meanings
from pullback.ops.torch_api.meanings import Selected

__all__ = [
    "FloatTensor", "LongTensor", "as_tensor", "bmm", "cat", "chunk", "clamp", "clone", "device",
    "div", "eq", "erf", "flatten", "from_numpy", "gather", "index_select", "inference_mode",
    "is_tensor", "lerp", "log_softmax", "mm", "mul", "neg", "norm", "numel", "permute",
    "repeat_interleave", "rsqrt", "set_grad_enabled", "softmax", "sub", "tensor", "topk", "unbind",
    "unsqueeze",
]  # fmt: skip

inference_mode = no_grad


class set_grad_enabled:
    """Switches the recording of history, at once; a `with` block switches it back at its end."""

    def __init__(self, enabled: bool) -> None:
        self._switched = setting(grad=bool(enabled))
        self._switched.__enter__()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._switched.__exit__()


class device(str):
    """A device's name. There is only "cpu"."""

    def __new__(cls, name: Any = "cpu") -> "device":
        check_device(name)
        return super().__new__(cls, DEVICE)

    @property
    def type(self) -> str:
        return DEVICE


def tensor(
    data: Any, dtype: DTypeLike | None = None, *, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """A new tensor with a copy of `data`. Its dtype is NumPy's choice: floats are float64."""
    check_device(device)
    return as_array(Tensor(data, requires_grad, dtype))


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
    return asarray(data, dtype, device=device)


def from_numpy(array: np.ndarray) -> Tensor:
    """A tensor with a copy of the array. Unlike in PyTorch, they share no memory."""
    return Tensor(array)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a `Tensor`."""
    return isinstance(x, Tensor)


def cat(tensors: Any, dim: int = 0, *, axis: int | None = None) -> Tensor:
    """`concatenate`."""
    return concatenate(tensors, dim if axis is None else axis)


def clone(input: Any) -> Tensor:
    """`copy`, which keeps the history."""
    return copy(input)


def unsqueeze(input: Any, dim: int) -> Tensor:
    """`expand_dims`."""
    return expand_dims(input, dim)


def permute(input: Any, dims: Sequence[int]) -> Tensor:
    """`transpose`."""
    return transpose(input, dims)


def eq(input: Any, other: Any) -> Tensor:
    """`equal`, element by element."""
    return equal(input, other)


def mm(input: Any, mat2: Any) -> Tensor:
    """`matmul`."""
    return matmul(input, mat2)


bmm = mm


def _method(name: str) -> Callable[..., Any]:
    def function(input: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(asarray(input), name)(*args, **kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`input.{name}(...)`."
    return function


mul, div, sub, neg = _method("mul"), _method("div"), _method("sub"), _method("neg")
numel = _method("numel")
index_select, repeat_interleave = _method("index_select"), _method("repeat_interleave")


def norm(input: Any, p: Any = 2, dim: Any = None, keepdim: Any = False) -> Tensor:
    """`linalg.vector_norm`."""
    from pullback.ops.linalg.norms import vector_norm

    return vector_norm(asarray(input), ord=2 if p == "fro" else p, axis=dim, keepdims=keepdim)


def lerp(input: Any, end: Any, weight: Any) -> Tensor:
    """`input + weight * (end - input)`."""
    return add(input, weight * subtract(end, input))


def erf(input: Any) -> Tensor:
    """`special.erf`."""
    from pullback.ops.special import normal  # SciPy loads on first use

    return normal.erf(input)


def rsqrt(input: Any) -> Tensor:
    """`1 / sqrt(input)`."""
    return 1 / sqrt(input)


def softmax(input: Any, dim: int) -> Tensor:
    """`special.softmax` along one axis."""
    from pullback.ops.special import logistic

    return logistic.softmax(input, axis=dim)


def log_softmax(input: Any, dim: int) -> Tensor:
    """`special.log_softmax` along one axis."""
    from pullback.ops.special import logistic

    return logistic.log_softmax(input, axis=dim)


@dispatched
def clamp(input: Any, min: Any = None, max: Any = None) -> Tensor:
    """`input` held within the bounds. On a bound, all of the gradient goes to `input`."""
    if min is None and max is None:
        raise ValueError("clamp needs min, max or both.")
    x = asarray(input)
    x = x if min is None else where((x >= min) | isnan(x), x, min)
    return x if max is None else where((x <= max) | isnan(x), x, max)


@dispatched
def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """A view with the axes from `start_dim` to `end_dim` merged into one."""
    x = asarray(input)
    shape = x.shape or (1,)
    first, last = (normalize_axis(axis, len(shape)) for axis in (start_dim, end_dim))
    if first > last:
        raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}.")
    return x.reshape((*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def positions(x: Tensor, dim: int, index: Any) -> tuple[Tensor, ...]:
    """The NumPy index for what `gather` reads and `scatter` writes. Nothing is broadcast."""
    index, dim = asarray(index), normalize_axis(dim, x.ndim)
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
    x = asarray(input)
    return x[positions(x, dim, index)]


@dispatched
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Selected:
    """The `k` largest or smallest elements along an axis, in order, and their indices."""
    x, axis = with_axis(input, dim)
    if not 0 <= k <= x.shape[axis]:
        raise ShapeError(f"topk cannot take {k} of {x.shape[axis]} elements.")
    return meanings.select(input, leading(x, as_int(k), axis, bool(largest)), dim)


@dispatched
def chunk(input: Any, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of equal size; the last may be smaller."""
    if chunks < 1:
        raise ValueError(f"chunks must be positive, not {chunks}.")
    x = asarray(input)
    return meanings.split_by_size(x, -(-x.shape[normalize_axis(dim, x.ndim)] // chunks), dim)


@dispatched
def unbind(input: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """The slices along an axis, without that axis."""
    return tuple(moveaxis(input, dim, 0))
