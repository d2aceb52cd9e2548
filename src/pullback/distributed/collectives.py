"""Collectives: primitives that every rank applies together.

Their derivatives are those of the sum of all ranks' results.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.errors import CaptureError, user_line
from pullback.core.halves import kind_of, widened
from pullback.core.ir import Spec
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.distributed.world import world
from pullback.ops.elementwise.arithmetic import like
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import overwrite_p
from pullback.ops.rules import linear, same_spec

BUFFER_BYTES = 1 << 25  # enough to hide a message's latency; more would only cost memory
PIECE_BYTES = 1 << 30  # Open MPI counts a message in 32 bits


def _ready(name: str, x: np.ndarray) -> np.ndarray:
    """`x` in C order, once every rank has come with one like it."""
    world().meet(f"{name} of {x.dtype} {x.shape}")
    return np.asarray(x, order="C")


def _bytes(x: np.ndarray) -> np.ndarray:
    return x.reshape(-1).view(np.uint8)


def _pieces(flat: np.ndarray, ranks: int = 1) -> list[slice]:
    """Parts of a vector, each of which fits one message, with those of so many ranks."""
    step = max(PIECE_BYTES // (flat.itemsize * ranks), 1)
    return [slice(start, start + step) for start in range(0, flat.size, step)]


def _all_reduce(x: np.ndarray, op: str = "sum") -> np.ndarray:
    if world().size == 1:
        return x
    from mpi4py import MPI

    carrier = np.uint8 if x.dtype == bool else widened(x.dtype)  # types that MPI adds
    own = _ready(f"all_reduce({op})", x).astype(carrier, copy=False)
    flat, out = own.reshape(-1), np.empty(own.size, own.dtype)
    for piece in _pieces(flat):
        world().communicator.Allreduce(flat[piece], out[piece], getattr(MPI, op.upper()))
    return out.reshape(x.shape).astype(x.dtype, copy=False)


def _extreme(x: np.ndarray, op: str) -> np.ndarray:
    out = _all_reduce(x, op)
    if kind_of(x.dtype) != "f":
        return out
    return np.where(~_all_reduce(np.asarray(np.isnan(x)), "max"), out, np.nan)  # MPI may drop a NaN


def _broadcast(x: np.ndarray, src: int) -> np.ndarray:
    if world().size == 1:
        return x
    own = _ready(f"broadcast(src={src})", x)
    out = own if world().rank == src else np.empty(x.shape, x.dtype)
    for piece in _pieces(flat := _bytes(out)):
        world().communicator.Bcast(flat[piece], src)
    return out


def _all_gather(x: np.ndarray) -> np.ndarray:
    if world().size == 1:
        return x[None]
    out = np.empty((world().size, *x.shape), x.dtype)
    own = _bytes(_ready("all_gather", x))
    rows = _bytes(out).reshape(world().size, own.size)
    for piece in _pieces(own, world().size):
        gathered = np.ascontiguousarray(rows[:, piece])  # a copy, unless it is the only piece
        world().communicator.Allgather(own[piece], gathered)
        rows[:, piece] = gathered
    return out


def _tie_share(x: Any, out: Any) -> Any:
    wins = like(x == out, out)
    return wins / all_sum_p.on(wins)


all_sum_p: Primitive = linear(
    "all_sum",
    _all_reduce,
    spec=same_spec,
    transpose=lambda g, x: all_sum_p.on(g),
    batch=lambda args, _: all_sum_p(args[0]),
    has_effect=True,
)
all_extreme_p: Primitive = Primitive(
    "all_extreme",
    _extreme,
    spec=same_spec,
    vjp=lambda g, out, args, needs, op: (chain(all_sum_p.on(g), _tie_share(args[0], out)),),
    jvp=lambda tangents, out, args, op: all_sum_p.on(chain(tangents[0], _tie_share(args[0], out))),
    batch=lambda args, _, op: all_extreme_p(args[0], op=op),
    has_effect=True,
)
from_rank_p: Primitive = linear(
    "from_rank",
    _broadcast,
    spec=same_spec,
    transpose=lambda g, x, src: chain(all_sum_p.on(g), int(world().rank == src)),
    batch=lambda args, _, src: from_rank_p(args[0], src=src),
    has_effect=True,
)
all_gather_p: Primitive = linear(
    "all_gather",
    _all_gather,
    spec=lambda x: Spec((world().size, *x.shape), x.dtype),
    transpose=lambda g, x: all_sum_p.on(g)[world().rank],
    batch=lambda args, _: ops.swapaxes(all_gather_p(args[0]), 0, 1),
    has_effect=True,
)


def in_buffers(exchange: Callable[[Tensor], Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Applies a collective that keeps shapes to many tensors, packed into a few flat buffers."""
    buffers: list[list[int]] = []
    filling: dict[np.dtype, tuple[list[int], int]] = {}
    for i, x in enumerate(tensors):
        members, size = filling.get(x.dtype, ([], 0))
        if not members or (size + x.size) * x.dtype.itemsize > BUFFER_BYTES:
            members, size = [], 0
            buffers.append(members)
        members.append(i)
        filling[x.dtype] = members, size + x.size
    results = list(tensors)
    for members in buffers:
        if len(members) == 1:
            results[members[0]] = exchange(tensors[members[0]])
            continue
        flat, start = exchange(ops.concatenate([tensors[i] for i in members], axis=None)), 0
        for i in members:
            results[i] = flat[start : start + tensors[i].size].reshape(tensors[i].shape).copy()
            start += tensors[i].size
    return results


