"""Shuffling and batching."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from pullback.core.tensor import Tensor
from pullback.data.indexable import (
    IterableDataset,
    TensorDataset,
    default_collate,
    fetch_batch,
    shuffled,
)
from pullback.random import Generator, default_generator


class DataLoader:
    """Iterates over a data set in batches of tensors.

    Args:
        dataset: An array, a tuple of arrays of one length, anything with `__getitem__` and
            `__len__`, or a stream of examples.
        batch_size: How many examples a batch has.
        shuffle: Takes a new random order in each epoch.
        sampler: Gives the indices of each epoch instead.
        batch_sampler: Gives the list of indices of each batch instead.
        num_workers: Threads that fetch batches ahead, for examples that are slow to read.
        collate_fn: Makes a batch from a list of examples. By default they are stacked.
        pin_memory: Accepted for PyTorch's sake; there is no device to copy to.
        drop_last: Leaves out a last batch that is not full.
        generator: What shuffling draws from; by default, the one that `pb.manual_seed` seeds.
        prefetch_factor: How many batches each thread fetches ahead.
        persistent_workers: Accepted for PyTorch's sake; threads cost nothing to start.

    Example:
        >>> [x.tolist() for x in DataLoader(np.arange(5), batch_size=2)]
        [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}.")
        if num_workers < 0:
            raise ValueError(f"num_workers cannot be {num_workers}.")
        if type(dataset) is tuple and all(isinstance(x, np.ndarray | Tensor) for x in dataset):
            dataset = TensorDataset(*dataset)
        self._is_stream = isinstance(dataset, IterableDataset) or not hasattr(
            dataset, "__getitem__"
        )
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if orders > (0 if self._is_stream else 1):
            raise ValueError(
                "Only one of shuffle, sampler and batch_sampler can set the order, and none of "
                "them can for a stream."
            )
        self.dataset: Any = dataset
        self.batch_size, self.drop_last = int(batch_size), drop_last
        self.shuffle, self.sampler, self.batch_sampler = bool(shuffle), sampler, batch_sampler
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor or 2
        self.collate_fn, self.generator = collate_fn, generator
        self._epoch: dict[str, Any] = {"seed": None, "batches": 0}  # of the latest iterator
        self._resuming = False

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        full, rest = divmod(
            len(self.dataset if self.sampler is None else self.sampler), self.batch_size
        )
        return full + (rest > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        epoch = dict(self._epoch) if self._resuming else {"seed": None, "batches": 0}
        if self.shuffle and epoch["seed"] is None:
            epoch["seed"] = (self.generator or default_generator)._shared_seed()
        self._epoch, self._resuming = epoch, False
        return self._batches(epoch)

    def _batches(self, epoch: dict[str, Any]) -> Iterator[Any]:
        groups = itertools.islice(self._groups(epoch["seed"]), epoch["batches"], None)
        for batch in self._ahead(groups) if self.num_workers else map(self._fetch, groups):
            epoch["batches"] += 1
            yield batch
        epoch.update(seed=None, batches=0)

    def _groups(self, seed: int | None) -> Iterator[Any]:
        """The indices of each batch or, from a stream, its examples."""
        if self.batch_sampler is not None:
            return iter(self.batch_sampler)
        size = self.batch_size
        if self._is_stream or self.sampler is not None:
            items = iter(self.dataset if self._is_stream else self.sampler)
            groups = iter(lambda: list(itertools.islice(items, size)), [])
        else:
            count = len(self.dataset)
            order = shuffled(count, seed) if self.shuffle and seed is not None else np.arange(count)
            groups = (order[start : start + size] for start in range(0, count, size))
        return (group for group in groups if len(group) == size or not self.drop_last)

    def _fetch(self, group: Any) -> Any:
        if self._is_stream:
            return (self.collate_fn or default_collate)(group)
        if self.collate_fn is None:
            return fetch_batch(self.dataset, group)
        return self.collate_fn([self.dataset[int(i)] for i in group])

    def _ahead(self, groups: Iterable[Any]) -> Iterator[Any]:
        pool, pending = ThreadPoolExecutor(self.num_workers), collections.deque[Future[Any]]()
        try:
            for group in groups:
                pending.append(pool.submit(self._fetch, group))
                if len(pending) > self.num_workers * self.prefetch_factor:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def state_dict(self) -> dict[str, Any]:
        """The present epoch's order, and how many of its batches have been handed out."""
        return {**self._epoch, "batch_size": self.batch_size}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next iteration finish the epoch in which the `state_dict` was taken."""
        if set(state_dict) != {"seed", "batches", "batch_size"}:
            raise ValueError(f"A loader's state has no such keys as {sorted(state_dict)}.")
        seed, done, size = state_dict["seed"], state_dict["batches"], state_dict["batch_size"]
        if done and (size, seed is not None) != (self.batch_size, self.shuffle):
            raise ValueError(
                f"The saved epoch is partly done with batch_size={size} and "
                f"shuffle={seed is not None}, and cannot be finished with others."
            )
        self._epoch, self._resuming = {"seed": seed, "batches": done}, True
