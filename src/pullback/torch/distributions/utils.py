"""Helpers for writing a distribution."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import random
from pullback.core.mode import enable_grad, mode
from pullback.core.tensor import Tensor
from pullback.torch import _functions as torch
from pullback.torch._askers import speak_torch
from pullback.torch._promotion import is_number, operand
from pullback.torch._spelling import absent
from pullback.torch._tensor import dialect, fresh
from pullback.torch._types import finfo, get_default_dtype, numpy_dtype

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

speak_torch(__name__)
__getattr__ = absent(__name__)


def broadcast_all(*values: Any) -> list[Any]:
    """Tensors of one shape. A number takes the dtype of the first tensor, or the default one."""
    for x in values:
        if not (isinstance(x, Tensor | int | float) or getattr(x, "shape", None) == ()):
            raise ValueError(f"A parameter is a tensor or a number, not a {type(x).__name__}.")
    given = [x if is_number(x := operand(value)) else dialect(x) for value in values]
    dtype = next((x.dtype for x in given if isinstance(x, Tensor)), None) or get_default_dtype()
    tensors = [x if isinstance(x, Tensor) else torch.full((), x, dtype=dtype) for x in given]
    is_even = all(x.shape == tensors[0].shape for x in tensors)
    return tensors if is_even else list(torch.broadcast_tensors(*tensors))


def clamp_probs(probs: Any) -> Any:
    """Probabilities, kept one rounding step away from 0 and from 1."""
    step = finfo(probs.dtype).eps
    return torch.clamp(probs, step, 1 - step)


def logits_to_probs(logits: Any, is_binary: bool = False) -> Any:
    """The sigmoid, or else the softmax over the last axis."""
    return torch.sigmoid(logits) if is_binary else torch.softmax(logits, -1)


def probs_to_logits(probs: Any, is_binary: bool = False) -> Any:
    """Finite log-odds, or else finite logarithms."""
    inside = clamp_probs(probs)
    return torch.log(inside) - torch.log1p(-inside) if is_binary else torch.log(inside)


class Watched:
    """An object whose attributes, like a module's, are keys of a compiled function that uses it."""

    def __getattribute__(self, name: str) -> Any:
        if mode.capture is not None and not name.startswith("__"):
            mode.capture.watch(self)
        return object.__getattribute__(self, name)


class lazy_property:
    """A property that is computed once, with its history, unless it has been set.

    A capture always computes it, so that a compiled function neither leaves one of its values in
    the object nor depends on whether eager code has asked before.
    """

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.name, self.__doc__ = wrapped, wrapped.__name__, wrapped.__doc__

    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        if instance is None:
            return self
        if self.name in (own := vars(instance)):
            return own[self.name]
        computed = own.setdefault("_computed", {}) if mode.capture is None else {}
        if self.name not in computed:
            with enable_grad():
                computed[self.name] = self.wrapped(instance)
        return computed[self.name]

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value


def _sum_rightmost(value: Any, dim: int) -> Any:
    """The sum over the last `dim` axes."""
    return torch.sum(value, tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Any, dtype: Any, device: Any = None) -> Any:
    return torch.randn(shape, dtype=dtype, device=device)


def _draw(name: str, shape: Any, like: Any, *parameters: Any) -> Any:
    """A draw from the `pullback.random` function of this name, in the dtype of `like`."""
    function = getattr(random, name)
    return fresh(function(*parameters, size=tuple(shape), dtype=numpy_dtype(like.dtype)))


def _at_least_tiny(x: Any) -> Any:
    """A positive draw that has not underflowed to 0."""
    return torch.clamp(x, min=finfo(x.dtype).tiny)


def _in_double(formula: Callable[..., Any], *operands: Any) -> Any:
    """A formula whose large terms cancel, rounded once to the dtype of its operands."""
    tensors = [x if isinstance(x, Tensor) else torch.as_tensor(np.float64(x)) for x in operands]
    dtypes = [x.dtype for x in operands if isinstance(x, Tensor) and x.is_floating_point()]  # pyright: ignore[reportAttributeAccessIssue]
    dtype = functools.reduce(torch.promote_types, dtypes) if dtypes else get_default_dtype()
    with np.errstate(all="ignore"):
        return dialect(formula(*(dialect(x).double() for x in tensors))).to(dtype)


def _softplus(x: Any) -> Any:
    return torch.logaddexp(x, torch.zeros_like(x))
