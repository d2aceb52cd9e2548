"""`Function`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb

X = np.array([0.5, -1.0, 2.0])


def function(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (pb.Function,), methods).apply


def summed(f):
    return lambda *args: f(*args).sum()


def test_forward_gets_arrays_and_other_arguments_unchanged():
    seen = []

    def forward(ctx, x, label, *, power):
        seen.extend([type(x), label, power])
        ctx.save_for_backward(x, label, None, power)
        return x**power

    def backward(ctx, grad):
        x, label, nothing, power = ctx.saved_tensors
        seen.extend([type(x), type(grad), label, nothing, ctx.needs_input_grad])
        return grad * power * x ** (power - 1), None

    f = function(forward, backward)
    assert_allclose(pb.grad(lambda x: f(x, "a", power=3).sum())(X), 3 * X**2)
    assert seen == [np.ndarray, "a", 3, pb.Tensor, pb.Tensor, "a", None, (True, False)]


def test_broadcasting_is_undone_and_none_is_no_gradient():
    f = function(lambda ctx, a, b, c: a + b + c, lambda ctx, g: (g, g, None))
    a, b, c = (pb.Tensor(np.ones(shape, np.float32), True) for shape in [(2, 1), (3,), ()])
    f(a, b, c).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), c.grad) == ([[3.0], [3.0]], [2.0] * 3, None)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: pb.jit(f)], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: (g[:2], g), pb.ShapeError, r"Custom gave a gradient of shape \(2,\)"),
        (lambda ctx, g: g, pb.GradientError, "1 gradients for 2 arguments"),
        (lambda ctx, g: (g, g, g), pb.GradientError, "3 gradients for 2 arguments"),
    ],
)
def test_what_backward_returns_is_checked(wrap, backward, error, message):
    f = function(lambda ctx, a, b: a + b, backward)
    with pytest.raises(error, match=message):
        wrap(pb.grad(lambda x: f(x, x).sum()))(X)


def test_a_keyword_argument_cannot_lose_its_gradient():
    f = function(lambda ctx, a, b: a * b, lambda ctx, g: g)
    with pytest.raises(pb.GradientError, match="keyword"):
        pb.grad(lambda x: f(X, b=x).sum())(X)


def test_a_list_of_tensors_gets_a_list_of_gradients():
    f = function(lambda ctx, parts: parts[0] - parts[1], lambda ctx, g: [g, -g])
    assert pb.grad(f)([1.0, 2.0]) == [1.0, -1.0]


def test_an_unused_output_gets_zeros_and_integers_get_no_history():
    f = function(lambda ctx, x: (2 * x, 3 * x, x.argmax()), lambda ctx, a, b, _: 2 * a + 3 * b)
    x = pb.Tensor(X, requires_grad=True)
    _, y, place = f(x)
    y.sum().backward()
    assert (x.grad.tolist(), place.item(), place.requires_grad) == ([3.0] * 3, 2, False)


def test_forward_may_write_to_its_input_and_reuse_its_output():
    buffer = np.zeros(3)

    def forward(ctx, x):
        x *= 2
        ctx.save_for_backward(x)
        buffer[:] = x * x
        return buffer

    f = function(forward, lambda ctx, g: 4 * g * ctx.saved_tensors[0])
    x = pb.Tensor(X, requires_grad=True)
    first, second = f(x), f(2 * X)
    first.sum().backward()
    assert_allclose([x.numpy(), first.numpy(), second.numpy()], [X, 4 * X**2, 16 * X**2])
    assert_allclose(x.grad.numpy(), 8 * X)


@pytest.mark.parametrize("as_attribute", [False, True])
def test_other_saved_arrays_refuse_a_second_derivative(as_attribute):
    def forward(ctx, x):
        ctx.slope = np.cos(x)
        ctx.save_for_backward(np.cos(x))
        return np.sin(x)

    f = function(forward, lambda ctx, g: g * (ctx.slope if as_attribute else ctx.saved_tensors[0]))
    assert pb.grad(f)(1.0) == pb.jvp(f, (1.0,), (1.0,))[1] == np.cos(1.0)
    for second in (pb.grad(pb.grad(f)), pb.hessian(f), pb.jacrev(pb.jacfwd(f))):
        with pytest.raises(pb.GradientError, match="neither an input nor an output"):
            second(1.0)


def test_a_backward_in_numpy_gives_first_derivatives_and_no_wrong_others():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return np.outer(x, x)

    def backward(ctx, grad):
        return (grad.numpy() + grad.numpy().T) @ ctx.saved_tensors[0].numpy()

    f, w = function(forward, backward), pb.Tensor(2.0, requires_grad=True)
    assert_allclose(pb.grad(lambda x: w * f(x).sum())(X).numpy(), 4 * X.sum())
    assert_allclose(pb.jit(pb.grad(summed(f)))(X), 2 * X.sum())
    assert_allclose(pb.jacobian(f)(X), pb.jacobian(lambda x: x[:, None] * x)(X))
    with pytest.raises(pb.GradientError, match="reverse mode only"):
        pb.jvp(f, (X,), (X,))
    with pytest.raises(pb.GradientError, match="reverse mode only"):
        pb.hessian(summed(f))(X)


def test_a_backward_of_zeros_can_be_transposed():
    f = function(lambda ctx, x: np.floor(x), lambda ctx, g: np.zeros(g.shape))
    assert pb.jvp(f, (X,), (X,))[1].tolist() == [0.0] * 3


class Peak(pb.Function):
    """Everything that it saves depends on the numbers: a Python int, a float, and a shape."""

    runs = 0

    @staticmethod
    def forward(ctx, x, scale):
        assert not hasattr(ctx, "place") and type(scale) is float
        Peak.runs += 1
        ctx.place, ctx.slope, ctx.positive = int(x.argmax()), 2 * float(x.max()) * scale, x[x > 0]
        return x.max() ** 2 * scale

    @staticmethod
    def backward(ctx, grad):
        result = pb.zeros(3)
        result[ctx.place] = grad * ctx.slope
        return result + 100 * len(ctx.positive), None


def peak_gradient(x, scale):
    return np.where(x == x.max(), 2 * x * scale, 0) + 100 * np.sum(x > 0)


def test_each_compiled_call_has_its_own_ctx():
    compiled = pb.jit(pb.grad(Peak.apply))
    compiled(X, 1.0)
    for x, scale in [(-X, 2.0), (X, 3.0), (X**2 * 9, 0.5)]:
        before = Peak.runs
        assert_allclose(compiled(x, scale), peak_gradient(x, scale))
        assert Peak.runs == before + 1


def test_each_example_and_each_step_has_its_own_ctx():
    xs = np.stack([X, -X, 3 * X**2])
    expected = [peak_gradient(x, 1.0) for x in xs]

    def peak(x):
        return Peak.apply(x, 1.0)

    def scanned(xs):
        return pb.scan(lambda total, x: (total + peak(x), None), 0.0, xs)[0]

    assert_allclose(pb.vmap(pb.grad(peak))(xs), expected)
    assert_allclose(pb.grad(summed(pb.vmap(peak)))(xs), expected)
    assert_allclose(pb.jit(pb.grad(scanned))(xs), expected)


def test_example_values_suit_a_factorization():
    f = function(lambda ctx, a: np.linalg.cholesky(a), None)
    assert_allclose(pb.vmap(f)(4 * np.eye(3)[None]), 2 * np.eye(3)[None])


def test_a_forward_that_refuses_all_examples_says_so():
    def forward(ctx, x):
        if x.min() < 100:
            raise ValueError("too small")
        return x

    with pytest.raises(pb.CaptureError, match=r"example values.*too small"):
        pb.vmap(function(forward, None))(np.full(2, 20.0))


def test_a_shape_that_depends_on_the_numbers_cannot_be_captured():
    f = function(lambda ctx, x: x[x > 0], None)
    assert f(X).tolist() == [0.5, 2.0]
    with pytest.raises(pb.CaptureError, match="cannot depend on the numbers"):
        pb.vmap(f)(np.stack([X, -X]))


def test_a_static_graph_can_hold_one():
    x = pb.graph.placeholder(shape=(None,))
    (slope,) = pb.graph.gradients(Peak.apply(x, 2.0), [x])
    assert_allclose(pb.graph.Session().run(slope, {x: X}), peak_gradient(X, 2.0))
