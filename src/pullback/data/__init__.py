"""Data sets, and feeding them to a model in batches."""

from pullback.data.idx import read_idx
from pullback.data.mnist import LabelledImages, load_mnist

__all__ = ["LabelledImages", "load_mnist", "read_idx"]
