"""`vmap`. The op table checks each batching rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb

A = np.arange(6.0).reshape(2, 3)


def test_axes():
    assert_array_equal(pb.vmap(np.cumsum, in_axes=-1, out_axes=1)(A), np.cumsum(A, 0))
    outer = pb.vmap(pb.vmap(lambda a, b: a * b, (None, 0)), (0, None))
    assert_array_equal(outer(A[0], A[1]), np.outer(A[0], A[1]))


def test_trees_of_axes():
    def f(p, label, *, shift):
        assert label == "text"
        return {"y": p["x"] * p["k"][0] + shift, "k": p["k"]}

    mapped = pb.vmap(f, ({"k": None, "x": 1}, None), {"y": -1, "k": None})
    result = mapped({"x": A, "k": [np.array(2.0)]}, "text", shift=A[1])
    assert_array_equal(result["y"], 2 * A + A[1])
    assert result["k"] == [2.0] and type(result["y"]) is np.ndarray


def test_a_result_that_ignores_the_batch_is_repeated():
    assert pb.vmap(lambda x: 1.0)(A).tolist() == [1.0, 1.0]
    assert pb.vmap(lambda: pb.ones(2), axis_size=3)().shape == (3, 2)


def test_an_empty_batch():
    assert pb.vmap(pb.grad(lambda x: np.sin(x).sum()))(np.zeros((0, 3))).shape == (0, 3)


def test_a_shared_array_can_be_indexed_by_each_example():
    assert pb.vmap(lambda a, i: a[i], (None, 0))(A[1], np.array([2, 0])).tolist() == [5.0, 3.0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.vmap(np.add)(A, A.T), r"sizes \[2, 3\]"),
        (lambda: pb.vmap(np.sin, 2)(A), "axis 2 of shape"),
        (lambda: pb.vmap(np.sin)([1.0, 2.0]), "of a float"),
        (lambda: pb.vmap(np.sin, None)(A), "at least one"),
        (lambda: pb.vmap(np.add, (0,))(A, A), "in_axes"),
        (lambda: pb.vmap(np.sin, 0, None)(A), "differs between examples"),
    ],
)
def test_bad_axes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_python_cannot_branch_on_an_example():
    with pytest.raises(pb.CaptureError, match="cond"):
        pb.vmap(lambda x: x if x > 0 else -x)(A[0])


def test_closed_over_tensors_keep_their_gradients():
    w = pb.Tensor([1.0, 2.0, 3.0], requires_grad=True)
    doubled = 2 * w
    pb.vmap(lambda x: x @ doubled + w[0])(A).sum().backward()
    assert w.grad.tolist() == [8.0, 10.0, 14.0]


def test_writes_to_arguments_stay_inside():
    def f(x, shared):
        x[0] = 10
        shared += x
        return shared

    x, shared = pb.asarray(A), pb.zeros(3)
    assert pb.vmap(f, (0, None))(x, shared).tolist() == [[10, 1, 2], [10, 4, 5]]
    assert x.tolist() == A.tolist() and shared.tolist() == [0, 0, 0]


def test_a_write_through_data_may_be_the_same_for_all_examples():
    def f(x):
        y = x * 3
        y.data[...] = 1.0
        return y

    assert pb.vmap(f)(A).tolist() == np.ones((2, 3)).tolist()
    assert_allclose(pb.grad(lambda x: pb.vmap(f)(x).sum())(A), 3)
    assert pb.jit(pb.vmap(f))(A).tolist() == np.ones((2, 3)).tolist()


@pytest.mark.parametrize("wrap", [pb.vmap, pb.checkpoint])
def test_it_takes_the_nodes_of_a_static_graph(wrap):
    x = pb.graph.placeholder(shape=(None, 3))
    assert_allclose(pb.graph.Session().run(wrap(np.sin)(x), {x: A}), np.sin(A))
