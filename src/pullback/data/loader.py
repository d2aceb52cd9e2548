"""Shuffling and batching."""

import copy
import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic

import numpy as np

from pullback.core.tensor import Tensor
from pullback.data.indexable import (
    Example,
    IterableDataset,
    TensorDataset,
    default_collate,
    default_convert,
    examples_at,
    integers,
    rows_at,
    shuffled,
)
from pullback.data.samplers import group_count, in_groups, keys_of, positive, seeded_part
from pullback.data.workers import Exhausted, WorkerInfo, Workers
from pullback.random import Generator, default_generator


class Fetcher:
    """Makes one batch of a data set: from its keys, or from the next examples of a stream.

    It holds no loader, so that a worker keeps none alive, and another process can be sent it.
    """

    collate = staticmethod(default_collate)
    convert = staticmethod(default_convert)

    def __init__(self, loader: "DataLoader[Any]") -> None:
        self.is_batched = loader.batch_size is not None or loader.batch_sampler is not None
        self.size, self.drop_last = loader.batch_size, loader.drop_last
        self.make = loader.collate_fn or (self.collate if self.is_batched else self.convert)
        self.stream: Iterator[Any] = iter(())
        self.epoch: int | None = None

    def __call__(self, dataset: Any, method: str, argument: Any) -> Any:
        return getattr(self, method)(dataset, argument)

    def key(self, key: Any) -> Any:
        """An integer that came out of an array is Python's."""
        is_number = isinstance(key, np.integer | Tensor) and not key.shape
        return int(key) if is_number and key.dtype.kind in "iu" else key

    def rows(self, dataset: Any, indices: np.ndarray) -> Any:
        return rows_at(dataset, indices)

    def by_keys(self, dataset: Any, keys: Any) -> Any:
        if not self.is_batched:
            return self.make(dataset[self.key(keys)])
        keys = keys if hasattr(keys, "__len__") else list(keys)
        indices = integers(keys) if self.make is self.collate else None
        if indices is not None and (batch := self.rows(dataset, indices)) is not None:
            return batch
        keys = keys.tolist() if isinstance(keys, np.ndarray) else [*map(self.key, keys)]
        return self.make(examples_at(dataset, keys))

    def of_examples(self, dataset: Any, examples: Any) -> Any:
        return self.make(examples)

    def grouped(self, items: Iterable[Any]) -> Iterator[Any]:
        return iter(items) if self.size is None else in_groups(items, self.size, self.drop_last)

    def from_own_stream(self, dataset: Any, epoch: int) -> Any:
        if epoch != self.epoch:
            self.epoch, self.stream = epoch, map(self.make, self.grouped(dataset))
        return next(self.stream, Exhausted)