def with_scaled_gradient(x: Tensor, factor: Tensor) -> Tensor:
    """The same value, whose gradient is multiplied by `factor` on its way back."""
    return overwrite_p(chain(x, factor.astype(x.dtype)), x) if kind_of(x.dtype) in "fc" else x


def _weighted(collective: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """In a data-parallel step, a rank's gradient is weighted only once it is complete.

    So what crosses ranks before that takes on the sender's weight and sheds the receiver's.
    """
    if mode.sharing is None:
        return collective(x)
    weight = mode.sharing.weight
    x = with_scaled_gradient(x, 1 / ops.where(weight > 0, weight, np.inf))
    return with_scaled_gradient(collective(x), weight)


def wait_for_steps(name: str) -> None:
    """Before an eager collective, helps the ranks that still have batches to train on."""
    if world().joinable and mode.capture is None and mode.sharing is None:
        world().meet(name, may_wait=True)


def _on_tree(collective: Callable[[Tensor], Tensor], values: Any, name: str) -> Any:
    leaves, structure = tree.flatten(values)
    tensors = [as_tensor(leaf) for leaf in leaves]
    wait_for_steps(name)
    return tree.unflatten(structure, in_buffers(functools.partial(_weighted, collective), tensors))


@dispatched
def all_reduce(x: Any, op: str = "sum") -> Any:
    """The "sum", "mean", "max" or "min" of `x` over all ranks, element by element.

    `x` is an array or a tree of them, of the same shapes on every rank. It is not changed.
    """
    if op not in ("sum", "mean", "max", "min"):
        raise ValueError(f"op is 'sum', 'mean', 'max' or 'min', not {op!r}.")

    def reduce(x: Tensor) -> Tensor:
        if op in ("max", "min"):
            return all_extreme_p(x, op=op)
        total = all_sum_p(x.sum(axis=()) if x.dtype.kind in "biu" else x)  # widened, as in `sum`
        return total / world().size if op == "mean" else total

    return _on_tree(reduce, x, "all_reduce")


def checked_rank(src: int) -> int:
    if not 0 <= src < world().size:
        raise ValueError(f"There is no rank {src} among {world().size}.")
    return src


@dispatched
def broadcast(x: Any, src: int = 0) -> Any:
    """The `x` of rank `src`. The others pass an array, or a tree, of the same shapes and dtypes."""
    return _on_tree(functools.partial(from_rank_p, src=checked_rank(src)), x, "broadcast")


@dispatched
def all_gather(x: Any) -> Any:
    """Every rank's `x`, stacked in order on a new first axis. `x` may be a tree."""
    wait_for_steps("all_gather")
    return tree.map_leaves(lambda leaf: _weighted(all_gather_p, as_tensor(leaf)), x)


def barrier() -> None:
    """Waits for all ranks. Meanwhile this one helps those that still have batches to train on."""
    if mode.capture is not None:
        raise CaptureError(f"barrier() at {user_line()} cannot be compiled. Call it outside.")
    if world().size > 1:
        world().meet("barrier", may_wait=mode.sharing is None)
