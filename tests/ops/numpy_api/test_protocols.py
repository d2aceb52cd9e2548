"""NumPy's and SciPy's functions, called on tensors."""

import types

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats

import pullback as pb
from pullback.core.dispatch import FUNCTIONS
from pullback.ops.numpy_api.protocols import counterpart

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture
def x():
    return pb.Tensor(X, requires_grad=True)


def test_numpys_namesakes_lead_to_our_functions():
    for name, ours in list(FUNCTIONS.items()):
        if "." not in name and hasattr(np, name):
            assert counterpart(getattr(np, name)) is ours, name


def test_scipys_ufuncs_dispatch_under_either_name():
    for f, slope in [
        (scipy.special.erf, 2 / np.sqrt(np.pi) * np.exp(-(X**2))),
        (scipy.special.digamma, scipy.special.polygamma(1, X)),
        (scipy.special.log1p, 1 / (1 + X)),
    ]:
        np.testing.assert_allclose(pb.grad(lambda x, f=f: f(x).sum())(X), slope)


def test_a_function_without_rules_runs_on_plain_values_and_refuses_tracked_ones(x):
    assert np.histogram(x.detach(), 2)[0].tolist() == [1, 2]
    with pb.no_grad():
        assert np.spacing(x)[0] == np.spacing(1.0)
    with pytest.raises(NotImplementedError, match=r"numpy\.histogram.*pb\.Function"):
        np.histogram(x)
    with pytest.raises(NotImplementedError, match=r"scipy\.special\.struve"):
        scipy.special.struve(1, x)
    with pytest.raises(NotImplementedError, match=r"numpy\.spacing"):
        pb.jit(np.spacing)(X)


def test_questions_without_a_gradient_work_on_tracked_tensors(x):
    assert (np.shape(x), np.ndim(x), np.size(x), np.result_type(x, 1)) == ((3,), 1, 3, np.float64)
    assert np.allclose(x, X) is np.array_equal(X, x) is np.isrealobj(x) is True
    assert np.lexsort((-x,)).tolist() == [2, 1, 0]
    assert np.array2string(x) == "[1. 2. 3.]"
    assert 2 in x


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.add(x, 1, signature="dd->d"),
        lambda x: np.sort(x, order="name"),
        lambda x: np.pad(x, 1, "reflect", reflect_type="odd"),
        lambda x: np.quantile(x, 0.5, weights=X),
        lambda x: np.quantile(x, 0.5, method="hazen"),
        lambda x: np.ravel(x, "K"),
        lambda x: np.zeros_like(x, device="gpu"),
    ],
)
def test_unsupported_keywords_raise(call, x):
    with pytest.raises((TypeError, ValueError)):
        call(x)


def test_out_and_where_write_into_tensors():
    def f(x):
        out, total = np.ones_like(x), np.zeros((), like=x)
        assert np.divide(6, x - 2, out=out, where=x != 2) is out
        np.sum(out, out=total, keepdims=False)
        return total

    value, gradient = pb.value_and_grad(f)(X)
    assert (value, gradient.tolist()) == (1, [-6, 0, -6])


def test_dtype_sets_the_precision(x):
    assert np.multiply(x, 2, dtype=np.float32).dtype == np.float32
    with pytest.raises(TypeError, match="casting"):
        np.add(x, 1, dtype=np.int64)


def test_a_plain_tensor_is_added_into_an_array_in_place():
    total = same = np.ones(3)
    total += pb.asarray(X)
    np.add.at(total, [0, 0], pb.ones(2))
    assert total is same
    assert total.tolist() == [4, 3, 4]


@pytest.mark.parametrize("run", [lambda f: f, lambda f: pb.jit(f)])
def test_an_array_that_has_one_name_becomes_a_tensor(run):
    def f(x):
        total, state = np.ones(3), types.SimpleNamespace(total=np.ones(3))
        total += x
        state.total *= x
        return np.add(total, state.total, out=np.zeros(3), where=X > 1).sum()

    assert run(pb.grad(f))(X).tolist() == [0, 2, 2]


def test_an_array_that_others_can_see_refuses_a_tracked_tensor(x):
    total = np.zeros(3)
    with pytest.raises(pb.GradientError, match="like=x"):
        np.add(total, x, out=total)
    with pytest.raises(pb.GradientError, match="like=x"):
        total[1:] += x[1:]
    with pytest.raises(pb.GradientError, match="like=x"):
        np.add.at(total, [0], x[0])
    alias = total
    with pytest.raises(pb.GradientError, match="like=x"):
        total += x
    assert alias.tolist() == [0, 0, 0]


