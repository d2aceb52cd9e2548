"""No gradient leaves a transform through Python numbers without a word."""

import array
import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb

X = np.array([1.0, 2.0])
pytestmark = pytest.mark.filterwarnings("error")


def loaded(p):
    layer = pb.nn.Linear(2, 1, bias=False)
    layer.load_state_dict({"weight": p[None]})
    return layer(X)


@pytest.mark.parametrize("transform", [pb.grad, pb.jacfwd])
@pytest.mark.parametrize(
    "leak",
    [
        lambda p: sum(v * v for v in p.tolist()),
        lambda p: p[0].tolist(),
        lambda p: p.flat.tolist(),
        lambda p: np.frombuffer(p.tobytes()),
        lambda p: pb.nn.Parameter(p),
        loaded,
    ],
)
def test_what_may_be_meant_warns_at_the_user_s_line(leak, transform):
    with pytest.warns(UserWarning, match=r"test_lost_gradients.*drops a gradient") as caught:
        transform(lambda p: np.sum(leak(p)))(X)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    "leak",
    [
        math.fsum,
        lambda p: array.array("d", p),
        lambda p: np.fromiter(p, float),
        lambda p: np.float64(p[0]),
        np.from_dlpack,
        np.vectorize(math.exp),
        copy.copy,
        copy.deepcopy,
        pickle.dumps,
        lambda p: pb.arange(p[0], 5),
    ],
)
def test_the_rest_raises(leak):
    with pytest.raises(pb.GradientError):
        pb.grad(lambda p: np.sum(leak(p)))(X)


def test_what_loses_nothing_or_says_so_is_quiet():
    def f(p):
        p.detach().tolist(), p.data.tolist(), p.numpy().tolist(), (p > 0).tolist(), p[0].item()
        with pb.no_grad():
            p.tolist()
        return int(p[1]) * round(p[1]) * p[0]

    assert_allclose(pb.grad(f)(X), [4, 0])
    assert (pb.Tensor(X, requires_grad=True) * 2).tolist() == [2, 4]


@pytest.mark.parametrize("order", [1.0, 2.0, 3.0])
def test_the_order_of_a_norm_has_a_gradient(order):
    expected = pb.grad(lambda p: np.sum(X**p) ** (1 / p))(order)
    assert_allclose(pb.grad(lambda p: pb.linalg.norm(X, p))(order), expected)
