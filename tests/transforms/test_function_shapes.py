"""How a capture learns the shapes of a `Function`'s results."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import pullback as pb

A = np.array([8.0, 27.0, 64.0])


class Root(pb.Function):
    """The cube root of numbers from 2 to 1000. It raises for all made-up values."""

    @staticmethod
    def forward(ctx, a):
        x = brentq(lambda x: x**3 - a, 1.25, 10.0, xtol=1e-14)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad / (3 * x**2)


class DeclaredRoot(Root):
    @staticmethod
    def outputs_like(a):
        return np.empty(())


def scanned(f, **options):
    return lambda xs: pb.scan(lambda c, x: (c + f(x + c), c), 0.0, xs, **options)[0]


def written(f):
    def run(a):
        outside = pb.asarray(a) * 1
        part = outside[1:]

        def step(carry, _):
            before = part[0] + 0
            outside[...] = outside + 1
            return carry + f(before) + f(part[1]), None

        return pb.scan(step, 0.0, length=2)[0]

    return run


PROGRAMS = {
    "computed": lambda f: lambda a: f(np.log(np.exp(a[0]))) + f(a[1] * 2),
    "chained": lambda f: lambda a: f(f(a[2]) * 5),
    "vmap": lambda f: pb.vmap(f),
    "vmap over axis 1": lambda f: lambda a: pb.vmap(lambda x: f(x[1]), 1)(np.stack([-a, a])),
    "vmap of vmap": lambda f: lambda a: pb.vmap(pb.vmap(f))(np.outer(a, [1.0, 2.0])),
    "vmap of grad": lambda f: pb.vmap(pb.grad(f)),
    "vmap of jit": lambda f: pb.vmap(pb.jit(f)),
    "closed over": lambda f: lambda a: pb.vmap(lambda x: f(x + a[0] + A[1:].sum()))(a / 99),
    "scan": scanned,
    "reversed scan": lambda f: lambda a: pb.scan(
        lambda c, x: (c + 50, f(c + x)), 0.0, a - 30, reverse=True
    )[1],
    "scan of vmap": lambda f: lambda a: scanned(lambda x: pb.vmap(f)(x + a).sum())(a),
    "vmap of scan": lambda f: lambda a: pb.vmap(scanned(f))(np.stack([a, 2 * a])),
    "after a scan": lambda f: lambda a: f(scanned(np.sqrt)(a)),
    "checkpoint": lambda f: pb.checkpoint(lambda a: f(a[0])),
    "while_loop": lambda f: lambda a: pb.while_loop(
        lambda x: f(x) < 4, lambda x: x * f(x), a[0], max_steps=5
    ),
    "cond": lambda f: lambda a: pb.cond(a[0] > 2, f, np.sin, a[0]),
    "written": written,
}  # fmt: skip


@pytest.mark.parametrize("root", [Root, DeclaredRoot])
@pytest.mark.parametrize("name", PROGRAMS)
def test_brentq_under_every_capture(name, root):
    def loss(f):
        return lambda a: np.sum(PROGRAMS[name](f)(a))

    value, slope = pb.value_and_grad(loss(np.cbrt))(A)
    for transform in (lambda f: f, pb.jit):
        got = transform(pb.value_and_grad(loss(root.apply)))(A)
        assert_allclose(got[0], value)
        assert_allclose(got[1], slope, atol=1e-12)
    assert_allclose(pb.jvp(loss(root.apply), (A,), (A,))[1], slope @ A)


def test_floats_parameters_and_numpy_operands_are_real_values():
    w = pb.nn.Parameter(np.array(4.0))
    assert_allclose(pb.jit(Root.apply)(8.0), 2)
    assert_allclose(pb.jit(lambda x, y: Root.apply(x * y))(np.array(4.0), 2.0), 2)
    assert_allclose(pb.jit(lambda x: Root.apply(w * x))(pb.Tensor(2.0)).item(), 2)
    assert_allclose(pb.jit(lambda x: Root.apply(np.sum(x * A)))(np.eye(3)[0]), 2)
    assert "Root" in str(pb.capture(Root.apply, np.array(8.0)))


def test_a_saved_float_result_keeps_its_history():
    assert_allclose(pb.hessian(Root.apply)(8.0), pb.hessian(np.cbrt)(8.0))


def guarded(f):
    return pb.vmap(lambda a: pb.cond(a > 2, f, np.negative, a))


def test_the_error_names_the_remedy():
    with pytest.raises(pb.CaptureError, match=r"test_function_shapes.py.*signs.*outputs_like"):
        guarded(Root.apply)(np.array([1.0, 8.0]))
    assert_allclose(guarded(DeclaredRoot.apply)(np.array([1.0, 8.0])), [-1, 2])


def test_a_static_graph_uses_the_declaration():
    x = pb.graph.placeholder(shape=())
    assert_allclose(pb.graph.Session().run(DeclaredRoot.apply(x), {x: 8.0}), 2)


def test_a_declaration_saves_the_extra_run_and_gets_the_arguments():
    runs = []

    class Both(pb.Function):
        @staticmethod
        def forward(ctx, x, n, *, dtype):
            runs.append(x)
            return {"tiled": np.tile(x, n), "sum": x.sum().astype(dtype)}

        @staticmethod
        def outputs_like(x, n, *, dtype):
            return {"tiled": np.empty(len(x) * n), "sum": np.empty((), dtype)}

    result = pb.jit(lambda x: Both.apply(x, 2, dtype=np.int32))(A)
    assert (result["tiled"].shape, result["sum"].dtype, len(runs)) == ((6,), np.int32, 1)


@pytest.mark.parametrize(
    ("declared", "error", "message"),
    [
        (np.empty(2), pb.CaptureError, r"returns float64 \(\), but .* declares float64 \(2,\)"),
        (np.float32(0), pb.CaptureError, "declares float32"),
        ((3,), TypeError, r"np.empty\(shape, dtype\)"),
        ((), TypeError, r"np.empty\(shape, dtype\)"),
    ],
)
def test_a_wrong_declaration_is_reported(declared, error, message):
    wrong = type("Wrong", (Root,), {"outputs_like": staticmethod(lambda a: declared)})
    for transform in (pb.vmap, lambda f: pb.jit(pb.vmap(f))):
        with pytest.raises(error, match=message):
            transform(wrong.apply)(A)


def test_a_loop_that_its_branch_guards_is_not_run_for_the_shapes():
    class Same(pb.Function):
        forward = staticmethod(lambda ctx, x: x)

    def doubled(x):
        return Same.apply(pb.while_loop(lambda x: x < 9, lambda x: 2 * x, x))

    assert pb.jit(lambda x: pb.cond(x > 0, doubled, np.negative, x))(np.array(-1.0)) == 1


def test_the_first_call_s_arguments_are_not_kept():
    compiled, x = pb.jit(lambda x: Root.apply(x.sum())), np.ones(8)
    compiled(x)
    reference = weakref.ref(x)
    del x
    gc.collect()
    assert reference() is None
