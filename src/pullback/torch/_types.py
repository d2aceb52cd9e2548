"""dtypes, sizes and devices, as PyTorch's programs see them."""

from __future__ import annotations

import math
import operator
from typing import Any, SupportsIndex

import numpy as np

from pullback.core import errors, halves
from pullback.core.mode import mode

__all__ = [
    "Size", "channels_last", "channels_last_3d", "contiguous_format", "device", "dtype", "finfo",
    "get_default_dtype", "iinfo", "layout", "memory_format", "preserve_format", "set_default_dtype",
    "strided",
]  # fmt: skip


class NotSupported(NotImplementedError):
    """PyTorch has this, and `pullback.torch` has not."""


class ShapeError(errors.ShapeError, RuntimeError):
    """The operands' shapes do not fit. PyTorch's programs catch that as a `RuntimeError`."""


class dtype:
    """The type of a tensor's elements. NumPy and `pullback` take it for their own."""

    __slots__ = ("_name", "is_complex", "is_floating_point", "is_signed", "itemsize")

    def __init__(self, name: str) -> None:
        like = np.dtype("float16" if name == "bfloat16" else name)
        self._name, self.itemsize, self.is_signed = name, like.itemsize, like.kind in "ifc"
        self.is_floating_point, self.is_complex = like.kind == "f", like.kind == "c"

    @property
    def dtype(self) -> np.dtype:
        """NumPy's, which `np.dtype` looks for under this name or the next."""
        return halves.bfloat16() if self._name == "bfloat16" else np.dtype(self._name)

    __numpy_dtype__ = dtype

    def to_real(self) -> Any:
        return torch_dtype(np.finfo(self.dtype).dtype) if self.is_complex else self

    def to_complex(self) -> Any:
        return DTYPES["complex128" if self._name in ("float64", "complex128") else "complex64"]

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._name,)


DTYPES = {
    name: dtype(name)
    for name in (
        "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
        "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
    )
}  # fmt: skip
_BY_NUMPY: dict[np.dtype, dtype] = {}


def _named(name: str) -> dtype:
    return DTYPES[name]


def torch_dtype(given: np.dtype) -> dtype:
    """PyTorch's object for one of NumPy's."""
    if (known := _BY_NUMPY.get(given)) is None:
        if given.name not in DTYPES:
            raise NotSupported(f"The dtype {given} is not supported by pullback.torch.")
        known = _BY_NUMPY[given] = DTYPES[given.name]
    return known


def numpy_dtype(given: Any, otherwise: Any = None) -> Any:
    """NumPy's dtype for a `dtype=` argument, or for `otherwise` if that is None. Or else None."""
    given = otherwise if given is None else given
    return None if given is None else given.dtype if type(given) is dtype else np.dtype(given)


class _Defaults:
    def __init__(self) -> None:
        self.dtype = np.dtype(np.float32)


_defaults = _Defaults()


def default_float() -> np.dtype:
    """The default dtype, as NumPy's. It is a key of a compiled function that asks."""
    if mode.capture is not None:
        mode.capture.watch(_defaults)
    return _defaults.dtype


def get_default_dtype() -> dtype:
    """The dtype that Python's floats and new tensors take."""
    return torch_dtype(default_float())


def set_default_dtype(d: Any) -> None:
    """Sets the dtype that Python's floats and new tensors take."""
    if halves.kind_of(wanted := numpy_dtype(d)) != "f":
        raise TypeError(f"The default dtype is a floating one, not {d}.")
    _defaults.dtype = wanted


class finfo:
    """The limits of a floating dtype, as Python's numbers."""

    def __init__(self, type: Any = None) -> None:
        wanted = numpy_dtype(type, default_float())
        if halves.kind_of(wanted) not in "fc":
            raise TypeError(f"finfo takes a floating dtype. For {type}, write iinfo.")
        if halves.is_bfloat16(wanted):
            import ml_dtypes

            limits = ml_dtypes.finfo(wanted)
        else:
            limits = np.finfo(wanted)
        self.bits, self.dtype, self.eps = limits.bits, limits.dtype.name, float(limits.eps)
        self.max, self.min = float(limits.max), float(limits.min)
        self.tiny = self.smallest_normal = float(limits.tiny)
        self.resolution = 10.0**-limits.precision


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: Any) -> None:
        if (wanted := numpy_dtype(type)).kind not in "iu":
            raise TypeError(f"iinfo takes an integer dtype, not {type}.")
        limits = np.iinfo(wanted)
        self.bits, self.dtype, self.max, self.min = limits.bits, wanted.name, limits.max, limits.min


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple with `numel`."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        part = tuple.__getitem__(self, index)
        return Size(part) if type(index) is slice else part  # pyright: ignore[reportArgumentType]

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple(self) * operator.index(count))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class device(str):
    """A device's name. Any may be named, but tensors are only ever on "cpu"."""

    __slots__ = ()

    def __new__(cls, type: Any = "cpu", index: int | None = None) -> device:
        if not isinstance(type, str):
            raise NotSupported(f"The device {type!r} is not supported. There is only 'cpu'.")
        is_cpu = type.partition(":")[0] == "cpu"
        return super().__new__(
            cls, "cpu" if is_cpu else type if index is None else f"{type}:{index}"
        )

    @property
    def type(self) -> str:
        return str(self).partition(":")[0]

    @property
    def index(self) -> int | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        return int(number) if (number := self.partition(":")[2]) else None

    def __enter__(self) -> device:
        check_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __repr__(self) -> str:
        return f"device(type={self.type!r}" + (
            ")" if self.index is None else f", index={self.index})"
        )


CPU = device()


def check_device(given: Any) -> None:
    """Refuses any device but the CPU. None stands for that."""
    if given is not None and device(given) != CPU:
        raise NotSupported(f"The device '{given}' is not supported. There is only 'cpu'.")


class _Named:
    """A constant that stands for itself."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Named):
    """How a tensor is stored. All are `strided`."""


class memory_format(_Named):
    """An order of axes in memory. It changes no number, and the compiler chooses its own."""


strided = layout("strided")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")
