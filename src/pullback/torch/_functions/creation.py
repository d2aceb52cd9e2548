"""New tensors: from data, filled with one value, or counting."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor, constant
from pullback.core.tensor import as_tensor as plain_tensor
from pullback.ops.elementwise.arithmetic import complex_p
from pullback.torch._functions.arguments import created, named, sizes_of
from pullback.torch._promotion import (
    LONG,
    cast,
    complex_of,
    is_number,
    operand,
    promote_types,
    promoted,
    result_type,
)
from pullback.torch._sharing import shared
from pullback.torch._spelling import spelling
from pullback.torch._types import check_device, default_float, numpy_dtype

__all__ = [
    "arange", "as_tensor", "asarray", "bartlett_window", "blackman_window", "complex", "empty",
    "empty_like", "eye", "fill", "from_dlpack", "from_numpy", "frombuffer", "full", "full_like",
    "hamming_window", "hann_window", "kaiser_window", "linspace", "logspace", "ones", "ones_like",
    "polar", "scalar_tensor", "tensor", "tril_indices", "triu_indices", "zeros", "zeros_like",
]  # fmt: skip


def _inferred(data: Any) -> np.dtype:
    """Python's floats take the default dtype. Whatever has a dtype keeps it."""
    if isinstance(data, Tensor | np.ndarray | np.generic):
        return data.dtype.newbyteorder("=")
    if is_number(data):
        return result_type(data)
    if not isinstance(data, Sequence) or isinstance(data, str):
        return plain_tensor(data).dtype
    kinds = set(map(type, data))
    if kinds <= {bool, int, float, builtins.complex}:
        return result_type(*(kind() for kind in kinds)) if kinds else default_float()
    dtype, *others = set(map(_inferred, data))
    for other in others:
        dtype = promote_types(dtype, other)
    return dtype


def _from_data(data: Any, dtype: Any) -> Tensor:
    wanted = _inferred(data) if dtype is None else numpy_dtype(dtype)
    return plain_tensor(_with_numbers(data), wanted)


def _with_numbers(data: Any) -> Any:
    """In a list, a tensor counts as one number, whatever its shape."""
    if not isinstance(data, list | tuple) or set(map(type, data)) <= {bool, int, float}:
        return data
    if any(isinstance(x, Tensor) and x.size != 1 for x in data):
        raise ValueError("A tensor in a list must hold one number. To join others, write stack.")
    return [x.reshape(()) if isinstance(x, Tensor) else _with_numbers(x) for x in data]


