"""Attention's weights as a whole matrix: for short inputs, and for those who ask to see them."""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Shape
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import wide
from pullback.nn.functional.dense import with_last_axis
from pullback.nn.functional.probabilities import weights_softmax
from pullback.ops.axes import broadcast_shapes
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.identity import vanishing_p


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


def _is_one(size: Any) -> bool:
    return type(size) is int and size == 1


def _is_known_finite(x: Tensor) -> bool:
    if mode.capture is not None:
        return False
    return bool(np.isfinite(x._value).all())


def finite_part(x: Tensor) -> Tensor:
    """`x` with zeros for NaN and infinities, which a weight of 0 would not cancel in a product."""
    return ops.where(ops.isfinite(x), x, 0)


def hides_whole_keys(bias: Tensor | None, is_causal: bool) -> bool:
    """Whether all queries see the same keys."""
    return bias is not None and not is_causal and all(map(_is_one, bias.shape[-2:-1]))


def with_safe_values(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, is_causal: bool
) -> tuple[Tensor, Tensor]:
    """Keys and values such that a NaN or infinity in a value reaches only the queries that see it.

    If they differ in what they see, it moves to the key, whose score a mask can replace.
    """
    if (bias is None and not is_causal) or _is_known_finite(value):
        return key, value
    lead = broadcast_shapes(query.shape[:-2], key.shape[:-2], name="The queries and keys")
    broadcast_shapes(lead, value.shape[:-2], name="The weights and values")
    if bias is not None and hides_whole_keys(bias, is_causal):
        check_fit(bias, (*lead, query.shape[-2], key.shape[-2]))
        hidden = (bias if bias.ndim > 1 else bias[None]).mT == -math.inf
        return key, ops.where(hidden, 0, value)
    with np.errstate(invalid="ignore"):
        spoilt = ops.sum(ops.stop_gradient(value) * 0, axis=-1, keepdims=True)  # 0 or NaN
    spoilt = ops.sum(spoilt, tuple(range(value.ndim - key.ndim)))
    shared = [-i for i in range(3, spoilt.ndim + 1) if _is_one(key.shape[-i])]
    spoilt = ops.sum(spoilt, tuple(shared), keepdims=True)
    return key + as_tensor(spoilt, key.dtype), finite_part(value)


def attention_weights(
    query: Tensor, key: Tensor, bias: Tensor | None, is_causal: bool, scale: float | None = None
) -> Tensor:
    """The share of each key in each query's result. A query that sees no key gets zeros."""
    if query.dtype == key.dtype == np.float16:  # whose scores may overflow
        return as_tensor(
            attention_weights(wide(query), wide(key), bias, is_causal, scale), query.dtype
        )
    scale = default_scale(query) if scale is None else scale
    if bias is None and not is_causal:
        return weights_softmax(ops.matmul(query, key.mT) * scale)
    is_finite = _is_known_finite(key)
    scores = ops.matmul(query, (key if is_finite else finite_part(key)).mT) * scale
    if not is_finite:  # the value with all that the keys hold, and the derivatives without
        with np.errstate(invalid="ignore"):
            scores = ops.stop_gradient(ops.matmul(query, key.mT) * scale) + vanishing_p(scores)
    causal = causal_bias(query.shape[-2], key.shape[-2], scores.dtype) if is_causal else 0
    if bias is not None:
        check_fit(bias, scores.shape)
    total = causal if bias is None else bias + causal if is_causal else bias
    scores = scores if is_finite else ops.where(total == -math.inf, 0, scores)
    if bias is None:
        return weights_softmax(scores + total)
    blind = ops.all(total == -math.inf, axis=-1, keepdims=True)
    return ops.where(blind, 0, weights_softmax(scores + ops.where(blind, 0, total)))
