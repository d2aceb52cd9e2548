"""Data sets, with PyTorch's names: anything that has a length and can be indexed."""

import bisect
import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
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

    def __add__(self, other: Any) -> "Dataset[Any]":
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example]):
    """A base class for streams of examples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __add__(self, other: Any) -> "Dataset[Any]":
        return ChainDataset([self, other])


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
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Sequence[Any]) -> Any:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[i] for i in indices]
        return examples_at(self.dataset, [self.indices[i] for i in indices])

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Any]):
    """The examples of one data set after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(x, IterableDataset) for x in self.datasets):
            raise ValueError("ConcatDataset needs indexed data sets. Streams take ChainDataset.")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no example {index} among {len(self)}.")
        index = int(index) % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """The examples of one stream after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class StackDataset(Dataset[Any]):
    """Example i is the tuple of each data set's example i or, for keywords, the dict."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes data sets either by position or by keyword.")
        self.datasets: Any = args or kwargs
        if len(set(lengths := [*map(len, self._parts())])) > 1:
            raise ShapeError(f"StackDataset needs data sets of one length, not of {lengths}.")

    def _parts(self) -> list[Any]:
        return [*(self.datasets.values() if isinstance(self.datasets, dict) else self.datasets)]

    def _joined(self, items: Iterable[Any]) -> Any:
        return dict(zip(self.datasets, items)) if isinstance(self.datasets, dict) else tuple(items)

    def __getitem__(self, index: Any) -> Any:
        return self._joined(part[index] for part in self._parts())

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        if type(self).__getitem__ is not StackDataset.__getitem__:
            return [self[i] for i in indices]
        columns = [examples_at(part, indices) for part in self._parts()]
        return [*map(self._joined, zip(*columns, strict=True))]

    def __len__(self) -> int:
        return len(self._parts()[0])


def examples_at(dataset: Any, keys: Sequence[Any]) -> Any:
    """The examples with these keys, in one call if the data set has `__getitems__`."""
    at_once = getattr(dataset, "__getitems__", None)
    return at_once(keys) if at_once else [dataset[key] for key in keys]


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


def stacked(examples: Sequence[Any]) -> Tensor | None:
    """The arrays or numbers as one new tensor. None if they are something else."""
    first = examples[0]
    if isinstance(first, Tensor | np.ndarray):
        return ops.stack(list(examples))
    is_number = isinstance(first, np.number | np.bool_ | int | float | complex)
    return as_tensor(list(examples)) if is_number or is_bfloat16_number(first) else None


def collated(examples: Sequence[Any], join: Callable[[Sequence[Any]], Any]) -> Any:
    """One example's containers, around what `join` makes of the examples' matching items."""
    first = examples[0]
    if isinstance(first, Mapping):
        return _like(first, {key: collated([x[key] for x in examples], join) for key in first})
    if not _is_sequence(first):
        return join(examples)
    if any(len(example) != len(first) for example in examples):
        raise ShapeError("The examples of a batch differ in length. Pass a collate_fn.")
    return _like(first, [collated(field, join) for field in zip(*examples)])


def default_collate(examples: Sequence[Any]) -> Any:
    """Stacks the matching arrays and numbers of examples, which may be tuples, lists or dicts."""
    return collated(examples, lambda items: list(items) if (x := stacked(items)) is None else x)


def from_numpy(x: Any) -> Any:
    """A tensor for NumPy's array or number. Anything else stays."""
    is_numeric = isinstance(x, np.ndarray | np.generic) and kind_of(x.dtype) in "biufc"
    return as_tensor(x) if is_numeric else x


def default_convert(data: Any) -> Any:
    """One example with tensors for NumPy's arrays and numbers, and lists for plain tuples."""
    return collated([data], lambda items: from_numpy(items[0]))


def _is_sequence(x: Any) -> bool:
    return isinstance(x, Sequence) and not isinstance(x, str | bytes | bytearray)


def _like(example: Any, parts: Any) -> Any:
    """A list or a dict as the example's kind of named tuple or mapping, if it is one."""
    if isinstance(example, MutableMapping) and type(example) is not dict:
        same = copy.copy(example)
        same.update(parts)
        return same
    return type(example)(*parts) if hasattr(example, "_fields") else parts


def rows_at(dataset: Any, indices: np.ndarray) -> Any:
    """The batch of these examples, in one operation for each array. None if it is no array."""
    kind = type(dataset)
    lookups = getattr(kind, "__getitem__", None), getattr(kind, "__getitems__", None)
    if lookups == (Subset.__getitem__, Subset.__getitems__):  # a subclass may have changed them
        inner = integers([dataset.indices[i] for i in indices.tolist()])
        return None if inner is None else rows_at(dataset.dataset, inner)
    if lookups == (TensorDataset.__getitem__, None):
        columns = [rows_at(x, indices) for x in dataset.tensors]
        return None if any(x is None for x in columns) else columns
    if isinstance(dataset, Tensor):
        return dataset[indices]
    if isinstance(dataset, np.ndarray) and kind_of(dataset.dtype) in "biufc":
        rows = dataset[indices]  # a copy, which the tensor can keep
        return (
            constant(rows) if type(rows) is np.ndarray and rows.dtype.isnative else as_tensor(rows)
        )
    return None


def integers(keys: Any) -> np.ndarray | None:
    """The keys as an array, if all are integers."""
    if isinstance(keys, np.ndarray | Tensor):
        return np.asarray(keys) if keys.dtype.kind in "iu" and keys.ndim == 1 else None
    are_integers = all(kind is int or issubclass(kind, np.integer) for kind in set(map(type, keys)))
    return np.array(keys, np.int64) if are_integers else None
