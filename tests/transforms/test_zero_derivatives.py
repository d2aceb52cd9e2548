"""A derivative that is zero is zeros, and a history that is flat is not worth an error."""

import copy

import numpy as np
import pytest

import pullback as pb

FLAT = {
    "power": lambda x: x**0,
    "floor": pb.floor,
    "ceil": pb.ceil,
    "round": pb.round,
    "sign": pb.sign,
    "floor_divide": lambda x: x // 2,
    "behind a product": lambda x: 3 * pb.trunc(np.full((2, 2), np.inf) @ x),
}


def leaf():
    return pb.Tensor(np.float32([1.5, 2.5]), requires_grad=True)


@pytest.mark.parametrize("name", FLAT)
def test_a_flat_function_has_zeros_for_its_gradient(name):
    x = leaf()
    (asked,) = pb.autograd.grad(FLAT[name](x).sum(), x)
    FLAT[name](x).sum().backward()
    for gradient in (asked, x.grad):
        assert (gradient.tolist(), gradient.dtype) == ([0, 0], np.float32)


def test_compiled_code_gives_zeros_too():
    x, unused = leaf(), leaf()
    pb.jit(lambda: pb.floor(x).sum().backward())()
    assert x.grad.tolist() == [0, 0]
    assert unused.grad is None


def test_every_further_derivative_of_a_square_is_zero():
    x = pb.Tensor(3.0, requires_grad=True)
    found = [x**2]
    for _ in range(4):
        found += pb.autograd.grad(found[-1], x, create_graph=True)
    assert [y.item() for y in found] == [9, 6, 2, 0, 0]


@pytest.mark.filterwarnings("error")
def test_a_flat_history_may_be_dropped():
    x = leaf()
    whole = 2 * pb.floor(x)
    assert np.asarray(whole).tolist() == pb.Tensor(whole).tolist() == [2, 4]
    assert copy.deepcopy(whole).tolist() == [2, 4]
    assert float(whole[0]) == 2
    counts = pb.zeros(2, dtype=int)
    counts[:] = whole
    x -= pb.sign(x)
    assert (counts.tolist(), x.tolist(), x.is_leaf) == ([2, 4], [0.5, 1.5], True)
    whole.requires_grad = True
    whole.sum().backward()
    assert whole.grad.tolist() == [1, 1]
    with pytest.raises(pb.GradientError):
        np.asarray(pb.floor(x) + x)
