"""What stands for a function of NumPy's or SciPy's in adapted code."""

import enum
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.adapting.matrices import LINALG
from pullback.adapting.tables import of_table
from pullback.adapting.values import holds, is_live, is_tensor, promoted, reaches
from pullback.core import tree
from pullback.core.errors import user_line
from pullback.core.tensor import Tensor
from pullback.ops.numpy_api import protocols
from pullback.ops.numpy_api.conversions import is_tracked

Function = Callable[..., Any]

# Given an array, these show the same memory. They are left alone, so that `jit` sees that.
_VIEWS = (
    np.asarray, np.asanyarray, np.atleast_1d, np.atleast_2d, np.broadcast_to, np.expand_dims,
    np.moveaxis, np.ravel, np.reshape, np.squeeze, np.swapaxes, np.transpose,
)  # fmt: skip
_WRITE_INTO_FIRST = (np.copyto, np.fill_diagonal, np.put, np.put_along_axis, np.putmask)
_OF_A_LIST = (np.array, np.asarray, np.full)
_READING_METHODS = {
    "astype", "choose", "clip", "compress", "conj", "copy", "cumprod", "cumsum", "dot", "flatten",
    "mean", "prod", "repeat", "round", "searchsorted", "sum", "take",
}  # fmt: skip


def _from_function(function: Function, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype=dtype), **kwargs)


def _place(arr: Any, mask: Any, vals: Any) -> None:
    mask = np.asarray(mask, bool).reshape(arr.shape)
    arr[mask] = ops.resize(vals, int(mask.sum()))


def _as_array(a: Any, dtype: Any = None, *hints: Any, **more: Any) -> Tensor:
    return ops.asarray(a, dtype)


# NumPy's functions that differ from one of ours only in memory layout, or not at all.
_OTHER_NAMES: dict[Any, Function] = {
    **dict.fromkeys((np.asarray_chkfinite, np.asfortranarray, np.require), _as_array),
    np.place: _place,
    np.fromfunction: _from_function,
    np.fromiter: lambda items, dtype, count=-1: ops.array(
        [*items][: None if count < 0 else count], dtype
    ),
    np.isscalar: lambda x: isinstance(x, Tensor) and not (x.ndim or hasattr(x, "_is_array")),
}


def _shuffle(generator: Any, x: Any, **options: Any) -> None:
    """NumPy would exchange a tensor's rows through views, and so repeat some."""
    if not isinstance(x, Tensor):
        return generator.shuffle(x, **options)
    axis = options.get("axis", 0)
    x[...] = ops.take(x, generator.permutation(x.shape[axis]), axis)
    return None


