"""Faults that have shipped in other libraries, each with its right value."""

import gc
import math

import numpy as np
import pytest

import pullback as pb
from pullback import nn, optim
from pullback.nn import functional as F


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return pb.jit if request.param == "compiled" else lambda f: f


def forward_grad(f):
    def gradient(x):
        directions = np.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
        return pb.stack([pb.jvp(f, (x,), (v,))[1] for v in directions]).reshape(x.shape)

    return gradient


@pytest.fixture(params=[pb.grad, forward_grad], ids=["reverse", "forward"])
def derivative(request):
    return request.param


def numbers(x):
    return pb.asarray(x).numpy()


def repeated_writes(x):
    y = np.zeros_like(x)
    y[[0, 0]] = x
    return np.sum(y)


def refilled_operand(x):
    buffer, total = np.empty(2), 0
    for value in (1, 2):
        buffer[:] = value
        total = total + np.sum(buffer * x)
    return total


def powers(x):
    return np.sum(x ** np.array([0, 1, 2]))


def loss_of_class_1(logits):
    return F.cross_entropy(logits[None], np.array([1]))


GRADIENTS = {
    "broadcast, same rank": (lambda x: np.sum(x * [1, 2, 3, 4]), np.ones((4, 1)), [[10]] * 4),
    "broadcast, added axes": (
        lambda x: np.sum(np.broadcast_to(x, (2, 3)) * [[1, 2, 3], [4, 5, 6]]), np.ones(3), [5, 7, 9]
    ),
    "sum without keepdims": (
        lambda x: np.sum(np.sum(x, axis=1) * [1, 2]), np.ones((2, 2)), [[1, 1], [2, 2]]
    ),
    "upstream gradient": (lambda x: 3 * np.exp(x), 0, 3),
    "a value used twice": (lambda x: x * np.exp(x * x), 1, 3 * math.e),
    "1-D matmul": (lambda x: np.sum((x @ [5, 6]) * [1, 2]), np.ones((2, 2)), [[5, 6], [10, 12]]),
    "repeated indices": (lambda x: np.sum(x[[0, 0, 1]] * [2, 3, 4]), [1, 1], [5, 4]),
    "repeated writes": (repeated_writes, [1, 2], [0, 1]),
    "ties": (np.max, [4, 1, 4], [0.5, 0, 0.5]),
    "product with a zero": (np.prod, [2, 0, 5], [0, 10, 0]),
    "running product with a zero": (lambda x: np.cumprod(x).sum(), [2, 0, 5], [1, 12, 0]),
    "powers at zero": (powers, 0, 1),
    "unused branch": (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), [-1, 4], [0, 0.25]),
    "norm at zero": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "hypot at zero": (lambda x: np.hypot(x[0], x[1]) ** 2, [0, 0], [0, 0]),
    "deviation of equals": (lambda x: np.std(x) ** 2, [3, 3], [0, 0]),
    "minus infinity": (
        lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-np.inf, -np.inf, 1], [0, 0, 1]
    ),
    "large logits": (loss_of_class_1, [1000, 0], [1, -1]),
    "a stable formula's kink": (lambda x: np.logaddexp(0, x), 0, 0.5),
    "empty arrays": (lambda x: np.sum(x[np.zeros(0, int)]), [1, 2], [0, 0]),
    "repeated einsum label": (
        lambda x: np.einsum("nn,nk->", x, [[1, 2], [3, 4]]), np.ones((2, 2)), [[3, 0], [0, 7]]
    ),
    "singular determinant": (np.linalg.det, [[1, 3], [2, 6]], [[6, -2], [-3, 1]]),
    "nested derivatives": (lambda x: x * pb.grad(lambda y: x + y)(5.0), 2, 1),
    "refilled operand": (refilled_operand, [1, 1], [3, 3]),
    "median beside infinity": (np.median, [np.inf, 1, 2], [0, 0, 1]),
    "skipped NaN": (np.nanvar, [1, np.nan, 3], [-1, 0, 1]),
    "far outside a table": (lambda x: np.interp(x, [0, 1], [0, 2]).sum(), [np.inf, 0.5], [0, 2]),
}  # fmt: skip

