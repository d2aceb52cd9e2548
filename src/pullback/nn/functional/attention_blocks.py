"""Attention one block of queries and keys at a time, so that the scores are never stored.

The method is that of Milakov and Gimelshein (2018) and Dao et al. (2022). The forward pass keeps,
for each query, the top score so far and the sum of `exp(score - top)`. The backward pass computes
each block's weights again from those two. Only the compiler runs this code.

A block of scores has a row for each key, so that what belongs to a query is a lane of a vector.
The last block along an axis is moved back to end with it, and ignores what it sees again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.halves import widened
from pullback.core.ir import Shape, Spec
from pullback.core.tensor import Tensor
from pullback.nn.functional.attention_weights import finite_part, hides_whole_keys
from pullback.ops.contract.products import contract_p
from pullback.ops.creation.filled import iota
from pullback.ops.index.gathers import gather_p, scatter_add_p
from pullback.ops.shape.slices import windows_p
from pullback.random.threefry import bits_at
from pullback.transforms.control.scan import scan
from pullback.transforms.control.scan_rules import scan_p
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.tracing import build

BLOCK = 128  # queries or keys; a block's scores and operands then fit in a second-level cache

_POSITION = np.dtype(np.int32)  # as wide as a float32, so that it fills the same vectors


class Operands(NamedTuple):
    """Tensors of one rank, whose leading axes broadcast. The queries are already scaled.

    Keys and values may be of half size. The queries have the dtype that all is computed in.

    `noise` is dropout's, or empty: a generator's key, the draw's number, the place of each
    matrix in that draw, the length of its rows, and the rate. Each has shape (..., 1, 1).
    """

    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None
    noise: Sequence[Tensor]

    @classmethod
    def of(cls, args: Sequence[Any], has_bias: bool) -> "Operands":
        query, key, value, *rest = args
        return cls(query, key, value, rest[0] if has_bias else None, rest[has_bias:])


def leading_shape(args: Sequence[Any]) -> Shape:
    return np.broadcast_shapes(*(x.shape[:-2] for x in args))


def is_kept(noise: Sequence[Tensor], queries: Tensor, keys: Tensor) -> Tensor:
    """Dropout's choice for the weights at these positions, as `dropout` would make it."""
    key, draw, first, stride, rate = noise
    places = first + queries.astype(np.uint32) * stride + keys.astype(np.uint32)
    word = bits_at(key, draw, places, places.dtype)
    return (word >> 8).astype(np.int32).astype(np.float32) * 2.0**-24 >= rate


