"""The rules of xarray's arrays, whose axes have names."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pullback.core.errors import user_line
from pullback.core.labelled.labels import (
    Function,
    Labelled,
    Labels,
    by_position,
    check_equal,
    kept,
    numbers_of,
    skipping_nan,
)
from pullback.core.tensor import Tensor


class XarrayLabels(Labels):
    """For the name of each axis, in order, its coordinates or None."""

    def __init__(self, dims: dict[Hashable, Any]) -> None:
        self.dims = dims

    def is_same(self, other: Any) -> bool:
        if not isinstance(other, XarrayLabels) or list(self.dims) != list(other.dims):
            return False
        pairs = zip(self.dims.values(), other.dims.values())
        return all(a is b or (a is not None and a.equals(b)) for a, b in pairs)

    def check_beside(self, other: Any) -> None:
        mine, theirs = list(self.dims), list(other.dims)
        if any(a != b for a, b in zip(mine[::-1], theirs[::-1])):
            raise ValueError(
                f"The dimensions {tuple(mine)} meet {tuple(theirs)} at {user_line()}, where xarray "
                "takes the tensor for a plain array. Put the tensor on the left."
            )
        _joined([self, other])

    def elementwise(self, function: Function, operands: Sequence[Labelled]) -> Labelled:
        labels = kept(XarrayLabels, operands)
        dims = _joined([x for x in labels if x])
        spread = [own._spread(x, list(dims)) if own else x for (x, _), own in zip(operands, labels)]
        return _fitting(function(*spread), dims)

    def _spread(self, x: Tensor, dims: list[Hashable]) -> Tensor:
        """The array with these dimensions, of which those that it lacks have size 1."""
        own = list(self.dims)
        if own == dims[len(dims) - len(own) :]:
            return x
        ordered = x.transpose([own.index(name) for name in dims if name in own])
        return ordered[tuple(slice(None) if name in own else None for name in dims)]

    def matmul(self, a: Labelled, b: Labelled) -> Labelled:
        left, right = kept(XarrayLabels, (a, b))
        if not (left and right):
            return Labelled(a.value @ b.value, None)
        dims = _joined([left, right])
        free = [name for name in dims if (name in left.dims) != (name in right.dims)]
        number = {name: i for i, name in enumerate(dims)}
        own, other, out = ([number[name] for name in x] for x in (left.dims, right.dims, free))
        return _fitting(np.einsum(a.value, own, b.value, other, out), {x: dims[x] for x in free})

    def getitem(self, x: Tensor, key: Any, key_labels: Labels | None) -> Labelled:
        part, keys = x[key], list(key) if type(key) is tuple else [key]
        if any(k is None for k in keys):  # only an array takes it
            return Labelled(part, None)
        at = next((i for i, k in enumerate(keys) if k is ...), len(keys))
        keys[at : at + 1] = [slice(None)] * (x.ndim - sum(k is not ... for k in keys))
        ranks = [None if type(k) is slice else np.ndim(k) for k in keys]
        taken = [i for i, rank in enumerate(ranks) if rank is not None]
        arrays = [rank for rank in ranks if rank]
        if len(arrays) > 1 or (arrays and taken[-1] - taken[0] >= len(taken)):
            raise IndexError(
                f"xarray would apply each index at {user_line()} to its own axis, unlike NumPy. "
                "Index one axis at a time, or convert the data with .to_numpy()."
            )
        if arrays and arrays[0] > 1:
            return Labelled(part, None)
        dims = {}
        for (name, index), k, rank in zip(self.dims.items(), keys, ranks):
            if rank is None:
                dims[name] = None if index is None else index[k]
            elif rank:
                numbers = numbers_of(k)
                dims[name] = None if index is None or numbers is None else index[numbers]
        return _fitting(part, dims)

    def reduce(self, name: str, x: Tensor, options: dict[str, Any], as_method: bool) -> Labelled:
        names, rest = list(self.dims), dict(options)
        chosen = rest.pop("dim" if "dim" in rest else "axis", None)
        if not rest.keys() <= {"ddof"} or type(options.get("dim")) is int:
            return by_position(name, x, options, as_method)
        several = chosen if type(chosen) in (list, tuple) else [chosen]
        listed: Any = names if chosen is None else several
        axes = tuple(names.index(i if isinstance(i, str) else names[i]) for i in listed)
        if name.startswith("cum"):
            for axis in axes:
                x = skipping_nan(name, x, axis, rest)
            return _fitting(x, self.dims)
        result = skipping_nan(name, x, None if chosen is None else _one_or_all(axes), rest)
        return _fitting(result, {x: self.dims[x] for i, x in enumerate(names) if i not in axes})

    def transposed(self, x: Tensor) -> Labelled:
        return _fitting(x.T, dict(reversed(self.dims.items())))

    def of_row(self) -> Labels:
        return XarrayLabels(dict(list(self.dims.items())[1:]))


def _one_or_all(axes: tuple[int, ...]) -> Any:
    return axes[0] if len(axes) == 1 else axes


def _joined(operands: Sequence[XarrayLabels]) -> dict[Hashable, Any]:
    """The dimensions of a result, in the order of their first appearance."""
    dims: dict[Hashable, Any] = {}
    for labels in operands:
        for name, index in labels.dims.items():
            check_equal(dims.get(name), index, "xarray", "b.reindex_like(a) or xarray.align(a, b)")
            if dims.get(name) is None:
                dims[name] = index
    return dims


def _fitting(result: Any, dims: dict[Hashable, Any]) -> Labelled:
    """xarray has nothing to say of a result that outgrew the labels."""
    shape = (result[0] if isinstance(result, tuple) else result).shape
    fits = len(shape) == len(dims) and all(
        index is None or len(index) == size for index, size in zip(dims.values(), shape)
    )
    return Labelled(result, XarrayLabels(dims) if fits else None)
