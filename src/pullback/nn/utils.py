"""Working on all parameters at once: clipping gradients, and flattening to one vector."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import check_shape
from pullback.nn.functional.normalization import p_norm
from pullback.nn.parameter import assign

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]

Parameters = Tensor | Iterable[Tensor]


def _listed(parameters: Parameters) -> list[Tensor]:
    return [parameters] if isinstance(parameters, Tensor) else list(parameters)


def _gradients(parameters: Parameters) -> dict[Tensor, Tensor]:
    return {p: gradient for p in _listed(parameters) if (gradient := p.grad) is not None}


@no_grad()
def clip_grad_norm_(
    parameters: Parameters,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down, so that their norm as one vector is at most `max_norm`.

    Returns the norm that they had. `error_if_nonfinite` reads it, which compiled code cannot do.
    """
    gradients, order = _gradients(parameters), float(norm_type)
    if not gradients:
        return ops.zeros((), np.float32)
    norm = p_norm(ops.stack([p_norm(g, order) for g in gradients.values() if g.size]), order)
    if error_if_nonfinite and not ops.isfinite(norm):
        raise RuntimeError(f"The gradients cannot be clipped: their norm is {norm.item()}.")
    factor = ops.minimum(max_norm / (norm + 1e-6), 1.0)
    for parameter, gradient in gradients.items():
        parameter.grad = gradient * factor
    return norm


@no_grad()
def clip_grad_value_(parameters: Parameters, clip_value: float) -> None:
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
