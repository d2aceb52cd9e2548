"""NumPy's protocols: `np.sum(tensor)` and `ndarray * tensor` call our functions."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import FUNCTIONS, find_symbol
from pullback.core.errors import ShapeError, user_line
from pullback.core.interpreter import outputs
from pullback.core.labelled.tensors import heeding_labels
from pullback.core.live import LiveFloat
from pullback.core.tensor import Tensor
from pullback.ops.dtypes import can_cast, result_type
from pullback.ops.elementwise.composed import clip
from pullback.ops.elementwise.family import UFUNC_METHODS
from pullback.ops.elementwise.identity import array
from pullback.ops.numpy_api import ufuncs
from pullback.ops.numpy_api.conversions import conversion_error, is_tracked, writing_error
from pullback.ops.numpy_api.subpackages import subpackage
from pullback.ops.queries import iscomplexobj, isrealobj, ndim, shape, size

__all__ = ["call_function", "call_ufunc", "conversion_error", "counterpart"]

# What a shape and a dtype answer.
_QUERIES = {
    f.__name__: f for f in (can_cast, iscomplexobj, isrealobj, ndim, result_type, shape, size)
}

# What we leave to NumPy even for a tracked tensor, since the result has no gradient to lose.
_DISCRETE = {
    "array2string", "array_repr", "array_str", "common_type", "lexsort",
    "linalg.matrix_rank", "may_share_memory", "min_scalar_type", "ravel_multi_index",
    "shares_memory",
}  # fmt: skip

_MAKE_BLANKS = (np.empty_like, np.full_like, np.ones_like, np.zeros_like)

# What reads only the shape of its first argument, and so works inside a capture too.
_OF_SHAPE = (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)


def _path(function: Any) -> str:
    """Where a function is below `numpy`, or below `scipy`."""
    name = function.__name__
    if not isinstance(function, np.ufunc):
        module = function.__module__.removesuffix(".lib.stride_tricks")
        return f"{module}.{name}".removeprefix("numpy.")
    if getattr(np, name, None) is function:
        return name
    is_special = getattr(sys.modules.get("scipy.special"), name, None) is function
    return f"special.{name}" if is_special else f"ufunc.{name}"


@functools.cache
def counterpart(function: Any) -> Callable[..., Any] | None:
    """Our version of a function of NumPy's or a ufunc of SciPy's, if there is one."""
    path = _path(function)
    package = path.rpartition(".")[0]
    subpackage("special" if path == "i0" else package)  # its functions register as it loads
    if path == "ufunc.clip":  # what `ndarray.clip` calls
        return clip
    if path == "i0":
        return FUNCTIONS["special.i0"]
    if package == "special" and path not in FUNCTIONS:
        # SciPy has second names (`digamma` is `psi`), and a few copies of NumPy's functions.
        for key, ours in FUNCTIONS.items():
            if getattr(sys.modules["scipy.special"], key.rpartition(".")[2], None) is function:
                return ours
    return _QUERIES.get(path) or FUNCTIONS.get(path)


@functools.cache
def _our_ufunc(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """The counterpart. One that pairs its operands in several steps must mind their labels too."""
    ours = counterpart(ufunc)
    is_composed = ufunc.nin > 1 and not ufunc.signature and not hasattr(ours, "reduceat")
    return heeding_labels(ours) if ours and is_composed else ours


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """`__array_ufunc__`."""
    ours = _our_ufunc(ufunc)
    if ours is not None and method == "__call__" and not kwargs:
        return ours(*args)
    counts = outputs.count(kwargs) if "out" in kwargs else None
    outs = kwargs.get("out", ())
    operands = (*args, *outs, kwargs.get("where"))
    if find_symbol(operands) is not None:
        return NotImplemented  # NumPy asks the symbol next
    if ours is None or (outs and not any(isinstance(x, Tensor) for x in operands)):
        return _on_values(ufunc, method, args, kwargs)
    if method != "__call__":
        return UFUNC_METHODS[method](ours, *args, **kwargs)
    if counts and any(isinstance(x, np.ndarray) for x in outs) and any(map(is_tracked, operands)):
        if not outputs.can_be_replaced(outs, counts, sys._getframe(1).f_back):
            raise writing_error()
        kwargs = {**kwargs, "out": array(outs[0])}
    return ufuncs.call(ours, *args, **kwargs)


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """`__array_function__`."""
    ours = counterpart(function)
    if ours is None:
        if function in _OF_SHAPE and args and isinstance(args[0], Tensor):
            return function(np.broadcast_to(0, args[0].shape), *args[1:], **kwargs)
        return _on_values(function, "__call__", args, kwargs)
    if not kwargs:
        return ours(*args)
    options = {name: value for name, value in kwargs.items() if not _is_default(name, value)}
    for name in _leading_names(function)[len(args) :]:  # ours may name them otherwise
        if name not in options:
            break
        args = (*args, options.pop(name))
    if function in (np.copy, np.array, np.asarray, np.asanyarray) or function in _MAKE_BLANKS:
        options.pop("order", None)  # it concerns memory alone
    out = options.pop("out", None)
    result = ours(*args, **options)
    if out is not None and np.shape(out) != result.shape:
        raise ShapeError(f"A result of shape {result.shape} cannot go into {np.shape(out)}.")
    return ufuncs.store(result, out)


@functools.cache
def _leading_names(function: Any) -> list[str]:
    """The names of the arguments that a function of NumPy's requires."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # before NumPy 2.4, those that are written in C do not tell
        return []
    return [
        x.name for x in parameters if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD
    ]


def _is_default(name: str, value: Any) -> bool:
    """Whether a keyword of NumPy's asks for what we do anyway."""
    if name in ("order", "casting"):
        return value is None or (isinstance(value, str) and value in ("C", "same_kind"))
    return value is np._NoValue or name in ("subok", "overwrite_input")  # pyright: ignore[reportAttributeAccessIssue]


def _on_values(function: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs a function that has no rules, if no gradient is lost by that."""
    path = _path(function)
    home = "scipy." if path.startswith("special.") else "" if "ufunc." in path else "numpy."
    name = home + path.removeprefix("ufunc.") + ("" if method == "__call__" else f".{method}")
    leaves = tree.flatten((args, kwargs))[0]
    if find_symbol(leaves) is not None:
        return NotImplemented
    if any(map(is_tracked, leaves)) and path not in _DISCRETE:
        raise NotImplementedError(
            f"Pullback cannot differentiate or capture {name}, called at {user_line()}. Wrap it "
            "in a pb.Function, or give it t.detach() if it needs no gradient."
        )

    def unwrap(x: Any) -> Any:
        return x.numpy() if isinstance(x, Tensor) else x.fixed() if type(x) is LiveFloat else x

    if method == "at" and isinstance(args[0], Tensor):  # NumPy's would ignore the read-only flag
        target = np.array(args[0])
        function.at(target, *tree.map_leaves(unwrap, args[1:]))
        args[0][...] = target
        return None
    outs = kwargs.get("out")
    if any(isinstance(x, Tensor) for x in tree.flatten(outs)[0]):
        kwargs = {**kwargs, "out": tree.map_leaves(np.array, outs)}
    else:
        outs = None
    args, kwargs = tree.map_leaves(unwrap, (args, kwargs))
    result = getattr(function, method)(*args, **kwargs)
    return ufuncs.store(result, outs)
