import collections
import itertools

import numpy as np
import pytest

import pullback as pb
from pullback.data import DataLoader, IterableDataset, Subset, TensorDataset, random_split

X, Y = np.arange(20, dtype=np.float32).reshape(10, 2), np.arange(10)


def labels(loader):
    return [y.tolist() for _, y in loader]


@pytest.mark.parametrize(
    "dataset", [TensorDataset(X, pb.asarray(Y)), (X, Y), list(zip(X, Y.tolist()))]
)
@pytest.mark.parametrize("workers", [0, 2])
def test_batches_hold_matching_rows(dataset, workers):
    loader = DataLoader(dataset, 4, shuffle=True, num_workers=workers)
    batches = list(loader)
    assert [len(x) for x, _ in batches] == [4, 4, 2] and len(loader) == 3
    for x, y in batches:
        assert (type(x), x.dtype, y.dtype) == (pb.Tensor, np.float32, np.int64)
        np.testing.assert_array_equal(x, X[y])
    assert sorted(itertools.chain(*labels(batches))) == Y.tolist()


def test_each_epoch_has_its_own_order_and_the_seed_repeats_them():
    loader, runs = DataLoader((X, Y), 5, shuffle=True), []
    for _ in range(2):
        pb.manual_seed(0)
        runs.append([labels(loader), labels(loader)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


def test_samplers_and_dropping():
    dropping = DataLoader((X, Y), 4, drop_last=True)
    assert labels(dropping) == [[0, 1, 2, 3], [4, 5, 6, 7]] and len(dropping) == 2
    assert labels(DataLoader((X, Y), 2, sampler=[9, 1, 1])) == [[9, 1], [1]]
    assert labels(DataLoader((X, Y), batch_sampler=[[3], [1, 2]])) == [[3], [1, 2]]
    assert list(DataLoader(X[:0], 3, shuffle=True)) == []


def test_structures_streams_and_own_collation():
    Pair = collections.namedtuple("Pair", "number name")

    class Stream(IterableDataset):
        def __iter__(self):
            return ({"pair": Pair(i, f"n{i}")} for i in range(3))

    first, last = DataLoader(Stream(), 2)
    assert (first["pair"].number.tolist(), last["pair"].name) == ([0, 1], ["n2"])
    assert list(DataLoader([1, 2, 3], 2, collate_fn=sum)) == [3, 3]


def test_a_subclasss_own_lookup_is_used():
    class Doubled(TensorDataset):
        def __getitem__(self, i):
            x, y = super().__getitem__(i)
            return x, 2 * y

    assert labels(DataLoader(Subset(Doubled(X, Y), [4, 1]), 2)) == [[8, 2]]


def test_a_batch_does_not_change_with_its_array():
    array = np.zeros(4)
    batch = next(iter(DataLoader(array, 4)))
    array += 1
    assert batch.tolist() == [0] * 4


@pytest.mark.parametrize("done", [0, 1, 3])
def test_a_state_finishes_the_epoch(done, tmp_path):
    def make(seed):
        return DataLoader((X, Y), 4, shuffle=True, num_workers=1, generator=pb.Generator(seed))

    loader, other = make(0), make(1)
    epoch = iter(loader)
    list(itertools.islice(epoch, done))
    pb.save([loader, loader.generator], tmp_path / "state")
    for thing, state in zip([other, other.generator], pb.load(tmp_path / "state")):
        thing.load_state_dict(state)
    assert [labels(other), labels(other)] == [labels(epoch), labels(loader)]


def test_random_split():
    parts = random_split(TensorDataset(X, Y), [0.55, 0.25, 0.2], pb.Generator(0))
    assert [len(part) for part in parts] == [6, 2, 2]
    assert sorted(y for part in parts for y in labels(DataLoader(part, 10))[0]) == Y.tolist()
    assert [len(part) for part in random_split(Y, [7, 3])] == [7, 3]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TensorDataset(X, Y[:3]), "one length"),
        (lambda: DataLoader(X, 0), "batch_size"),
        (lambda: DataLoader(X, shuffle=True, sampler=[0]), "Only one"),
        (lambda: list(DataLoader([np.ones(2), np.ones(3)], 2)), "equal shapes"),
        (lambda: random_split(X, [4, 4]), "10 examples"),
        (lambda: DataLoader(X).load_state_dict(dict(seed=None, batches=1, batch_size=4)), "size=4"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
