"""The loop behind `quad`: Gauss-Kronrod rules on intervals that are halved where the error is.

A singularity at an end makes the totals converge like geometric series, as the interval beside it
is halved. Wynn's epsilon algorithm finds their limit. See Piessens and others, QUADPACK, on QAGS.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from pullback import ops
from pullback.core.ir import Graph
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.stepping import EPS, TINY
from pullback.ops.index.gathers import gather_p, scatter_p
from pullback.transforms.control.cond import cond
from pullback.transforms.control.scan import scan
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.tracing import replay
from pullback.transforms.vmap import vmap

_GAUSS = 10
NODES = 2 * _GAUSS + 1
_COLUMNS = 16  # of Wynn's table. Each two remove one geometric series.


@functools.cache
def _rule() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Kronrod's nodes and weights on (0, 1), and the weights of the Gauss rule among them."""
    gauss, gauss_weights = legendre.leggauss(_GAUSS)
    # The new nodes are the roots of the polynomial of degree 11 whose product with Legendre's of
    # degree 10 is orthogonal to all of lower degree.
    x, w = legendre.leggauss(2 * _GAUSS)
    basis = legendre.legvander(x, _GAUSS + 1)
    products = basis[:, :-1].T * (w * basis[:, _GAUSS]) @ basis
    series = np.append(np.linalg.solve(products[:, :-1], -products[:, -1]), 1.0)
    nodes = np.concatenate([gauss, legendre.legroots(series).real])
    weights = np.linalg.solve(legendre.legvander(nodes, NODES - 1).T, np.eye(NODES)[0])
    return (nodes + 1) / 2, weights, np.pad(gauss_weights / 2, (0, _GAUSS + 1))