@spelling
def tensor(data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A new tensor with a copy of the data, and no history."""
    return created(ops.stop_gradient(_from_data(data, dtype)), **options)


@spelling
def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares the array's numbers: a write to either shows in the other."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}.")
    return shared(ndarray)


@spelling
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """The data as a tensor. Where the dtype allows, it shares a tensor's or an array's numbers."""
    check_device(device)
    if isinstance(data, np.ndarray) and numpy_dtype(dtype, data.dtype) == data.dtype:
        return shared(data)
    return cast(data, numpy_dtype(dtype)) if isinstance(data, Tensor) else tensor(data, dtype=dtype)


@spelling
def frombuffer(
    buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares the bytes of a buffer."""
    return shared(np.frombuffer(buffer, numpy_dtype(dtype), count, offset)).requires_grad_(
        requires_grad
    )


@spelling
def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor that shares the numbers of any CPU array that speaks DLPack."""
    return ext_tensor if isinstance(ext_tensor, Tensor) else shared(np.from_dlpack(ext_tensor))


@spelling
def asarray(
    obj: Any, *, dtype: Any = None, device: Any = None, copy: Any = None, requires_grad: Any = None
) -> Tensor:
    """`as_tensor`, with a say in whether it copies."""
    has_it = isinstance(obj, Tensor | np.ndarray) and numpy_dtype(dtype, obj.dtype) == obj.dtype
    if copy is False and not has_it:
        raise ValueError("asarray cannot make this tensor without a copy, but copy=False.")
    result = as_tensor(obj, dtype, device)
    result = ops.copy(result) if copy else result
    if requires_grad is False and result.requires_grad:
        return ops.stop_gradient(result)
    return result.requires_grad_() if requires_grad else result


@spelling
def scalar_tensor(s: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor with no axes, of the default dtype."""
    return tensor(s, dtype=numpy_dtype(dtype, default_float()), **options)


@spelling
def full(size: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """A tensor filled with one number, whose type gives the dtype."""
    value = operand(fill_value)
    return created(ops.full(size, value, numpy_dtype(dtype, result_type(value))), **options)


@spelling
def full_like(input: Any, fill_value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    """`full` with the shape and dtype of `input`."""
    return full(input.shape, fill_value, dtype=numpy_dtype(dtype, input.dtype), **options)


def _filled(name: str, value: int) -> Callable[..., Any]:
    def function(*sizes: Any, size: Any = None, dtype: Any = None, **options: Any) -> Tensor:
        wanted = default_float() if dtype is None else numpy_dtype(dtype)
        return created(ops.full(sizes_of(sizes, size), value, wanted), **options)

    return named(name, function, f"A tensor of these sizes, filled with {value}.")


def _filled_like(name: str, value: int) -> Callable[..., Any]:
    def function(input: Any, **options: Any) -> Tensor:
        return full_like(input, value, **options)

    return named(name, function, f"A tensor like `input`, filled with {value}.")


zeros = _filled("zeros", 0)
ones = _filled("ones", 1)
empty = _filled("empty", 0)
zeros_like = _filled_like("zeros_like", 0)
ones_like = _filled_like("ones_like", 1)
empty_like = _filled_like("empty_like", 0)


@spelling
def fill(input: Any, value: Any) -> Tensor:
    """A tensor like `input` that holds `value` everywhere."""
    return ops.where(True, ops.full(input.shape, operand(value), input.dtype), input)


@spelling
def eye(n: int, m: int | None = None, *, dtype: Any = None, **options: Any) -> Tensor:
    """A matrix with ones on its diagonal."""
    return created(ops.eye(n, m, dtype=numpy_dtype(dtype, default_float())), **options)


@spelling
def arange(
    start: Any = 0, end: Any = None, step: Any = 1, *, dtype: Any = None, **options: Any
) -> Tensor:
    """Evenly spaced numbers from `start` up to, but without, `end`."""
    start, end = (0, start) if end is None else (start, end)
    ends = [x.item() if isinstance(x, Tensor | np.generic) else x for x in (start, end, step)]
    ends = [int(x) if type(x) is bool else x for x in ends]
    is_whole = all(isinstance(x, int) for x in ends)
    wanted = numpy_dtype(dtype, LONG if is_whole else default_float())
    if wanted == LONG and not is_whole:
        ends, is_whole = [*map(int, ends)], True
    if ends[2] == 0:
        raise ValueError("The step of arange cannot be zero.")
    if is_whole:
        return created(cast(ops.arange(ends[0], ends[1], ends[2]), wanted), **options)
    start, end, step = map(float, ends)
    count = max(int(np.ceil((end - start) / step)), 0)
    if wanted.kind in "iu":
        start, step = int(start), int(step)
    return created(constant((start + step * np.arange(count)).astype(wanted)), **options)


def _spaced(start: Any, end: Any, steps: int, dtype: Any) -> tuple[Tensor, np.dtype]:
    """The points in double precision, and the dtype that is wanted."""
    is_complex = result_type(start, end).kind == "c"
    wanted = numpy_dtype(dtype, complex_of(default_float()) if is_complex else default_float())
    ends = [cast(x, np.dtype(np.complex128 if is_complex else np.float64)) for x in (start, end)]
    first, last = map(ops.trunc, ends) if wanted.kind in "iu" else ends
    return ops.linspace(first, last, steps), wanted


@spelling
def linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`."""
    return created(cast(*_spaced(start, end, steps, dtype)), **options)


@spelling
def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, dtype: Any = None, **options: Any
) -> Tensor:
    """`base ** linspace(start, end, steps)`."""
    points, wanted = _spaced(start, end, steps, dtype)
    return created(cast(base**points, wanted), **options)


@spelling
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = LONG, **options: Any) -> Any:
    """The rows and the columns of a lower triangle."""
    found = np.array(np.tril_indices(row, offset, col), numpy_dtype(dtype))
    return created(constant(found), **options)


@spelling
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = LONG, **options: Any) -> Any:
    """The rows and the columns of an upper triangle."""
    found = np.array(np.triu_indices(row, offset, col), numpy_dtype(dtype))
    return created(constant(found), **options)


@spelling
def complex(real: Any, imag: Any) -> Tensor:
    """Complex numbers from their two parts."""
    return complex_p(*promoted(real, imag, floating=True, numbers=False))


@spelling
def polar(abs: Any, angle: Any) -> Tensor:
    """Complex numbers from their lengths and angles."""
    return complex(abs * ops.cos(angle), abs * ops.sin(angle))


def _window(name: str, shape: Callable[..., Any]) -> Callable[..., Any]:
    def function(
        window_length: int, periodic: bool = True, *args: Any, dtype: Any = None, **options: Any
    ) -> Tensor:
        own = {key: options.pop(key) for key in ("alpha", "beta") if key in options}
        turn = np.arange(window_length) / max(window_length - (not periodic), 1)
        values = np.ones(1) if window_length == 1 else shape(turn, *args, **own)
        return created(constant(values.astype(numpy_dtype(dtype, default_float()))), **options)

    return named(name, function, "A window for a Fourier transform.")


def _cosines(turn: np.ndarray, *weights: float) -> Any:
    return sum(weight * np.cos(2 * np.pi * k * turn) for k, weight in enumerate(weights))


hann_window = _window("hann_window", lambda t: _cosines(t, 0.5, -0.5))
hamming_window = _window(
    "hamming_window", lambda t, alpha=0.54, beta=0.46: _cosines(t, alpha, -beta)
)
blackman_window = _window("blackman_window", lambda t: _cosines(t, 0.42, -0.5, 0.08))
bartlett_window = _window("bartlett_window", lambda t: 1 - np.abs(2 * t - 1))
kaiser_window = _window(
    "kaiser_window", lambda t, beta=12.0: np.i0(2 * beta * np.sqrt(t * (1 - t))) / np.i0(beta)
)
