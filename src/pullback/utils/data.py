"""The names of `pullback.data` that `torch.utils.data` has too."""

from pullback.data import (
    DataLoader,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    default_collate,
    random_split,
)

__all__ = [
    "DataLoader", "Dataset", "IterableDataset", "Subset", "TensorDataset", "default_collate",
    "random_split",
]  # fmt: skip
