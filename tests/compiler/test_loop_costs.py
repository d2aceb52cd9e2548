"""Loops cost the turns they take and the elements they touch, and stay right while they do."""

import signal
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from fuzz import random_loops
from pullback.compiler.cpu.processor import host
from pullback.compiler.cpu.small_loops import SmallLoop
from pullback.compiler.loop_ir import Control, Kernel
from pullback.compiler.stages import plan
from pullback.transforms.tracing import build


def planned(f, *args):
    return plan(build(f, args), {}, host())


def work(block):
    """The points that a run visits at most, with one turn for each while loop."""
    return sum(
        max(step.count, 1) * sum(map(work, step.blocks)) if isinstance(step, Control) else step.size
        for step in block.steps
        if isinstance(step, Control | Kernel)
    )


def sweep(write, start, stop):
    def step(c, i):
        write(c := c.copy(), i)
        return c, None

    return pb.scan(step, start, pb.arange(1, stop))[0]


def recurrence(x, stop=None):
    def write(c, i):
        c[i] *= c[i - 1]
        c[0] = np.sin(c[0] + x[1:][i - 1])

    return sweep(write, x, stop or len(x)).sum()


def guarded(x):
    def write(c, i):
        def product(c):
            c[i] = c[i - 1] * c[i] * x[i]
            return c

        c[...] = pb.cond(x[i] > 0.5, product, lambda c: c, c)

    return sweep(write, x, len(x)).sum()


def table(x):
    n = round(len(x) ** 0.5)

    def row(d, i):
        def cell(d, j):
            d[i, j] = np.logaddexp(d[i - 1, j], d[i, j - 1]) + x[i] * x[j]

        d[...] = sweep(cell, d, n)

    return sweep(row, pb.zeros((n, n)), n)[-1, -1]


def chained(x):
    def write(c, i):
        c[1][i] = np.sin(c[0][1:][i - 1] * c[1][i - 1])
        np.maximum.at(c, (0, np.stack([i, i - 1])), c[1][i])

    return sweep(write, np.stack([x, x]), len(x)).sum()


def looked_up(x):
    def add(i, total):
        pick = lambda j, t: np.sin(t + (np.exp(x) / np.exp(x).sum())[i - j])  # noqa: E731
        return pb.fori_loop(0, 1 + i % 2, pick, total) + np.interp(total, np.sort(x), x**2)

    return pb.fori_loop(1, len(x), add, 0.0)


