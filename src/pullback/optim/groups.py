"""What an optimizer holds: the options of its groups, and the state of its parameters."""

from typing import Any

import numpy as np

from pullback import ops
from pullback.core import views
from pullback.core.capture import note_made
from pullback.core.halves import converted
from pullback.core.ir import Var
from pullback.core.live import Hyperparameters
from pullback.core.tensor import Tensor, as_tensor, in_dialect_of, value_of
from pullback.ops.index.writing import write


def plain(value: Any) -> Any:
    """Numbers as Python floats, which never widen float32 and are run-time inputs of `jit`."""
    if type(value) is tuple:
        return tuple(map(plain, value))
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    return value


class ParamGroup(Hyperparameters):
    """Parameters and their options. An option that is a float stays one, however it is set."""

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in ("params", "param_names"):
            value = like_before(plain(value), dict.get(self, key))
        super().__setitem__(key, value)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for key, value in dict(*args, **kwargs).items():
            self[key] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def like_before(value: Any, before: Any) -> Any:
    """An option's new value, with floats where the old one had them."""
    if type(value) in (tuple, list) and type(before) is tuple and len(value) == len(before):
        return tuple(map(like_before, map(plain, value), before))
    if type(before) is float and isinstance(value, Tensor):
        return float(value.item())
    return float(value) if type(before) is float and type(value) is int else value


class States(dict[Tensor, dict[str, Any]]):
    def __missing__(self, param: Tensor) -> dict[str, Any]:
        return self.setdefault(param, {})

    def clear(self) -> None:
        """Compiled code never runs this again, so there it is a write of zeros."""
        note_made(self)
        for x in [x for kept in self.values() for x in kept.values()]:
            if isinstance(x, Tensor) and type(x._value) is Var:  # the call has changed it
                overwrite(x, ops.zeros_like(x))
        super().clear()


def overwrite(target: Tensor, new: Any) -> None:
    """Gives a tensor a new value, and keeps its dtype and its `.grad`."""
    if isinstance(target, views.View) or (isinstance(new, Tensor) and target.requires_grad):
        write(target, lambda _, value: as_tensor(value, target.dtype), new)
    elif isinstance(new, Tensor):
        target._rebind(value_of(as_tensor(new, target.dtype)), None)
    else:
        target._rebind(converted(np.asarray(new), target.dtype), target._node)


def snapshot(value: Any, like: Tensor | None = None) -> Any:
    """An array's present numbers, in the dialect of `like`. Later writes leave them alone."""
    is_array = isinstance(value, Tensor | np.ndarray)
    return in_dialect_of(like, as_tensor(value).detach()) if is_array else value
