"""ndarray's methods, for tensors and for a static graph's nodes alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from pullback.core import seam
from pullback.core.methods import torch_methods
from pullback.core.methods.operators import Operators
from pullback.core.seam import ops

if TYPE_CHECKING:
    from pullback.core.tensor import Tensor
    from pullback.ops.axes import Axes


class ArrayMethods(Operators, torch_methods.TorchSpellings):
    """Each method calls the `pb` function of the same name."""

    __slots__ = ()

    def abs(self) -> Tensor:
        return ops.abs(self)

    def exp(self) -> Tensor:
        return ops.exp(self)

    def log(self) -> Tensor:
        return ops.log(self)

    def sqrt(self) -> Tensor:
        return ops.sqrt(self)

    def tanh(self) -> Tensor:
        return ops.tanh(self)

    def sigmoid(self) -> Tensor:
        return ops.sigmoid(self)

    def relu(self) -> Tensor:
        return ops.relu(self)

    def sin(self) -> Tensor:
        return ops.sin(self)

    def cos(self) -> Tensor:
        return ops.cos(self)

    def conj(self) -> Tensor:
        return ops.conj(self)

    def copy(self, order: str = "C") -> Tensor:
        """A tensor has no memory layout, so every `order` gives the same."""
        return ops.copy(self)

    def conjugate(self) -> Tensor:
        return ops.conj(self)

    def ravel(self, order: str = "C") -> Tensor:
        return ops.ravel(self, order)

    def flatten(self, order: str | int = "C", *end_dim: int, **dims: int) -> Tensor:
        """A flat copy, as in NumPy. Given axes, as in `x.flatten(1)`, it is `pb.flatten`."""
        if not isinstance(order, str):
            return ops.flatten(self, order, *end_dim, **dims)
        return ops.flatten(self, **dims) if dims else ops.copy(ops.ravel(self, order))

    @property
    def real(self) -> Tensor:
        return ops.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        ops.real(self)[...] = value

    @property
    def imag(self) -> Tensor:
        return ops.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if not ops.iscomplexobj(self):
            raise TypeError("A real tensor has no imaginary part to set.")
        ops.imag(self)[...] = value

    def sum(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
        return ops.sum(self, axis, dtype, **options)

    def mean(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
        return ops.mean(self, axis, dtype, **options)

    def prod(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
        return ops.prod(self, axis, dtype, **options)

    def max(self, axis: Axes = None, **options: Any) -> Tensor:
        return ops.max(self, axis, **options)

    def min(self, axis: Axes = None, **options: Any) -> Tensor:
        return ops.min(self, axis, **options)

    def any(self, axis: Axes = None, **options: Any) -> Tensor:
        return ops.any(self, axis, **options)

    def all(self, axis: Axes = None, **options: Any) -> Tensor:
        return ops.all(self, axis, **options)

    def argmax(self, axis: int | None = None, **options: Any) -> Tensor:
        return ops.argmax(self, axis, **options)

    def argmin(self, axis: int | None = None, **options: Any) -> Tensor:
        return ops.argmin(self, axis, **options)

    def logsumexp(self, axis: Axes = None, **options: Any) -> Tensor:
        return ops.logsumexp(self, axis, **options)

    def log1p(self) -> Tensor:
        return ops.log1p(self)

    def expm1(self) -> Tensor:
        return ops.expm1(self)

    def log2(self) -> Tensor:
        return ops.log2(self)

    def log10(self) -> Tensor:
        return ops.log10(self)

    def tan(self) -> Tensor:
        return ops.tan(self)

    def sinh(self) -> Tensor:
        return ops.sinh(self)

    def cosh(self) -> Tensor:
        return ops.cosh(self)

    def square(self) -> Tensor:
        return ops.square(self)

    def reciprocal(self) -> Tensor:
        return ops.reciprocal(self)

    def sign(self) -> Tensor:
        return ops.sign(self)

    def floor(self) -> Tensor:
        return ops.floor(self)

    def ceil(self) -> Tensor:
        return ops.ceil(self)

    def isnan(self) -> Tensor:
        return ops.isnan(self)

    def isfinite(self) -> Tensor:
        return ops.isfinite(self)

    def var(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
        return ops.var(self, axis, dtype, **options)

    def std(self, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Tensor:
        return ops.std(self, axis, dtype, **options)

    def cumsum(self, axis: int | None = None, **options: Any) -> Tensor:
        return ops.cumsum(self, axis, **options)

    def cumprod(self, axis: int | None = None, **options: Any) -> Tensor:
        return ops.cumprod(self, axis, **options)

    def argsort(self, axis: int | None = -1, **options: Any) -> Tensor:
        return ops.argsort(self, axis, **options)

    def argpartition(self, kth: Any, axis: int | None = -1) -> Tensor:
        return ops.argpartition(self, kth, axis)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> Tensor:
        return ops.searchsorted(self, v, side, sorter)

    def clip(self, min: Any = None, max: Any = None) -> Tensor:
        return ops.clip(self, min, max)

    def round(self, decimals: int = 0) -> Tensor:
        return ops.round(self, decimals)

    def dot(self, other: Any) -> Tensor:
        return ops.dot(self, other)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return ops.diagonal(self, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, **options: Any) -> Tensor:
        return ops.trace(self, offset, axis1, axis2, **options)

    def repeat(self, repeats: Any, axis: int | None = None, *more: int) -> Tensor:
        return torch_methods.repeat(self, repeats, axis, more)

    def take(self, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tensor:
        return ops.take(self, indices, axis, mode=mode)

    def choose(self, choices: Any, *, mode: str = "raise") -> Tensor:
        return ops.choose(self, choices, mode=mode)

    def compress(self, condition: Any, axis: int | None = None) -> Tensor:
        return ops.compress(condition, self, axis)

    def nonzero(self) -> tuple[Tensor, ...]:
        return ops.nonzero(self)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        return ops.astype(self, dtype, copy=copy)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Any) -> Tensor:
        if len(axes) == 2:
            return torch_methods.transpose(self, *axes)
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return ops.swapaxes(self, axis1, axis2)

    def squeeze(self, axis: Axes = None, **options: Any) -> Tensor:
        return ops.squeeze(self, axis, **options)

    @property
    def T(self) -> Tensor:
        return ops.transpose(self)

    @property
    def mT(self) -> Tensor:
        return ops.swapaxes(self, -1, -2)


class TensorMethods(ArrayMethods):
    """The rest of ndarray's interface, which writes or needs numbers, and so suits no node."""

    __slots__ = ()

    def fill(self: Any, value: Any) -> None:
        self[...] = value

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        ops.put(self, indices, values, mode)

    def sort(self: Any, axis: int = -1, kind: str | None = None, **options: Any) -> Any:
        """Sorts in place, as NumPy does. For a sorted copy, write `pb.sort`.

        With `dim=` or `descending=` it returns values and indices instead, as PyTorch does.
        """
        if {"dim", "descending"} & options.keys():
            return ops.sort(self, **{"dim": axis, **options})
        self[...] = ops.sort(self, axis, kind, **options)
        return None

    def partition(self: Any, kth: Any, axis: int = -1) -> None:
        self[...] = ops.partition(self, kth, axis)

    @property
    def flat(self) -> Tensor:
        """A view of the elements in one row."""
        return ops.ravel(self)

    @flat.setter
    def flat(self: Any, values: Any) -> None:
        self[...] = ops.resize(values, self.shape)

    @property
    def itemsize(self: Any) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self: Any) -> int:
        return self.size * self.itemsize

    def tobytes(self: Any, order: str = "C") -> bytes:
        numbers = self.numpy()
        self._warn_of_lost_gradient(".tobytes()", "Compute with the tensor itself.")
        return numbers.tobytes(order)

    @property
    def device(self) -> str:
        return ops.device()

    def to_device(self: Any, device: Any, /, *, stream: None = None) -> Tensor:
        if stream is not None:
            raise ValueError("The CPU has no streams.")
        return ops.asarray(self, device=device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        if api_version not in (None, *ops.API_VERSIONS):
            raise ValueError(f"Pullback does not implement version {api_version!r} of the API.")
        return seam.namespace()

    def __dlpack__(self: Any, /, *, copy: bool | None = None, **options: Any) -> Any:
        # Some consumers ignore the read-only flag, so they get a copy unless they refuse one.
        array = self.__array__(copy=copy is not False)
        if copy is False and (options.get("max_version") or (0,))[0] < 1:
            array = self._value  # before version 1 there was no such flag to send
        return array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # DLPack's number for the CPU, and which one
