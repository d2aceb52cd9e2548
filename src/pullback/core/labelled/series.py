"""The rules of pandas' Series and DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pullback.core.errors import user_line
from pullback.core.halves import kind_of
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


def _check(a: Any, b: Any) -> None:
    check_equal(a, b, "pandas", "b.reindex_like(a) or a.align(b)")


class PandasLabels(Labels):
    """An index for each axis. As in broadcasting, a Series meets the last axis of a DataFrame."""

    def __init__(self, axes: Sequence[Any]) -> None:
        self.axes = tuple(axes)

    def is_same(self, other: Any) -> bool:
        axes = other.axes if isinstance(other, PandasLabels) else ()
        return len(axes) == len(self.axes) and all(a.equals(b) for a, b in zip(self.axes, axes))

    def check_beside(self, other: Any) -> None:
        for a, b in zip(self.axes[::-1], other.axes[::-1]):
            _check(a, b)

    def elementwise(self, function: Function, operands: Sequence[Labelled]) -> Labelled:
        present = [labels for labels in kept(PandasLabels, operands) if labels]
        widest = max(present, key=lambda labels: len(labels.axes))
        for labels in present:
            widest.check_beside(labels)
        return _fitting(function(*(x.value for x in operands)), widest.axes)

    def matmul(self, a: Labelled, b: Labelled) -> Labelled:
        left, right = kept(PandasLabels, (a, b))
        _check(left and left.axes[-1], right and right.axes[0])
        result = a.value @ b.value
        # pandas numbers the rows or columns that a plain matrix contributes.
        rows = left.axes[:-1] if left else [range(n) for n in a.value.shape[:-1]]
        columns = right.axes[1:] if right else [range(n) for n in b.value.shape[1:]]
        index = next(kind for kind in type(self.axes[0]).__mro__ if kind.__name__ == "Index")
        return _fitting(result, [index(x) if type(x) is range else x for x in (*rows, *columns)])

    def getitem(self, x: Tensor, key: Any, key_labels: Labels | None) -> Labelled:
        first, rest = self.axes[0], self.axes[1:]
        if type(key) is slice:
            return _fitting(x[key], (first[key], *rest))
        if type(key) is tuple or key is None or key is ...:  # only an array takes these
            return Labelled(x[key], None)
        numbers = numbers_of(key)
        if numbers is not None and numbers.dtype == np.bool_:
            if isinstance(key_labels, PandasLabels):
                _check(first, key_labels.axes[0])
            part = x[key]
            return _fitting(part, (first[numbers], *rest) if numbers.ndim == 1 else ())
        if numbers is None and key.dtype == np.bool_:
            return Labelled(x[key], None)
        self._refuse_lookup(numbers)
        part = x[key]
        is_series = numbers is not None and numbers.ndim == 1 and not rest
        return _fitting(part, [first[numbers]] if is_series else ())

    def _refuse_lookup(self, keys: np.ndarray | None) -> None:
        """pandas looks integers up among the labels of the last axis."""
        index = self.axes[-1]
        if keys is None:
            keys = np.arange(len(index))
        found = index.get_indexer_for(keys.ravel())
        differs = found >= 0
        if len(self.axes) == 1 and len(found) == keys.size:
            differs &= found != keys.ravel()
        if differs.any():
            raise IndexError(
                f"pandas would look the index at {user_line()} up among the labels, but tensors "
                "go by position. Convert the data with .to_numpy() and index by position."
            )

    def reduce(self, name: str, x: Tensor, options: dict[str, Any], as_method: bool) -> Labelled:
        if not options.keys() <= {"axis", "ddof"} or type(options.get("axis")) is tuple:
            return by_position(name, x, options, as_method)
        options, is_running = dict(options), name.startswith("cum")
        axis = options.pop("axis", 0 if as_method else None)
        axis = {"index": 0, "columns": 1, None: 0 if is_running else None}.get(axis, axis)
        if as_method and name in ("std", "var"):
            options.setdefault("ddof", 1)
        result = skipping_nan(name, x, axis, options)
        if is_running:
            is_inexact = kind_of(x.dtype) in "fc"
            return _fitting(np.where(np.isnan(x), x, result) if is_inexact else result, self.axes)
        return _fitting(result, () if axis is None or x.ndim == 1 else [self.axes[1 - axis % 2]])

    def transposed(self, x: Tensor) -> Labelled:
        return _fitting(x.T, self.axes[::-1])


def _fitting(result: Any, axes: Sequence[Any]) -> Labelled:
    """pandas has nothing to say of a single number, or of a result that outgrew the labels."""
    like = result[0] if isinstance(result, tuple) else result
    fits = bool(axes) and like.shape == tuple(map(len, axes))
    return Labelled(result, PandasLabels(axes) if fits else None)
