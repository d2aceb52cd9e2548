"""Data sets, with PyTorch's names: anything that has a length and can be indexed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.halves import is_bfloat16_number, kind_of
from pullback.core.tensor import Tensor, as_tensor, constant
from pullback.random import Generator, default_generator

Example = TypeVar("Example", covariant=True)


class Dataset(Generic[Example]):
    """A base class for data sets. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")


class IterableDataset(Dataset[Example]):
    """A base class for streams of examples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each array. NumPy arrays, mapped files too, are not copied."""

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(x if isinstance(x, np.ndarray) else as_tensor(x) for x in tensors)
        if len({x.shape[:1] for x in self.tensors}) != 1 or not self.tensors[0].shape:
            shapes = [x.shape for x in self.tensors]
            raise ShapeError(f"TensorDataset needs arrays of one length, but got shapes {shapes}.")

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(as_tensor(x[index]) for x in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class Subset(Dataset[Any]):
    """The examples of `dataset` at these indices."""

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset = dataset
        self.indices = indices.tolist() if isinstance(indices, Tensor | np.ndarray) else indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[self.indices[index]]

    def __len__(self) -> int:
        return len(self.indices)


def shuffled(count: int, seed: int) -> np.ndarray:
    """The numbers below `count`, in the order that this seed stands for."""
    return Generator(seed).permutation(count).numpy()


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset]:
    """Deals the examples into subsets at random.

    Args:
        dataset: What to split.
        lengths: The subsets' sizes, or fractions that sum to 1.
        generator: By default, the one that `pb.manual_seed` seeds.
    """
    total, sizes = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1) and sum(sizes) != total:
        sizes = [math.floor(total * length) for length in lengths]
        for i in range(total - sum(sizes)):
            sizes[i % len(sizes)] += 1
    if sum(sizes) != total or min(lengths, default=0) < 0:
        raise ValueError(f"The lengths {list(lengths)} do not divide up {total} examples.")
    order = shuffled(total, (generator or default_generator)._shared_seed())
    return [Subset(dataset, part) for part in np.split(order, np.cumsum(sizes)[:-1])]


def default_collate(examples: Sequence[Any]) -> Any:
    """Stacks the matching arrays and numbers of examples, which may be tuples, lists or dicts."""
    first = examples[0]
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in examples]) for key in first}
    if isinstance(first, tuple | list):
        if any(len(example) != len(first) for example in examples):
            raise ShapeError("The examples of a batch differ in length. Pass a collate_fn.")
        fields = [default_collate(field) for field in zip(*examples)]
        return type(first)(*fields) if hasattr(first, "_fields") else fields
    if isinstance(first, Tensor | np.ndarray):
        return ops.stack(list(examples))
    is_number = isinstance(first, np.number | np.bool_ | int | float | complex)
    return as_tensor(list(examples)) if is_number or is_bfloat16_number(first) else list(examples)


def fetch_batch(dataset: Any, indices: Any) -> Any:
    """`default_collate` of these examples. Arrays give all their rows in one operation."""
    lookup = getattr(type(dataset), "__getitem__", None)  # a subclass may have changed it
    if lookup is Subset.__getitem__:
        return fetch_batch(dataset.dataset, [dataset.indices[i] for i in indices])
    if lookup is TensorDataset.__getitem__:
        return [fetch_batch(x, indices) for x in dataset.tensors]
    if isinstance(dataset, Tensor):
        return dataset[np.asarray(indices)]
    if isinstance(dataset, np.ndarray) and kind_of(dataset.dtype) in "biufc":
        rows = dataset[np.asarray(indices)]  # a copy, which the tensor can keep
        return (
            constant(rows) if type(rows) is np.ndarray and rows.dtype.isnative else as_tensor(rows)
        )
    return default_collate([dataset[int(i)] for i in indices])
