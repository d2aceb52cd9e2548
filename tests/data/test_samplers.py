"""Samplers, data sets that are made of others, and a loader's workers."""

import collections
import os
import sys
import threading

import numpy as np
import pytest

import pullback as pb
from pullback import data
from pullback.data import DataLoader

FORK = pytest.param(
    "fork",
    marks=[
        pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
        pytest.mark.filterwarnings("ignore:.*fork"),
    ],
)


def lists(loader):
    return [batch.tolist() for batch in loader]


def test_each_sampler_gives_its_keys():
    pb.manual_seed(0)
    assert list(data.BatchSampler(data.SequentialSampler("abcde"), 2, True)) == [[0, 1], [2, 3]]
    drawn = list(data.RandomSampler(range(5), num_samples=12))
    assert sorted(drawn[:5]) == sorted(drawn[5:10]) == [*range(5)] and len(drawn) == 12
    assert set(data.RandomSampler(range(3), True, 50)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler("cab")) == ["a", "b", "c"]
    counts = collections.Counter(data.WeightedRandomSampler([1, 0, 3], 4000))
    assert counts[1] == 0 and counts[2] == pytest.approx(3000, abs=120)
    assert sorted(data.WeightedRandomSampler([1e-9, 0, 3], 2, False)) == [0, 2]


def test_ranks_share_out_one_order():
    samplers = [data.DistributedSampler(range(7), 3, rank) for rank in range(3)]
    first = np.array([*map(list, samplers)]).T.ravel().tolist()
    assert sorted(first[:7]) == [*range(7)] and first[7:] == first[:2]
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first[::3]
    assert list(data.DistributedSampler(range(7), 3, 1, shuffle=False, drop_last=True)) == [1, 4]


def test_an_epoch_of_a_random_sampler_can_be_resumed():
    def make():
        return DataLoader(np.arange(9), 2, sampler=data.WeightedRandomSampler(np.ones(9), 8))

    loader, other = make(), make()
    next(epoch := iter(loader))
    other.load_state_dict(loader.state_dict())
    assert lists(other) == lists(epoch)


def test_data_sets_are_joined():
    joined = data.TensorDataset(np.arange(2)) + data.ConcatDataset([[], [(5,)]])
    assert (len(joined), joined[-1], joined[1][0].item()) == (3, (5,), 1)
    (batch,) = DataLoader(data.StackDataset(x=np.arange(2), name="ab"), 2)
    assert (batch["x"].tolist(), batch["name"]) == ([0, 1], ["a", "b"])
    assert lists(DataLoader(data.ChainDataset([range(2), range(1)]), 2)) == [[0, 1], [0]]


def test_keys_may_be_anything():
    table = {"a": 1, (0, 1): 2, 0.5: 3, 4: 4}
    assert lists(DataLoader(table, 2, sampler=["a", (0, 1), 0.5, pb.asarray(4)])) == [
        [1, 2],
        [3, 4],
    ]
    grid = np.arange(6).reshape(2, 3)
    assert lists(DataLoader(grid, 2, sampler=[(0, 1), (1, 2)])) == [[1, 5]]
    assert lists(DataLoader(grid, None, sampler=[[1, 0], slice(1)])) == [
        [[3, 4, 5], [0, 1, 2]],
        [[0, 1, 2]],
    ]
    assert lists(DataLoader(grid, None)) == grid.tolist()


def test_a_batch_is_fetched_in_one_call_if_it_can_be():
    class Table(data.TensorDataset):
        def __getitems__(self, keys):
            return [10 * key + len(keys) for key in keys]

    assert lists(DataLoader(data.Subset(Table(np.zeros(9)), [4, 2, 1]), 2)) == [[42, 22], [11]]


class Counting(data.IterableDataset):
    start, stride = 0, 1

    def __iter__(self):
        return iter(range(self.start, 7, self.stride))


def take_a_share(number):
    info = data.get_worker_info()
    info.dataset.start += number
    info.dataset.stride *= info.num_workers


@pytest.mark.parametrize("context", [None, FORK])
@pytest.mark.parametrize("persistent", [False, True])
def test_prepared_workers_each_read_their_own_stream(context, persistent):
    options = dict(multiprocessing_context=context, persistent_workers=persistent)
    loader = DataLoader(Counting(), 3, num_workers=2, worker_init_fn=take_a_share, **options)
    next(iter(loader))
    assert lists(loader) == lists(loader) == [[0, 2, 4], [1, 3, 5], [6]]
    assert data.get_worker_info() is None and loader.dataset.stride == 1


@pytest.mark.parametrize("context", [None, FORK])
def test_a_workers_error_is_raised_in_its_turn(context):
    loader = DataLoader({0: 1, 1: 2, 5: 3}, num_workers=2, multiprocessing_context=context)
    batches = iter(loader)
    assert [next(batches).item(), next(batches).item()] == [1, 2]
    with pytest.raises(KeyError, match="2"):
        next(batches)


@pytest.mark.parametrize("context", [FORK])
def test_processes_draw_their_own_numbers_and_may_die(context):
    options = dict(num_workers=2, multiprocessing_context=context)
    loader = DataLoader(range(2), collate_fn=lambda _: np.random.rand(), **options)
    assert len({*loader, *loader}) == 4
    with pytest.raises(RuntimeError, match="has died"):
        list(DataLoader(range(2), collate_fn=lambda _: os._exit(1), **options))


def test_a_slow_worker_times_out():
    release = threading.Event()
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader([1], num_workers=1, timeout=0.02, collate_fn=lambda _: release.wait()))
    release.set()


@pytest.mark.parametrize(
    "sampler",
    [
        data.RandomSampler(range(3), replacement=True, num_samples=10**10),
        data.RandomSampler(range(3), num_samples=10**10),
        data.WeightedRandomSampler([1, 1, 1], 10**10),
    ],
)
def test_an_epoch_may_be_all_but_endless(sampler):
    pb.manual_seed(0)
    batches = iter(DataLoader(np.arange(3), batch_size=4096, sampler=sampler))
    first, second = next(batches).tolist(), next(batches).tolist()
    assert first != second and np.allclose(np.bincount(first + second) / 8192, 1 / 3, atol=0.03)
