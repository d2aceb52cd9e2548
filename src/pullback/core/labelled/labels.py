"""What a kind of labelled array must say about itself, and what the kinds share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core.errors import user_line
from pullback.core.halves import kind_of
from pullback.core.mode import mode
from pullback.core.tensor import Tensor

Function = Callable[..., Any]


class Labelled(NamedTuple):
    """A plain tensor, a Python number or any other result, and the labels that go with it."""

    value: Any
    labels: Labels | None


class Labels:
    """One library's rules, for one array. Each method works on plain tensors."""

    def elementwise(self, function: Function, operands: Sequence[Labelled]) -> Labelled:
        """A ufunc. These are the labels of one of its operands."""
        raise NotImplementedError

    def matmul(self, a: Labelled, b: Labelled) -> Labelled:
        """`a @ b`. These are the labels of one of the two."""
        raise NotImplementedError

    def getitem(self, x: Tensor, key: Any, key_labels: Labels | None) -> Labelled:
        """`x[key]`."""
        raise NotImplementedError

    def reduce(self, name: str, x: Tensor, options: dict[str, Any], as_method: bool) -> Labelled:
        """NumPy's function `name`, or the method, with the arguments after `x` by keyword."""
        raise NotImplementedError

    def transposed(self, x: Tensor) -> Labelled:
        """`x.T`."""
        raise NotImplementedError

    def of_row(self) -> Labels | None:
        """The labels of what `scan` or `vmap` takes from the first axis."""
        return None

    def is_same(self, other: Any) -> bool:
        """Whether every rule gives the same answer for both."""
        return self is other

    def check_beside(self, other: Any) -> None:
        """Raises unless the library would pair these and others of its labels by position."""


def kept(cls: type, operands: Sequence[Labelled]) -> list[Any]:
    """The labels of each operand, or None unless they are of this kind."""
    return [x.labels if isinstance(x.labels, cls) else None for x in operands]


def check_equal(a: Any, b: Any, library: str, remedy: str) -> None:
    """Raises unless two of pandas' indexes are the same. None stands for an axis without one."""
    if a is None or b is None or a.equals(b):
        return
    raise ValueError(
        f"The labels {_shown(a)} meet {_shown(b)} at {user_line()}. {library} would match them by "
        f"label, but tensors go by position. Align the data first, with {remedy}, or convert it "
        "with .to_numpy() to go by position."
    )


def _shown(index: Any) -> str:
    return "[" + ", ".join(map(repr, index[:4].tolist())) + (", ...]" if len(index) > 4 else "]")


def numbers_of(key: Any) -> np.ndarray | None:
    """An index's integers or booleans, unless a capture does not know them yet."""
    if isinstance(key, Tensor):
        return None if mode.capture is not None else key.numpy()
    return np.asarray(key)


def skipping_nan(name: str, x: Tensor, axis: Any, options: dict[str, Any]) -> Tensor:
    """A reduction or a running one that leaves NaN out, as those of pandas and xarray do."""
    prefix = "nan" if kind_of(x.dtype) in "fc" and name not in ("any", "all") else ""
    return getattr(np, prefix + name)(x, axis=axis, **options)


def by_position(name: str, x: Tensor, options: dict[str, Any], as_method: bool) -> Labelled:
    """A reduction with arguments that only a plain array or a tensor would take."""
    result = getattr(x, name)(**options) if as_method else getattr(np, name)(x, **options)
    return Labelled(result, None)