def test_a_float_argument_of_jit_scales_an_array_in_place():
    def f(x, scale):
        weights = alias = np.ones(3)
        weights *= scale
        return x @ alias

    compiled = pb.jit(f)
    assert [compiled(X, scale) for scale in (2.0, 3.0)] == [12, 18]


def test_like_makes_tensors(x):
    made = [
        np.zeros(2, like=x),
        np.ones(2, like=x),
        np.empty(2, like=x),
        np.full(2, x[0], like=x),
        np.eye(2, like=x),
        np.identity(2, like=x),
        np.tri(2, like=x),
        np.arange(2, like=x),
        np.array([x[0], 1], like=x),
        np.asarray([x[0], 1], like=x),
    ]
    assert all(isinstance(y, pb.Tensor) and len(y) == 2 for y in made)


def test_at_without_rules_cannot_change_a_shared_value():
    x = pb.ones(2)
    before = x.copy()
    np.spacing.at(x, [0])
    assert (before.tolist(), x.tolist()) == ([1, 1], [np.spacing(1.0), 1])


@pytest.mark.parametrize(
    ("call", "ours"),
    [
        (scipy.special.logsumexp, "pb.special.logsumexp"),
        (scipy.special.softmax, "pb.special.softmax"),
        (lambda x: scipy.special.polygamma(1, x), "pb.special.polygamma"),
        (lambda x: scipy.linalg.expm(np.diag(x)), "pb.linalg.expm"),
        (lambda x: scipy.linalg.solve_triangular(np.eye(3), x), "pb.linalg.solve_triangular"),
        (scipy.stats.norm.logpdf, "pb.stats.norm.logpdf"),
        (lambda x: scipy.stats.gamma(2).logpdf(x), "pb.stats.gamma.logpdf"),
        (scipy.stats.multivariate_normal.logpdf, "pb.stats.multivariate_normal.logpdf"),
        (scipy.linalg.hankel, "pb.Function"),
    ],
)
def test_the_error_names_our_version_of_scipys_function(call, ours):
    with pytest.raises(pb.GradientError, match=ours):
        pb.grad(lambda x: call(x).sum())(X)


def script(np, x):
    """Ordinary code, which cannot tell which library it was given."""
    a = np.zeros((3, 3), dtype=np.float64)
    for i in range(3):
        a[i, i:] = np.array([x[j] ** 2 for j in range(i, 3)])
    a += np.eye(3) * np.pi
    a[np.triu_indices(3, 1)] *= -1
    b = np.linalg.solve(a, np.linspace(0, 1, 3))[:, np.newaxis].repeat(2, 1)
    b.sort(0)
    np.add.at(b, ([0, 0], [1, 1]), x[:2])
    return np.maximum.accumulate(b.flatten()).dot(np.arange(6)) + b.clip(0, 1).std(ddof=1)


def test_a_script_runs_with_pullback_as_np():
    value, gradient = pb.value_and_grad(lambda x: script(pb, x))(X)
    assert value == pytest.approx(script(np, X))
    slopes = [(script(np, X + step) - script(np, X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6)


METHODS = {
    "argpartition": (1,), "argsort": (), "clip": (1, 4), "compress": ([0, 1],), "conjugate": (),
    "cumprod": (0,), "cumsum": (), "diagonal": (1,), "dot": (X,), "fill": (2,), "flatten": ("F",),
    "nonzero": (), "put": ([0, 4], [7, 8]), "repeat": (2, 1), "round": (), "sort": (0,),
    "std": (1,), "take": ([1, 4],), "tobytes": (), "trace": (), "var": (), "__divmod__": (2,),
}  # fmt: skip


@pytest.mark.parametrize("name", METHODS)
def test_methods_follow_ndarrays(name):
    array = np.array([[5.2, 0.0, 1.4], [2.5, 3.1, 9.0]])
    tensor = pb.asarray(array)
    got, expected = (getattr(x, name)(*METHODS[name]) for x in (tensor, array))
    if expected is None or isinstance(expected, bytes):
        assert got == expected
    else:
        np.testing.assert_allclose(pb.asarray(got), expected, strict=True)
    assert tensor.tolist() == array.tolist()


def test_what_pullback_lacks_comes_from_numpy(x):
    assert pb.loadtxt is np.loadtxt
    assert "loadtxt" not in dir(pb)
    with pytest.raises(NotImplementedError, match="histogram"):
        pb.histogram(x)
