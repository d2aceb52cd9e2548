"""NumPy's names for operands, and its hints about memory."""

import numpy as np

import pullback as pb


def test_operands_may_be_given_by_numpys_names():
    def f(x):
        return np.sum(a=x * x) + np.cumsum(a=x, axis=0)[0] + np.stack(arrays=[x, x]).sum()

    assert pb.grad(f)(np.array([1.0, 2.0])).tolist() == [5, 6]


def test_a_copy_takes_any_order():
    def f(x):
        return np.sum(x.copy(order="F") + np.copy(x, order="K") * np.ones_like(x, order="F"))

    assert pb.grad(f)(np.eye(2)).tolist() == [[2, 2], [2, 2]]
