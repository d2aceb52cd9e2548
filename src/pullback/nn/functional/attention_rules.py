"""The primitives of attention by blocks, and their rules.

The gradients of queries, keys and values go by blocks too. All other derivatives (forward mode,
higher orders, a learned bias) are those of the plain formula, and so store the scores.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.compiler.eager import run_natively
from pullback.core.ir import Spec
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.functional.attention_blocks import (
    Operands,
    backward,
    forward,
    is_kept,
    leading_shape,
)
from pullback.nn.functional.attention_weights import attention_weights, with_safe_values
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.identity import stop_gradient_p
from pullback.transforms.derivatives import Linearization
from pullback.transforms.subgraphs import present, select, spread

_SAVED = 3  # the results of the forward pass, which only spare the backward pass some work


def _at_full_size(args: Sequence[Tensor], count: int) -> list[Tensor]:
    """The first few operands, with all the leading axes."""
    return [ops.broadcast_to(x, leading_shape(args) + x.shape[-2:]) for x in args[:count]]


def _plain_forward(*args: Tensor, causal: bool, has_bias: bool) -> list[Tensor]:
    given, (query,) = Operands.of(args, has_bias), _at_full_size(args, 1)
    key, value = with_safe_values(query, given.key, given.value, given.bias, causal)
    weights = attention_weights(query, key, given.bias, causal, scale=1)
    if given.noise:
        queries, keys = weights.shape[-2:]
        weights = ops.where(is_kept(given.noise, iota(queries)[:, None], iota(keys)), weights, 0)
    return [ops.matmul(weights, value)]


def _plain_backward(g: Tensor, *args: Tensor, **params: Any) -> list[Tensor]:
    operands = args[_SAVED:]
    inputs = [x.astype(g.dtype) for x in _at_full_size([*operands, g], 3)]
    run = Linearization(lambda *xs: _plain_forward(*xs, *operands[3:], **params), inputs)
    return run.pull([ops.broadcast_to(g, run.outputs[0].shape)])


def _linearized(
    formula: Callable[..., Any], args: Sequence[Any], varying: Sequence[Any], params: Any
) -> Linearization:
    """The formula as a function of the flagged operands."""
    args = list(map(as_tensor, args))
    return Linearization(
        lambda *xs: formula(*spread(xs, varying, args), **params), select(args, varying)
    )


def _vjp_of(formula: Callable[..., Any]) -> Callable[..., list[Any]]:
    def vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
        return spread(_linearized(formula, args, needs, params).pull(g), needs)

    return vjp


def _jvp_of(formula: Callable[..., Any]) -> Callable[..., list[Any]]:
    def jvp(tangents: Any, out: Any, args: Any, **params: Any) -> list[Any]:
        varying = present(tangents)
        found = _linearized(formula, args, varying, params).push(select(tangents, varying))
        return found + [None] * (len(out) - len(found))

    return jvp


def _vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
    if any(needs[3:]):
        return _vjp_of(_plain_forward)(g, out, args, needs, **params)
    slopes = attention_gradient_p.on(g[0], *map(stop_gradient_p.on, out), *args, **params)
    return [x if needed else None for x, needed in zip([*slopes, *args[3:]], needs)]


def _by_blocks(name: str, blocks: Any, shapes: Callable[..., Any], **rules: Any) -> Primitive:
    def spec(*args: Any, **_: Any) -> list[Spec]:
        return [Spec(leading_shape(args) + own, args[0].dtype) for own in shapes(*args)]

    def evaluate(*arrays: np.ndarray, **params: Any) -> list[np.ndarray]:
        return run_natively(blocks, arrays, tuple(range(arrays[0].ndim)), **params)

    def batch(args: Any, batched: Any, **params: Any) -> list[Tensor]:
        return primitive(*(x if flag else x[None] for x, flag in zip(args, batched)), **params)

    primitive = Primitive(
        name, evaluate, spec=spec, batch=batch, decompose=blocks, multiple=True, **rules
    )
    return primitive


attention_p = _by_blocks(
    "nn.attention",
    forward,
    lambda query, key, value, *_: [(query.shape[-2], n) for n in (value.shape[-1], 1, 1)],
    vjp=_vjp,
    jvp=_jvp_of(_plain_forward),
)
attention_gradient_p = _by_blocks(
    "nn.attention_gradient",
    backward,
    lambda g, *args: [x.shape[-2:] for x in args[_SAVED : _SAVED + 3]],
    vjp=_vjp_of(_plain_backward),
    jvp=_jvp_of(_plain_backward),
)
