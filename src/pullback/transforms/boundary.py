"""What all transforms do on the way in and out: "NumPy in, NumPy out"."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.errors import CaptureError, GradientError
from pullback.core.halves import is_bfloat16_number
from pullback.core.labelled.tensors import labelled_like
from pullback.core.mode import Scope, mode, setting
from pullback.core.tensor import DIALECTS, Tensor, as_tensor, value_of, wrap


class Boundary:
    """Encloses one call of a transformed function, and knows what that should return."""

    def __init__(self, arguments: Any) -> None:
        self._outer = mode.scope
        self._scope = mode.scope or Scope()
        self._inside = setting(scope=self._scope)
        self._given_tensor = _holds_tensor(arguments)

    def __enter__(self) -> "Boundary":
        self._inside.__enter__()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._inside.__exit__()
        cause = error and (error.__cause__ or error.__context__)
        buried = type(error) is ValueError and "setting an array element" in str(error)
        if buried and isinstance(cause, GradientError | CaptureError):
            raise cause from None

    @property
    def returns_tensors(self) -> bool:
        return self._outer is not None or self._given_tensor or self._scope.used_outside_tensor

    def export(self, result: Any) -> Any:
        """The result with a fresh ndarray for each tensor, unless the caller works in tensors."""
        if self.returns_tensors:
            return result
        return map_tensors(lambda x: x if type(x) in DIALECTS else np.array(x.numpy()), result)


def map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    """Applies the function to the tensors in a tree, and leaves its other leaves alone."""
    leaves, structure = tree.flatten(value, _is_to_rebuild)
    return tree.unflatten(structure, [function(x) if isinstance(x, Tensor) else x for x in leaves])


def _holds_tensor(value: Any) -> bool:
    return any(isinstance(x, Tensor) for x in tree.flatten(value, tree.each_once())[0])


def _is_to_rebuild(record: Any) -> bool:
    """Whether a dataclass holds a tensor, and does not lead back to itself."""
    leaves = tree.flatten(record, tree.each_once())[0]
    return any(isinstance(x, Tensor) for x in leaves) and all(x is not record for x in leaves)


def is_numeric(x: Any) -> bool:
    """Whether a leaf of a tree is a number or an array."""
    is_known = isinstance(x, Tensor | np.ndarray | np.number | np.bool_ | int | float | complex)
    return is_known or is_bfloat16_number(x)


def handles(values: Iterable[Any]) -> list[Tensor]:
    """A handle of its own on each value, so that writes to one do not reach the other."""
    pairs = [(value, as_tensor(value)) for value in values]
    return [labelled_like(value, wrap(value_of(x), x._node)) for value, x in pairs]
