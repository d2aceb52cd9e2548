"""Programs share the memory for their temporaries."""

import gc
import threading
import weakref

import numpy as np
import pytest

import pullback as pb
from pullback.compiler.cpu import arenas
from pullback.compiler.program import Program
from pullback.transforms.tracing import build
from support.compiler_modes import small_machine, threads

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def no_other_programs(monkeypatch):
    """Those of other tests may live on, in caches. They now claim nothing."""
    monkeypatch.setattr(arenas, "idle", [])
    monkeypatch.setattr(arenas, "_largest", 0)
    arenas._claims.update(dict.fromkeys(arenas._claims, 0))


def twice_summed(x):
    return np.cumsum(np.cumsum(x)[::-1])[-3:]


def program_of(size):
    return Program(build(twice_summed, [np.ones(size)]))


def is_right(program, size):
    x = np.arange(size, dtype=float)
    return np.array_equal(program(x)[0], twice_summed(x))


def test_variants_share_one_arena():
    sizes = [3000, 50_000, 9000, 20_000]
    programs = list(map(program_of, sizes))
    assert all(map(is_right, programs * 2, sizes * 2))
    (arena,) = arenas.idle
    assert len(arena) >= programs[1].arena_bytes > 8 * 50_000


def test_the_memory_goes_with_the_last_program_that_needs_it():
    large, other, small = program_of(50_000), program_of(50_000), program_of(3000)
    assert is_right(large, 50_000) and is_right(other, 50_000) and is_right(small, 3000)
    memory = weakref.ref(arenas.idle[0].base)
    del large
    gc.collect()
    assert memory() is not None
    del other
    gc.collect()
    assert memory() is None and is_right(small, 3000) and len(arenas.idle[0]) < 8 * 50_000


def test_threads_run_different_programs_at_once():
    sizes, results = [3000, 50_000, 9000, 20_000], []
    programs = list(map(program_of, sizes))

    def work(first):
        results.extend(is_right(programs[i % 4], sizes[i % 4]) for i in range(first, first + 30))

    workers = [threading.Thread(target=work, args=(i,)) for i in range(6)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, workers))
    assert results == [True] * 180 and len(arenas.idle) <= 6


def test_a_call_inside_a_call_leaves_the_outer_temporaries_alone():
    inner = program_of(3000)

    class Inner(pb.Function):
        @staticmethod
        def forward(ctx, x):
            return inner(x)[0]

    def outer(apply, x):
        kept = np.cumsum(x)
        return apply(kept * 2).sum() + np.cumsum(kept[::-1])

    x, compiled = np.arange(3000.0), pb.jit(lambda x: outer(Inner.apply, x))
    for _ in range(3):
        np.testing.assert_allclose(compiled(x), outer(twice_summed, x), rtol=1e-14)
    assert len(arenas.idle) == 2


@pytest.mark.parametrize("count", [1, 3])
def test_nothing_depends_on_what_an_arena_holds(count):
    def loss(w, x, rows):
        padded = pb.pad(pb.tanh(x @ w)[rows], 1)
        last, _ = pb.scan(lambda h, row: (pb.sin(h) + row, None), padded[0], padded)
        return pb.sum(last) + pb.sum(pb.tanh(x @ w) ** 2)

    inputs = rng.normal(size=(9, 11)), rng.normal(size=(100, 9)), rng.integers(100, size=20)
    with small_machine():
        program = Program(build(pb.grad(loss), inputs))
    with threads(count):
        for byte in (0, 0xFF, 0x7F):
            program(*inputs)
            arenas.idle[-1][:] = byte
            np.testing.assert_allclose(program(*inputs)[0], pb.grad(loss)(*inputs), atol=1e-11)


@pytest.mark.parametrize("arrays", [(), (np.ones(9),) * 3, [np.ones(9), np.ones(3)], None])
def test_only_a_tuple_of_the_right_length_is_taken(arrays):
    with pytest.raises(TypeError, match="a tuple of 2 arrays"):
        program_of(9).run(arrays)
