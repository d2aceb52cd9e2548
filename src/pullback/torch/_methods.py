"""Gives the dialect's tensor PyTorch's methods, properties and operators."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor as Plain
from pullback.core.tensor import value_of
from pullback.torch import (
    _conversions,
    _history,
    _in_place,
    _indexing,
    _layout,
    _numpy_calls,
    _printing,
    _sharing,
    _types,
)
from pullback.torch import _functions as torch
from pullback.torch._functions.arguments import sizes_of
from pullback.torch._promotion import cast
from pullback.torch._tensor import Tensor, offer
from pullback.torch._types import DTYPES, ShapeError, Size, default_float, numpy_dtype, torch_dtype
from pullback.torch._writing import store

# The functions that are methods too, with a form that writes in place.
IN_PLACE = """
abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr arccos arccosh arcsin arcsinh
arctan arctan2 arctanh asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_left_shift
bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min clip
conj_physical copysign cos cosh cumprod cumsum deg2rad digamma div divide eq erf erfc erfinv exp
exp2 expm1 fix float_power floor floor_divide fmod frac gcd ge greater greater_equal gt heaviside
hypot i0 igamma igammac index_add index_copy index_fill index_put index_reduce lcm ldexp le lerp
less less_equal lgamma log log10 log1p log2 logical_and logical_not logical_or logical_xor logit lt
masked_fill masked_scatter mul multiply mvlgamma nan_to_num ne neg negative nextafter not_equal pow
put rad2deg reciprocal relu remainder renorm round rsqrt scatter scatter_add scatter_reduce sgn
sigmoid sign sin sinc sinh sqrt square sub subtract tan tanh tril triu true_divide trunc xlogy
""".split()  # noqa: SIM905
_RESHAPING = "as_strided squeeze swapaxes swapdims t transpose unsqueeze".split()  # noqa: SIM905
_OTHERS = """
adjoint all allclose amax amin aminmax angle any argmax argmin argsort argwhere bernoulli bincount
bmm cholesky cholesky_inverse cholesky_solve chunk clone conj corrcoef count_nonzero cov cross
cummax cummin det diag diag_embed diagflat diagonal diagonal_scatter diff dist dot dsplit equal
flatten fliplr flipud fmax fmin frexp gather ger histc histogram hsplit index_select inner inverse
is_complex is_floating_point is_nonzero is_same_size isclose isfinite isinf isnan isneginf isposinf
isreal istft kron kthvalue log_softmax logaddexp logaddexp2 logcumsumexp logdet logsumexp
masked_select matmul matrix_exp matrix_power max maximum mean median min minimum mm mode moveaxis
movedim msort multinomial mv nanmean nanmedian nanquantile nansum narrow narrow_copy nonzero norm
outer pinverse positive prod qr quantile ravel repeat_interleave resolve_conj resolve_neg roll rot90
select select_scatter signbit slice_scatter slogdet softmax sort split_with_sizes std stft sum svd
take take_along_dim tensor_split topk trace triangular_solve unbind unflatten unfold unique
unique_consecutive unsafe_chunk unsafe_split var vdot vsplit
""".split()  # noqa: SIM905
_WRITTEN_OUT = """
apply_ bernoulli_ cauchy_ copy_ detach_ exponential_ fill_ fill_diagonal_ geometric_ log_normal_
normal_ polygamma_ random_ resize_ resize_as_ uniform_ zero_
""".split()  # noqa: SIM905
_ONLY_NUMPYS = """
argpartition astype choose compress conjugate copy fill flat partition searchsorted tobytes
""".split()  # noqa: SIM905
_CASTS = {
    "bool": "bool", "byte": "uint8", "char": "int8", "short": "int16", "int": "int32",
    "long": "int64", "half": "float16", "bfloat16": "bfloat16", "float": "float32",
    "double": "float64", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
_ARITHMETIC = {
    "add": torch.add, "sub": torch.sub, "mul": torch.mul, "truediv": torch.true_divide,
    "floordiv": torch.floor_divide, "mod": torch.remainder, "pow": torch.pow,
    "matmul": torch.matmul, "and": torch.bitwise_and, "or": torch.bitwise_or,
    "xor": torch.bitwise_xor, "lshift": torch.bitwise_left_shift,
    "rshift": torch.bitwise_right_shift,
}  # fmt: skip
_OPERANDS = (Plain, float, int, complex, np.ndarray, np.generic)


class _Methods:
    """Those that are not simply the function of their name. Here `self` has NumPy's meanings."""

    def __init__(self: Any, *args: Any, device: Any = None) -> None:
        source = _conversions.legacy(args, default_float(), device)
        Plain.__init__(self, ops.stop_gradient(source))
        if source._node is None:
            _sharing.share(self, source)
        else:
            self._rebind(value_of(source), source._node)

    shape = property(lambda self: Size(self._value.shape))
    dtype = property(lambda self: torch_dtype(self._value.dtype))
    device = property(lambda self: _types.CPU)
    layout = property(lambda self: _types.strided)
    data = property(_sharing.detach, _sharing.set_data)
    grad_fn = property(_history.grad_fn)
    retains_grad = property(lambda self: not self.is_leaf and self._node.owner is not None)
    real = property(torch.real, lambda self, value: torch.real(self).copy_(value))
    imag = property(torch.imag, lambda self, value: torch.imag(self).copy_(value))
    T = property(lambda self: self.T)
    mT = property(lambda self: torch.transpose(self, -2, -1) if self.ndim else self[...])
    H = mH = property(torch.adjoint)
    is_cpu = True
    is_cuda = is_mps = is_xpu = is_meta = is_sparse = is_quantized = is_nested = is_mkldnn = False

    detach = _sharing.detach
    numpy = _sharing.numpy
    register_hook = _history.register_hook
    to = _conversions.to
    type = _conversions.of_type
    data_ptr = _sharing.address
    __array__ = _sharing.as_array
    __copy__ = _sharing.copy
    __dlpack__ = _sharing.as_capsule
    __array_ufunc__ = _numpy_calls.call_ufunc
    __array_function__ = _numpy_calls.call_function
    nelement = torch.numel
    storage_offset = _layout.offset_of
    __getitem__ = _indexing.getitem
    __setitem__ = _indexing.setitem

    def size(self: Any, dim: int | None = None) -> Any:
        return Size(self._value.shape) if dim is None else self._value.shape[dim]

    def item(self: Any) -> Any:
        return self.item()

    def ndimension(self: Any) -> int:
        return self.ndim

    def element_size(self: Any) -> int:
        return self.dtype.itemsize

    def stride(self: Any, dim: int | None = None) -> Any:
        return _layout.strides_of(self) if dim is None else _layout.strides_of(self)[dim]

    def is_contiguous(self: Any, memory_format: Any = _types.contiguous_format) -> bool:
        return memory_format is _types.contiguous_format and _layout.is_contiguous(self)

    def contiguous(self: Any, memory_format: Any = None) -> Any:
        return self if _layout.is_contiguous(self) else ops.copy(self)

    def is_signed(self: Any) -> bool:
        return torch_dtype(self.dtype).is_signed

    def is_conj(self) -> bool:
        return False

    is_neg = is_pinned = is_shared = is_conj

    def cpu(self: Any, memory_format: Any = None) -> Any:
        return self

    def pin_memory(self: Any) -> Any:
        return self

    to_dense = pin_memory

    def cuda(self: Any, *args: Any, **options: Any) -> None:
        _types.check_device("cuda")

    def get_device(self) -> int:
        return -1

    def type_as(self: Any, other: Any) -> Any:
        return cast(self, other.dtype)

    def backward(
        self: Any,
        gradient: Any = None,
        retain_graph: Any = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        _history.backward([self], [gradient], retain_graph, create_graph, inputs=inputs)

    def view(self: Any, *shape: Any, size: Any = None, dtype: Any = None) -> Any:
        if dtype is None and not (shape and isinstance(shape[0], _types.dtype)):
            return torch.reshape(self, sizes_of(shape, size))
        if (wanted := numpy_dtype(dtype, *shape)) == self.dtype:
            return self[...]
        return _sharing.shared(_sharing.numpy(self, force=True).view(wanted))

    def reshape(self: Any, *sizes: Any, shape: Any = None) -> Any:
        return torch.reshape(self, sizes_of(sizes, shape))

    def view_as(self: Any, other: Any) -> Any:
        return torch.reshape(self, other.shape)

    reshape_as = view_as

    def expand(self: Any, *sizes: Any, size: Any = None) -> Any:
        return torch.broadcast_to(self, sizes_of(sizes, size))

    broadcast_to = expand

    def expand_as(self: Any, other: Any) -> Any:
        return torch.broadcast_to(self, other.shape)

    def permute(self: Any, *order: Any, dims: Any = None) -> Any:
        return torch.permute(self, sizes_of(order, dims))

    def flip(self: Any, *axes: Any, dims: Any = None) -> Any:
        return torch.flip(self, sizes_of(axes, dims))

    def tile(self: Any, *counts: Any, dims: Any = None) -> Any:
        return torch.tile(self, sizes_of(counts, dims))

    def repeat(self: Any, *counts: Any, repeats: Any = None) -> Any:
        if len(counts := sizes_of(counts, repeats)) < self.ndim:
            raise ShapeError(f"repeat needs a count for each axis of {self.shape}, not {counts}.")
        return torch.tile(self, counts)

    def squeeze(self: Any, *axes: Any, **dim: Any) -> Any:
        return torch.squeeze(self, sizes_of(axes), **dim) if axes else torch.squeeze(self, **dim)

    def split(self: Any, split_size: Any, dim: int = 0) -> Any:
        return torch.split(self, split_size, dim)

    def sum_to_size(self: Any, *sizes: Any, size: Any = None) -> Any:
        shape = sizes_of(sizes, size)
        if ops.broadcast_shapes(shape, self.shape) != self.shape:
            raise ShapeError(f"Shape {shape} does not broadcast to {self.shape}.")
        padded = (1,) * (self.ndim - len(shape)) + shape
        axes = [
            i
            for i, size in enumerate(padded)
            if size != self.shape[i] or i < self.ndim - len(shape)
        ]
        return torch.sum(self, axes).reshape(shape) if axes or not shape else self

    def where(self: Any, condition: Any, other: Any) -> Any:
        return torch.where(condition, self, other)

    def polygamma(self: Any, n: int) -> Any:
        return torch.polygamma(n, self)

    def new(self: Any, *args: Any, device: Any = None) -> Any:
        return _conversions.legacy(args, self.dtype, device)

    def __iter__(self: Any) -> Iterator[Any]:
        return (self[i, ...] for i in range(len(self)))

    def __contains__(self: Any, element: Any) -> bool:
        return bool(ops.any(torch.eq(self, element)))

    def __divmod__(self: Any, other: Any) -> Any:
        return torch.floor_divide(self, other), torch.remainder(self, other)

    def __rdivmod__(self: Any, other: Any) -> Any:
        return torch.floor_divide(other, self), torch.remainder(other, self)

    def __reversed__(self: Any) -> Any:
        return torch.flip(self, 0)

    def __index__(self: Any) -> int:
        if self.size != 1 or self.dtype.kind not in "biu":
            raise TypeError(f"An index is one integer, not {self.dtype} of shape {self.shape}.")
        return operator.index(cast(self, np.dtype(np.int64)).reshape(()))


def _like_self(make: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, dtype: Any = None, **options: Any) -> Any:
        return make(*args, dtype=numpy_dtype(dtype, self.dtype), **options)

    return method


def _cast(name: str) -> Callable[..., Any]:
    return lambda self, memory_format=None: cast(self, DTYPES[name].dtype)


def _operator(name: str, function: Callable[..., Any]) -> None:
    """A list is no operand. Any other, such as a sparse matrix, is met as by a plain tensor."""
    usual = getattr(Plain, name)

    def method(x: Any, y: Any) -> Any:
        if isinstance(y, _OPERANDS):
            return function(x, y)
        return NotImplemented if isinstance(y, list | tuple) else usual(x, y)

    offer(name, method)


def _absent(name: str) -> property:
    return property(lambda self: Tensor.__getattr__(self, name))


def _offer_operators(name: str, function: Callable[..., Any]) -> None:
    _operator(f"__{name}__", function)
    _operator(f"__r{name}__", lambda x, y: function(y, x))
    in_place = function if name == "matmul" else lambda x, y: store(x, function(x, y))
    _operator(f"__i{name}__", in_place)


def _install() -> None:
    for name in (*IN_PLACE, *_RESHAPING, *_OTHERS):
        offer(name, getattr(torch, name))
    for name in IN_PLACE:
        offer(f"{name}_", _in_place.writing(getattr(torch, name)))
    for name in _RESHAPING:
        offer(f"{name}_", _in_place.reshaping(getattr(torch, name)))
    for name in _WRITTEN_OUT:
        offer(name, getattr(_in_place, name))
    for name, dtype in _CASTS.items():
        offer(name, _cast(dtype))
    for name in ("empty", "full", "ones", "tensor", "zeros"):
        offer(f"new_{name}", _like_self(getattr(torch, name)))
    for name, meaning in vars(_Methods).items():
        if callable(meaning) or not name.startswith("__"):
            offer(name, meaning)
    for name, function in _ARITHMETIC.items():
        _offer_operators(name, function)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        _operator(f"__{name}__", getattr(torch, name))
    offer("__pos__", torch.positive)
    for name in _ONLY_NUMPYS:
        offer(name, _absent(name))
    Tensor.requires_grad = property(Plain.requires_grad.fget, _sharing.set_requires_grad)  # pyright: ignore[reportAttributeAccessIssue]
    Tensor.__repr__, Tensor.__format__ = _printing.text_of, _printing.formatted  # pyright: ignore[reportAttributeAccessIssue]


_install()
