"""Many threads, many steps, many shapes, and what lies past the limits."""

import concurrent.futures
import gc
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
from pullback import graph, nn, optim
from pullback.core import tree
from pullback.nn import functional as F
from pullback.staging.function import MAX_SHARING_VARIANTS, MAX_VARIANTS

THREADS = 20
STATM = Path("/proc/self/statm")
reads_memory = pytest.mark.skipif(not STATM.exists(), reason="needs /proc")


def together(work):
    """Runs `work(i)` on all threads at once, which Python is told to switch between often."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda i: (start.wait(), work(i)), range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def test_twenty_threads_differentiate_through_one_compiled_function():
    cubes = pb.jit(lambda x, scale: scale * np.sum(x**3))
    slope = pb.jit(pb.grad(cubes))

    def work(i):
        for turn in range(5):
            x, scale = np.arange(2.0 + i % 2) + i + turn, 1.0 + i
            leaf = pb.Tensor(x, requires_grad=True)
            cubes(leaf, scale).backward()
            with pb.no_grad():
                assert not cubes(leaf, scale).requires_grad
            for found in (leaf.grad.numpy(), slope(x, scale), pb.grad(cubes)(x, scale)):
                np.testing.assert_allclose(found, 3 * scale * x**2)

    together(work)


def test_twenty_threads_share_a_compiled_model_while_it_compiles():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).double()
    parameters, fast = list(model.parameters()), pb.jit(model)
    inputs = np.random.default_rng(0).normal(size=(THREADS, 4, 3))

    def work(i):
        for rows in (1, 2, 3, 4):
            x = inputs[i, :rows]
            found, wanted = (pb.autograd.grad(f(x).sum(), parameters) for f in (fast, model))
            for a, b in zip(found, wanted):
                np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-12)

    together(work)


def test_twenty_threads_share_a_session_and_lose_no_update():
    x, total = graph.placeholder(shape=(None,)), graph.variable(0.0)
    fetches = [graph.gradients(x * x, x)[0], graph.assign_add(total, 1.0)]
    session = graph.Session()

    def work(i):
        for _ in range(20):
            assert session.run(fetches, {x: [i] * (1 + i % 2)})[0][0] == 2 * i

    together(work)
    assert session.run(total) == 20 * THREADS


def footprint():
    """Resident bytes, and the number of Python's objects."""
    gc.collect()
    return int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks()


def growth(work, warm_up, count):
    for i in range(warm_up):
        work(i)
    before = footprint()
    for i in range(warm_up, count):
        work(i)
    return np.subtract(footprint(), before)


@pytest.mark.slow
@reads_memory
@pytest.mark.parametrize(("jit", "steps"), [(lambda f: f, 3_000), (pb.jit, 100_000)])
def test_memory_is_flat_over_many_steps(jit, steps):
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 3))
    optimizer = optim.Adam(model.parameters())

    @jit
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    resident, objects = growth(lambda i: step(np.full((2, 4), i % 3.0), np.arange(2)), 500, steps)
    assert resident < 2 << 20 and objects < 1000


@pytest.mark.long
@reads_memory
def test_memory_is_flat_over_a_thousand_shapes():
    double = pb.jit(lambda x: x + np.sort(x))  # which cannot be padded

    def work(i):
        assert double(np.ones(i + 1)).sum() == 2 * (i + 1)

    with pytest.warns(RuntimeWarning, match="shape or dtype of argument 0") as caught:
        resident, objects = growth(work, 600, 1000)
    assert len(caught) == 1 and len(double._variants) == MAX_VARIANTS
    assert resident < 16 << 20 and objects < 20_000


@pytest.mark.slow
@reads_memory
def test_memory_is_flat_over_shapes_that_share_programs():
    double = pb.jit(lambda x: x + x)

    def work(i):
        assert double(np.ones(i + 1)).sum() == 2 * (i + 1)

    resident, objects = growth(work, MAX_SHARING_VARIANTS + 100, 1000)
    assert resident < 16 << 20 and objects < 20_000


@pytest.mark.parametrize("transform", [pb.jit, pb.grad])
def test_arguments_nest_up_to_the_limit_and_are_refused_past_it(transform):
    def nested(depth):
        value = np.ones(2)
        for _ in range(depth):
            value = [value]
        return value

    f = transform(lambda x: np.sum(tree.flatten(x)[0][0]))
    assert np.sum(tree.flatten(f(nested(tree.MAX_DEPTH - 2)))[0]) == 2
    circular = []
    circular.append(circular)
    for argument in (nested(100_000), circular):
        with pytest.raises(ValueError, match=f"more than {tree.MAX_DEPTH} levels"):
            f(argument)


def test_a_failed_allocation_is_a_memory_error_and_changes_nothing():
    steps = pb.zeros(1)

    @pb.jit
    def f(x, size):
        steps[0] += 1
        return pb.broadcast_to(x, (size,)) + 1

    with pytest.raises(MemoryError):
        f(np.ones(1), 1 << 50)
    assert steps.item() == 0 and f(np.ones(1), 2).tolist() == [2, 2] and steps.item() == 1
