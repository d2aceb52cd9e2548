"""Reading the arguments that many of PyTorch's functions share."""

from collections.abc import Callable
from typing import Any

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Shape
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints, normalize_axes, normalize_axis
from pullback.torch._spelling import spelling, unsupported
from pullback.torch._types import check_device, strided


def named(name: str, function: Callable[..., Any], doc: str = "") -> Callable[..., Any]:
    """The `spelling` of a function that another has made."""
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "pullback.torch", doc or f"PyTorch's `{name}`."
    return spelling(function)


def sizes_of(loose: tuple[Any, ...], keyword: Any = None) -> Shape:
    """Integers that came one by one, as one sequence, or by keyword."""
    if keyword is not None and loose:
        raise TypeError("The sizes were given both by position and by keyword.")
    given = keyword if keyword is not None else loose[0] if len(loose) == 1 else loose
    return as_ints(given)


def axis_of(x: Tensor, dim: int) -> int:
    """A tensor with no axes takes 0 and -1, as if it had one."""
    return normalize_axis(dim, x.ndim or 1)


def along(input: Any, dim: int) -> tuple[Tensor, int]:
    """The tensor with at least one axis, and the axis."""
    x = as_tensor(input)
    return x if x.ndim else x.reshape(1), axis_of(x, dim)


def axes_of(x: Tensor, dim: Any) -> tuple[int, ...]:
    """The axes of a reduction. None, and an empty list too, mean all."""
    axes = normalize_axes(dim, x.ndim or 1) or tuple(range(x.ndim))
    return axes if x.ndim else ()


def is_exact(x: Tensor) -> bool:
    """Whether it holds integers or booleans."""
    return kind_of(x.dtype) in "biu"


def scaled(x: Any, factor: Any) -> Any:
    """`factor * x`, with no op for the usual 1."""
    return x if type(factor) is int and factor == 1 else x * factor


def need_axes(name: str, *pairs: tuple[Any, int]) -> None:
    """Checks the number of axes of each operand."""
    for x, ndim in pairs:
        if x.ndim != ndim:
            raise ShapeError(f"{name} needs a tensor with {ndim} axes here, not shape {x.shape}.")


def created(
    new: Tensor,
    *,
    device: Any = None,
    requires_grad: bool = False,
    layout: Any = None,
    pin_memory: Any = False,
    memory_format: Any = None,
) -> Tensor:
    """A new tensor with no history, after the options that every constructor takes.

    Pinning and the order in memory change no number.
    """
    check_device(device)
    if layout not in (None, strided):
        unsupported(f"The layout {layout}")
    if new._node is not None or hasattr(new, "_view"):
        with no_grad():
            new = ops.copy(new)
    if requires_grad:
        new.requires_grad = True
    return new