HIGHER = {
    "powers at zero, second": (powers, 0, 2, 2),
    "powers at zero, third": (powers, 0, 3, 0),
    "zero upstream": (lambda x: np.log(x) ** 2, 1, 2, 2),
    "a stable formula's kink": (lambda x: np.logaddexp(0, x), 0, 2, 0.25),
    "sinc at zero": (np.sinc, 0, 2, -(math.pi**2) / 3),
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("case", GRADIENTS)
def test_gradient(case, derivative, run):
    f, x, expected = GRADIENTS[case]
    got = numbers(run(derivative(f))(pb.asarray(x, np.float64)))
    np.testing.assert_allclose(got, np.array(expected, float), atol=1e-12, strict=True)


@pytest.mark.parametrize("inner", [pb.grad, forward_grad], ids=["of reverse", "of forward"])
@pytest.mark.parametrize("case", HIGHER)
def test_higher_derivative(case, inner, derivative, run):
    f, x, order, expected = HIGHER[case]
    for _ in range(order - 1):
        f = inner(f)
    assert run(derivative(f))(pb.asarray(x, np.float64)).item() == pytest.approx(expected)


@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True)])
def test_batched_matmul(flips, derivative, run):
    rng = np.random.default_rng(0)
    a, b, weights = rng.random((1, 2, 3)), rng.random((5, 3, 4)), rng.random((5, 2, 4))
    left, right = (lambda x, flip=flip: x.mT if flip else x for flip in flips)
    da = run(derivative(lambda x: np.sum(left(x) @ b * weights)))(pb.asarray(left(a)))
    db = run(derivative(lambda x: np.sum(a @ right(x) * weights)))(pb.asarray(right(b)))
    np.testing.assert_allclose(left(da), (weights @ b.mT).sum(0, keepdims=True), strict=True)
    np.testing.assert_allclose(right(db), a.mT @ weights, strict=True)


def test_index_out_of_range(run):
    with pytest.raises(IndexError):
        run(lambda x, i: x[i])(pb.ones((3, 2)), np.array([5]))
    with pytest.raises(IndexError):
        run(F.cross_entropy)(pb.ones((1, 10)), np.array([10]))


@pytest.mark.filterwarnings("error")
def test_large_logits(run):
    assert run(loss_of_class_1)(pb.asarray([1000.0, 0.0])).item() == 1000
    assert run(pb.sigmoid)(pb.asarray([1000.0, -1000.0])).tolist() == [1, 0]


def test_fused_loss_to_second_order(derivative, run):
    def hessian(x):
        return pb.stack(
            [derivative(lambda y, i=i: pb.grad(loss_of_class_1)(y)[i])(x) for i in (0, 1)]
        )

    np.testing.assert_allclose(run(hessian)(pb.zeros(2)), [[0.25, -0.25], [-0.25, 0.25]])


def test_empty_sum(run):
    assert run(lambda x: np.sum(x[np.zeros(0, int)]))(pb.ones(2)).item() == 0


def test_gradient_is_not_widened(derivative, run):
    x = pb.asarray([[1, 2], [4, 3]], np.float32)
    assert run(derivative(lambda x: np.max(x, axis=1).sum()))(x).dtype == np.float32


def test_long_float32_sum(run):
    total = run(lambda one: pb.broadcast_to(one, (20_000_000, 2)).sum(0))(pb.ones(2, np.float32))
    assert total.tolist() == [2e7, 2e7]


def deep(x):
    for _ in range(100_000):
        x = x * 1.00001
    return x


def test_deep_graph_on_the_tape():
    x = pb.Tensor(1.0, requires_grad=True)
    y = deep(x)
    y.backward(retain_graph=True)
    assert "2.718" in repr(y)
    del y
    gc.collect()
    assert x.grad.item() == pytest.approx(1.00001**100_000)


@pytest.mark.slow
@pytest.mark.one_in(2)
def test_deep_graph(derivative, run):
    assert run(derivative(deep))(pb.asarray(1.0)).item() == pytest.approx(1.00001**100_000)


def test_python_argument(run):
    add, x = run(lambda x, n: x + n), pb.asarray(0.0)
    for n in range(1, 6):
        x = add(x, n)
    assert x.item() == 15


def test_kept_outputs(run):
    total = run(pb.sum)
    kept = [total(np.array(pair, float)) for pair in ([1, 2], [3, 4], [5, 6])]
    assert [y.item() for y in kept] == [3, 7, 11]


def test_a_write_that_nobody_reads(run):
    weight, norm = nn.Parameter(np.ones(2)), nn.BatchNorm1d(1)
    optimizer = optim.SGD([weight], lr=0.25)

    @run
    def step(batch):
        norm(batch)
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()

    for _ in range(2):
        step(np.array([[9], [11]], np.float32))
    assert weight.tolist() == [0.5, 0.5]
    assert norm.running_mean.item() == pytest.approx(1.9)


def test_two_instances(run):
    class Scale(nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.factor = nn.Parameter(factor)

        @run
        def forward(self, x):
            return self.factor * x

    models = [Scale(2.0), Scale(3.0)] * 2
    assert [model(pb.asarray(1.0)).item() for model in models] == [2, 3, 2, 3]


def test_randomness_is_not_frozen():
    def masks(f):
        pb.manual_seed(0)
        return [f(pb.ones(64)).tolist() for _ in range(3)]

    def drop(x):
        return F.dropout(x, 0.5)

    first, second, third = masks(drop)
    assert first != second != third
    assert masks(pb.jit(drop)) == [first, second, third]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_no_fast_math(run):
    assert run(lambda x: np.isnan(x / x))(pb.asarray(0.0)).item() is True
    assert math.isnan(run(lambda x: 1 + 0 * x)(pb.asarray(np.nan)).item())
