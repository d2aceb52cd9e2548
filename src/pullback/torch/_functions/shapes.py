"""Views in other shapes, and pieces. As in PyTorch, a write to one reaches its base."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pullback import ops
from pullback.core import views
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.unknown import as_int
from pullback.ops import axes
from pullback.ops.axes import as_ints, normalize_axis
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import complex_p, imag_p
from pullback.torch._functions.arguments import along, axes_of, axis_of, named
from pullback.torch._functions.pointwise import conj
from pullback.torch._layout import is_contiguous, offset_of, settled
from pullback.torch._spelling import spelling, unsupported
from pullback.torch._types import Size

__all__ = [
    "adjoint", "alias_copy", "as_strided", "as_strided_copy", "atleast_1d", "atleast_2d",
    "atleast_3d", "broadcast_shapes", "broadcast_tensors", "broadcast_to", "chunk", "diagonal",
    "diagonal_copy", "dsplit", "expand_copy", "flatten", "hsplit", "meshgrid", "moveaxis",
    "movedim", "narrow", "narrow_copy", "permute", "permute_copy", "ravel", "reshape", "select",
    "select_copy", "split", "split_with_sizes", "split_with_sizes_copy", "squeeze", "squeeze_copy",
    "swapaxes", "swapdims", "t", "t_copy", "tensor_split", "transpose", "transpose_copy", "unbind",
    "unbind_copy", "unflatten", "unfold", "unfold_copy", "unsafe_chunk", "unsafe_split",
    "unsqueeze", "unsqueeze_copy", "view_as_complex", "view_as_real", "view_copy", "vsplit",
]  # fmt: skip


@spelling
def reshape(input: Any, shape: Any) -> Tensor:
    """The same elements in another shape: a view where the layout allows, and else a copy."""
    return settled(ops.reshape(input, shape))


@spelling
def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """The axes from `start_dim` to `end_dim` merged into one."""
    return settled(ops.flatten(input, start_dim, end_dim))


@spelling
def ravel(input: Any) -> Tensor:
    """The elements in one row."""
    return flatten(input if is_contiguous(input) else ops.copy(input))


@spelling
def unflatten(input: Any, dim: int, sizes: Any) -> Tensor:
    """One axis split into several. One size may be -1."""
    axis, sizes = normalize_axis(dim, input.ndim), as_ints(sizes)
    known = math.prod(size for size in sizes if size != -1)
    sizes = [input.shape[axis] // known if size == -1 else size for size in sizes]
    return ops.reshape(input, (*input.shape[:axis], *sizes, *input.shape[axis + 1 :]))


@spelling
def squeeze(input: Any, dim: Any = None) -> Tensor:
    """A view without those of these axes that have size 1."""
    chosen = () if isinstance(dim, tuple | list) and not dim else axes_of(input, dim)
    return ops.squeeze(input, [i for i in chosen if input.shape[i] == 1])


@spelling
def unsqueeze(input: Any, dim: int) -> Tensor:
    """A view with a new axis of size 1."""
    return ops.expand_dims(input, dim)


@spelling
def transpose(input: Any, dim0: int, dim1: int) -> Tensor:
    """A view with two axes exchanged."""
    first, second = axis_of(input, dim0), axis_of(input, dim1)
    return ops.swapaxes(input, first, second) if input.ndim else input[...]


swapdims = transpose


@spelling
def swapaxes(input: Any, axis0: int, axis1: int) -> Tensor:
    """`transpose`."""
    return transpose(input, axis0, axis1)


@spelling
def t(input: Any) -> Tensor:
    """The transpose of a matrix."""
    return as_tensor(input).t()


@spelling
def adjoint(input: Any) -> Tensor:
    """The conjugate of the transposed last two axes."""
    return conj(transpose(input, -2, -1) if input.ndim else input)


@spelling
def permute(input: Any, dims: Any) -> Tensor:
    """A view with the axes in this order."""
    return ops.transpose(input, dims)


@spelling
def movedim(input: Any, source: Any, destination: Any) -> Tensor:
    """A view with some axes moved."""
    return ops.moveaxis(input, source, destination) if input.ndim else input[...]


moveaxis = movedim


def _overlapping(*_: Any) -> NoReturn:
    raise RuntimeError("Several elements of this view are one in its base. Write to a .clone().")


_EXPANDED = views.Lens(
    ops.broadcast_to,
    lambda whole, new, _: (
        new.reshape(whole.shape).copy() if new.size == whole.size else _overlapping()
    ),
    np.broadcast_to,
)


@spelling
def broadcast_to(input: Any, size: Any) -> Tensor:
    """A view that repeats axes of size 1, and adds leading ones. -1 keeps a size."""
    sizes = as_ints(size)
    own = (-1,) * (len(sizes) - input.ndim) + input.shape
    return views.view(input, _EXPANDED, tuple([a if b == -1 else b for a, b in zip(own, sizes)]))


def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that these broadcast to."""
    return Size(axes.broadcast_shapes(*map(as_ints, shapes)))


