"""Reading SciPy's arguments. What cannot be honoured is refused by name."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.halves import is_half
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.shape.reshaping import broadcast_to
from pullback.transforms.boundary import handles

_DIFFERENCES = ("2-point", "3-point", "cs")  # the exact derivative stands in for these


class Bounds(NamedTuple):
    """The least and the greatest value of each unknown. They may be tensors, unlike SciPy's."""

    lb: Any = -np.inf
    ub: Any = np.inf


def method_of(solver: str, method: Any, known: Collection[str]) -> str:
    """The method's name as `known` spells it."""
    names = {name.lower(): name for name in known}
    if not isinstance(method, str) or method.lower() not in names:
        raise ValueError(f"{solver} has no method {method!r}. Choose from {', '.join(known)}.")
    return names[method.lower()]


def unsupported(solver: str, **arguments: Any) -> None:
    """Refuses each argument that is not None, False, 0 or empty."""
    for name, value in arguments.items():
        is_empty = type(value) in (bool, int, tuple, list, dict) and not value
        if value is not None and not is_empty:
            raise NotImplementedError(
                f"pb.optimize.{solver} does not support {name}. Leave it out, or use SciPy's "
                "solver with pb.grad for its derivatives."
            )


def settings(solver: str, options: Mapping[str, Any] | None, **defaults: Any) -> dict[str, Any]:
    """The defaults, with those replaced that `options` gives."""
    given = {name: x for name, x in (options or {}).items() if x is not None}
    unsupported(solver, disp=given.pop("disp", None))
    if unknown := [name for name in given if name not in defaults]:
        raise NotImplementedError(
            f"This method of pb.optimize.{solver} does not support the option {unknown[0]!r}. "
            f"It has {', '.join(defaults)}."
        )
    return defaults | given


def with_args(f: Callable[..., Any], args: Any, **kwargs: Any) -> Callable[..., Any]:
    """`f` as a function of its first arguments alone."""
    if not callable(f):
        raise TypeError(f"A solver needs a function, not {type(f).__name__}.")
    extra = args if isinstance(args, tuple) else (args,)
    return lambda *x: f(*x, *extra, **kwargs)


def given_derivative(name: str, given: Any, args: Any, **kwargs: Any) -> Callable[..., Any] | None:
    """The user's function for a derivative, or None if it is to be computed."""
    if callable(given):
        return with_args(given, args, **kwargs)
    if given is None or given is False or (isinstance(given, str) and given in _DIFFERENCES):
        return None
    raise ValueError(f"{name} is a function, or None for the exact derivative, not {given!r}.")


def paired(f: Callable[..., Any], jac: Any, args: Any) -> tuple[Callable[..., Any], Any]:
    """The function and its derivative or None, where `jac=True` says that it returns both."""
    f = with_args(f, args)
    if jac is True:
        return lambda x: f(x)[0], lambda x: f(x)[1]
    return f, given_derivative("jac", jac, args)


def real_array(solver: str, value: Any) -> Tensor:
    """A handle on real numbers, in float32 or float64."""
    (x,) = handles([value])
    if x.dtype.kind == "c":
        raise TypeError(f"{solver} needs real numbers. Split complex ones into their two parts.")
    if not x.size:
        raise ShapeError(f"{solver} needs at least one unknown.")
    return as_tensor(x, np.float32 if x.dtype == np.float32 or is_half(x.dtype) else np.float64)


def vector(solver: str, x0: Any) -> Tensor:
    x = real_array(solver, x0)
    if x.ndim > 1:
        raise ShapeError(f"{solver} needs an x0 with one axis, not shape {x.shape}.")
    return x.reshape(-1)


def box(bounds: Any, x: Tensor) -> list[Tensor]:
    """The lower and the upper bounds, each like `x`, from an object that has `lb` and `ub`."""
    ends = [as_tensor(end, x.dtype) for end in (bounds.lb, bounds.ub)]
    if wrong := [end.shape for end in ends if end.shape not in ((), (1,), x.shape)]:
        raise ShapeError(f"Bounds of shape {wrong[0]} do not fit an x0 of shape {x.shape}.")
    return [broadcast_to(end, x.shape) for end in ends]


def from_pairs(bounds: Any) -> Any:
    """`Bounds` from a pair (low, high) for each unknown, in which None is no limit."""
    if hasattr(bounds, "lb"):
        return bounds
    if not all(np.iterable(pair) and len([*pair]) == 2 for pair in bounds):
        raise ValueError("bounds is a Bounds, or has a pair (low, high) for each unknown.")
    return Bounds(
        [-np.inf if low is None else low for low, _ in bounds],
        [np.inf if high is None else high for _, high in bounds],
    )
