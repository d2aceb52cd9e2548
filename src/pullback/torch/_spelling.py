"""Helpers for writing one of PyTorch's functions over Pullback's ops."""

import functools
import inspect
from collections import namedtuple
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pullback.core import errors
from pullback.core.mode import mode
from pullback.core.tensor import DIALECTS
from pullback.core.tensor import Tensor as Plain
from pullback.torch._tensor import Absent, dialect, fresh
from pullback.torch._types import NotSupported, ShapeError, torch_dtype
from pullback.torch._writing import store_out

# PyTorch takes these of NumPy's keywords for its own.
_SYNONYMS = {
    "axis": "dim",
    "keepdims": "keepdim",
    "x": "input",
    "a": "input",
    "x1": "input",
    "x2": "other",
}
# These compute in the dtype of `out=`. The others compute as usual, and then cast.
_MADE_AS_OUT = frozenset({
    "arange", "cumprod", "cumsum", "empty", "eye", "fftfreq", "full", "linspace", "logspace",
    "mean", "nansum", "ones", "prod", "rand", "randint", "randn", "randperm", "rfftfreq", "sum",
    "zeros",
})  # fmt: skip


def spelling(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of the dialect out of one that is written with Pullback's ops.

    The new tensors in its result become the dialect's. It takes `out=` and NumPy's synonyms for
    keywords, and gives no floating-point warnings.
    """
    quiet = np.errstate(all="ignore")(function)

    @functools.wraps(function)
    def spelled(*args: Any, **kwargs: Any) -> Any:
        out = None
        if kwargs:
            out = kwargs.pop("out", None)
            if not _SYNONYMS.keys().isdisjoint(kwargs):
                kwargs = _renamed(function, kwargs)
            if isinstance(out, Plain) and function.__name__ in _MADE_AS_OUT:
                kwargs["dtype"] = kwargs.get("dtype") or torch_dtype(out.dtype)
        casting = mode.casting if out is None else None
        try:
            result = (
                quiet(*args, **kwargs) if casting is None else casting.call(quiet, args, kwargs)
            )
        except errors.ShapeError as error:
            raise ShapeError(*error.args).with_traceback(error.__traceback__) from None
        if out is not None:
            return store_out(out, result)
        return result if type(result) in DIALECTS else marked(result, (*args, *kwargs.values()))

    return spelled


@functools.cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def _renamed(function: Callable[..., Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    own = _parameters(function)
    renamed = {key if key in own else _SYNONYMS.get(key, key): x for key, x in kwargs.items()}
    if len(renamed) < len(kwargs):
        raise TypeError(f"{function.__name__} got one argument under two names: {list(kwargs)}.")
    return renamed


def marked(result: Any, given: Any = ()) -> Any:
    """A result whose tensors, in tuples, lists and dicts too, are the dialect's.

    They are changed in place, so they must be new, or else be among the `given` arguments.
    """
    if isinstance(result, Plain):
        if type(result) in DIALECTS:
            return result
        return dialect(result) if _is_among(result, given) else fresh(result)
    if type(result) is dict:
        return {key: marked(x, given) for key, x in result.items()}
    if type(result) in (tuple, list) or hasattr(type(result), "_fields"):
        parts = [marked(x, given) for x in result]
        return type(result)(parts) if type(result) in (tuple, list) else type(result)(*parts)
    return result


def _is_among(tensor: Plain, given: Any) -> bool:
    return any(x is tensor or (type(x) in (tuple, list) and _is_among(tensor, x)) for x in given)


def named_result(name: str, *fields: str) -> Any:
    """The named tuple that a function returns, which prints as PyTorch's does."""
    kind: Any = namedtuple(name, fields)  # pyright: ignore[reportUntypedNamedTuple]
    kind.__repr__ = lambda self: (
        f"torch.return_types.{name}(\n" + ",\n".join(map("{}={!r}".format, fields, self)) + ")"
    )
    kind.__reduce__ = lambda self: (_rebuilt, (name, fields, tuple(self)))
    return RESULTS.setdefault((name, fields), kind)


RESULTS: dict[tuple[str, tuple[str, ...]], Any] = {}


def _rebuilt(name: str, fields: tuple[str, ...], parts: tuple[Any, ...]) -> Any:
    return named_result(name, *fields)(*parts)


def unsupported(what: str, remedy: str = "") -> NoReturn:
    """Raises `NotSupported`, naming what was asked for."""
    raise NotSupported(f"{what} is not supported by pullback.torch. {remedy}".rstrip())


def refuse(function: str, **arguments: Any) -> None:
    """Refuses, by name, the first of these arguments that is neither None nor False."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            unsupported(f"The argument {name} of {function}")


def absent(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, for PyTorch's names that it lacks: `absent(__name__)`."""

    def __getattr__(name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        raise Absent(
            f"{module.removeprefix('pullback.')}.{name} is not supported by pullback.torch."
        )

    return __getattr__