def unrolled(x):
    c = x.copy()
    for i in range(1, len(x) // 10):
        c[i] = np.sin(c[i - 1]) * x[i]
    return c.sum()


@pytest.mark.parametrize("f", [recurrence, guarded, table, chained, looked_up, unrolled])
@pytest.mark.parametrize("mode", [pb.value_and_grad, lambda f: lambda x: pb.jvp(f, (x,), (x,))])
def test_work_and_memory_are_linear(f, mode):
    (_, small, few), (_, large, many) = (planned(mode(f), np.ones(n)) for n in (400, 1600))
    assert work(large) < 5 * work(small)
    assert many.plan.arena_bytes < 5 * few.plan.arena_bytes


def test_a_table_that_a_body_makes_gets_its_gradient():
    def f(x):
        def turn(state):
            total, i = state
            with pb.no_grad():
                scales = np.cos(x)
            return total + np.exp(x)[i] * scales[i], i + 1

        return pb.while_loop(lambda state: (2 * x)[state[1]] < 1, turn, (0.0, 0))[0]

    x = np.linspace(0, 1, 200)
    assert_allclose(pb.jit(pb.grad(f))(x), np.exp(x) * np.cos(x) * (x < 0.5))


def test_a_loop_of_no_turns_makes_no_table_that_could_raise():
    def f(x, n):
        return pb.fori_loop(0, n, lambda i, total: total + x[pb.arange(200) + 1][i], 0.0)

    assert pb.jit(f)(np.ones(200), 0) == pb.jit(f)(np.ones(200), np.array(0)) == 0


def stopping(x):
    def turn(state):
        c, i = state
        c[i] = np.sin(c[i - 1]) * x[i]
        return c, i + 1

    return pb.while_loop(lambda state: state[1] < len(x) - 9 * x[0], turn, (x, 1))[0].sum()


def stops(x):
    """Many short loops, since `work` counts one turn of a while loop."""

    def add(i, total):
        return pb.fori_loop(0, 1 + (x[i] > 0.5), lambda j, t: np.sin(t + x[i - j]), total)

    return pb.fori_loop(1, len(x), add, 0.0)


@pytest.mark.parametrize("f", [guarded, stops])
def test_examples_that_go_apart_do_not_mask_long_arrays(f):
    for slopes in pb.vmap(pb.grad(f)), pb.grad(lambda xs: pb.vmap(f)(xs).sum()):
        small, large = (planned(slopes, np.ones((2, n)))[1] for n in (600, 2400))
        assert work(large) < 5 * work(small)


@pytest.mark.parametrize("f", [guarded, stopping, stops])
def test_examples_that_go_apart_get_their_own_gradients(f):
    xs, slope = np.random.default_rng(0).uniform(size=(3, 600)), pb.jit(pb.grad(f))
    for slopes in pb.vmap(pb.grad(f)), pb.grad(lambda xs: pb.vmap(f)(xs).sum()):
        assert_allclose(pb.jit(slopes)(xs), [slope(x) for x in xs], atol=1e-12)


def test_what_such_examples_share_stays_shared():
    def count(x):
        def turn(i, state):
            return pb.cond(x[i] > 0, lambda: state[0] + x[i], lambda: state[0]), state[1] + 1

        return pb.fori_loop(0, 5, turn, (0.0, 0))

    totals, turns = pb.jit(pb.vmap(count, out_axes=(0, None)))(np.ones((2, 600)) * [[1], [-1]])
    assert totals.tolist() == [5, 0] and turns == 5


def test_the_backward_pass_saves_only_what_was_overwritten():
    def substitute(b):
        def write(x, i):
            x[i] = b[i] - np.tanh(x @ x)

        return sweep(write, pb.zeros(len(b)), len(b)).sum()

    b = np.linspace(0, 0.1, 1500)
    assert planned(pb.grad(substitute), b)[2].plan.arena_bytes < 20 * b.nbytes
    pb.gradcheck(pb.jit(lambda t: substitute(t * b[:130])), [np.array(0.7)])


def test_an_eager_scan_keeps_no_copies_and_leaves_its_operands():
    x = np.linspace(0.9, 1, 20_000)
    tracemalloc.start()
    slope, peak = pb.grad(recurrence)(x, 60), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * x.nbytes and np.array_equal(x, np.linspace(0.9, 1, 20_000))
    assert_allclose(slope, pb.jit(pb.grad(recurrence))(x, 60))


def powers(x, turns, **options):
    step = lambda s: (s[0] + 1, s[1] * x)  # noqa: E731
    return pb.while_loop(lambda s: s[0] < turns, step, (0, pb.ones_like(x)), **options)[1]


def test_a_nest_of_small_loops_is_one_function():
    def step(c, x):
        return pb.cond(x > 0, lambda: c + powers(x, 3, max_steps=5), lambda: np.sin(c)), c

    *_, schedule = planned(lambda xs: pb.scan(step, 0.0, xs), np.ones(9))
    assert [type(x) for x in schedule.kernels].count(SmallLoop) == 1 and len(schedule.kernels) <= 3


@pytest.mark.parametrize("turns", [0, 1, 64, 200])
def test_derivatives_of_a_while_loop_with_no_bound(turns):
    x, n = 1.001, np.array(turns)
    assert_allclose(SLOPE(x, n), n * x ** (n - 1))
    assert_allclose(CURVATURE(x, n), n * (n - 1) * x ** (n - 2))


SLOPE, CURVATURE = pb.jit(pb.grad(powers)), pb.jit(pb.grad(pb.grad(powers)))


def test_a_third_derivative_of_a_while_loop():
    assert_allclose(pb.jit(pb.grad(pb.grad(pb.grad(powers))))(2.0, np.array(5)), 60 * 2**2)


def test_max_steps_costs_no_memory():
    f = pb.grad(lambda x: powers(x, 5, max_steps=10**12).sum())
    assert planned(f, np.ones(100))[2].plan.arena_bytes < 20_000


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 70)])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_any_array_can_be_saved(shape, dtype):
    x = np.full(shape, 0.5 + 0.5j if dtype == np.complex128 else 0.5, dtype)
    slope = pb.jit(pb.grad(lambda x: powers(x, 4).real.sum()))(x)
    assert slope.dtype == dtype
    assert_allclose(slope, np.conj(4 * x**3))


def test_a_bad_index_stops_a_loop_that_would_not_end():
    state = pb.zeros(3)

    @pb.jit
    def search(table):
        i = pb.while_loop(lambda i: table[i] > 0, lambda i: i + 1, 0)
        state[0] = i

    with pytest.raises(IndexError, match="index 4 is out of bounds for size 4"):
        search(np.ones(4))
    assert not state.any()
    search(np.array([1.0, 1, 0, 1]))
    assert state[0] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="It has no timers that send signals.")
def test_a_signal_stops_the_innermost_loop():
    def interrupt(*_):
        raise KeyboardInterrupt

    f = pb.jit(lambda n: pb.scan(lambda x, _: (powers(x, n), None), 1.0, length=2)[0])
    f(np.array(1))
    previous = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            f(np.array(2**62))
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert f(np.array(3)) == 1


SHORT = [14, 213, 214, 316, 384, 495, 541]  # seeds of short programs, one for each transform
MANY = [pytest.param(i, marks=[pytest.mark.slow, pytest.mark.one_in(5)]) for i in range(600, 670)]


@pytest.mark.parametrize("seed", SHORT + MANY)
def test_random_loops_agree_with_python(seed):
    random_loops.check(seed)
