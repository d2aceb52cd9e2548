"""Data parallelism: each rank trains the same model on its own share of each batch."""

import functools
import itertools
import os
import sys
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core import tree
from pullback.core.errors import CaptureError, GradientError, ShapeError, user_line
from pullback.core.halves import kind_of
from pullback.core.mode import enable_grad, mode, no_grad, setting, suspended
from pullback.core.tape import Node, next_order
from pullback.core.tensor import Tensor, as_tensor, constant, value_of
from pullback.data.indexable import Subset
from pullback.distributed.collectives import (
    all_reduce,
    all_sum_p,
    checked_rank,
    in_buffers,
    wait_for_steps,
    with_scaled_gradient,
)
from pullback.distributed.world import tag_of, world
from pullback.ops.elementwise.family import chain
from pullback.ops.elementwise.identity import overwrite_p
from pullback.random import default_generator

_next_number = itertools.count(1).__next__


def _share(total: int, rank: int) -> slice:
    """Consecutive rows. The first ranks take one more when they do not divide evenly."""
    each, extra = divmod(total, world().size)
    return slice(*(each * r + min(r, extra) for r in (rank, rank + 1)))


def shard(data: Any) -> Any:
    """This rank's consecutive share of an array, a list or a data set."""
    part = _share(len(data), world().rank)
    if isinstance(data, Tensor | np.ndarray | list | range):
        return data[part]
    return Subset(data, range(part.start, part.stop))


def _parameters(things: Iterable[Any]) -> list[Tensor]:
    found: list[Tensor] = []
    for thing in things:
        if isinstance(thing, Tensor):
            found.append(thing)
        elif hasattr(thing, "parameters"):
            found += thing.parameters()
        elif hasattr(thing, "param_groups"):
            found += [param for group in thing.param_groups for param in group["params"]]
        elif not hasattr(thing, "state_dict"):
            raise TypeError(
                f"Ranks share tensors, modules, optimizers and whatever has a state_dict, not a "
                f"{type(thing).__name__}."
            )
    return list(dict.fromkeys(found))


def synchronize(*state: Any, src: int = 0) -> None:
    """Copies tensors, modules, optimizers and anything with a `state_dict` from rank `src`."""
    things, job = tree.flatten(state)[0], world()
    tensors, owners = _parameters(things), [x for x in things if hasattr(x, "state_dict")]
    if job.size == 1:
        return
    shapes = zlib.crc32(repr([(x.shape, x.dtype) for x in tensors]).encode())
    job.meet(f"synchronize of {len(tensors)} parameters, whose shapes have the hash {shapes}")
    mine = job.rank == checked_rank(src)
    sent = ([x.numpy() for x in tensors], [x.state_dict() for x in owners]) if mine else None
    values, states = job.objects.bcast(sent, src)
    if not mine:
        for tensor, value in zip(tensors, values, strict=True):
            tensor.data = value
        for owner, saved in zip(owners, states, strict=True):
            owner.load_state_dict(saved)


def average(x: Any) -> Any:
    """The mean of a tree of arrays over all ranks; inside a data-parallel step, weighted.

    `backward` does this to gradients by itself. Those from `pb.grad` or `autograd.grad` need it.
    """
    leaves, structure = tree.flatten(x)
    tensors = [as_tensor(leaf) for leaf in leaves]
    wait_for_steps("average")
    weight = as_tensor(1 / world().size) if mode.sharing is None else mode.sharing.weight

    def exchange(x: Tensor) -> Tensor:
        x = x if kind_of(x.dtype) in "fc" else x.astype(np.float64)
        weighted = chain(x, weight.astype(x.dtype))
        if mode.sharing is None or not mode.grad:
            return all_sum_p(weighted)
        # Gradients are weighted later, so the way back is again a weighted mean.
        return with_scaled_gradient(all_sum_p(overwrite_p(x, weighted)), weight)

    return tree.unflatten(structure, in_buffers(exchange, tensors))