@spelling
def broadcast_tensors(*tensors: Any) -> tuple[Tensor, ...]:
    """Views of the tensors in their common shape."""
    shape = axes.broadcast_shapes(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


@spelling
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A grid for each vector. The first runs along the first axis, unless `indexing="xy"`."""
    given = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    if indexing not in (None, "ij", "xy") or any(x.ndim > 1 for x in given):
        raise ValueError("meshgrid takes vectors, and indexing='ij' or 'xy'.")
    places = [*range(len(given))]
    places[:2] = places[:2][::-1] if indexing == "xy" else places[:2]
    spread = [
        x.reshape([x.size if i == at else 1 for i in range(len(given))])
        for x, at in zip(given, places)
    ]
    return broadcast_tensors(*spread)


def _at_least(name: str, op: Callable[[Any], Any]) -> Callable[..., Any]:
    def function(*tensors: Any) -> Any:
        if len(tensors) == 1 and not isinstance(tensors[0], list | tuple):
            return op(tensors[0])
        return tuple(map(op, tensors[0] if len(tensors) == 1 else tensors))

    return named(name, function)


atleast_1d = _at_least("atleast_1d", ops.atleast_1d)
atleast_2d = _at_least("atleast_2d", ops.atleast_2d)
atleast_3d = _at_least("atleast_3d", ops.atleast_3d)


@spelling
def select(input: Any, dim: int, index: Any) -> Tensor:
    """The view at one index of an axis, without that axis."""
    return input[*(slice(None),) * normalize_axis(dim, input.ndim), index, ...]


@spelling
def narrow(input: Any, dim: int, start: Any, length: int) -> Tensor:
    """The view of `length` elements along an axis."""
    axis, start = normalize_axis(dim, input.ndim), as_int(start)
    size = input.shape[axis]
    first = start + size if start < 0 else start
    if first < 0 or length < 0 or first + length > size:
        raise IndexError(f"narrow cannot take {length} elements from {start} on, of {size}.")
    return input[*(slice(None),) * axis, first : first + length]


@spelling
def unbind(input: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """The views along an axis, without that axis."""
    return tuple(select(input, dim, i) for i in range(input.shape[dim]))


@spelling
def split(tensor: Any, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of one size, or of each of several sizes."""
    sizes = split_size_or_sections
    return ops.split_by_size(
        tensor, as_ints(sizes) if isinstance(sizes, list | tuple) else as_int(sizes), dim
    )


@spelling
def split_with_sizes(input: Any, split_sizes: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of each of several sizes."""
    return split(input, split_sizes, dim)


@spelling
def chunk(input: Any, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of equal size; the last may be smaller."""
    return ops.chunk(input, chunks, dim) if input.shape[dim] else split(input, [0] * chunks, dim)


unsafe_split, unsafe_chunk = split, chunk


@spelling
def tensor_split(input: Any, indices_or_sections: Any = None, dim: int = 0, **by_name: Any) -> Any:
    """So many views of nearly equal size, or the views between these indices."""
    names = ("sections", "indices", "tensor_indices_or_sections")
    given = [x for x in (indices_or_sections, *map(by_name.get, names)) if x is not None]
    if len(given) != 1 or by_name.keys() - names:
        raise TypeError("tensor_split takes either sections or indices, and dim.")
    cuts = given[0]
    return tuple(ops.array_split(input, cuts.tolist() if isinstance(cuts, Tensor) else cuts, dim))


hsplit = named(
    "hsplit", lambda input, indices_or_sections: tuple(ops.hsplit(input, indices_or_sections))
)
vsplit = named(
    "vsplit", lambda input, indices_or_sections: tuple(ops.vsplit(input, indices_or_sections))
)
dsplit = named(
    "dsplit", lambda input, indices_or_sections: tuple(ops.dsplit(input, indices_or_sections))
)


@spelling
def diagonal(input: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two axes, as the last axis."""
    return ops.diagonal(input, offset, dim1, dim2)


def _positions(shape: Any, strides: Any, offset: int) -> Tensor:
    total = ops.full((), offset, np.int64)
    for size, stride in zip(shape, strides, strict=True):
        total = total[..., None] + stride * iota(size)
    return total


def _put_strided(whole: Tensor, new: Tensor, where: Any) -> Tensor:
    flat = whole.reshape(-1).copy()
    flat[_positions(*where).reshape(-1)] = new.reshape(-1)
    return flat.reshape(whole.shape)


def _strided_layout(x: np.ndarray, where: Any) -> np.ndarray:
    return np.lib.stride_tricks.as_strided(x.reshape(-1)[where[2] :], where[0], where[1])


_STRIDED = views.Lens(
    lambda x, where: ops.take(x.reshape(-1), _positions(*where)).copy(),
    _put_strided,
    _strided_layout,
)


@spelling
def as_strided(input: Any, size: Any, stride: Any, storage_offset: int | None = None) -> Tensor:
    """A view with any strides, within the elements of a contiguous tensor."""
    size, stride = as_ints(size), as_ints(stride)
    offset = 0 if storage_offset is None else storage_offset - offset_of(input)
    last = offset + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    is_inside = min(offset, *stride, 0) >= 0 and (last < input.size or 0 in size)
    if not (is_contiguous(input) and is_inside):
        unsupported("as_strided beyond the elements of a contiguous tensor")
    return views.view(input, _STRIDED, (size, stride, offset))


def _windows(x: Any, where: Any) -> Any:
    axis, size, step = where
    slide = (
        np.lib.stride_tricks.sliding_window_view
        if type(x) is np.ndarray
        else ops.sliding_window_view
    )
    part: Any = slide(x, size, axis)[(*(slice(None),) * axis, slice(None, None, step))]
    return part if type(x) is np.ndarray else part.copy()


def _put_windows(whole: Tensor, new: Tensor, where: Any) -> Tensor:
    axis, size, step = where
    if step < size:
        _overlapping()
    result = whole.copy()
    result[(*(slice(None),) * axis, _positions((new.shape[axis], size), (step, 1), 0))] = (
        ops.moveaxis(new, -1, axis + 1)
    )
    return result


_WINDOWS = views.Lens(_windows, _put_windows, _windows)


@spelling
def unfold(input: Any, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows along an axis, each of which lies along a new last axis."""
    x, axis = along(input, dimension)
    if step < 1:
        raise ValueError(f"The step of unfold must be positive, not {step}.")
    windows = views.view(x, _WINDOWS, (axis, size, step))
    return windows if input.ndim else windows[0]


def _pairs(z: Tensor, _: Any = None) -> Tensor:
    return ops.stack([ops.real(z), imag_p(z)], -1)


def _joined(x: Tensor, _: Any = None) -> Tensor:
    return complex_p(x[..., 0], x[..., 1])


def _pair_layout(x: np.ndarray, _: Any) -> np.ndarray:
    return np.broadcast_to(x[..., None], (*x.shape, 2))


_AS_REAL = views.Lens(lambda z, _: _pairs(z), lambda _, new, __: _joined(new), _pair_layout)
_AS_COMPLEX = views.Lens(_joined, lambda _, new, __: _pairs(new), lambda x, _: x[..., 0])


@spelling
def view_as_real(input: Any) -> Tensor:
    """A view of complex numbers as pairs along a new last axis."""
    if input.dtype.kind != "c":
        raise TypeError("view_as_real needs a complex tensor.")
    return views.view(input, _AS_REAL, None)


@spelling
def view_as_complex(input: Any) -> Tensor:
    """A view of the pairs along the last axis as complex numbers."""
    if input.shape[-1:] != (2,) or input.dtype.kind != "f":
        raise ShapeError(f"view_as_complex needs pairs of floats, not {input.dtype} {input.shape}.")
    return views.view(input, _AS_COMPLEX, None)


def _copying(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def copying(*args: Any, **kwargs: Any) -> Any:
        parts = function(*args, **kwargs)
        return tuple(map(ops.copy, parts)) if isinstance(parts, tuple) else ops.copy(parts)

    return named(name, copying, f"A copy of what `{function.__name__}` gives.")


alias_copy = _copying("alias_copy", as_tensor)
as_strided_copy = _copying("as_strided_copy", as_strided)
diagonal_copy = _copying("diagonal_copy", diagonal)
expand_copy = _copying("expand_copy", broadcast_to)
narrow_copy = _copying("narrow_copy", narrow)
permute_copy = _copying("permute_copy", permute)
select_copy = _copying("select_copy", select)
split_with_sizes_copy = _copying("split_with_sizes_copy", split_with_sizes)
squeeze_copy = _copying("squeeze_copy", squeeze)
t_copy = _copying("t_copy", t)
transpose_copy = _copying("transpose_copy", transpose)
unbind_copy = _copying("unbind_copy", unbind)
unfold_copy = _copying("unfold_copy", unfold)
unsqueeze_copy = _copying("unsqueeze_copy", unsqueeze)
view_copy = _copying("view_copy", reshape)
