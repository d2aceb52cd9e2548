"""Data sets, and feeding them to a model in batches."""

from pullback.data.idx import read_idx
from pullback.data.indexable import (
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    default_collate,
    random_split,
)
from pullback.data.loader import DataLoader
from pullback.data.mnist import LabelledImages, load_mnist

__all__ = [
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "LabelledImages",
    "Subset",
    "TensorDataset",
    "default_collate",
    "load_mnist",
    "random_split",
    "read_idx",
]