class _Sharing:
    """What `backward` and the collectives see of the data-parallel step that is running."""

    def __init__(self, state: list[Any]) -> None:
        self.state = state
        with suspended():
            self.weight = Tensor(1.0)  # a tensor, so that compiled steps read it on each call
        self.began, self.arguments = 0, set[Tensor]()

    def total(self, tree: Any) -> Any:
        return all_reduce(tree)

    def average(self, tree: Any) -> Any:
        return average(tree)

    def gradients(self, found: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
        """One backward pass's gradients, with those of the parameters averaged over the ranks."""
        params = _parameters(self.state)
        for tensor in found.keys() - params - self.arguments:
            node: Node | None = tensor._node
            if node is not None and node.is_leaf and node.order < self.began:
                raise GradientError(
                    f"A tensor of shape {tensor.shape} gets a gradient at {user_line()}, but "
                    "data_parallel was not given it. Pass it, its module or its optimizer."
                )
        reached = np.array([param in found for param in params])
        if mode.capture is None:  # eager code may branch on its data, and so differ by rank
            reached = all_sum_p.on(reached.astype(np.int32))
        shared = list(itertools.compress(params, reached))
        own = [found[p] if p in found else ops.zeros_like(p) for p in shared]
        return found | dict(zip(shared, average(own)))


class _ParallelStep:
    def __init__(
        self, step: Callable[..., Any], state: list[Any], split: bool, mean: bool, weigh: Any
    ) -> None:
        functools.update_wrapper(self, step, updated=())
        self._step, self._split, self._mean, self._weigh = step, split, mean, weigh
        self._sharing, self._calls = _Sharing(state), itertools.count(1)
        self._place = f"data-parallel step {_next_number()}"
        self._ahead: int | None = None  # a rank that had data when others had run out
        self.tag = tag_of(self._place)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.capture is not None or mode.sharing is not None:
            raise CaptureError(
                f"The data-parallel step at {user_line()} is inside a capture or another such "
                "step. It goes outermost: data_parallel(pb.jit(step), ...)."
            )
        leaves, structure = tree.flatten(args)
        rows, batched = self._batch(leaves)
        self._sharing.arguments = {x for x in tree.flatten((args, kwargs))[0] if _is_tensor(x)}
        place = self._place
        if self._split:
            place += f" with a batch of {rows}"
            part = _share(rows, world().rank)
            # With no rows of its own, a rank repeats the first rank's, and they count for nothing.
            taken = part if part.stop > part.start else _share(rows, 0)
            args = tree.unflatten(
                structure, [x[taken] if b else x for x, b in zip(leaves, batched)]
            )
            rows = part.stop - part.start
        weight = as_tensor(self._weigh(*args, **kwargs)).item() if rows and self._weigh else rows
        if not 0 <= weight < np.inf:
            raise ValueError(f"weigh must give a finite number of at least 0, not {weight}.")
        # -1 asks for another rank's batch.
        weights = world().meet(place, weight if rows or self._split else -1)
        return self._run(weights, args, kwargs)

    def _batch(self, leaves: list[Any]) -> tuple[int, list[bool]]:
        """How many rows the batch has, and which of the arguments are part of it."""
        shared = (
            set(map(id, _parameters(self._sharing.state))) if any(map(_is_tensor, leaves)) else ()
        )
        batched = [
            isinstance(x, Tensor | np.ndarray) and x.ndim > 0 and id(x) not in shared
            for x in leaves
        ]
        lengths = {len(x) for x in itertools.compress(leaves, batched)}
        if len(lengths) > 1 or (self._split and not lengths):
            raise ShapeError(
                f"A data-parallel step takes its batch as positional arrays of one length, but got "
                f"lengths {sorted(lengths)}. Pass other arrays by keyword."
            )
        return min(lengths, default=1), batched

    def stand_in(self, weights: np.ndarray) -> None:
        """Takes a step that other ranks have begun, without data of its own."""
        with enable_grad():
            self._run(weights, (), {})

    def catch_up(self) -> None:
        """Ranks that stood in missed whatever the others did between steps."""
        source, self._ahead = self._ahead, None
        if source is not None:
            synchronize(self._sharing.state, src=source)

    def _run(self, weights: np.ndarray, args: Any, kwargs: Any) -> Any:
        if weights.max() <= 0:
            raise ValueError("No rank has any data for this step.")
        own, sharing = weights[world().rank], self._sharing
        if weights.min() < 0:
            self._ahead = int(weights.argmax())
            lent = self._lend(self._ahead, (args, kwargs))
            args, kwargs = lent if own < 0 else (args, kwargs)
        share = max(own, 0) / np.maximum(weights, 0).sum() if self._mean else own > 0
        sharing.weight._rebind(value_of(constant(np.array(share, np.float64))), None)
        sharing.began = next_order()
        with setting(sharing=sharing):
            result = self._step(*args, **kwargs)
            with no_grad():
                result = _combined(result, counts=bool(own > 0))
        if (call := next(self._calls)) & (call - 1) == 0:  # ever more rarely, so it costs nothing
            _check_equal(_parameters(sharing.state))
        return result

    def _lend(self, source: int, arguments: Any) -> Any:
        """One rank's arguments, with each rank's own model and optimizer in their places."""
        leaves, structure = tree.flatten(arguments)
        own = [*self._sharing.state, *_parameters(self._sharing.state)]
        places = {id(thing): i for i, thing in enumerate(own)}
        sent = [(places.get(id(x)), None if id(x) in places else x) for x in leaves]
        message = (sent, structure) if world().rank == source else None
        sent, structure = world().objects.bcast(message, source)
        return tree.unflatten(structure, [x if place is None else own[place] for place, x in sent])


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def _combined(result: Any, counts: bool) -> Any:
    """The result with its single numbers combined: floats like the loss, integers summed."""

    def combine(x: Any) -> Any:
        if not isinstance(x, Tensor | np.ndarray | np.number | float | int) or np.ndim(x):
            return x
        tensor = as_tensor(x)
        if tensor.dtype.kind == "b":
            return x
        new = average(tensor) if kind_of(tensor.dtype) in "fc" else all_sum_p(tensor * int(counts))
        if isinstance(x, Tensor):
            return new
        return np.array(new) if isinstance(x, np.ndarray) else type(x)(new.item())

    return tree.map_leaves(combine, result)


def _check_equal(params: list[Tensor]) -> None:
    """Ranks that drift apart would train different models, and nothing else would show it."""
    sizes = np.array([np.abs(param.numpy()).sum(dtype=np.float64) for param in params])
    everyone = np.array(world().communicator.allgather(sizes))
    if not np.allclose(everyone, everyone[0], rtol=1e-6, atol=0, equal_nan=True):
        raise GradientError(
            "The ranks' parameters have drifted apart. backward() averages gradients by itself, "
            "but those from pb.grad or autograd.grad need distributed.average; and every rank "
            "must load the same checkpoint and set the same learning rate."
        )


def data_parallel(
    step: Callable[..., Any],
    *state: Any,
    split: bool = True,
    reduction: str = "mean",
    weigh: Callable[..., Any] | None = None,
    quiet: bool = True,
) -> Callable[..., Any]:
    """Makes a training step compute on all ranks what it would compute on the whole batch.

    Every rank calls this, and then the returned function. Each `backward` inside it gives the
    gradients for the whole batch, so clipping and accumulation work unchanged. Single floats
    that the step returns are combined like the loss, single integers are summed, and arrays
    stay the rank's own. With one process, it returns `step` itself.

    Args:
        step: A function, compiled or not, whose positional arrays are the batch.
        *state: The modules, optimizers, schedules or tensors that it trains. They are copied
            from rank 0 now. So is the random generator, which then gives each rank its own stream.
        split: Every rank passes the same batch, and takes its share of the rows. With False each
            rank passes rows of its own; one that runs out keeps up inside `barrier()`.
        reduction: Whether the loss is a "mean" or a "sum" over the batch.
        weigh: Gives, from a rank's arguments, what its mean divides by, if not its rows.
        quiet: From now on only rank 0 writes to standard output and in `pb.save`.
    """
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction is 'mean' or 'sum', not {reduction!r}.")
    things, job = tree.flatten(state)[0], world()
    synchronize(things, default_generator)
    if job.size == 1:
        return step
    default_generator._use_stream(job.rank)
    if quiet and job.rank > 0 and not job.silent:
        sys.stdout.flush()
        job.silent, sys.stdout = True, open(os.devnull, "w")  # noqa: SIM115
    parallel = _ParallelStep(step, things, split, reduction == "mean", weigh)
    if not split:
        job.joinable.append(parallel)
    return parallel
