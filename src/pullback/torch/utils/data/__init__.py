"""`torch.utils.data`: Pullback's data sets and loader, with batches of the dialect."""

from pullback.data import (
    BatchSampler,
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    RandomSampler,
    Sampler,
    SequentialSampler,
    StackDataset,
    Subset,
    SubsetRandomSampler,
    get_worker_info,
    random_split,
)
from pullback.torch._spelling import absent
from pullback.torch.nn._aliases import submodule
from pullback.torch.utils.data import dataloader, dataset, distributed, sampler
from pullback.torch.utils.data.dataloader import DataLoader, default_collate, default_convert
from pullback.torch.utils.data.dataset import TensorDataset
from pullback.torch.utils.data.distributed import DistributedSampler
from pullback.torch.utils.data.sampler import WeightedRandomSampler

__all__ = [
    "BatchSampler", "ChainDataset", "ConcatDataset", "DataLoader", "Dataset", "DistributedSampler",
    "IterableDataset", "RandomSampler", "Sampler", "SequentialSampler", "StackDataset", "Subset",
    "SubsetRandomSampler", "TensorDataset", "WeightedRandomSampler", "dataloader", "dataset",
    "default_collate", "default_convert", "distributed", "get_worker_info", "random_split",
    "sampler",
]  # fmt: skip

# Where programs found these before they were public.
_COLLATING = {"default_collate": default_collate, "default_convert": default_convert}
_collate = submodule(f"{__name__}._utils.collate", _COLLATING)
_utils = submodule(f"{__name__}._utils", {"collate": _collate, "__path__": []})

__getattr__ = absent(__name__)
