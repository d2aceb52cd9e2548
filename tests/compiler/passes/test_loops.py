"""`restructure_loops`: the same numbers as the graph it was given, from leaner loops."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback.compiler.passes import motion
from pullback.compiler.passes.loops import restructure_loops
from pullback.transforms.tracing import build, interpreter

WIDTH, STEPS, BATCH = 8, 5, 3


def normals(*shapes):
    rng = np.random.default_rng(0)
    return [np.asarray(0.5 * rng.standard_normal(shape)) for shape in shapes]


def restructured(f, *args):
    graph = build(f, args)
    result = restructure_loops(graph)
    assert result.inputs == graph.inputs
    for got, expected in zip(interpreter(result)(*args), interpreter(graph)(*args), strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        assert_allclose(got, expected, rtol=1e-9, atol=1e-12)
    return result


def named(graph, name):
    return [eq for eq in graph.equations if eq.primitive.name == name]


def counts(loop):
    return Counter(eq.primitive.name for eq in loop.params["body"].equations)


def recurrent_loss(wrap=lambda step: step):
    def loss(w, u, b, v, xs):
        def step(h, x):
            h = np.tanh(x @ w + h @ u.T + np.exp(b))
            return h, h @ v

        return np.sum(pb.scan(wrap(step), pb.zeros((BATCH, WIDTH)), xs)[1] ** 2)

    return pb.value_and_grad(loss, (0, 1, 2, 3, 4))


SQUARE = (WIDTH, WIDTH)
RECURRENT = normals(SQUARE, SQUARE, (WIDTH,), SQUARE, (STEPS, BATCH, WIDTH))


def test_a_graph_without_loops_is_returned_as_it_is():
    graph = build(np.sin, normals((2,)))
    assert restructure_loops(graph) is graph


def test_a_recurrence_keeps_one_product_a_step_in_each_direction():
    forward, backward = named(restructured(recurrent_loss(), *RECURRENT), "scan")
    assert (forward.params["reverse"], backward.params["reverse"]) == (False, True)
    assert counts(forward)["contract"] == counts(backward)["contract"] == 1
    assert counts(forward)["exp"] == counts(backward)["exp"] == counts(backward)["tanh"] == 0
    assert len(forward.outputs) == 4  # the carry, h before and after each step, and what tanh got


def test_a_cell_that_concatenates_keeps_only_the_recurrent_part_of_its_product():
    def loss(w, xs):
        step = lambda h, x: (np.tanh(np.concatenate([x, h], 1) @ w), None)  # noqa: E731
        return pb.scan(step, pb.ones((BATCH, WIDTH)), xs)[0].sum()

    args = normals((20 + WIDTH, WIDTH), (STEPS, BATCH, 20))
    loops = named(restructured(pb.value_and_grad(loss, (0, 1)), *args), "scan")
    weights = [
        eq.inputs[1].shape for loop in loops for eq in named(loop.params["body"], "contract")
    ]
    assert weights == [SQUARE, SQUARE]


def test_a_bias_gradient_is_one_sum_of_what_the_weights_stack():
    def loss(u, b, h):
        return pb.scan(lambda h, _: (np.tanh(h @ u + b), None), h, length=STEPS)[0].sum()

    graph = restructured(pb.grad(loss, (0, 1)), *normals(SQUARE, (WIDTH,), (BATCH, WIDTH)))
    backward = named(graph, "scan")[-1]
    assert backward.params["n_carry"] == 1 and counts(backward)["sum"] == 0


def test_nothing_is_stacked_beyond_the_budget(monkeypatch):
    def loss(u, h):
        return pb.scan(lambda h, _: ((h @ u) @ u.T, None), h, length=STEPS)[0].sum()

    def stacked():
        graph = restructured(pb.grad(loss), *normals((WIDTH, 50 * WIDTH), (BATCH, WIDTH)))
        return sum(y.ndim == 3 for y in named(graph, "scan")[-1].outputs)

    assert stacked() == 2
    monkeypatch.setattr(motion, "_STACK_BYTES", 0)
    monkeypatch.setattr(motion, "_GROWTH", 0)
    assert stacked() == 0


def test_cheap_arithmetic_is_recomputed():
    def loss(k, y):
        return pb.scan(lambda y, _: (y + k * y * (1 - y) * (y - k), None), y, length=9)[0].sum()

    forward, _ = named(restructured(pb.value_and_grad(loss), *normals((), (2,))), "scan")
    assert [y.shape for y in forward.outputs] == [(2,), (9, 2)]


def test_dead_parts_are_dropped():
    def f(a, b, xs, unused):
        step = lambda c, x: ((np.sin(c[0]) + x[0], c[1] * b + x[1]), c[1])  # noqa: E731
        return pb.scan(step, (a, b), (xs, unused))[0][0]

    (loop,) = named(restructured(f, *normals((), (), (4,), (4,))), "scan")
    assert (len(loop.inputs), len(loop.outputs), loop.params["n_consts"]) == (2, 1, 0)


@pytest.mark.parametrize(
    "guarded",
    [
        lambda f, x: pb.scan(lambda c, _: (f(c), None), x, length=0)[0],
        lambda f, x: pb.while_loop(lambda c: c > 100, f, x),
        lambda f, x: pb.scan(lambda c, _: (pb.cond(c > 100, f, np.sin, c), None), x, length=2)[0],
    ],
    ids=["scan", "while", "cond"],
)
def test_what_never_runs_is_not_hoisted_into_raising(guarded):
    def f(table, i, x):
        return guarded(lambda c: c + table[i] + np.exp(table).sum(), x)

    restructured(f, np.ones(3), np.array(7), np.array(0.5))


def test_a_while_loop_loses_its_invariants():
    def f(k, x):
        return pb.while_loop(lambda c: c < np.exp(k) * 9, lambda c: c + np.exp(k), x)

    (loop,) = named(restructured(f, *normals((), ())), "while")
    assert counts(loop) == {"add": 1}


@pytest.mark.parametrize(
    ("name", "loop"),
    [
        ("while", lambda f, x: pb.while_loop(lambda c: c < 9, f, x)),
        ("while", lambda f, x: pb.while_loop(lambda c: c < 9, f, x, max_steps=5)),
        ("scan", lambda f, x: pb.scan(lambda c, t: (f(c) + t, c), x, x * np.arange(3))[1].sum()),
    ],
)
def test_jvp_runs_a_loop_once(name, loop):
    def f(x):
        return np.sin(loop(lambda c: c * c + x + 2, np.exp(x))) * x

    graph = restructured(lambda x, v: pb.jvp(f, (x,), (np.cos(v),)), *normals((), ()))
    assert len(named(graph, name)) == 1


def test_nested_and_batched_loops_run_forward_once():
    def f(u, xs):
        def outer(h, rows):
            return pb.scan(lambda h, x: (np.tanh(h @ u + x), None), h, rows)

        return pb.scan(outer, pb.zeros(WIDTH), xs)[0].sum()

    args = normals(SQUARE, (2, 3, 4, WIDTH))
    loops = named(restructured(pb.vmap(pb.value_and_grad(f), (None, 0)), *args), "scan")
    assert [counts(loop)["scan"] for loop in loops] == [1, 1]


def test_a_checkpointed_step_stores_only_its_carry():
    forward, backward = named(restructured(recurrent_loss(pb.checkpoint), *RECURRENT), "scan")
    assert counts(backward)["tanh"] == 1 and counts(backward)["scan"] == 0
    assert counts(forward)["tanh"] == 1


def test_a_checkpoint_is_not_merged_with_its_forward_pass():
    f = pb.value_and_grad(lambda x: pb.checkpoint(lambda x: np.exp(np.exp(x)))(x).sum())
    (again,) = named(restructured(f, *normals((3,))), "scan")
    assert counts(again)["exp"] == 2


def random_step(rng, weights, bias):
    """A body that mixes its carries, inputs and weights in a way that the seed decides."""
    choices = rng.integers(0, 1000, (7, 4))

    def step(carry, x):
        values = [carry[0], carry[1], x, pb.broadcast_to(bias, x.shape)]
        for kind, i, j, k in choices:
            a, b, w = values[i % len(values)], values[-1 - j % 3], weights[k % 2]
            options = [
                lambda a=a, w=w: np.tanh(a @ w),
                lambda b=b, w=w: b @ (w * weights[0]).T,
                lambda a=a, b=b: a * np.sin(b) + bias,
                lambda a=a, b=b: a - b.sum(0) / 3,
                lambda a=a, b=b, w=w: np.concatenate([a @ w[:, :3], b @ w[:, 3:]], 1),
                lambda a=a, b=b: pb.cond(a.sum() > 0, np.sin, lambda v: v * a, b),
                lambda a=a, b=b: a * pb.stop_gradient(b),
                lambda a=a, b=b, w=w: np.concatenate([a[:, :3], b[:, 3:]], 1) @ w,
            ]
            values.append(options[kind % len(options)]())
        first, second, y = (values[i % len(values)] for i in choices[:3, 0] // 7)
        return (values[-1], first, carry[2] + second.T @ values[-2]), y

    return step


@pytest.mark.parametrize("seed", range(25))
def test_random_loops(seed):
    def loss(w, u, bias, h, xs):
        step = random_step(np.random.default_rng(seed), (w, u), bias)
        (a, _, total), ys = pb.scan(step, (h, h, w), xs, reverse=seed % 2)
        return np.sin(a).sum() + np.sin(total).sum() + np.sin(ys).sum()

    def unrolled(w, u, bias, h, xs):
        step, carry, result = random_step(np.random.default_rng(seed), (w, u), bias), (h, h, w), 0
        for x in xs[::-1] if seed % 2 else xs:
            carry, y = step(carry, x)
            result = result + np.sin(y).sum()
        return np.sin(carry[0]).sum() + np.sin(carry[2]).sum() + result

    args = normals(SQUARE, SQUARE, (WIDTH,), (BATCH, WIDTH), (3, BATCH, WIDTH))
    graph = restructured(pb.value_and_grad(loss, range(5)), *args)
    value, slopes = pb.value_and_grad(unrolled, range(5))(*args)
    for got, expected in zip(interpreter(graph)(*args), [value, *slopes]):
        assert_allclose(got, expected, rtol=1e-8, atol=1e-10)