def stretched(u: Any, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The point of (a, b) for `u` in (0, 1), and its derivative in `u`. A limit may be infinite."""
    is_far_a, is_far_b = ops.isinf(a), ops.isinf(b)
    sign = ops.where(b < a, -1.0, 1.0)
    x = ops.where(is_far_a, ops.where(is_far_b, 0.0, b), a)
    x = x + sign * (ops.where(is_far_b, u / (1 - u), 0.0) - ops.where(is_far_a, (1 - u) / u, 0.0))
    slope = sign * (ops.where(is_far_b, (1 - u) ** -2, 0.0) + ops.where(is_far_a, u**-2, 0.0))
    is_far = is_far_a | is_far_b
    width = ops.where(is_far, 0.0, b) - ops.where(is_far, 0.0, a)
    return ops.where(is_far, x, a + width * u), ops.where(is_far, slope, width)


class _Intervals(NamedTuple):
    """Parts of (0, 1), each with its integral, that one's error and the integral of the size."""

    start: Tensor
    width: Tensor
    value: Tensor
    error: Tensor
    size: Tensor


class _Limit(NamedTuple):
    """The extrapolation. Arrays have an axis for the integrand's entries last.

    Attributes:
        width: An interval at an end is left alone if it is no wider, until the others are done.
        diagonals: The last three of Wynn's table, the newest first.
    """

    width: Tensor
    diagonals: Tensor
    value: Tensor
    error: Tensor


def integrate(*args: Tensor, integrand: Graph, limit: int, **_: Any) -> list[Tensor]:
    """From `(most turns, epsabs, epsrel, a, b, *consts)` to `(value, error, converged, turns)`.

    The integrand goes from `(x, *consts)` to a vector, and each entry converges or not by itself.
    """
    most, epsabs, epsrel, a, b, *consts = args
    count = integrand.outputs[0].size

    def f(u: Tensor) -> Tensor:
        x, slope = stretched(u, a, b)
        return replay(integrand, [x, *consts])[0] * slope

    def tolerance(parts: _Intervals, value: Tensor) -> Tensor:
        rounding = 200 * EPS * ops.nan_to_num(ops.sum(parts.size, axis=0), posinf=0.0)
        return ops.maximum(ops.maximum(epsabs, epsrel * abs(value)), rounding) + TINY

    def best(parts: _Intervals, limit: _Limit) -> tuple[Tensor, Tensor]:
        value, error = ops.sum(parts.value, axis=0), ops.sum(parts.error, axis=0)
        is_better = (limit.error < np.inf) & ~(error <= limit.error)
        return ops.where(is_better, limit.value, value), ops.where(is_better, limit.error, error)

    def turn(carry: Any) -> Any:
        parts, extrapolated, worst, turns, _, _ = carry
        parts = _halved(f, parts, worst, turns)
        allowed = tolerance(parts, total := ops.sum(parts.value, axis=0))
        rest = ops.sum(ops.where(_waits(parts, extrapolated)[:, None], 0.0, parts.error), axis=0)
        extrapolated = cond(
            ops.all(rest <= allowed / 2),
            lambda: _extended(extrapolated, total, rest),
            lambda: extrapolated,
        )
        value, error = best(parts, extrapolated)
        urgency = ops.where(
            _waits(parts, extrapolated), 0.0, ops.max(parts.error / allowed, axis=1)
        )
        converged = (error <= tolerance(parts, value)) & ops.isfinite(value)
        is_finite = ops.all(ops.isfinite(total))
        return parts, extrapolated, ops.argmax(urgency), turns + 1, converged, is_finite

    def goes_on(carry: Any) -> Tensor:
        *_, turns, converged, is_finite = carry
        return ~ops.all(converged) & is_finite & (turns < ops.minimum(most, limit - 1))

    empty = [ops.zeros((limit, count))] * 3
    parts = _Intervals(ops.zeros(limit), as_tensor(np.eye(1, limit)[0]), *empty)
    table = ops.full((3, _COLUMNS + 1, count), np.nan)
    extrapolated = _Limit(as_tensor(0.5), table, ops.zeros(count), ops.full((count,), np.inf))
    is_empty = ops.broadcast_to(a == b, (count,))
    start = parts, extrapolated, as_tensor(0), as_tensor(0), is_empty, as_tensor(True)
    parts, extrapolated, _, turns, converged, _ = while_loop(goes_on, turn, start)
    return [*best(parts, extrapolated), converged, turns]


def _halved(f: Callable[[Tensor], Tensor], parts: _Intervals, i: Tensor, turns: Tensor) -> Any:
    """The intervals, with the halves of number `i` in its place and in the next free one."""
    nodes, weights, gauss_weights = _rule()
    width = gather_p(parts.width, i) / 2
    starts = gather_p(parts.start, i) + width * np.arange(2.0)
    samples = vmap(f)((starts[:, None] + width * nodes).reshape(-1)).reshape(2, NODES, -1) * width

    def total(rule: np.ndarray, values: Tensor) -> Tensor:
        return ops.sum(rule[:, None] * values, axis=1)

    value, size = total(weights, samples), total(weights, abs(samples))
    # The difference is the error of the Gauss rule, and Kronrod's is of higher order.
    spread = total(weights, abs(samples - value[:, None]))
    ratio = ops.minimum(200 * abs(total(weights - gauss_weights, samples)) / (spread + TINY), 1.0)
    error = ops.maximum(spread * ratio * ops.sqrt(ratio), 50 * EPS * size)
    halves, places = (
        (starts, ops.stack([width, width]), value, error, size),
        ops.stack([i, turns + 1]),
    )
    return _Intervals(*(scatter_p(x, new, places) for x, new in zip(parts, halves)))


def _waits(parts: _Intervals, limit: _Limit) -> Tensor:
    is_at_end = (parts.start == 0) | (parts.start + parts.width == 1)
    return is_at_end & (parts.width <= limit.width)


def _extended(limit: _Limit, total: Tensor, rest: Tensor) -> _Limit:
    """The extrapolation with one more total, of which the inner intervals have the error `rest`."""

    def entry(carry: Any, above: Tensor) -> Any:
        own, before = carry
        return (before + 1 / (own - above), above), own

    _, newest = scan(entry, (total, ops.zeros_like(total)), limit.diagonals[0])
    recent = ops.concatenate([newest[None], limit.diagonals])
    errors = ops.sum(abs(recent[:1, ::2] - recent[1:, ::2]), axis=0)
    errors = ops.where(ops.isnan(errors), np.inf, errors)
    column = ops.argmin(errors, axis=0, keepdims=True)
    value, error = (ops.take_along_axis(x, column, axis=0)[0] for x in (newest[::2], errors))
    # The algorithm would also give a divergent series a limit.
    changes = abs(recent[:-1, 0] - recent[1:, 0])
    is_better = ops.all(changes[:-1] < 0.9999 * changes[1:], axis=0) & (error + rest < limit.error)
    value, error = (
        ops.where(is_better, value, limit.value),
        ops.where(is_better, error + rest, limit.error),
    )
    return _Limit(limit.width / 2, recent[:3], value, error)
