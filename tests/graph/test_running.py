"""Feeds, fetches and updates."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb
from pullback import graph, nn


@pytest.fixture
def session():
    with graph.Session() as session:
        yield session


def test_fetches_keep_their_nesting_and_are_new_arrays(session):
    x, w = graph.placeholder(), graph.variable([1.0, 2.0])
    fed = np.array([3.0, 4.0])
    result = session.run({"a": [x, (w, None)], "b": pb.sum(x * w)}, {x: fed})
    assert result["b"] == 11 and result["a"][1][1] is None
    for array in (result["a"][0], result["a"][1][0], result["b"]):
        assert type(array) is np.ndarray
        array[...] = 0
    first, second, updated = session.run([w, w, graph.assign_add(w, 0)])
    first[...] = updated[...] = 0
    assert (fed.tolist(), second.tolist(), session.run(w).tolist()) == ([3, 4], [1, 2], [1, 2])


def test_only_what_is_needed_runs(session):
    x, unused, count = graph.placeholder(), graph.placeholder(), graph.variable(0)
    graph.assign_add(count, 1)
    h = (x + unused) * 2
    assert session.run([h + 1, count], {h: 5}) == [6, 0]


def test_it_compiles_once_for_each_set_of_shapes(session):
    captured = []

    class Spy(nn.Module):
        def forward(self, x):
            captured.append(x.shape)
            return x + 1

    x = graph.placeholder(float, (None,))
    y = Spy()(x)
    captured.clear()
    for size in (2, 3, 2, 3, 2):
        assert session.run(y, {x: [size] * size}).tolist() == [size + 1] * size
    assert captured == [(2,), (3,)]


def test_a_feed_is_cast_to_the_declared_dtype(session):
    x, free = graph.placeholder(np.float32), graph.placeholder()
    results = session.run([x / 2, free * 2], {x: np.arange(2), free: pb.asarray([1, 2])})
    assert_array_equal(results[0], np.float32([0, 0.5]), strict=True)
    assert_array_equal(results[1], np.array([2, 4]), strict=True)


@pytest.mark.parametrize(
    ("feed", "error"),
    [
        (np.ones((2, 4)), pb.ShapeError),
        (np.ones(3), pb.ShapeError),
        ([["a", "b", "c"]], TypeError),
        (np.array([["1", "2", "3"]]), TypeError),
        ([[1, 2, 3], [4]], TypeError),
        (None, TypeError),
    ],
)
def test_a_bad_feed_names_its_placeholder(session, feed, error):
    x = graph.placeholder(float, (None, 3), "pixels")
    with pytest.raises(error, match="placeholder 'pixels'"):
        session.run(x + 1, {x: feed})


def test_a_missing_feed_names_its_placeholder(session):
    x, y = graph.placeholder(name="given"), graph.placeholder(name="forgotten")
    with pytest.raises(ValueError, match=r"feed for the placeholder 'forgotten' \(made at .*\)\.$"):
        session.run(x + y, {x: 1})
    with pytest.raises(TypeError, match="key is a graph node"):
        session.run(x, {"given": 1})


def test_a_failed_run_names_the_node_and_changes_nothing(session):
    x, count = graph.placeholder(), graph.variable(0)
    update = graph.assign_add(count, 1)
    product = x @ x
    with pytest.raises(pb.ShapeError) as caught:
        session.run([update, product], {x: np.ones((2, 3))})
    assert "product = x @ x" in caught.value.__notes__[0]
    with pytest.raises(IndexError):
        session.run([update, graph.constant([1, 2])[x]], {x: [5]})
    assert session.run(count) == 0


def test_reads_see_old_values_and_updates_land_together(session):
    a, b = graph.variable([1.0]), graph.variable([2.0])
    swap = [graph.assign(a, b), graph.assign(b, a)]
    kept = session.run([swap, 10 * a + b])
    assert_array_equal(session.run([a, b]), [[2], [1]])
    session.run(swap)
    assert_array_equal(session.run([a, b]), [[1], [2]])
    assert_array_equal([*kept[0], kept[1]], [[2], [1], [12]])


def test_additions_add_up_but_assignments_clash(session):
    v = graph.variable(np.float32([1, 2]), "v")
    session.run([graph.assign_add(v, v), graph.assign_add(v, 0.5)])
    assert_array_equal(session.run(v), np.float32([2.5, 4.5]), strict=True)
    with pytest.raises(ValueError, match="variable 'v'"):
        session.run([graph.assign(v, v * 2), graph.assign_add(v, 1)])


def test_variables_and_operands_own_their_values(session):
    buffer = np.ones(2)
    v, x = graph.variable(buffer), graph.placeholder()
    y = v * buffer + graph.constant(buffer)
    buffer[:] = 7
    assert session.run(y).tolist() == [2, 2]
    session.run(graph.assign(v, x), {x: buffer})
    buffer[:] = 0
    assert graph.Session().run(v).tolist() == [7, 7]


def test_a_parameter_is_a_variable(session):
    layer, x = nn.Linear(1, 1, bias=False), graph.placeholder(shape=(None, 1))
    layer.weight.data = np.float32([[2]])
    y = layer(x)
    assert graph.variable(layer.weight) is (x * layer.weight).inputs[1]
    assert session.run([graph.assign_add(layer.weight, 1), y], {x: [[1]]})[1] == 2
    assert layer.weight.item() == 3 and layer.weight.requires_grad and layer.weight.is_leaf
    layer.weight.data *= 2
    assert session.run(y, {x: [[1]]}) == 6


def test_modules_keep_their_state_and_modes(session):
    norm, x = nn.BatchNorm1d(1), graph.placeholder(shape=(None, 1))
    y, feeds = norm(x), {x: [[1.0], [3.0]]}
    assert_allclose(session.run(y, feeds), [[-1], [1]], atol=1e-4)
    assert_allclose(norm.running_mean.numpy(), [0.2])
    norm.eval()
    assert_allclose(session.run(y, feeds), np.array([[0.8], [2.8]]) / 1.1**0.5, rtol=1e-4)
    dropped = nn.Dropout()(graph.constant(np.ones(100)))
    assert (session.run(dropped) != session.run(dropped)).any()


def test_a_module_that_writes_to_its_argument_harms_no_other_node(session):
    class Doubling(nn.Module):
        def forward(self, x):
            x *= 2
            return x

    h = graph.constant([1.0]) + 1
    assert_array_equal(session.run([Doubling()(h), h]), [[4], [2]])


def test_an_executor_explains_its_last_run():
    x = graph.placeholder(np.float32)
    y = x * np.ones(2)
    executor = graph.Executor(y)
    executor.run({x: [1, 2]})
    assert "(y = x * np.ones(2))" in executor.explain().partition("Widened")[2]


@pytest.mark.parametrize("megabytes", [4, pytest.param(100, marks=pytest.mark.slow)])
def test_intermediates_are_freed(megabytes):
    y = x = graph.placeholder(np.float32)
    for _ in range(25):
        y = pb.tanh(y * 1.5 + 0.25) - 0.1
    executor, data = graph.Executor(y), np.zeros(megabytes * 250_000, np.float32)
    expected = executor.run({x: data[:8]})
    tracemalloc.start()
    result = executor.run({x: data})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    arena = executor._last.compiled._last_program.arena_bytes
    assert data.nbytes + peak + arena <= 4 * data.nbytes
    assert_allclose(result[-8:], expected, rtol=1e-5)


def test_an_executor_that_has_run_can_be_pickled():
    x = graph.placeholder(float, (None,))
    executor = graph.Executor(x @ x)
    executor.run({x: [1]})
    x, executor = pickle.loads(pickle.dumps((x, executor)))
    assert executor.run({x: [1, 2]}) == 5