class DataLoader(Generic[Example]):
    """Iterates over a data set in batches of tensors.

    Args:
        dataset: An array, a tuple of arrays of one length, anything with `__getitem__` and
            `__len__`, or a stream of examples. If it has `__getitems__`, that gets a batch's keys.
        batch_size: How many examples a batch has. With None each comes by itself, unstacked.
        shuffle: Takes a new random order in each epoch.
        sampler: Gives the keys of each epoch instead.
        batch_sampler: Gives the list of keys of each batch instead.
        num_workers: Threads that fetch batches ahead, for examples that are slow to read.
        collate_fn: Makes a batch from a list of examples. By default they are stacked.
        pin_memory: Accepted for PyTorch's sake; there is no device to copy to.
        drop_last: Leaves out a last batch that is not full.
        timeout: Raises if a worker's batch takes longer than so many seconds. 0 waits for ever.
        worker_init_fn: Each worker calls it with its number before it fetches.
        multiprocessing_context: Makes the workers processes: "fork", "spawn" or a context.
        generator: What shuffling draws from; by default, the one that `pb.manual_seed` seeds.
        prefetch_factor: How many batches each worker fetches ahead.
        persistent_workers: Keeps the workers, with their copies of the data set, between epochs.
        pin_memory_device: Like `pin_memory`.
        in_order: False would allow another order. Batches keep theirs all the same.

    Example:
        >>> [x.tolist() for x in DataLoader(np.arange(5), batch_size=2)]
        [[0, 1], [2, 3], [4]]
    """

    _fetcher = Fetcher
    _idle: Workers | None = None  # the persistent workers, between epochs
    # A loader that was pickled before it had these lacks them.
    timeout: float = 0
    worker_init_fn: Callable[[int], Any] | None = None
    multiprocessing_context: Any = None
    persistent_workers = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        for name, value in dict(num_workers=num_workers, timeout=timeout).items():
            if value < 0:
                raise ValueError(f"{name} cannot be {value}.")
        if not num_workers and (timeout or multiprocessing_context is not None):
            raise ValueError("timeout and multiprocessing_context need num_workers above 0.")
        if batch_size is None and drop_last:
            raise ValueError("With batch_size=None there is no batch for drop_last to leave out.")
        if type(dataset) is tuple and all(isinstance(x, np.ndarray | Tensor) for x in dataset):
            dataset = self._of_arrays(dataset)
        has_keys = hasattr(dataset, "__getitem__") or hasattr(dataset, "__getitems__")
        self._is_stream = isinstance(dataset, IterableDataset) or not has_keys
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if orders > (0 if self._is_stream else 1):
            raise ValueError(
                "Only one of shuffle, sampler and batch_sampler can set the order, and none of "
                "them can for a stream."
            )
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)
        self.dataset: Any = dataset
        self.batch_size = None if batch_size is None else positive(batch_size, "batch_size")
        self.shuffle, self.sampler, self.batch_sampler = bool(shuffle), sampler, batch_sampler
        self.num_workers = num_workers
        self.prefetch_factor = positive(prefetch_factor or 2, "prefetch_factor")
        self.collate_fn, self.generator, self.drop_last = collate_fn, generator, drop_last
        self.timeout, self.worker_init_fn = timeout, worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.persistent_workers, self.pin_memory = persistent_workers, pin_memory
        self._epoch: dict[str, Any] = {"seed": None, "batches": 0}  # of the latest iterator
        self._resuming = False

    def _of_arrays(self, arrays: tuple[Any, ...]) -> Any:
        return TensorDataset(*arrays)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_idle"}

    def __len__(self) -> int:
        if self.batch_sampler is not None:
            return len(self.batch_sampler)
        count = len(self.dataset if self.sampler is None else self.sampler)
        return group_count(count, self.batch_size or 1, self.drop_last)

    def _order(self) -> Any:
        """The sampler that is followed, if any."""
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _next_seed(self) -> int:
        return (self.generator or default_generator)._shared_seed()

    def __iter__(self) -> Iterator[Any]:
        epoch = dict(self._epoch) if self._resuming else {"seed": None, "batches": 0}
        if epoch["seed"] is None and (drawing := seeded_part(self._order())) is not None:
            epoch["seed"] = drawing._next_seed()
        elif epoch["seed"] is None and self.shuffle and self._order() is None:
            epoch["seed"] = self._next_seed()
        self._epoch, self._resuming = epoch, False
        return self._batches(epoch)

    def _batches(self, epoch: dict[str, Any]) -> Iterator[Any]:
        fetcher, done = self._fetcher(self), epoch["batches"]
        if self._is_stream and self._has_own_workers():
            tasks = itertools.repeat(("from_own_stream", next(_epoch_numbers)))
            batches = itertools.islice(self._from_workers(tasks), done, None)
        else:
            method = "of_examples" if self._is_stream else "by_keys"
            groups = itertools.islice(self._groups(epoch["seed"], fetcher), done, None)
            tasks = ((method, group) for group in groups)
            own = (fetcher(self.dataset, *task) for task in tasks)
            batches = self._from_workers(tasks) if self.num_workers else own
        for batch in batches:
            epoch["batches"] += 1
            yield batch
        epoch.update(seed=None, batches=0)

    def _groups(self, seed: int | None, fetcher: Fetcher) -> Iterable[Any]:
        """The keys of each batch or, from a stream, its examples."""
        if self._is_stream:
            return fetcher.grouped(self.dataset)
        if (sampler := self._order()) is not None:
            keys = keys_of(sampler, seed)
            return fetcher.grouped(keys) if self.batch_sampler is None else keys
        count, size = len(self.dataset), self.batch_size
        order = shuffled(count, seed) if self.shuffle and seed is not None else np.arange(count)
        if size is None:
            return order.tolist()
        starts = range(0, group_count(count, size, self.drop_last) * size, size)
        return (order[start : start + size] for start in starts)

    def _context(self) -> Any:
        """What starts the workers as processes, or None for threads."""
        return self.multiprocessing_context

    def _has_own_workers(self) -> bool:
        """Whether each worker has a data set of its own, and so reads a stream by itself."""
        return self.num_workers > 0 and (self._context() or self.worker_init_fn) is not None

    def _preparation(self) -> Callable[[int], Any] | None:
        return self.worker_init_fn

    def _start_workers(self) -> Workers:
        context, count, has_own = self._context(), self.num_workers, self._has_own_workers()
        seed = (self._next_seed() if has_own else self._epoch["seed"] or 0) % 2**62
        copied = copy.copy if has_own and context is None else lambda dataset: dataset
        infos = [WorkerInfo(i, count, seed + i, copied(self.dataset)) for i in range(count)]
        return Workers(infos, lambda: self._fetcher(self), self._preparation(), context)

    def _from_workers(self, tasks: Iterable[Any]) -> Iterator[Any]:
        workers, self._idle = self._idle or self._start_workers(), None
        are_kept = self.persistent_workers and self._has_own_workers()
        try:
            yield from workers.answers(tasks, self.prefetch_factor, self.timeout)
        except Exception:
            are_kept = False
            raise
        finally:
            if are_kept:
                self._idle = workers
            else:
                workers.stop()

    def state_dict(self) -> dict[str, Any]:
        """The present epoch's order, and how many of its batches have been handed out."""
        return {**self._epoch, "batch_size": self.batch_size}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next iteration finish the epoch in which the `state_dict` was taken."""
        if set(state_dict) != {"seed", "batches", "batch_size"}:
            raise ValueError(f"A loader's state has no such keys as {sorted(state_dict)}.")
        seed, done, size = state_dict["seed"], state_dict["batches"], state_dict["batch_size"]
        is_random = self.shuffle or seeded_part(self._order()) is not None
        if done and (size, seed is not None) != (self.batch_size, is_random):
            raise ValueError(
                f"The saved epoch is partly done with batch_size={size} and "
                f"shuffle={seed is not None}, and cannot be finished with others."
            )
        self._epoch, self._resuming = {"seed": seed if is_random else None, "batches": done}, True


_epoch_numbers = itertools.count()
