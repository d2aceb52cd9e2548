"""PyTorch's names for methods, wherever NumPy leaves them free."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pullback.core import halves, seam
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError, user_line
from pullback.core.seam import ops

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor
    from pullback.ops.torch_api.meanings import Selected


def repeat(x: Any, repeats: Any, axis: int | None, more: tuple[Any, ...]) -> Tensor:
    """NumPy's `x.repeat`, with an explanation for the calls that can only be PyTorch's."""
    advice = "x.repeat(n, axis) repeats each element, as in NumPy. For PyTorch's, write x.tile."
    if more:
        raise TypeError(advice)
    try:
        return ops.repeat(x, repeats, axis)
    except ValueError as error:
        raise type(error)(f"{error} ({advice})") from None


@dispatched
def transpose(x: Any, first: int, second: int) -> Tensor:
    """`x.transpose(first, second)`, which NumPy defines only for a matrix."""
    if x.ndim != 2:
        return ops.swapaxes(x, first, second)
    if first in (0, -2) and second in (1, -1):
        warnings.warn(
            f"As in NumPy, transpose({first}, {second}) at {user_line()} leaves a matrix as it "
            "is. To exchange its axes, write x.T or x.swapaxes(0, 1).",
            stacklevel=4,
        )
    return ops.transpose(x, (first, second))


def _packed(sizes: tuple[Any, ...]) -> Any:
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], Sequence) else sizes


class TorchSpellings:
    """The methods that make a new tensor. A static graph's nodes have them too."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def shape(self) -> Any: ...

    def dim(self) -> int:
        return len(self.shape)

    def numel(self) -> int:
        return math.prod(self.shape)

    def view(self, *shape: Any) -> Tensor:
        """`reshape`. NumPy's `view(dtype)`, which reinterprets the bytes, is refused."""
        if shape and isinstance(shape[0], type | np.dtype | str):
            raise TypeError(
                "view takes a shape. To reinterpret bytes, write t.numpy().view(dtype)."
            )
        return ops.reshape(self, _packed(shape) if shape else self.shape)

    @dispatched
    def view_as(self, other: Any) -> Tensor:
        return ops.reshape(self, other.shape)

    reshape_as = view_as

    @dispatched
    def expand(self, *sizes: Any) -> Tensor:
        """`broadcast_to`, where -1 keeps a size."""
        wanted = _packed(sizes)
        own = (-1,) * (len(wanted) - self.dim()) + self.shape
        return ops.broadcast_to(self, [old if new == -1 else new for new, old in zip(wanted, own)])

    @dispatched
    def expand_as(self, other: Any) -> Tensor:
        return ops.broadcast_to(self, other.shape)

    def unsqueeze(self, dim: int) -> Tensor:
        return ops.expand_dims(self, dim)

    def permute(self, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
        return ops.transpose(self, _packed(order) if dims is None else dims)

    @dispatched
    def t(self) -> Tensor:
        if self.dim() > 2:
            raise ShapeError(f"t() transposes a matrix, not shape {self.shape}.")
        return ops.transpose(self)

    def tile(self, *dims: Any) -> Tensor:
        return ops.tile(self, _packed(dims))

    def repeat_interleave(self, repeats: Any, dim: int | None = None) -> Tensor:
        return ops.repeat(self, repeats, axis=dim)

    def flip(self, *dims: Any) -> Tensor:
        return ops.copy(ops.flip(self, axis=_packed(dims)))

    @dispatched
    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        return ops.split_by_size(self, split_size, dim)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
        return ops.chunk(self, chunks, dim)

    def unbind(self, dim: int = 0) -> tuple[Tensor, ...]:
        return ops.unbind(self, dim)

    def tril(self, diagonal: int = 0) -> Tensor:
        return ops.tril(self, diagonal)

    def triu(self, diagonal: int = 0) -> Tensor:
        return ops.triu(self, diagonal)

    @dispatched
    def new_full(self: Any, size: Any, fill_value: Any, dtype: Any = None, **options: Any) -> Any:
        return ops.full(size, fill_value, self.dtype if dtype is None else dtype, **options)

    def new_zeros(self, *size: Any, **options: Any) -> Tensor:
        return self.new_full(_packed(size), 0, **options)

    def new_ones(self, *size: Any, **options: Any) -> Tensor:
        return self.new_full(_packed(size), 1, **options)

    def clone(self) -> Tensor:
        return ops.copy(self)

    @dispatched
    def contiguous(self) -> Any:
        """The tensor itself or, for a view, a copy that can be reshaped and written to."""
        return ops.copy(self) if hasattr(self, "_view") else self

    def cpu(self) -> Self:
        return self

    def to(self, *targets: Any, device: Any = None, dtype: Any = None, **options: Any) -> Any:
        """The tensor in a dtype, or in another tensor's. The only device is "cpu"."""
        for target in targets:
            if isinstance(target, str):
                device = target
            elif not isinstance(target, bool):
                dtype = target.dtype if isinstance(target, TorchSpellings) else target  # pyright: ignore[reportAttributeAccessIssue]
        ops.device(device)
        result = self if dtype is None else ops.astype(self, dtype, copy=False)
        return ops.copy(result) if options.get("copy") else result

    def cuda(self, *args: Any, **options: Any) -> Tensor:
        return self.to("cuda")

    def type(self, dtype: Any) -> Tensor:
        return self.to(dtype)

    def type_as(self, other: Any) -> Tensor:
        return self.to(other.dtype)

    def gather(self, dim: int, index: Any) -> Tensor:
        return ops.gather(self, dim, index)

    @dispatched
    def scatter(self, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Tensor:
        return ops.copy(self).scatter_(dim, index, src, value=value)

    def index_select(self, dim: int, index: Any) -> Tensor:
        return ops.take(self, index, axis=dim)

    @dispatched
    def masked_fill(self, mask: Any, value: Any) -> Tensor:
        x = ops.asarray(self)
        return ops.where(ops.broadcast_to(mask, x.shape), ops.asarray(value, x.dtype), x)

    def topk(self, k: int, dim: int = -1, largest: Any = True, sorted: Any = True) -> Selected:
        return ops.topk(self, k, dim, largest, sorted)

    def amax(self, dim: Any = None, keepdim: Any = False) -> Tensor:
        return ops.max(self, dim, keepdims=keepdim)

    def amin(self, dim: Any = None, keepdim: Any = False) -> Tensor:
        return ops.min(self, dim, keepdims=keepdim)

    def norm(self, p: Any = 2, dim: Any = None, keepdim: Any = False) -> Tensor:
        return ops.norm(self, p, dim, keepdim)

    def softmax(self, dim: int) -> Tensor:
        return ops.softmax(self, dim)

    def log_softmax(self, dim: int) -> Tensor:
        return ops.log_softmax(self, dim)

    def clamp(self, min: Any = None, max: Any = None) -> Tensor:
        return ops.clamp(self, min, max)

    def clamp_min(self, min: Any) -> Tensor:
        return ops.clamp(self, min)

    def clamp_max(self, max: Any) -> Tensor:
        return ops.clamp(self, None, max)

    def multinomial(self, num_samples: int, replacement: Any = False, **options: Any) -> Tensor:
        return seam.random().multinomial(self, num_samples, replacement, **options)

    def add(self, other: Any, *, alpha: Any = None) -> Tensor:
        return ops.add(self, other if alpha is None else alpha * other)

    def sub(self, other: Any, *, alpha: Any = None) -> Tensor:
        return ops.subtract(self, other if alpha is None else alpha * other)

    def mul(self, other: Any) -> Tensor:
        return ops.multiply(self, other)

    def div(self, other: Any) -> Tensor:
        return ops.divide(self, other)

    def pow(self, exponent: Any) -> Tensor:
        return ops.power(self, exponent)

    def neg(self) -> Tensor:
        return ops.negative(self)

    def rsqrt(self) -> Tensor:
        return ops.rsqrt(self)

    def matmul(self, other: Any) -> Tensor:
        return ops.matmul(self, other)

    mm = bmm = matmul

    def eq(self, other: Any) -> Tensor:
        return ops.equal(self, other)

    def ne(self, other: Any) -> Tensor:
        return ops.not_equal(self, other)

    def lt(self, other: Any) -> Tensor:
        return ops.less(self, other)

    def le(self, other: Any) -> Tensor:
        return ops.less_equal(self, other)

    def gt(self, other: Any) -> Tensor:
        return ops.greater(self, other)

    def ge(self, other: Any) -> Tensor:
        return ops.greater_equal(self, other)

    def float(self) -> Tensor:
        return self.to(np.float32)

    def double(self) -> Tensor:
        return self.to(np.float64)

    def half(self) -> Tensor:
        return self.to(np.float16)

    def bfloat16(self) -> Tensor:
        return self.to(halves.bfloat16())

    def long(self) -> Tensor:
        return self.to(np.int64)

    def int(self) -> Tensor:
        return self.to(np.int32)

    def bool(self) -> Tensor:
        return self.to(np.bool_)


class InPlaceSpellings:
    """The methods that end in an underscore. Each writes like `+=`, and returns the tensor."""

    __slots__ = ()

    def _apply_(self: Any, operation: Callable[[Any, Any], Any], other: Any = None) -> Any:
        self._write(operation, other)
        return self

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        self.requires_grad = requires_grad
        return self

    def copy_(self: Any, src: Any, non_blocking: bool = False) -> Tensor:
        self[...] = src
        return self

    def fill_(self, value: Any) -> Tensor:
        return self.copy_(value)

    def zero_(self) -> Tensor:
        return self.copy_(0)

    def add_(self, other: Any, *, alpha: Any = None) -> Tensor:
        return self._apply_(ops.add, other if alpha is None else alpha * other)

    def sub_(self, other: Any, *, alpha: Any = None) -> Tensor:
        return self._apply_(ops.subtract, other if alpha is None else alpha * other)

    def mul_(self, other: Any) -> Tensor:
        return self._apply_(ops.multiply, other)

    def div_(self, other: Any) -> Tensor:
        return self._apply_(ops.divide, other)

    def pow_(self, exponent: Any) -> Tensor:
        return self._apply_(ops.power, exponent)

    def exp_(self) -> Tensor:
        return self._apply_(lambda x, _: ops.exp(x))

    def sqrt_(self) -> Tensor:
        return self._apply_(lambda x, _: ops.sqrt(x))

    def addcmul_(self, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
        return self.add_(value * tensor1 * tensor2)

    def addcdiv_(self, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Tensor:
        return self.add_(value * tensor1 / tensor2)

    def lerp_(self, end: Any, weight: Any) -> Tensor:
        return self._apply_(lambda x, end: x + weight * (end - x), end)

    def clamp_(self, min: Any = None, max: Any = None) -> Tensor:
        return self._apply_(lambda x, _: ops.clamp(x, min, max))

    def masked_fill_(self, mask: Any, value: Any) -> Tensor:
        return self._apply_(lambda x, value: x.masked_fill(mask, value), value)

    def scatter_(self: Any, dim: int, index: Any, src: Any = None, *, value: Any = None) -> Tensor:
        """The reverse of `gather`: with `dim=1`, `self[i, index[i, j]] = src[i, j]`."""
        places = ops.positions(self, dim, index)
        src = ops.asarray(value if src is None else src)
        self[places] = src[tuple(map(slice, places[dim].shape))] if src.ndim else src
        return self

    def bernoulli_(self: Any, p: Any = 0.5, *, generator: Any = None) -> Tensor:
        return self.copy_(
            seam.random().bernoulli(ops.broadcast_to(p, self.shape), generator=generator)
        )

    def uniform_(self: Any, a: Any = 0.0, b: Any = 1.0, *, generator: Any = None) -> Tensor:
        return self.copy_(seam.random().source(generator).uniform(a, b, self.shape, self.dtype))

    def normal_(self: Any, mean: Any = 0.0, std: Any = 1.0, *, generator: Any = None) -> Tensor:
        return self.copy_(seam.random().source(generator).normal(mean, std, self.shape, self.dtype))
