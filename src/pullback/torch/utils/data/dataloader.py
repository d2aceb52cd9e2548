"""`torch.utils.data.dataloader`: a loader whose workers are processes, as in PyTorch."""

import functools
import multiprocessing
from collections.abc import Callable, Iterator, Sequence, Sized
from typing import Any, Self

import numpy as np

from pullback.compiler.cpu.threads import set_num_threads
from pullback.core.tensor import Tensor
from pullback.core.tree import tree_map
from pullback.data import indexable, loader
from pullback.data.indexable import Dataset, Example, IterableDataset
from pullback.data.samplers import BatchSampler, RandomSampler, Sampler, SequentialSampler
from pullback.data.workers import get_worker_info
from pullback.torch._functions import manual_seed, tensor
from pullback.torch._spelling import absent
from pullback.torch._tensor import dialect, fresh

__all__ = [
    "BatchSampler", "DataLoader", "Dataset", "IterableDataset", "RandomSampler", "Sampler",
    "SequentialSampler", "default_collate", "default_convert", "get_worker_info",
]  # fmt: skip


def _stacked(examples: Sequence[Any]) -> Any:
    if isinstance(examples[0], str | bytes):
        return examples
    if type(examples[0]) is int and any(type(x) is float for x in examples):
        return tensor(examples)  # only a first float makes the batch float64
    if (batch := indexable.stacked(examples)) is None:
        raise TypeError(
            "A batch is made of tensors, arrays, numbers and strings, in dicts and lists, not of "
            f"a {type(examples[0]).__name__}. Pass a collate_fn."
        )
    return fresh(batch)


def _converted(items: Sequence[Any]) -> Any:
    if isinstance(items[0], Tensor):
        return dialect(items[0])
    return fresh(x) if isinstance(x := indexable.from_numpy(items[0]), Tensor) else x


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks the matching arrays and numbers of examples, which may be tuples, lists or dicts."""
    return indexable.collated(batch, _stacked)


def default_convert(data: Any) -> Any:
    """One example with tensors for NumPy's arrays and numbers, and lists for plain tuples."""
    return indexable.collated([data], _converted)


class _Fetcher(loader.Fetcher):
    collate = staticmethod(default_collate)
    convert = staticmethod(default_convert)

    def key(self, key: Any) -> Any:
        return key

    def rows(self, dataset: Any, indices: np.ndarray) -> Any:
        batch = super().rows(dataset, indices)
        return tree_map(lambda x: fresh(x) if isinstance(x, Tensor) else x, batch, fields=True)


def _prepare(worker_init_fn: Callable[[int], Any] | None, number: int) -> None:
    set_num_threads(1)
    if (info := get_worker_info()) is not None:
        manual_seed(info.seed)  # so that `initial_seed` gives it
    if worker_init_fn is not None:
        worker_init_fn(number)


class _Epoch:
    """An iterator that has its loader's length."""

    def __init__(self, batches: Iterator[Any], source: Sized) -> None:
        self._batches, self._source = batches, source

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._source)


class DataLoader(loader.DataLoader[Example]):
    """`pullback.data.DataLoader`, whose `sampler`, `batch_sampler` and `collate_fn` are filled in.

    Each worker is a process with its own copy of the data set and its own random numbers.
    """

    _fetcher = _Fetcher

    @functools.wraps(loader.DataLoader.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.batch_sampler is not None:
            if self.batch_size != 1 or self.drop_last:
                raise ValueError("With a batch_sampler, leave out batch_size and drop_last.")
            self.batch_size = None
        is_batched = self.batch_size is not None or self.batch_sampler is not None
        self.collate_fn = self.collate_fn or (default_collate if is_batched else default_convert)
        if self._is_stream:
            return
        if self.shuffle:
            self.sampler = RandomSampler(self.dataset, generator=self.generator)
        elif self.sampler is None:
            self.sampler = SequentialSampler(self.dataset)
        if self.batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, self.drop_last)
        self._is_made = True

    def __setattr__(self, name: str, value: Any) -> None:
        fixed = ("batch_size", "batch_sampler", "sampler", "drop_last", "dataset")
        if name in fixed and "_is_made" in vars(self):
            raise ValueError(f"A DataLoader's {name} cannot change. Make a new one.")
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[Any]:
        return _Epoch(super().__iter__(), self)

    def _of_arrays(self, arrays: tuple[Any, ...]) -> Any:
        return arrays  # each is an example

    def _context(self) -> Any:
        return self.multiprocessing_context or multiprocessing.get_context()

    def _preparation(self) -> Callable[[int], Any]:
        return functools.partial(_prepare, self.worker_init_fn)


__getattr__ = absent(__name__)
