"""Gradients as more graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb
from pullback import graph, nn


def run(fetches, feeds=None):
    return graph.Session().run(fetches, feeds)


def test_intermediates_directly_and_chained_by_hand():
    a, b = graph.placeholder(name="a"), graph.placeholder(name="b")
    c, d = a + b, b + 1
    e = c @ d.T
    dc, dd, db = graph.gradients(e, [c, d, b])
    (through_c,), (through_d,) = graph.gradients(c, b, dc), graph.gradients(d, b, dd)
    (both,) = graph.gradients([c, d], [b], grad_ys=[dc, dd])
    feeds = {a: [[2, 1, 0]], b: [[1, 2, 3]]}
    results = run([dc, dd, db, through_c + through_d, both], feeds)
    assert [x.tolist() for x in results] == [[[2, 3, 4]], [[3, 3, 3]], *[[[5, 6, 7]]] * 3]
    assert run(dc, feeds).dtype == np.float64


def test_any_order():
    x = graph.placeholder()
    derivatives = [x**4 + pb.sin(x)]
    for _ in range(4):
        derivatives += graph.gradients(derivatives[-1], x)
    s, c = np.sin(2), np.cos(2)
    assert_allclose(run(derivatives, {x: 2}), [16 + s, 32 + c, 48 - s, 48 - c, 24 + s])


def test_a_gradient_depends_on_its_seed():
    x, v = graph.placeholder(), graph.placeholder()
    (g,) = graph.gradients(x**2, x, grad_ys=v * x)  # 2 v x**2
    dx, dv = run(graph.gradients(g, [x, v]), {x: [1.0, 2.0], v: [3.0, 5.0]})
    assert_array_equal(dx, [12, 40])
    assert_array_equal(dv, [2, 8])


def test_seeds_sums_and_zeros():
    x, other = graph.placeholder(np.float32, (None,)), graph.placeholder()
    feeds = {x: [1, 2], other: np.ones((2, 2))}
    dx, unconnected = run(graph.gradients([x * x, pb.sum(3 * x), x > 0], [x, other]), feeds)
    assert_array_equal(dx, np.float32([5, 7]), strict=True)
    assert_array_equal(unconnected, np.zeros((2, 2)), strict=True)
    assert_array_equal(run(graph.gradients(x * x, x, [10, 100])[0], feeds), [20, 400])
    assert_array_equal(run(graph.gradients([x, x], x, [None, np.array([1, 2])])[0], feeds), [2, 3])


def test_an_unfetched_gradient_needs_no_feed():
    x, other = graph.placeholder(), graph.placeholder()
    assert run(graph.gradients(x * x, [x, other])[0], {x: 3.0}) == 6


def test_a_seed_of_the_wrong_shape_is_found_at_run_time():
    x, v = graph.placeholder(), graph.placeholder()
    with pytest.raises(pb.ShapeError, match="grad_ys"):
        run(graph.gradients(2 * x, x, v), {x: [1.0, 2.0], v: 1.0})


def test_sources_that_need_no_gradient_otherwise():
    k, count = graph.constant([1.0, 2.0]), graph.variable([3, 4])
    stopped = pb.stop_gradient(k * 5)
    y = k * count + stopped**2
    dk, dcount, dstopped, value = run([*graph.gradients(y, [k, count, stopped]), count])
    assert (dk.tolist(), dcount.tolist(), dstopped.tolist()) == ([3, 4], [1, 2], [10, 20])
    assert value.dtype == np.int64


def test_a_fed_intermediate_is_a_source_and_a_cut():
    w = graph.variable(2.0)
    h = w * graph.placeholder()
    assert run(graph.gradients(h**2, [h, w]), {h: 3.0}) == [6, 0]


def test_no_grad_while_building_stops_gradients():
    x = graph.placeholder()
    with pb.no_grad():
        frozen = x * x
    (g,) = graph.gradients(frozen * x, x)
    with pb.no_grad():
        assert run(g, {x: 3.0}) == 9


@pytest.mark.parametrize("frozen", [False, True])
def test_parameters_inside_modules(frozen):
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()
    data = np.random.default_rng(0).normal(size=(5, 3))
    parameters = list(model.parameters())
    expected = pb.autograd.grad(pb.sum(model(data) ** 2), parameters)
    model.requires_grad_(not frozen)
    x = graph.placeholder(shape=(None, 3))
    for got, wanted in zip(
        run(graph.gradients(pb.sum(model(x) ** 2), parameters), {x: data}), expected, strict=True
    ):
        assert_allclose(got, wanted.numpy())
    assert all(p.grad is None and p.requires_grad != frozen for p in parameters)


def test_what_was_computed_from_a_parameter_follows_it():
    w, x = nn.Parameter(np.array([[1.0, 2.0]])), graph.placeholder()
    loss = pb.sum(x @ w.T) + 0.5 * pb.sum(w**2)
    (dw,) = graph.gradients(loss, w)
    step = graph.Executor(dw, updates=graph.assign_add(w, 1))
    assert [step.run({x: [[10.0, 10.0]]}).tolist() for _ in "12"] == [[[11, 12]], [[12, 13]]]
    with pytest.raises(pb.GradientError, match=r"graph\.variable\(parameter\)"):
        x + pb.where(w > 0, w, 0)


def test_a_function_with_its_own_backward():
    class Cube(pb.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    x = graph.placeholder(shape=(None,), name="x")
    y = Cube.apply(x)
    (first,) = graph.gradients(y, x)
    assert (y.shape, str(y)) == ((None,), "Cube(x)")
    assert_allclose(run([y, first, *graph.gradients(first, x)], {x: [2.0]}), [[8], [12], [12]])


@pytest.mark.parametrize("shape", [None, (None, 4)])
def test_calls_with_several_results(shape):
    x = graph.placeholder(shape=shape)
    left, right = np.split(x, 2, axis=-1)
    dx, dright = run(graph.gradients(left * right**2, [x, right]), {x: [[1.0, 2, 3, 4]]})
    assert (dx.tolist(), dright.tolist()) == ([[9, 16, 6, 16]], [[6, 16]])


@pytest.mark.parametrize("length", [3000, pytest.param(100_000, marks=pytest.mark.long)])
def test_a_deep_chain(length):
    y = x = graph.placeholder(name="x")
    for _ in range(length):
        y = y * 1.00001
    assert_allclose(run([y, *graph.gradients(y, x)], {x: 1.0}), [1.00001**length] * 2)
    assert len(repr(y)) < 200


def test_control_flow_takes_nodes_as_operands():
    x = graph.placeholder(float, (None,))
    product, _ = pb.scan(lambda carry, item: (carry * item, carry), 1.0, x)
    y = pb.cond(product > 0, lambda v: v * v, lambda v: -v, product)
    step = graph.Executor(graph.gradients(y, x)[0])
    assert step.run({x: [2, 3]}).tolist() == [36, 24]
    assert step.run({x: [2, -3]}).tolist() == [3, -2]
    with pytest.raises((TypeError, pb.CaptureError), match="node"):
        pb.cond(product > 0, lambda: x, lambda: -x)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "derive",
    [
        lambda p: p > 0,
        lambda p: 2.0 * (p > 0)[::-1] + np.ones(2),
        lambda p: p.argmax(),
        pb.signbit,
        pb.stop_gradient,
        pb.no_grad()(lambda p: p * 2),
    ],
)
def test_what_came_from_a_parameter_without_history_is_never_a_silent_constant(derive, frozen):
    p, x = nn.Parameter([1.0, -2.0], requires_grad=not frozen), graph.placeholder()
    with pytest.raises(pb.GradientError, match=r"graph\.variable\(parameter\)"):
        x * derive(p)
    fetches = [x * derive(p).detach(), x * derive(graph.variable(p)), x * p.data]
    before = derive(p).tolist()
    p.data = [-1.0, 2.0]
    found = [y.tolist() for y in graph.Session().run(fetches, {x: 1.0})]
    assert found == [before, derive(p).tolist(), [-1, 2]]