def _block_size(length: int) -> int:
    """The size that covers the length in the fewest blocks, and fills whole vectors."""
    each = -(-length // -(-length // BLOCK))
    return min(-(-each // 16) * 16, length)


def _product(formula: str, a: Tensor, b: Tensor) -> Tensor:
    return contract_p(a, b, labels=tuple(formula.replace("->", ",").split(",")))


class _Matrix:
    """One place along the leading axes: a head of one example."""

    def __init__(self, lead: Shape, number: Tensor) -> None:
        self._index = [number // math.prod(lead[i + 1 :]) % n for i, n in enumerate(lead)]

    def block(self, x: Tensor, rows: tuple[Any, int], columns: Any = None) -> Tensor:
        """`x[..., rows, columns]`, each given as a start and a count. A size of 1 stays so."""
        zero = ops.zeros((), np.int64)
        spans = [rows, columns or (zero, x.shape[-1])]
        spans = [(zero, 1) if n == 1 else span for span, n in zip(spans, x.shape[-2:])]
        index = [zero if n == 1 else i for i, n in zip(self._index, x.shape)]
        windows = windows_p(x, window=tuple((count, 1, 1) for _, count in spans))
        found = gather_p(windows, *index, *(start for start, _ in spans), in_range=True)
        return found.astype(widened(x.dtype))


class _Queries:
    """A block of one matrix's queries, and its walk along the keys that they may see."""

    def __init__(self, given: Operands, causal: bool, matrix: _Matrix, number: Tensor) -> None:
        self._given, self._causal, self._matrix = given, causal, matrix
        length, self._keys = given.query.shape[-2], given.key.shape[-2]
        size = _block_size(length)
        self.span = ops.minimum(number * size, length - size), size
        self._positions = _positions(self.span)
        self.is_new = self._positions >= (number * size).astype(_POSITION)
        self.query = matrix.block(given.query, self.span)
        self._noise = [matrix.block(x, self.span) for x in given.noise]

    def walk(self, visit: Callable[..., Any], state: Any) -> Any:
        """Repeats `state = visit(state, span, scores, kept)` for each block of keys."""
        size, (first, end) = _block_size(self._keys), self._visible()

        def step(carry: Any) -> Any:
            cursor, state = carry
            span = ops.minimum(cursor, self._keys - size), size
            positions = _positions(span)[:, None]
            kept = is_kept(self._noise, self._positions, positions) if self._noise else None
            return cursor + size, visit(state, span, self._scores(span, positions, cursor), kept)

        return while_loop(lambda carry: carry[0] < end, step, (first, state))[1]

    def values(self, span: tuple[Tensor, int]) -> Tensor:
        """A block of values, with zeros for those that are hidden from all the queries alike."""
        values, bias = self._matrix.block(self._given.value, span), self._given.bias
        if bias is None or not hides_whole_keys(bias, self._causal):
            return values
        return ops.where(self._matrix.block(bias, self.span, span).mT == -math.inf, 0, values)

    def _visible(self) -> tuple[Tensor, Any]:
        """The first key that any of these queries sees, and the one after the last."""
        first, end = ops.zeros((), np.int64), self._keys
        if (bias := self._given.bias) is not None:
            seen = ops.max(self._matrix.block(bias, self.span), axis=0) != -math.inf
            first = ops.min(ops.where(seen, iota(self._keys), self._keys))
            end = ops.max(ops.where(seen, iota(self._keys) + 1, 0))
        return first, ops.minimum(end, self.span[0] + self.span[1]) if self._causal else end

    def _scores(self, span: tuple[Tensor, int], positions: Tensor, cursor: Tensor) -> Tensor:
        given = self._given
        scores = _product("kd,qd->kq", self._matrix.block(given.key, span), self.query)
        if given.bias is not None:
            bias = self._matrix.block(given.bias, self.span, span).mT
            scores = ops.where(bias == -math.inf, bias, scores + bias)
        if given.bias is not None or self._keys % span[1]:
            scores = ops.where(positions < cursor.astype(_POSITION), -math.inf, scores)
        return ops.where(positions > self._positions, -math.inf, scores) if self._causal else scores


def _positions(span: tuple[Tensor, int]) -> Tensor:
    return span[0].astype(_POSITION) + iota(span[1], _POSITION)


def _added(total: Tensor, rows: Tensor, span: tuple[Tensor, int]) -> Tensor:
    return scatter_add_p(total, rows, span[0] + iota(span[1]), in_range=True)


def _in_parallel(turn: Callable[..., Any], args: Sequence[Tensor], count: int) -> list[Tensor]:
    """The stacked results of `turn(number, *args)`, for each number up to `count`."""
    body = build(lambda *xs: turn(xs[-1], *xs[:-1]), [*args, Spec((), np.dtype(np.int64))])
    counts = {"n_consts": len(args), "n_carry": 0, "length": count}
    return scan_p(*args, iota(count), body=body, reverse=False, parallel=True, **counts)


def _joined(blocks: Tensor, lead: Shape, length: int) -> Tensor:
    """Each matrix's rows, from its blocks of them."""
    size, width = blocks.shape[-2:]
    rows = blocks.reshape((*lead, -(-length // size) * size, width))
    if rest := length % size:
        return ops.concatenate([rows[..., : length - rest, :], rows[..., -rest:, :]], axis=-2)
    return rows


def _finite(top: Tensor) -> Tensor:
    """What to take from the scores before `exp`. A query may have seen no key."""
    return ops.where(top == -math.inf, 0, top)


def forward(*args: Tensor, causal: bool, has_bias: bool) -> list[Tensor]:
    """The result, and for each query its top score and 1 over the sum of its powers."""
    lead, length, dtype = leading_shape(args), args[0].shape[-2], args[0].dtype
    size = _block_size(length)
    blocks = -(-length // size)

    def turn(number: Tensor, *args: Tensor) -> list[Tensor]:
        given, matrix = Operands.of(args, has_bias), _Matrix(lead, number // blocks)
        queries = _Queries(given, causal, matrix, number % blocks)

        def visit(state: Any, span: Any, scores: Tensor, kept: Tensor | None) -> Any:
            old_top, total, mixed = state
            top = ops.maximum(old_top, ops.max(scores, axis=0))
            powers, decay = ops.exp(scores - _finite(top)), ops.exp(old_top - _finite(top))
            total = total * decay + ops.sum(powers, axis=0)
            powers = powers if kept is None else ops.where(kept, powers, 0)
            new = _product("kd,kq->dq", queries.values(span), powers)
            return top, total, mixed * decay + new

        nothing = ops.zeros((given.value.shape[-1], size), dtype)
        start = ops.full(size, -math.inf, dtype), ops.zeros(size, dtype), nothing
        top, total, mixed = queries.walk(visit, start)
        share = ops.where(total == 0, 0, 1 / total)
        return [(mixed * share).mT, _finite(top)[:, None], share[:, None]]

    return [_joined(x, lead, length) for x in _in_parallel(turn, args, math.prod(lead) * blocks)]


def backward(*args: Tensor, causal: bool, has_bias: bool) -> list[Tensor]:
    """The gradients of the queries, keys and values of each matrix.

    The arguments are the result's gradient, the three results of `forward`, and its operands.
    """
    lead, length = leading_shape(args), args[0].shape[-2]

    def turn(number: Tensor, *args: Tensor) -> list[Tensor]:
        given, matrix = Operands.of(args[4:], has_bias), _Matrix(lead, number)

        def of_queries(totals: Any, block: Tensor) -> Any:
            queries = _Queries(given, causal, matrix, block)
            g, out, top, share = (matrix.block(x, queries.span) for x in args[:4])
            g = ops.where(queries.is_new[:, None], g * share, 0)  # so the powers need no share
            mean = ops.sum(g * out, axis=1)

            def visit(state: Any, span: Any, scores: Tensor, kept: Tensor | None) -> Any:
                d_query, d_key, d_value = state
                powers = ops.exp(scores - top.mT)
                slopes = _product("kd,qd->kq", queries.values(span), g)
                slopes = powers * ((slopes if kept is None else ops.where(kept, slopes, 0)) - mean)
                powers = powers if kept is None else ops.where(kept, powers, 0)
                keys = matrix.block(given.key, span)
                keys = finite_part(keys) if causal or has_bias else keys
                return (
                    d_query + _product("kq,kd->qd", slopes, keys),
                    _added(d_key, _product("kq,qd->kd", slopes, queries.query), span),
                    _added(d_value, _product("kq,qd->kd", powers, g), span),
                )

            d_query, *totals = queries.walk(visit, (ops.zeros_like(queries.query), *totals))
            return totals, d_query

        zeros = [ops.zeros(x.shape[-2:], args[0].dtype) for x in (given.key, given.value)]
        totals, d_query = scan(of_queries, zeros, iota(-(-length // _block_size(length))))
        return [d_query, *totals]

    d_query, *others = _in_parallel(turn, args, math.prod(lead))
    return [_joined(d_query, lead, length), *(x.reshape(lead + x.shape[1:]) for x in others)]
