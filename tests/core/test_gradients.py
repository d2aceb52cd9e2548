"""The contract for gradients: none is dropped silently, NumPy in and out, and a strong zero."""

import math

import numpy as np
import pytest

import pullback as pb
from pullback import Tensor


@pytest.fixture
def x():
    return Tensor([1.0, 2.0], requires_grad=True)


def test_history_is_dropped_on_purpose(x):
    y = x * 2
    assert not y.detach().requires_grad
    assert not y.data.requires_grad
    assert (y.numpy().tolist(), y.tolist(), y[0].item(), f"{y[1]:.1f}") == (
        [2, 4],
        [2, 4],
        2,
        "4.0",
    )


def test_asarray_keeps_the_history_of_nested_lists(x):
    pb.asarray([[x[0], 1], (x[1] * 3, x[0])]).sum().backward()
    assert x.grad.tolist() == [2, 3]


@pytest.mark.parametrize("convert", [np.asarray, np.array, np.from_dlpack, Tensor])
def test_conversions_refuse_history(x, convert):
    with pytest.raises(pb.GradientError, match="Write"):
        convert(x * 2)


def test_float_warns_outside_a_transform_and_raises_inside(x):
    with pytest.warns(UserWarning, match="item"):
        assert float(x[0]) == 1
    with pytest.raises(pb.GradientError, match=r"np\.exp for math\.exp"):
        pb.grad(lambda x: math.exp(x))(1.0)


def assigns_element(x):
    out = np.zeros(2)
    out[0] = x[0]
    return out.sum()


def assigns_slice(x):
    out = np.zeros(2)
    out[:] = x
    return out.sum()


@pytest.mark.parametrize(
    "f",
    [
        assigns_element,
        assigns_slice,
        lambda x: np.array([x[0], x[1]]).sum(),
        lambda x: np.sum([x[0], x[1]]),
        lambda x: np.float64(x[0]),
        lambda x: np.ones(2).dot(x),
        lambda x: np.full(2, x[0]).sum(),
        lambda x: np.fromiter(x, float).sum(),
    ],
)
def test_numpy_cannot_swallow_a_gradient(f):
    with pytest.raises(pb.GradientError, match="like=x"):
        pb.grad(f)(np.ones(2))


def test_numpy_in_gives_fresh_writable_arrays():
    start = np.ones(2)
    value, gradient = pb.value_and_grad(np.sum)(start)
    assert type(value) is type(gradient) is np.ndarray
    gradient += 1
    assert pb.grad(np.sum)(start).tolist() == [1, 1]


def test_tensors_come_out_where_tensors_went_in(x):
    assert isinstance(pb.grad(np.sum)(pb.ones(2)), Tensor)
    pb.grad(lambda y: np.sum(x * x * y))(np.ones(2)).sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_no_grad_inside_is_stop_gradient_in_both_modes():
    def f(x):
        with pb.no_grad():
            frozen = x * x
        return frozen * x

    assert pb.grad(f)(3.0) == pb.jvp(f, (3.0,), (1.0,))[1] == 9


def test_no_grad_around_a_transform_only_detaches_the_result(x):
    with pb.no_grad():
        gradient = pb.grad(lambda y: np.sum(y * y))(x)
    assert (gradient.tolist(), gradient.requires_grad) == ([2, 4], False)


def test_a_write_under_no_grad_keeps_the_history_of_the_rest():
    def f(x):
        y = x * 2
        with pb.no_grad():
            y[0] = x[1]
        return y.sum()

    assert pb.grad(f)(np.ones(2)).tolist() == [0, 2]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "unsafe",
    [
        np.sqrt,
        np.log,
        np.arcsin,
        np.arccosh,
        np.reciprocal,
        lambda x: x**0.5,
        lambda x: x / (x + 2),
    ],
)
@pytest.mark.parametrize("bad", [-2.0, 0.0, np.inf, np.nan])
def test_an_unused_element_gets_zero(unsafe, bad):
    def f(x):
        return np.where(np.array([False, True]), unsafe(x), 0).sum()

    point, direction = np.array([bad, 0.5]), np.array([1.0, 0.0])
    assert pb.grad(f)(point)[0] == 0
    assert pb.jvp(f, (point,), (direction,))[1] == 0
    assert pb.grad(lambda x: pb.grad(f)(x)[1])(point)[0] == 0


def test_backward_accumulates_frees_and_retains(x):
    y = x * x
    y.retain_grad()
    y.backward([1, 2], retain_graph=True)
    y.sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([4, 12], [2, 3])
    with pytest.raises(pb.GradientError, match="retain_graph"):
        y.sum().backward()
    assert x.grad.tolist() == [4, 12]


def test_backward_of_many_numbers_needs_a_gradient(x):
    with pytest.raises(pb.GradientError, match="pass a gradient"):
        (x * 2).backward()


def test_a_leaf_that_was_frozen_and_thawed_gathers_again(x):
    x.requires_grad = False
    x.requires_grad = True
    x.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_no_grad_decorates_without_parentheses_and_covers_a_generators_body():
    w = pb.Tensor(1.0, requires_grad=True)
    assert not pb.no_grad(lambda: w * 2)().requires_grad

    @pb.no_grad()
    def scaled():
        scale = yield w * 2
        yield w * scale

    items = scaled()
    assert not next(items).requires_grad and pb.is_grad_enabled()
    last = items.send(3)
    items.close()
    assert last.item() == 3 and not last.requires_grad and pb.is_grad_enabled()
