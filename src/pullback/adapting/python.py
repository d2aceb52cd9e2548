"""Python's built-ins, `math` and `cmath`, for arguments that are tensors."""

import builtins
import cmath
import copy
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from pullback import ops
from pullback.adapting.values import holds
from pullback.core import tree
from pullback.core.mode import mode
from pullback.core.tensor import Tensor
from pullback.ops.numpy_api.conversions import is_tracked
from pullback.ops.numpy_api.subpackages import subpackage


def _scalar(x: Any, dtype: Any = np.float64) -> Tensor:
    """One number, which `+=` replaces and does not change."""
    x = ops.asarray(x)
    if x.size != 1:
        raise TypeError(f"One number is needed, not an array of shape {x.shape}.")
    return ops.positive(ops.astype(x.reshape(()), dtype))


def _complex(real: Any = 0, imag: Any = 0) -> Tensor:
    return _scalar(real, np.complex128) + 1j * _scalar(imag, np.complex128)


def _item(x: Tensor, *index: Any) -> Any:
    x = x.reshape(-1)[index[0]] if len(index) == 1 and type(index[0]) is int else x[(*index,)]
    kind = {"f": np.float64, "c": np.complex128}.get(x.dtype.kind, x.dtype)
    return _scalar(x, kind) if is_tracked(x) else x.item()


def _tolist(x: Tensor) -> Any:
    return [_tolist(row) for row in x] if x.ndim else _item(x)


def _conjugate(x: Tensor) -> Tensor:
    return ops.conj(x) if x.dtype.kind == "c" else x  # as NumPy's method, which makes no copy


def _plain(x: Any) -> Any:
    """Something of the type that NumPy would have in a tensor's place."""
    if not isinstance(x, Tensor):
        return x
    return np.zeros((), x.dtype) if x.ndim or hasattr(x, "_is_array") else x.dtype.type()


def _isinstance(x: Any, kinds: Any) -> bool:
    def is_named(kind: Any) -> bool:
        if parts := kind if type(kind) is tuple else get_args(kind):
            return any(map(is_named, parts))
        return isinstance(kind, type) and issubclass(kind, Tensor) and isinstance(x, kind)

    return isinstance(_plain(x), kinds) or is_named(kinds)


def matched(kind: Any, subject: Any) -> Any:
    """The class for `case kind():`, so that a tensor matches as what it stands for."""
    return Tensor if isinstance(subject, Tensor) and _isinstance(subject, kind) else kind


def _hasattr(x: Any, name: str) -> bool:
    """A tensor with no axes has all that arrays have, and a number does not."""
    return hasattr(_plain(x) if name in ("__len__", "__iter__", "__setitem__") else x, name)


def _choosing(original: Any, beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """`max` or `min`, with no branch of Python's, so that it compiles."""

    def choose(*args: Any, **options: Any) -> Any:
        items = list(args[0] if len(args) == 1 else args)
        are_numbers = all(isinstance(_plain(x), float | int | np.number) for x in items)
        if options or not items or not are_numbers or mode.capture is None:
            return original(items, **options)
        return functools.reduce(lambda best, x: ops.where(beats(x, best), x, best), items)

    return choose


def _deepcopy(value: Any, memo: Any = None) -> Any:
    tensors: list[Tensor] = []
    holds([value], lambda x: isinstance(x, Tensor) and bool(tensors.append(x)))
    return copy.deepcopy(value, {id(x): x.copy() for x in tensors} | (memo or {}))


def _special(name: str) -> Callable[..., Tensor]:
    return lambda x: getattr(subpackage("special"), name)(x)


def _log(x: Any, base: Any = None) -> Tensor:
    return ops.log(x) if base is None else ops.log(x) / ops.log(base)


def _length(parts: Any) -> Tensor:
    return functools.reduce(ops.hypot, parts, ops.zeros(()))


_SAME = ("exp", "sqrt", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "isnan", "isinf")
_OF_ANY_NUMBER: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*_SAME, "isfinite")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _SAME[3:9]},
    "log": _log,
}
_OF_REALS: dict[str, Callable[..., Any]] = {
    **_OF_ANY_NUMBER,
    **{name: getattr(np, name) for name in (
        "cbrt", "copysign", "degrees", "exp2", "expm1", "fabs", "fmod", "log1p", "log2", "modf",
        "radians",
    )},
    **{name: _special(name) for name in ("erf", "erfc", "gamma")},
    "atan2": np.arctan2,
    "hypot": lambda *parts: _length(parts),
    "lgamma": _special("gammaln"),
    "pow": np.power,
    "remainder": lambda x, y: x - np.rint(x / y) * y,
}  # fmt: skip
_OF_COMPLEX: dict[str, Callable[..., Any]] = {
    **_OF_ANY_NUMBER,
    "phase": np.angle,
    "polar": lambda z: (abs(z), np.angle(z)),
    "rect": lambda r, angle: r * np.exp(1j * angle),
}


def _of_numbers(original: Any, ours: Callable[..., Any], dtype: Any) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if mode.capture is None:  # for its errors, which code may catch
            original(*[x.item() if isinstance(x, Tensor) else x for x in args])
        return ours(*[_scalar(x, dtype) for x in args])

    return function


def _whole(ours: Callable[..., Tensor], original: Any) -> Callable[..., Any]:
    """A Python int wherever the number is known, since code counts and indexes with it."""

    def function(x: Any, *rest: Any) -> Any:
        if mode.capture is None or not is_tracked(x):
            return original(x.item(), *rest) if isinstance(x, Tensor) else original(x, *rest)
        return ours(x, *rest) if rest else ops.astype(ours(_scalar(x)), np.int64)

    return function


def _of_values(original: Any) -> Callable[..., Any]:
    """For a function with no derivative. It raises where the numbers are not known."""

    def function(*args: Any, **kwargs: Any) -> Any:
        given = tree.map_leaves(lambda x: x.numpy()[()] if isinstance(x, Tensor) else x, args)
        return original(*given, **kwargs)

    return function


# What stands for a function, if a tensor is among its arguments.
COUNTERPARTS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(module, name): _of_numbers(getattr(module, name), ours, dtype)
        for module, table, dtype in ((math, _OF_REALS, float), (cmath, _OF_COMPLEX, complex))
        for name, ours in table.items()
    },
    **{f: _whole(getattr(ops, f.__name__), f) for f in (math.floor, math.ceil, math.trunc, round)},
    **{f: _of_values(f) for f in (math.isclose, cmath.isclose)},
    **{f: lambda items, f=f: f(np.array(list(items))[()]) for f in (set, frozenset)},
    math.fsum: lambda items: ops.sum(ops.stack([_scalar(x) for x in items])),
    math.dist: lambda p, q: _length(a - b for a, b in zip(p, q, strict=True)),
    math.ldexp: lambda x, n: _scalar(x) * 2.0**n,
    builtins.float: _scalar,
    builtins.int: _whole(ops.trunc, int),
    builtins.complex: _complex,
    builtins.isinstance: _isinstance,
    builtins.hasattr: _hasattr,
    builtins.type: lambda x, *rest: type(_plain(x), *rest),
    builtins.max: _choosing(max, operator.gt),
    builtins.min: _choosing(min, operator.lt),
    copy.copy: lambda x: x.copy() if isinstance(x, Tensor) else copy.copy(x),
    copy.deepcopy: _deepcopy,
    **dict.fromkeys((Tensor.conj, Tensor.conjugate), _conjugate),
    Tensor.item: _item,
    Tensor.tolist: _tolist,
}

# These may be given an iterator, whose items cannot be looked at beforehand.
OF_ITEMS = (math.fsum, max, min)
