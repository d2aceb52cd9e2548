"""Attention's weights as a whole matrix: for short inputs, and for those who ask to see them."""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Shape
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.functional.dense import with_last_axis
from pullback.nn.functional.probabilities import softmax
from pullback.ops.creation.filled import iota


def mask_bias(mask: Any, dtype: np.dtype, hidden: bool) -> Tensor:
    """A mask as numbers to add to the scores. In a boolean one, `hidden` marks what is not seen."""
    mask = as_tensor(mask)
    if kind_of(mask.dtype) == "f":
        return as_tensor(mask, dtype)
    if mask.dtype.kind != "b":
        raise TypeError(f"An attention mask is boolean or floating, not {mask.dtype}.")
    zero = ops.zeros((), dtype)
    return ops.where(mask, -math.inf, zero) if hidden else ops.where(mask, zero, -math.inf)


def causal_bias(queries: int, keys: int, dtype: np.dtype) -> Tensor:
    """The bias that hides from each query the keys that come after it."""
    return mask_bias(with_last_axis(iota(queries)) < iota(keys), dtype, hidden=True)


def check_fit(bias: Tensor, scores: Shape) -> None:
    sizes = zip(reversed(bias.shape), reversed(scores))
    if not 0 < bias.ndim <= len(scores) or any(own not in (1, full) for own, full in sizes):
        raise ShapeError(f"A mask of shape {bias.shape} does not fit scores of {scores}.")


def default_scale(query: Tensor) -> float:
    return 1 / math.sqrt(max(query.shape[-1], 1))


def attention_weights(
    query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None = None
) -> Tensor:
    """The share of each key in each query's result. A query that sees no key gets zeros."""
    scores = ops.matmul(query, key.mT) * (default_scale(query) if scale is None else scale)
    causal = causal_bias(query.shape[-2], key.shape[-2], scores.dtype) if is_causal else None
    if bias is None:
        return softmax(scores if causal is None else scores + causal, -1)
    check_fit(bias, scores.shape)
    bias = bias if causal is None else bias + causal
    blind = ops.all(bias == -math.inf, axis=-1, keepdims=True)
    return ops.where(blind, 0, softmax(scores + ops.where(blind, 0, bias), -1))
