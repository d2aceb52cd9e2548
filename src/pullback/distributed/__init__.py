"""Training across processes and machines on MPI. Without a launcher there is one rank."""

from pullback.distributed.collectives import all_gather, all_reduce, barrier, broadcast
from pullback.distributed.parallel import average, data_parallel, shard, synchronize
from pullback.distributed.world import abort
from pullback.distributed.world import world as _world

__all__ = [
    "abort", "all_gather", "all_reduce", "average", "barrier", "broadcast", "data_parallel",
    "rank", "shard", "synchronize", "world_size",
]  # fmt: skip


def rank() -> int:
    """This process's number, from 0."""
    return _world().rank


def world_size() -> int:
    """How many ranks there are."""
    return _world().size
