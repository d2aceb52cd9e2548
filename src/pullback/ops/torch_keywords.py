"""PyTorch's keywords on NumPy's functions. A call that uses one gets PyTorch's meaning."""

import functools
import inspect
import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pullback as pb
from pullback.core.dispatch import TORCH_KEYWORDS
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import as_ints, normalize_axis

_RENAMED = {
    "dim": ("axis", "axes"),
    "dims": ("axis", "axes"),
    "keepdim": ("keepdims",),
    "shifts": ("shift",),
    "diagonal": ("k",),
    "size": ("shape",),
    "steps": ("num",),
}


class Selected(NamedTuple):
    """Elements that were chosen along an axis, and where they were."""

    values: Tensor
    indices: Tensor


def select(x: Any, indices: Tensor, dim: int, keepdim: bool = True) -> Selected:
    values = pb.take_along_axis(x, indices, axis=dim)
    if keepdim:
        return Selected(values, indices)
    return Selected(pb.squeeze(values, dim), pb.squeeze(indices, dim))


def _max(x: Any, dim: int, keepdim: bool = False) -> Selected:
    return select(x, pb.argmax(x, dim, keepdims=True), dim, keepdim)


def _min(x: Any, dim: int, keepdim: bool = False) -> Selected:
    return select(x, pb.argmin(x, dim, keepdims=True), dim, keepdim)


def _median(x: Any, dim: int, keepdim: bool = False) -> Selected:
    """The lower of two middle elements, or the first NaN."""
    order = pb.argsort(x, axis=dim, stable=True)
    middle = pb.take(order, [(order.shape[dim] - 1) // 2], axis=dim)
    missing = pb.isnan(x)
    first_missing = pb.argmax(missing, dim, keepdims=True)
    return select(x, pb.where(missing.any(dim, keepdims=True), first_missing, middle), dim, keepdim)


def sort(x: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Selected:
    return select(x, pb.argsort(x, axis=dim, descending=descending, stable=True), dim)


def _squeeze(x: Any, dim: int | Sequence[int]) -> Tensor:
    x = as_tensor(x)
    return pb.squeeze(x, [i for i in as_ints(dim) if x.shape[normalize_axis(i, x.ndim)] == 1])


def split(x: Any, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces of one size, or of each of several sizes."""
    x, sizes = as_tensor(x), split_size_or_sections
    dim = normalize_axis(dim, x.ndim)
    length = x.shape[dim]
    if not isinstance(sizes, Sequence):
        sizes = [min(sizes, length - at) for at in range(0, length, max(sizes, 1))] or [0]
    if sum(sizes) != length or min(sizes) < 0:
        raise ShapeError(f"split cannot cut {length} into pieces of {split_size_or_sections}.")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(x[*(slice(None),) * dim, start:stop] for start, stop in edges)


def _spread(name: str) -> Callable[..., Tensor]:
    def function(
        x: Any,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: Any = None,
    ) -> Tensor:
        ddof = int(unbiased) if correction is None else correction
        return getattr(pb, name)(x, axis=dim, ddof=ddof, keepdims=keepdim)

    return function


# Where renaming the keywords is not enough.
_MEANINGS: dict[str, Callable[..., Any]] = {
    "max": _max,
    "min": _min,
    "median": _median,
    "sort": sort,
    "split": split,
    "squeeze": _squeeze,
    "std": _spread("std"),
    "var": _spread("var"),
}


def is_operand(axis: Any) -> bool:
    """Whether the second argument of `max` or `min` can only be PyTorch's other tensor."""
    return isinstance(axis, Tensor) and (axis.ndim > 0 or axis.dtype.kind == "f")


def loose_sizes(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Lets a constructor take `zeros(2, 3)`, which NumPy would refuse, for `zeros((2, 3))`."""

    @functools.wraps(function)
    def constructor(*args: Any, **kwargs: Any) -> Tensor:
        is_loose = len(args) > 1 and isinstance(args[1], numbers.Integral)
        return function(args, **kwargs) if is_loose else function(*args, **kwargs)

    return constructor


@functools.cache
def _parameters(function: Callable[..., Any]) -> dict[str, Any]:
    """The name and the default of each parameter."""
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls an array function whose keywords include some of PyTorch's."""
    own = _parameters(function)
    if "dim" in own or "requires_grad" in own or TORCH_KEYWORDS.isdisjoint(kwargs):
        return function(*args, **kwargs)
    if "requires_grad" in kwargs:
        wanted = kwargs.pop("requires_grad")
        result = call(function, args, kwargs)
        return Tensor(result, requires_grad=True) if wanted else result
    while args and args[-1] is None:  # a method passes its defaults on
        args = args[:-1]
    if "axis" in own and {"dim", "dims"} & kwargs.keys():
        place = list(own).index("axis")
        passed = [(kwargs.pop("axis", None), own["axis"])]
        passed += zip(args[place:], list(own.values())[place:])
        if any(value is not None and value is not default for value, default in passed):
            raise TypeError(f"{function.__name__} got both an axis and a dim.")
        args = args[:place]
    if function.__name__ in _MEANINGS:
        return _MEANINGS[function.__name__](*args, **kwargs)
    for theirs, ours in _RENAMED.items():
        if theirs in kwargs and theirs not in own:
            kwargs[next((name for name in ours if name in own), ours[0])] = kwargs.pop(theirs)
    return function(*args, **kwargs)
