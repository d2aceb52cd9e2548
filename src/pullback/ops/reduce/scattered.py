"""Reductions into the elements of a vector, at positions that may repeat."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import iota
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.family import chain
from pullback.ops.index.gathers import gather_p, scatter_add_p, scatter_p
from pullback.ops.index.sorting import argsort
from pullback.ops.rules import or_zeros, same_spec
from pullback.ops.shape.joining import concatenate
from pullback.ops.shape.reshaping import with_batch_axis

EXTREMES = ("maximum", "minimum", "fmax", "fmin")


def _scatter_extreme(x: np.ndarray, updates: Any, positions: Any, how: str) -> np.ndarray:
    out = x.copy()
    with np.errstate(invalid="ignore"):
        getattr(np, how).at(out, positions, updates)
    return out


def _shares(out: Any, x: Any, updates: Any, positions: Any) -> tuple[Any, Any]:
    """The part that each element and each update has in the result. Ties share equally."""

    def wins(candidate: Any, best: Any) -> Any:
        return ((candidate == best) | (np.isnan(candidate) & np.isnan(best))).astype(x.dtype)

    kept, taken = wins(x, out), wins(updates, gather_p.on(out, positions))
    count = scatter_add_p.on(kept, taken, positions)
    return kept / count, taken / gather_p.on(count, positions)


def _vjp(g: Any, out: Any, args: Any, needs: Any, how: str) -> tuple[Any, Any]:
    kept, taken = _shares(out, *args)
    return chain(g, kept), chain(gather_p.on(g, args[2]), taken)


def _jvp(tangents: Any, out: Any, args: Any, how: str) -> Any:
    changes = map(chain, map(or_zeros, tangents[:2], args), _shares(out, *args))
    return scatter_add_p.on(*changes, args[2])


def _batch(args: Any, batched: Any, how: str) -> Tensor:
    x, updates, positions = with_batch_axis(args, batched)
    positions = positions + iota(x.shape[0])[:, None] * x.shape[1]
    out = scatter_extreme_p(x.ravel(), updates.ravel(), positions.ravel(), how=how)
    return out.reshape(x.shape)


# One of `EXTREMES` at int64 positions, which lie in [0, len(x)). The updates have x's dtype.
scatter_extreme_p: Primitive = Primitive(
    "scatter_extreme",
    _scatter_extreme,
    spec=same_spec,
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    routine="scatter_extreme",
)


def scatter_associative(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, updates: Tensor, positions: Tensor
) -> Tensor:
    """The same for any associative function, in log(n) steps over the sorted updates.

    Each update ends as the result of all up to it at its position, and the last write wins.
    """
    order = argsort(positions)
    positions, totals = positions[order], updates[order]
    for step in range(max(len(order) - 1, 0).bit_length()):
        reach = 1 << step
        together, later = positions[:-reach] == positions[reach:], totals[reach:]
        later = where(together, combine(totals[:-reach], later), later)
        totals = concatenate([totals[:reach], later])
    return scatter_p(x, combine(x[positions], totals).astype(x.dtype), positions)
