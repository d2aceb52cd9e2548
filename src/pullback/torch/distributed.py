"""`torch.distributed` over `pullback.distributed`: one group, of the ranks that MPI has started.

As in PyTorch, a collective writes its result into a tensor, and has no gradient.
"""

import enum
import os
from types import SimpleNamespace
from typing import Any

from pullback import ops
from pullback.core.mode import no_grad
from pullback.core.tensor import Tensor
from pullback.distributed import collectives
from pullback.distributed.world import world
from pullback.nn.parameter import assign
from pullback.torch._spelling import absent, unsupported

__all__ = [
    "ReduceOp", "all_gather", "all_gather_into_tensor", "all_gather_object", "all_reduce",
    "barrier", "broadcast", "broadcast_object_list", "destroy_process_group", "gather",
    "get_backend", "get_rank", "get_world_size", "group", "init_process_group", "is_available",
    "is_gloo_available", "is_initialized", "is_mpi_available", "is_nccl_available", "reduce",
]  # fmt: skip

group = SimpleNamespace(WORLD=None)
_job = SimpleNamespace(backend=None)


class ReduceOp(enum.Enum):
    """How the ranks' tensors are combined."""

    SUM = "sum"
    AVG = "mean"
    MIN = "min"
    MAX = "max"
    PRODUCT = "product"


class Work:
    """What `async_op=True` returns. The work is done by then."""

    def wait(self, timeout: Any = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


def is_available() -> bool:
    """True."""
    return True


is_gloo_available = is_mpi_available = is_available


def is_nccl_available() -> bool:
    """False."""
    return False


def is_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return _job.backend is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: Any = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Joins the ranks that `mpiexec` has started, or makes a group of this process alone.

    MPI connects them, so nothing listens at the address of `init_method` or `store`.
    """
    if is_initialized():
        raise ValueError("init_process_group has been called already.")
    if backend is not None and not any(name in backend.lower() for name in ("gloo", "mpi")):
        unsupported(f"The backend {backend!r}", "On CPUs, write 'gloo'.")
    size = world_size if world_size > 0 else int(os.environ.get("WORLD_SIZE", world().size))
    if size != world().size:
        unsupported(
            f"A group of {size} processes, where MPI has started {world().size},",
            f"Start them with: mpiexec -n {size} python -m pullback.torch script.py",
        )
    if rank not in (-1, world().rank):
        raise ValueError(f"This process is MPI's rank {world().rank}, not {rank}.")
    _job.backend = backend or "gloo"


def _joined(group: Any) -> Any:
    if not is_initialized():
        raise ValueError("There is no process group. Call init_process_group first.")
    if group is not None:
        unsupported("A process group other than that of all ranks")
    return world()


def _done(async_op: bool) -> Work | None:
    return Work() if async_op else None


def destroy_process_group(group: Any = None) -> None:
    """Leaves the group."""
    _joined(group)
    _job.backend = None


def get_rank(group: Any = None) -> int:
    """This process's number, from 0."""
    return _joined(group).rank


def get_world_size(group: Any = None) -> int:
    """How many ranks there are."""
    return _joined(group).size


def get_backend(group: Any = None) -> str:
    """The name that `init_process_group` was given."""
    _joined(group)
    return _job.backend


def barrier(group: Any = None, async_op: bool = False, device_ids: Any = None) -> Work | None:
    """Waits for all ranks."""
    _joined(group)
    collectives.barrier()
    return _done(async_op)


@no_grad()
def _combined(tensor: Tensor, op: ReduceOp) -> Tensor:
    if op is ReduceOp.PRODUCT:
        return ops.prod(collectives.all_gather(tensor), axis=0)
    return collectives.all_reduce(tensor, op.value)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """Combines all ranks' tensors, into each of them."""
    _joined(group)
    assign(tensor, _combined(tensor, op))
    return _done(async_op)


def reduce(
    tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: Any = None, async_op: bool = False
) -> Work | None:
    """Combines all ranks' tensors, into that of rank `dst`."""
    is_receiver = get_rank(group) == collectives.checked_rank(dst)
    combined = _combined(tensor, op)
    if is_receiver:
        assign(tensor, combined)
    return _done(async_op)


@no_grad()
def broadcast(tensor: Tensor, src: int, group: Any = None, async_op: bool = False) -> Work | None:
    """Copies the tensor of rank `src` into every rank's."""
    _joined(group)
    assign(tensor, collectives.broadcast(tensor, src))
    return _done(async_op)


@no_grad()
def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """Copies each rank's tensor into its place in every rank's list."""
    if len(tensor_list) != get_world_size(group):
        raise ValueError(f"A list of {len(tensor_list)} cannot take {world().size} ranks' tensors.")
    for target, row in zip(tensor_list, collectives.all_gather(tensor)):
        assign(target, row.reshape(target.shape))
    return _done(async_op)


def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int = 0,
    group: Any = None,
    async_op: bool = False,
) -> Work | None:
    """Copies each rank's tensor into its place in the list of rank `dst`."""
    if get_rank(group) != collectives.checked_rank(dst):
        gather_list = [ops.zeros_like(tensor) for _ in range(world().size)]
    return all_gather(gather_list or [], tensor, group, async_op)


@no_grad()
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Any = None, async_op: bool = False
) -> Work | None:
    """Copies all ranks' tensors, stacked or joined along the first axis, into one."""
    _joined(group)
    assign(output_tensor, collectives.all_gather(input_tensor).reshape(output_tensor.shape))
    return _done(async_op)


def all_gather_object(object_list: list[Any], obj: Any, group: Any = None) -> None:
    """Fills the list with every rank's object."""
    if (job := _joined(group)).size > 1:
        job.meet("all_gather_object")
    for rank, item in enumerate(job.objects.allgather(obj) if job.size > 1 else [obj]):
        object_list[rank] = item


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: Any = None, device: Any = None
) -> None:
    """Fills the list with the objects that rank `src` has in its own."""
    collectives.checked_rank(src)
    if (job := _joined(group)).size > 1:
        job.meet(f"broadcast_object_list(src={src})")
        object_list[:] = job.objects.bcast(object_list, src)


__getattr__ = absent(__name__)
