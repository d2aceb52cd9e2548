"""`torch.utils.data.distributed`."""

from collections.abc import Sized

from pullback.data import samplers as plain
from pullback.torch._spelling import absent
from pullback.torch.distributed import get_rank, get_world_size

__all__ = ["DistributedSampler"]


class DistributedSampler(plain.DistributedSampler):
    """One rank's share of a data set's indices. By default the rank is this process's."""

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        num_replicas = get_world_size() if num_replicas is None else num_replicas
        rank = get_rank() if rank is None else rank
        super().__init__(dataset, num_replicas, rank, shuffle, seed, drop_last)


__getattr__ = absent(__name__)
