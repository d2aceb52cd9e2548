"""`map`, `zip_with`, `reduce` and `ravel_tree`."""

import numpy as np
import pytest

import pullback as pb

X = np.array([-1.0, 2.0, 3.0])


def test_lists_give_lists():
    assert pb.map(lambda x: -x, (1, 2)) == [-1, -2]
    assert pb.zip_with(lambda a, b: a - b, [5, 7], [1, 2]) == [4, 5]
    assert pb.grad(lambda xs: pb.reduce(lambda a, x: a * x, xs, 2.0))([3.0, 4.0]) == [8.0, 6.0]
    with pytest.raises(pb.ShapeError, match="2 and 1"):
        pb.zip_with(max, [1, 2], [1])


def test_map_may_branch_eagerly_and_keeps_float32():
    def f(x):
        return pb.map(lambda v: v * v if v > 0 else 0.0, x)

    assert pb.grad(lambda x: f(x).sum())(X).tolist() == [0.0, 4.0, 6.0]
    assert f(X.astype(np.float32)).dtype == np.float32
    assert f(np.zeros((0, 2))).shape == (0, 2)


@pytest.mark.parametrize("wrap", [lambda f: f, pb.checkpoint], ids=["eager", "captured"])
@pytest.mark.parametrize(("rows", "expected"), [(0, 1), (1, [9, 9]), (3, [923, 923])])
def test_reduce_is_a_left_fold_over_rows(wrap, rows, expected):
    fold = wrap(lambda xs: pb.reduce(lambda total, x: 10 * total + x, xs, 1))
    assert fold(np.stack([X, X], 1)[:rows]).tolist() == expected


def test_ravel_tree_goes_there_and_back():
    tree = {"w": np.ones((2, 1), np.float32), "rest": [2.0, None, X[:0]]}
    vector, unravel = pb.ravel_tree(tree)
    assert vector.tolist() == [1.0, 1.0, 2.0] and type(vector) is np.ndarray
    back = unravel(X)
    assert (back["w"].tolist(), back["w"].dtype) == ([[-1.0], [2.0]], np.float32)
    assert back["rest"][:2] == [3.0, None]
    assert pb.grad(lambda v: unravel(v)["rest"][0] ** 2)(X).tolist() == [0.0, 0.0, 6.0]
    assert pb.grad(lambda t: pb.ravel_tree(t)[0] @ X)([1.0, X[:2]])[1].tolist() == [2.0, 3.0]
    with pytest.raises(pb.ShapeError, match=r"\(3,\)"):
        unravel(X[:2])
