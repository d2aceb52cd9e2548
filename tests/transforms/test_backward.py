"""`backward` and `autograd.grad`."""

import numpy as np
import pytest

import pullback as pb


def leaf(*values):
    return pb.Tensor(list(values), requires_grad=True)


def test_gradients_accumulate():
    x = leaf(1.0, 2.0)
    (x * x).sum().backward()
    (3 * x).sum().backward()
    assert x.grad.tolist() == [5.0, 7.0]
    assert not x.grad.requires_grad


def test_a_non_scalar_needs_a_gradient_which_may_be_a_list():
    x = leaf(1.0, 2.0)
    with pytest.raises(pb.GradientError, match="implicit gradient"):
        (x * x).backward()
    with pytest.raises(pb.ShapeError):
        (x * x).backward([1.0, 2.0, 3.0])
    (x * x).backward([1, 10])
    assert x.grad.tolist() == [2.0, 40.0]


def test_a_list_of_one_number_is_the_gradient_of_one_element():
    x = leaf(3.0)
    (x * x).backward([2.0])
    assert x.grad.tolist() == [12.0]
    assert pb.autograd.grad(x * x, x, [2.0])[0].tolist() == [12.0]
    assert pb.autograd.grad(x * x, x, [[2.0]])[0].tolist() == [12.0]


def test_no_history_is_an_error():
    with pytest.raises(pb.GradientError, match="no history"):
        pb.Tensor(1.0).backward()


def test_a_second_pass_needs_retain_graph():
    x = leaf(2.0)
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.tolist() == [8.0]
    with pytest.raises(pb.GradientError, match="retain_graph"):
        y.backward()
    with pytest.raises(pb.GradientError, match="retain_graph"):
        pb.autograd.grad(y, x)
    assert x.grad.tolist() == [8.0]


def test_retain_grad_and_detach():
    x = leaf(2.0)
    kept, dropped = x * 3, x * 4
    kept.retain_grad()
    (kept * dropped * x.detach()).sum().backward()
    assert (kept.grad.tolist(), dropped.grad, x.grad.tolist()) == ([16.0], None, [96.0])


def test_leaves_do_not_share_a_gradient():
    a, b = leaf(1.0), leaf(1.0)
    (a + b).sum().backward()
    a.grad *= 5
    assert b.grad.tolist() == [1.0]


def test_a_later_write_to_the_seed_does_not_reach_grad():
    x, seed = leaf(1.0), np.ones(1)
    x.backward(seed)
    seed[0] = 9
    assert x.grad.tolist() == [1.0]


def test_create_graph_gives_higher_derivatives():
    x = pb.Tensor(2.0, requires_grad=True)
    (first,) = pb.autograd.grad(x**4, x, create_graph=True)
    (second,) = pb.autograd.grad(first, x, create_graph=True)
    second.backward()
    assert (first.item(), second.item(), x.grad.item()) == (32.0, 48.0, 48.0)


def test_autograd_grad_touches_no_grad_and_takes_intermediates():
    x = leaf(3.0)
    y = x * x
    dy, dx = pb.autograd.grad([(y * y).sum(), y.sum()], [y, x])
    assert (dy.tolist(), dx.tolist(), x.grad) == ([19.0], [114.0], None)


def test_unused_inputs():
    x, unused = leaf(1.0), leaf(1.0)
    with pytest.raises(pb.GradientError, match="input 1"):
        pb.autograd.grad(x.sum(), [x, unused])
    assert pb.autograd.grad(x.sum(), [x, unused], allow_unused=True)[1] is None
    assert pb.autograd.grad(x.sum(), [x, unused], materialize_grads=True)[1].tolist() == [0.0]


def test_freed_history_elsewhere_does_not_block_autograd_grad():
    w, x = leaf(2.0), leaf(3.0)
    hidden = w * w
    hidden.sum().backward()
    y = x * 2
    assert pb.autograd.grad((y * hidden).sum(), y)[0].tolist() == [4.0]


def test_item_assignment_is_differentiated():
    x = leaf(1.0, 2.0, 3.0)
    y = x * x
    y[0] = x[2] * 5
    y += x
    (y * np.array([1.0, 10.0, 100.0])).sum().backward()
    assert x.grad.tolist() == [1.0, 50.0, 705.0]


def test_an_update_after_the_forward_pass_leaves_its_gradient_alone():
    x = leaf(2.0)
    y = (x * x).sum()
    with pb.no_grad():
        x += 100
    y.backward()
    assert x.grad.tolist() == [4.0]


def test_a_deep_graph_needs_no_recursion():
    x = y = pb.Tensor(1.0, requires_grad=True)
    for _ in range(20_000):
        y = y * 1.0001
    y.backward()
    assert x.grad.item() == pytest.approx(1.0001**20_000)


@pytest.mark.parametrize("wrap", [pb.checkpoint, pb.vmap])
def test_what_a_captured_function_ignores_gets_no_grad(wrap):
    used, ignored = leaf(1.0), leaf(1.0)
    wrap(lambda a, b: (a * 2, b * 2))(used, ignored)[0].sum().backward()
    assert (used.grad.tolist(), ignored.grad) == ([2.0], None)