def _normal(generator: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Tensor:
    loc, scale = ops.broadcast_arrays(loc, scale)
    return loc + scale * generator.standard_normal(loc.shape if size is None else size)


_DRAWS: dict[str, Function] = {"shuffle": _shuffle, "normal": _normal}


def of_fortran(routine: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls BLAS or LAPACK, which may overwrite what it is given."""
    copies = {id(x): (x, np.array(x)) for x in (*args, *kwargs.values()) if isinstance(x, Tensor)}
    result = routine(
        *(copies[id(x)][1] if id(x) in copies else x for x in args),
        **{name: copies[id(x)][1] if id(x) in copies else x for name, x in kwargs.items()},
    )
    for tensor, array in copies.values():
        if not np.array_equal(tensor.numpy(), array, equal_nan=True):
            tensor[...] = array
    return result


def of_numpy(callee: Any, args: tuple[Any, ...]) -> Function | None:
    """Ours if a tensor is given, and else NumPy's own with a tensor for its new array."""
    if isinstance(callee, type):
        is_cast = issubclass(callee, np.number) and holds(args)
        return (lambda x: ops.positive(ops.array(x, callee))) if is_cast else None
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", "")
    if type(owner) is np.ndarray:
        return functools.partial(_method, name, owner) if name in _READING_METHODS else None
    if isinstance(owner, np.random.Generator | np.random.RandomState):
        is_ours = name in _DRAWS and holds(args, is_tracked if name == "normal" else is_tensor)
        return functools.partial(_DRAWS[name], owner) if is_ours else None
    if isinstance(owner, np.ufunc):
        return functools.partial(_ufunc_method, owner, name) if holds(args) else None
    is_given = holds(args) or (callee in _OF_A_LIST and holds(args, is_live))
    if callee in _OTHER_NAMES:
        return (
            _OTHER_NAMES[callee] if is_given or callee in (np.fromiter, np.fromfunction) else None
        )
    if not hasattr(callee, "__name__") or protocols.counterpart(callee) is None:
        return None
    if is_given:
        return functools.partial(_ours, callee)
    is_left = callee in _WRITE_INTO_FIRST or (callee in _VIEWS and type(args[0]) is np.ndarray)
    return None if is_left else functools.partial(_theirs, callee)


def _ours(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(function, np.ufunc):
        return function(*map(_joined, args), **kwargs)
    if isinstance(mode := kwargs.get("copy"), enum.Enum):  # NumPy's private spelling, as in SciPy
        kwargs["copy"] = {"ALWAYS": True, "NEVER": False}.get(mode.name)
    return protocols.call_function(function, args, kwargs)


def _joined(x: Any) -> Any:
    return ops.asarray(x) if isinstance(x, list | tuple) and holds([x]) else x


def _ufunc_method(ufunc: np.ufunc, name: str, /, *args: Any, **kwargs: Any) -> Any:
    given = (*args[:2], *map(_joined, args[2:])) if name == "at" else map(_joined, args)
    return getattr(ufunc, name)(*given, **kwargs)


def _theirs(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    given = [x for x in (*args, *kwargs.values()) if not isinstance(x, list | int | float | str)]
    given = [np.asarray(x) for x in tree.flatten(given)[0] if hasattr(x, "__array__")]

    def convert(x: Any) -> Any:
        if type(x) is not np.ndarray or any(np.may_share_memory(x, y) for y in given):
            return x
        return promoted(x if x.flags.writeable else x.copy())

    return tuple(map(convert, result)) if type(result) is tuple else convert(result)


def _method(name: str, array: np.ndarray, /, *args: Any, **kwargs: Any) -> Any:
    if holds([args, kwargs], is_tracked):
        return getattr(ops.asarray(array), name)(*args, **kwargs)
    return _theirs(getattr(np.ndarray, name), array, *args, **kwargs)


# SciPy's subpackages that have one of ours, by the same name.
_SUBPACKAGES = (
    "sparse.linalg", "sparse", "linalg", "fft", "special", "stats", "integrate", "optimize",
    "interpolate", "signal", "ndimage",
)  # fmt: skip
# What tells SciPy how to work, and not what to compute.
_HINTS = ("overwrite_", "check_finite", "lapack_driver", "driver", "lwork", "workers")


def of_scipy(callee: Any, args: tuple[Any, ...], calls_back: bool) -> Function | None:
    """Ours, if there is one and a tensor or a function that may use tensors is given."""
    if (table := of_table(callee)) is not None:
        return table if reaches([callee, *args]) else None
    if not (calls_back or holds(args, _is_beyond_scipy)):
        return None
    if isinstance(callee, np.ufunc):
        return functools.partial(_ours, callee)
    return _of_distribution(callee) or _by_name(callee)


def _double_integral(
    func: Function, a: Any, b: Any, gfun: Any, hfun: Any, args: Any = (), *more: Any, **options: Any
) -> Any:
    quad = importlib.import_module("pullback.integrate").quad
    options |= dict(zip(("epsabs", "epsrel"), more))

    def inner(x: Tensor) -> Tensor:
        low, high = (limit(x) if callable(limit) else limit for limit in (gfun, hfun))
        value, _, info = quad(func, low, high, (x, *args), True, **options)
        return ops.where(info["success"], value, np.nan)

    return quad(inner, a, b, **options)


_INTEGRALS: dict[str, Function] = {"dblquad": _double_integral}


def _is_beyond_scipy(x: Any) -> bool:
    return is_tracked(x) or type(x).__module__.startswith("pullback.sparse")


def _of_distribution(callee: Any) -> Function | None:
    """Ours for `norm`, `norm.pdf` or `norm(0, 1).pdf`."""
    stats, owner = sys.modules.get("scipy.stats"), getattr(callee, "__self__", callee)
    frozen, owner = (owner, owner.dist) if hasattr(owner, "dist") else (None, owner)
    name = type(owner).__name__.removesuffix("_gen")
    if type(getattr(stats, name, None)) is not type(owner):
        return None
    ours = getattr(importlib.import_module("pullback.stats"), name, None)
    if ours is not None and frozen is not None:
        ours = ours(*frozen.args, **frozen.kwds)
    return ours if callee is owner else getattr(ours, callee.__name__, None)


@functools.lru_cache(maxsize=1024)
def _by_name(callee: Any) -> Function | None:
    name = getattr(callee, "__name__", "")
    for package in _SUBPACKAGES:
        if name and getattr(sys.modules.get(f"scipy.{package}"), name, None) is callee:
            ours = getattr(importlib.import_module(f"pullback.{package}"), name, None)
            ours = {"linalg": LINALG, "integrate": _INTEGRALS}.get(package, {}).get(name, ours)
            if ours is not None and package in ("linalg", "fft", "special"):
                return functools.partial(_as_scipy, callee, ours)
            return ours
    return None


def _as_scipy(theirs: Function, ours: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that follows NumPy with arguments that were meant for SciPy's."""
    signature = inspect.signature(theirs)
    operands, options = [], {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        default = signature.parameters[name].default
        if default is inspect.Parameter.empty:
            operands.append(value)
        elif not name.startswith(_HINTS) and value is not default:
            options[name] = value
    try:
        inspect.signature(ours).bind(*operands, **options)
    except TypeError:
        raise NotImplementedError(
            f"Pullback cannot differentiate {theirs.__name__} with {', '.join(options)}, as it is "
            f"called at {user_line()}."
        ) from None
    return ours(*operands, **options)
