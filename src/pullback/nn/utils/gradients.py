"""Working on all parameters at once: clipping gradients, and flattening to one vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_shape, wide
from pullback.nn.functional.normalization import p_norm
from pullback.nn.parameter import assign

Parameters = Tensor | Iterable[Tensor]


def _listed(parameters: Parameters) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def _gradients(parameters: Parameters) -> dict[Tensor, Tensor]:
    return {p: gradient for p in _listed(parameters) if (gradient := p.grad) is not None}


@no_grad()
def get_total_norm(
    tensors: Parameters,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of the tensors as one vector; in float32 if they are half-size.

    `error_if_nonfinite` reads it, which compiled code cannot do. Here and below, `foreach` picks
    one of PyTorch's kernels, which all give the same numbers.
    """
    order = float(norm_type)
    if not (norms := [p_norm(x, order) for x in _listed(tensors) if x.size]):
        return ops.zeros((), np.float32)
    norm = p_norm(ops.stack(norms), order)
    if error_if_nonfinite and not ops.isfinite(norm):
        raise RuntimeError(f"The gradients cannot be clipped: their norm is {norm.item()}.")
    return norm


@no_grad()
def clip_grads_with_norm_(
    parameters: Parameters, max_norm: float, total_norm: Any, foreach: bool | None = None
) -> None:
    """Scales gradients whose norm is `total_norm` down, so that it is at most `max_norm`."""
    factor = ops.minimum(max_norm / (wide(total_norm) + 1e-6), 1.0)
    for parameter, gradient in _gradients(parameters).items():
        parameter.grad = wide(gradient) * factor


def clip_grad_norm_(
    parameters: Parameters,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients down, so that their norm as one vector is at most `max_norm`.

    Returns the norm that they had, as `get_total_norm` gives it.
    """
    parameters = _listed(parameters)
    norm = get_total_norm(_gradients(parameters).values(), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(parameters, max_norm, norm)
    return norm


@no_grad()
def clip_grad_value_(
    parameters: Parameters, clip_value: float, foreach: bool | None = None
) -> None:
    """Limits each element of each gradient to [-clip_value, clip_value]."""
    for parameter, gradient in _gradients(parameters).items():
        parameter.grad = ops.minimum(ops.maximum(gradient, -clip_value), clip_value)


def parameters_to_vector(parameters: Parameters) -> Tensor:
    """All the parameters' elements in one vector, with their history."""
    return ops.concatenate(_listed(parameters), axis=None)


def vector_to_parameters(vec: Any, parameters: Parameters) -> None:
    """Fills the parameters from one vector: the inverse of `parameters_to_vector`."""
    parameters, start = _listed(parameters), 0
    vector = as_tensor(vec).detach()
    check_shape(vector, (sum(p.size for p in parameters),), "The vector for these parameters")
    for parameter in parameters:
        assign(parameter, vector[start : start + parameter.size].reshape(parameter.shape))
        start += parameter.size
