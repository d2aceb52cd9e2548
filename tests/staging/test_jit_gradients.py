"""Differentiating through compiled functions."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import nn


def forward(f):
    return lambda x: pb.jvp(f, (x,), (1.0,))[1]


@pytest.mark.parametrize("modes", list(itertools.product([pb.grad, forward], repeat=3)))
def test_every_mix_of_modes_to_third_order(modes):
    f = pb.jit(lambda x: np.sin(2 * x))
    for transform, expected in zip(modes, (2 * np.cos(1), -4 * np.sin(1), -8 * np.cos(1))):
        f = transform(f)
        got = f(0.5)
        assert type(got) is np.ndarray
        assert_allclose(got, expected)


def test_a_derivative_inside_and_around():
    inner = pb.jit(pb.grad(lambda x: x**4))
    assert_allclose(pb.grad(inner)(2.0), 48)
    assert_allclose(pb.jit(pb.grad(pb.grad(inner)))(2.0), 48)
    assert_allclose(
        pb.hessian(pb.jit(lambda x: x[0] ** 2 * x[1]))(np.array([1.0, 3])), [[6, 2], [2, 0]]
    )


def test_several_arguments_and_results_with_random_cotangents():
    def f(a, b, n):
        return np.tanh(a @ b) * n, a.sum(axis=0), a.argmax(), b * 0 + 1

    rng = np.random.default_rng(0)
    a, b, g, h = (rng.normal(size=shape) for shape in ((2, 3), (3, 4), (2, 4), (3,)))
    got, expected = (
        pb.grad(lambda a, b, f=f: ((y := f(a, b, 3))[0] * g).sum() + y[1] @ h, (0, 1))(a, b)
        for f in (pb.jit(f), f)
    )
    pb.tree_map(assert_allclose, got, expected)


def test_detach_and_no_grad_survive():
    def f(x):
        with pb.no_grad():
            constant = x * x
        return x * x.detach() + x * constant

    assert pb.grad(pb.jit(f))(3.0) == 12


def test_a_closed_over_tracer_is_differentiated():
    assert pb.grad(lambda x: pb.jit(lambda y: x * x * y)(np.array(2.0)))(3.0) == 12


def test_backward_through_a_model_survives_a_refill_and_updates_statistics_once():
    def run(transform):
        pb.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Tanh())
        compiled, x = transform(model.double()), np.empty((5, 3))
        losses = []
        for seed in range(3):
            x[:] = np.random.default_rng(seed).normal(size=x.shape)
            losses.append((compiled(x) ** 3).sum())
        sum(losses).backward()
        return [p.grad.numpy() for p in model.parameters()], model[1].running_var.numpy()

    pb.tree_map(lambda a, b: assert_allclose(a, b, atol=1e-12), run(pb.jit), run(lambda f: f))


def test_history_flows_through_rebound_state():
    cell = nn.Identity()
    w, cell.h = pb.Tensor(2.0, requires_grad=True), pb.ones(())

    @pb.jit
    def advance():
        cell.h = cell.h * w

    for _ in range(4):
        advance()
    cell.h.backward()
    assert (cell.h.item(), w.grad.item()) == (16, 32)


def test_a_write_to_an_argument_is_differentiated():
    @pb.jit
    def square_first(x):
        x[0] = x[0] ** 2

    def f(x):
        square_first(x)
        return x.sum()

    assert pb.grad(f)(np.array([3.0, 1.0])).tolist() == [6, 1]


def test_a_leaf_that_is_frozen_inside_gets_no_gradient():
    a, b = (pb.Tensor(x, requires_grad=True) for x in (2.0, 3.0))

    @pb.jit
    def f():
        b.requires_grad = False
        y = a * b
        b.requires_grad = True
        return y

    for _ in range(2):
        f().backward()
    assert a.grad.item() == 6 and b.grad is None and b.requires_grad


def test_a_steps_loss_has_no_history_and_backward_cannot_leave_the_call():
    w = pb.Tensor([1.0], requires_grad=True)

    @pb.jit
    def step(x):
        loss = (x * x).sum()
        loss.backward()
        return loss

    assert not step(w).requires_grad
    with pytest.raises(pb.CaptureError, match="history from before"):
        step(w * 2)
