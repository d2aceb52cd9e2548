"""Tables and caches: a compiled call touches the rows that it uses, and gives eager's numbers."""

import copy
import math
import pickle

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim
from pullback.nn import functional as F

ROWS, WIDTH = 20_000, 4
BATCHES = np.random.default_rng(0).integers(0, 30, (4, 2, 12)) * 600  # with repeats


def largest_kernel(step):
    kernels = step._last_program.kernels(inside=True)
    return max(math.prod(kernel.shape) for kernel in kernels)


def training(table, zero=True, **options):
    optimizer = optim.SGD(table.parameters(), **{"lr": 0.1, **options})

    def step(users, items):
        if zero:
            optimizer.zero_grad()
        ((table(users) * table(items)).sum(1) - 1).square().mean().backward()
        optimizer.step()

    return step


def tables():
    table = nn.Embedding(ROWS, WIDTH, padding_idx=0, sparse=True, dtype=np.float64)
    return table, copy.deepcopy(table)


@pytest.mark.parametrize(
    ("options", "is_sparse"),
    [
        ({}, True),
        ({"maximize": True}, True),
        ({"lr": math.inf}, False),
        ({"momentum": 0.9}, False),
        ({"weight_decay": 0.1}, False),
        ({"zero": False}, False),
    ],
)
def test_sgd_on_a_table(options, is_sparse):
    ours, plain = tables()
    compiled, eager = pb.jit(training(ours, **options)), training(plain, **options)
    for i, batch in enumerate(BATCHES):
        with np.errstate(invalid="ignore"):
            compiled(*batch), eager(*batch)
        np.testing.assert_allclose(ours.weight.numpy(), plain.weight.numpy(), atol=1e-13)
        if i % 2:
            np.testing.assert_allclose(ours.weight.grad, plain.weight.grad, atol=1e-13)
    assert (largest_kernel(compiled) < ROWS) == is_sparse


@pytest.mark.parametrize(
    "read",
    [
        lambda weight: weight.grad,
        lambda weight: pickle.loads(pickle.dumps(weight)).grad,
        lambda weight: pb.jit(lambda x: x.grad + 0)(weight),
    ],
)
def test_the_gradient_is_that_of_its_own_call(read):
    table, batch = tables()[0], np.array([5, 7, 5])
    pb.jit(lambda i: table(i).sum().backward())(batch)
    batch[:] = 1
    expected = np.bincount([5, 7, 5], minlength=ROWS)[:, None] * np.ones(WIDTH)
    np.testing.assert_array_equal(read(table.weight), expected)


def test_an_update_that_is_compiled_apart_compiles_once():
    table = tables()[0]
    start, optimizer = table.weight.numpy(), optim.SGD(table.parameters(), lr=0.5)
    backward, update = pb.jit(lambda i: table(i).sum().backward()), pb.jit(optimizer.step)
    for _ in range(5):
        optimizer.zero_grad()
        backward(np.array([3]))
        update()
    np.testing.assert_allclose(table.weight.numpy()[2:5], start[2:5] - [[0], [2.5], [0]])
    assert backward._compilations == update._compilations == 1


def test_a_bad_index_leaves_the_table_alone():
    table = tables()[0]
    start, step = table.weight.numpy().copy(), pb.jit(training(table))
    with pytest.raises(IndexError):
        step(np.array([1, 2]), np.array([3, ROWS]))
    np.testing.assert_array_equal(table.weight.numpy(), start)


@pytest.mark.parametrize("place", [lambda i: i, lambda i: slice(i, i + 1)])
def test_caches_of_keys_and_values_are_written_where_they_lie(place):
    size, rows = 5000, np.random.default_rng(0).normal(size=(3, 1, 2, 1, 4))

    def decoder():
        caches = [pb.zeros((1, 2, size, 4)) for _ in range(2)]

        def step(x, position):
            for cache in caches:
                cache[:, :, place(position)] = x.reshape(cache[:, :, place(position)].shape)
                x = F.scaled_dot_product_attention(x, cache, cache, pb.arange(size) <= position)
            return x[0, :, 0][pb.argsort(x[0, :, 0, 0])]

        return step

    compiled, eager = pb.jit(decoder()), decoder()
    for i, x in enumerate(rows):
        np.testing.assert_allclose(compiled(x, np.array(i)), eager(x, np.array(i)))
    assert largest_kernel(compiled) <= size


def test_a_late_error_leaves_a_cache_as_it_was():
    cache, cursor, table = pb.zeros((200, 2)), pb.tensor(0), pb.arange(3.0)

    @pb.jit
    def step(x, choice):
        cache[cursor] = x
        cache[cursor : cursor + 2] += 1
        cursor.add_(1)
        return table[choice + cache.sum().astype(int) * 0] + cache.sum()

    assert step(np.array([3.0, 4.0]), np.array(2)).item() == 13
    with pytest.raises(IndexError):
        step(np.array([5.0, 6.0]), np.array(3))
    assert cache[:3].tolist() == [[4, 5], [1, 1], [0, 0]] and cursor.item() == 1
    step(np.array([5.0, 6.0]), np.array(0))
    assert cache[:3].tolist() == [[4, 5], [6, 7], [1, 1]]
