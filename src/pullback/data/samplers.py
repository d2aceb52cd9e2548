"""Samplers, with PyTorch's names: each iteration gives the keys of one epoch."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from pullback.core.tensor import as_tensor
from pullback.data.indexable import shuffled
from pullback.random import Generator, default_generator

Key = TypeVar("Key", covariant=True)

_BLOCK = 4096  # draws


def positive(value: Any, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def in_groups(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    remaining = iter(items)
    while len(group := list(itertools.islice(remaining, size))) >= (size if drop_last else 1):
        yield group


def group_count(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


def _as_needed(draw: Callable[[int], Any], count: int, block: int) -> Iterator[int]:
    """`count` draws, a block at a time: programs ask for 10**10 to get an endless epoch."""
    for start in range(0, count, block):
        yield from draw(min(block, count - start)).tolist()


class Sampler(Generic[Key]):
    """A base class for samplers. A subclass defines `__iter__`, and usually `__len__`."""

    def __iter__(self) -> Iterator[Key]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")


class SequentialSampler(Sampler[int]):
    """A data set's indices, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class Seeded(Sampler[Any]):
    """One whose epoch follows from a single seed, which a loader can save."""

    generator: Generator | None

    def _keys(self, seed: int) -> Iterable[Any]:
        raise NotImplementedError

    def _next_seed(self) -> int:
        return (self.generator or default_generator)._shared_seed()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys(self._next_seed()))


class RandomSampler(Seeded):
    """A data set's indices at random.

    Args:
        data_source: The data set.
        replacement: Draws each index by itself. Otherwise none repeats before all have come.
        num_samples: How many an epoch has; by default as many as the data set.
        generator: By default, the one that `pb.manual_seed` seeds.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement is True or False, not {replacement!r}.")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        positive(self.num_samples, "num_samples")

    @property
    def num_samples(self) -> int:
        """How many indices an epoch has. It follows a data set that grows."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def _keys(self, seed: int) -> Iterable[int]:
        count, draws = positive(len(self.data_source), "The data set's length"), Generator(seed)
        if self.replacement:
            return _as_needed(lambda n: draws.integers(count, size=n), self.num_samples, _BLOCK)
        rounds = (draws.permutation(count).tolist() for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(rounds), self.num_samples)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Seeded):
    """These indices, in a random order."""

    def __init__(self, indices: Sequence[Any], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def _keys(self, seed: int) -> Iterable[Any]:
        return (self.indices[i] for i in shuffled(len(self.indices), seed).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Seeded):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise ValueError(f"replacement is True or False, not {replacement!r}.")
        self.weights = as_tensor(weights, np.float64).detach()
        self.num_samples = positive(num_samples, "num_samples")
        self.replacement, self.generator = replacement, generator
        self._chances()

    def _chances(self) -> np.ndarray:
        weights = np.asarray(self.weights, np.float64)
        if weights.ndim != 1 or not (0 < weights.sum() < np.inf and weights.min() >= 0):
            raise ValueError("weights must be one row of finite numbers, at least 0 and not all 0.")
        if not self.replacement and self.num_samples > (possible := np.count_nonzero(weights)):
            raise ValueError(
                f"Without replacement, {possible} weights above 0 cannot give {self.num_samples} "
                "samples."
            )
        return weights / weights.sum()

    def _keys(self, seed: int) -> Iterable[int]:
        chances, draws = self._chances(), Generator(seed)
        count, total = len(chances), self.num_samples
        block = max(count, _BLOCK)  # without replacement, one holds them all
        return _as_needed(lambda n: draws.choice(count, n, self.replacement, chances), total, block)

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """A sampler's keys in lists of `batch_size`. `drop_last` leaves out a shorter last one."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last is True or False, not {drop_last!r}.")
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = positive(batch_size, "batch_size")

    def __iter__(self) -> Iterator[list[Any]]:
        return in_groups(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return group_count(len(self.sampler), self.batch_size, self.drop_last)


class DistributedSampler(Sampler[int]):
    """One rank's share of a data set's indices. All ranks get equally many.

    Args:
        dataset: The data set.
        num_replicas: The number of ranks, `pb.distributed.world_size()`.
        rank: This one's number, `pb.distributed.rank()`.
        shuffle: Takes the random order that `seed` and the number given to `set_epoch` stand for.
        seed: The same on all ranks.
        drop_last: Leaves out the indices that do not divide evenly. Otherwise some are repeated.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int,
        rank: int,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if not 0 <= rank < num_replicas:
            raise ValueError(f"There is no rank {rank} among {num_replicas}.")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = group_count(len(dataset), num_replicas, drop_last)
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next iterations."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        count = len(self.dataset)
        order = shuffled(count, self.seed + self.epoch) if self.shuffle else np.arange(count)
        return iter(np.resize(order, self.total_size)[self.rank :: self.num_replicas].tolist())

    def __len__(self) -> int:
        return self.num_samples


def seeded_part(sampler: Any) -> Seeded | None:
    """The sampler, or the one that it batches, if a seed alone sets its order."""
    iterate = getattr(type(sampler), "__iter__", None)  # a subclass may have changed it
    if iterate is BatchSampler.__iter__:
        return seeded_part(sampler.sampler)
    return sampler if iterate is Seeded.__iter__ else None


def keys_of(sampler: Any, seed: int | None) -> Iterable[Any]:
    """An epoch of the sampler, in which its `seeded_part` takes this seed."""
    if seed is None:
        return sampler
    if isinstance(sampler, BatchSampler):
        return in_groups(keys_of(sampler.sampler, seed), sampler.batch_size, sampler.drop_last)
    return sampler._keys(seed)
