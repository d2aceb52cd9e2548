"""Ordinary scientific code at the points and spellings where an answer could be silently wrong."""

import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import pullback as pb

X = np.array([0.5, -1.0, 2.0])
A = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, 0.0], [0.5, 0.0, 2.0]])
EYE = np.eye(3)

SQUARED_LENGTHS = {
    "norm": (lambda x: np.linalg.norm(x) ** 2, 2 * EYE),
    "kernel": (lambda x: np.exp(-np.square(np.linalg.norm(x))), -2 * EYE),
    "abs": (lambda x: np.sum(np.abs(A @ x) ** 2.0), 2 * A @ A),
    "spectrum": (lambda x: np.sum(np.abs(np.fft.fft(x + 1)) ** 2), 6 * EYE),
    "hypot": (lambda x: np.hypot(x[0], x[1]) ** 2 + np.hypot(0, x[2]) ** 2, 2 * EYE),
    "std": (lambda x: np.std(x) ** 2, 2 / 3 * (EYE - 1 / 3)),
    "distance": (lambda x: np.sqrt(x @ x) ** 2, 2 * EYE),
    "scaled kernel": (lambda x: np.exp(-0.5 * (np.linalg.norm(x) / 2) ** 2), -EYE / 4),
    "by hand": (lambda x: np.cos(3 * np.sqrt(np.mean(x**2))), -3 * EYE),
    "two lengths": (lambda x: np.linalg.norm(x) * np.linalg.norm(x), 2 * EYE),
    "waves": (lambda x: np.sum(np.cos(abs(x)[:, None] * X)), -(X @ X) * EYE),
    "nested": (lambda x: np.cosh(np.hypot(np.hypot(x[0], x[1]), x[2])), EYE),
    "dot": (lambda x: (r := abs(x * (3 + 4j))) @ r, 50 * EYE),
    "spread": (lambda x: np.cos(np.std(x)), -(EYE - 1 / 3) / 3),
}
HESSIANS = {
    "eager": pb.hessian,
    "reverse": lambda f: pb.jacrev(pb.grad(f)),
    "forward": lambda f: pb.jacfwd(pb.jacfwd(f)),
    "compiled": lambda f: pb.jit(pb.hessian(f)),
    "of compiled": lambda f: pb.hessian(pb.jit(f)),
    "of vmap": lambda f: pb.hessian(lambda x: pb.vmap(f)(x[None])[0]),
    "of scan": lambda f: pb.hessian(lambda x: pb.scan(lambda c, r: (f(r), None), 0.0, x[None])[0]),
}


@pytest.mark.parametrize("hessian", HESSIANS)
@pytest.mark.parametrize("name", SQUARED_LENGTHS)
def test_a_squared_length_keeps_its_curvature_at_zero(name, hessian):
    f, expected = SQUARED_LENGTHS[name]
    np.testing.assert_allclose(HESSIANS[hessian](f)(np.zeros(3)), expected, atol=1e-12)


@pytest.mark.parametrize("run", [lambda f: f, pb.jit], ids=["eager", "compiled"])
def test_the_curvature_of_a_kernel_at_zero_depends_on_its_width(run):
    def curvature(width):
        return pb.hessian(lambda x: np.exp(-0.5 * (np.linalg.norm(x) / width) ** 2))(0 * X)[0, 0]

    assert run(pb.grad(curvature))(2.0) == pytest.approx(2 / 2**3)


def test_a_matern_kernel_is_smooth_at_zero_and_a_length_is_not():
    def kernel(x):
        return (1 + (r := np.linalg.norm(A @ x))) * np.exp(-r)

    np.testing.assert_allclose(pb.hessian(kernel)(0 * X), -A @ A)
    assert not np.isfinite(np.diag(pb.hessian(np.linalg.norm)(0 * X))).any()


def test_curvature_that_a_compiled_length_cannot_see_is_not_zero():
    length = pb.jit(lambda x: np.linalg.norm(x, axis=-1))
    assert np.isnan(np.diag(pb.hessian(lambda x: np.cos(length(x)))(0 * X))).all()

    def kernel(length):
        return lambda x: np.sum(np.cos(length(x[:, None] - x)))

    expected = pb.hessian(kernel(lambda x: np.linalg.norm(x, axis=-1)))(A)
    for hessian in (pb.hessian, HESSIANS["reverse"]):  # on a diagonal, the zeros do not move
        np.testing.assert_allclose(hessian(kernel(length))(A), expected, equal_nan=False)


@pytest.mark.parametrize("hessian", ["eager", "reverse", "forward"])
def test_curvature_passes_through_a_sum_with_one_zero_length(hessian):
    f = HESSIANS[hessian](lambda x: np.cos(np.sum(abs(x)) - 1) + np.cos(np.max(abs(x[:1]))))
    np.testing.assert_allclose(f(np.array([0.0, 1.0])), [[-2, 0], [0, -1]])
    crease = HESSIANS[hessian](lambda x: np.sum(abs(x)) ** 2)(np.zeros(2))
    assert np.isnan(np.diag(crease)).all()
    if hessian != "forward":
        assert np.isfinite(HESSIANS[hessian](lambda x: np.exp(np.sum(abs(x))))(0 * X)).all()


def test_a_penalty_with_corners_does_not_spoil_a_kernel():
    def f(x):
        return np.sum(abs(x)) + np.cos(np.linalg.norm(x)) + np.linalg.norm(x) ** 4

    np.testing.assert_allclose(pb.hessian(f)(0 * X), -EYE)


HIDING = {
    "jit": pb.jit,
    "cond": lambda f: lambda x: pb.vmap(lambda x: pb.cond(x[0] < 1, f, np.sum, x))(x[None])[0],
    "scan": lambda f: lambda x: pb.scan(lambda c, row: (c, f(row)), 0.0, x[None])[1][0],
    "checkpoint": pb.checkpoint,
}


@pytest.mark.slow
@pytest.mark.parametrize("hessian", ["eager", "forward", "compiled"])
@pytest.mark.parametrize("length", [np.linalg.norm, lambda x: abs(x[0])], ids=["norm", "abs"])
@pytest.mark.parametrize("hide", HIDING)
def test_the_curvature_of_a_hidden_length_is_right_or_nan(hide, length, hessian):
    hidden = HIDING[hide](lambda x: length(x) / 2)
    curvature = HESSIANS[hessian](lambda x: np.cos(2 * hidden(x)))
    found = curvature(np.zeros(2))[0, 0].item()
    assert np.isnan(found) or found == pytest.approx(-1)
    assert curvature(np.array([1e-3, 0]))[0, 0].item() == pytest.approx(-np.cos(1e-3))


@pytest.mark.parametrize("length", [np.linalg.norm, lambda x: abs(x[0]), lambda x: np.sqrt(x @ x)])
def test_jet_does_not_hide_the_curvature_at_zero_length(length):
    assert np.isnan(pb.jet(lambda x: np.cos(length(x)), (0 * X,), ([EYE[0], 0],))[1][1].item())
    assert pb.jet(lambda x: length(x) ** 2, (0 * X,), ([EYE[0], 0],))[1][1].item() == 2


def test_a_compiled_exponent_may_or_may_not_square_a_length():
    curvature = pb.jit(lambda x, p: pb.hessian(lambda x: abs(x) ** p)(x))
    assert [curvature(0.0, 2.0), curvature(1.0, 3.0), curvature(1.0, 4.0)] == [2, 6, 12]


def test_the_imaginary_part_of_a_seed_is_not_dropped():
    with pytest.raises(TypeError, match="complex tangent"):
        pb.jvp(np.sin, (X,), (pb.asarray(1j * X),))
    with pytest.raises(TypeError, match="complex cotangent"):
        pb.vjp(np.sin, X)[1](1j * X)


def test_a_squared_length_still_depends_on_the_length():
    x = pb.Tensor(X, requires_grad=True)
    length = np.abs(x)
    by_length, by_x = pb.autograd.grad(np.sum(length**2), [length, x])
    assert (by_length.tolist(), by_x.tolist()) == ([1, 2, 4], [1, -2, 4])


def test_a_length_that_was_overwritten_is_squared_as_it_stands():
    x = pb.Tensor(X, requires_grad=True)
    length = np.abs(x)
    length.data[0] = 0
    np.sum(length**2).backward()
    assert x.grad.tolist() == [0, -2, 4]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda f: lambda x: pb.vmap(pb.grad(f))(x[None])[0], [0, 0.25]),
        (pb.jacfwd, [0, 0.25]),
        (lambda f: pb.grad(pb.checkpoint(f)), [0, 0.25]),
        (pb.hessian, [[0, 0], [0, -1 / 32]]),
    ],
)
def test_derivative_rules_do_not_warn(transform, expected):
    def f(x):
        with np.errstate(divide="ignore"):
            return np.sum(np.where(x > 0, np.sqrt(x) + 0 * np.exp(np.log(x)), 0))

    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose(transform(f)(np.array([0.0, 4.0])), expected)


@pytest.mark.parametrize("wrap", [lambda f: f, pb.jit])
@pytest.mark.parametrize("diagonal", [lambda a: np.einsum("ii->i", a), np.diagonal])
def test_a_write_to_a_diagonal_reaches_the_matrix(diagonal, wrap):
    def f(x):
        a = A * x
        diagonal(a)[:2] = x[2] ** 2
        return np.sum(a)

    value, slope = wrap(pb.value_and_grad(f))(X)
    assert (value, slope.tolist()) == (12.75, [1.5, 1, 10.5])


def test_diag_is_a_read_only_view():
    a = pb.array(A)
    diagonal = np.diag(a)
    a[0, 0] = 7
    assert diagonal.tolist() == [7, 3, 2]
    with pytest.raises(ValueError, match="read-only"):
        diagonal += 1
    assert np.trace(a) == 12


def test_indices_from_a_shape_work_in_a_capture():
    def f(x):
        a = A * x
        a[np.diag_indices_from(a)] = 0
        return np.sum(a[np.triu_indices_from(a, k=-1)])

    assert pb.jit(pb.grad(f))(X).tolist() == [1, 1, 0.5]


def test_an_array_is_clipped_by_a_tensor():
    assert pb.grad(lambda low: X.clip(low, 1.0).sum())(0.75) == 2


def test_numpys_own_bessel_function():
    np.testing.assert_allclose(pb.grad(lambda x: np.i0(x).sum())(X), scipy.special.i1(X))


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv"])
def test_bessel_functions_of_a_complex_argument(name):
    z = 1.5 + 0.5j
    _, slope = pb.jvp(lambda z: getattr(scipy.special, name)(1.5, z), (z,), (1 + 0j,))
    np.testing.assert_allclose(slope, getattr(scipy.special, name + "p")(1.5, z))


def test_the_advice_for_scipys_cholesky_gives_scipys_factor():
    with pytest.raises(pb.GradientError, match="lower=False"):
        pb.grad(lambda a: scipy.linalg.cholesky(a).sum())(A)
    for lower in (False, True):
        factor = pb.linalg.cholesky(A, lower=lower).numpy()
        np.testing.assert_allclose(factor, scipy.linalg.cholesky(A, lower=lower))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_product_by_star_is_refused():
    for product in (lambda t: np.matrix(A) * t, lambda t: t * np.matrix(A)):
        with pytest.raises(TypeError, match="matrix product"):
            product(pb.array(A))


def test_interp_beside_an_infinite_value():
    x, knots, logs = np.array([0.5, 1.0, 1.5]), np.arange(3.0), np.array([-np.inf, 0.0, 1.0])
    assert pb.interp(x, knots, logs).tolist() == [-np.inf, 0.0, 0.5]


@pytest.mark.parametrize("edge_order", [1, 2])
def test_gradient_keeps_small_slopes_on_a_large_level(edge_order):
    x = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 50)).astype(np.float32)
    f = 10_000 + np.sin(x / 9)
    wanted = np.gradient(f.astype(float), x.astype(float), edge_order=edge_order)
    np.testing.assert_allclose(pb.gradient(f, x, edge_order=edge_order), wanted, atol=1e-6)


def test_geomspace_starts_at_its_start_whatever_the_stop():
    assert pb.geomspace(2.0, np.nan, 3)[0].item() == 2.0


def test_writing_no_values_changes_nothing():
    x = pb.ones((2, 2))
    pb.putmask(x, np.ones((2, 2), bool), [])
    pb.fill_diagonal(x, [])
    assert x.tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("ratio", [10.0, 0.1, 10j])
def test_derivatives_of_cumprod_hold_wherever_it_stays_in_range(ratio):
    x = np.array([[abs(ratio) ** -300, *[ratio] * 599]] * 2)
    _, change = pb.jvp(lambda x: np.cumprod(x, axis=1), (x,), (x,))
    np.testing.assert_allclose(change, np.arange(1, 601) * np.cumprod(x, axis=1))


def test_the_gradient_of_cumprod_overflows_only_where_it_must():
    x = np.array([1e-300, 1e200, 1e200, 1e-200, 1e-100])
    slope = pb.grad(lambda x: np.cumprod(x)[-1])(x)
    np.testing.assert_allclose(slope, [1e100, 0, 0, 1, 1e-100])
    unused = pb.grad(lambda x: np.cumprod(x)[1])(np.array([2, 3, np.inf, np.nan]))
    assert unused.tolist() == [3, 2, 0, 0]


def test_interp_keeps_a_nan_where_the_last_points_coincide():
    x, points, values = np.array([np.nan, 1, 0.5, 2]), np.array([0, 1, 1.0]), np.array([1, 2, 5.0])
    np.testing.assert_array_equal(pb.interp(x, points, values), [np.nan, 5, 1.5, 5])


@pytest.mark.parametrize("label", [-1, 3])
@pytest.mark.parametrize("transform", [pb.vmap, lambda f: pb.jit(pb.vmap(f))])
def test_a_captured_bincount_says_what_minlength_must_be(transform, label):
    count = transform(lambda labels: np.bincount(labels, minlength=3))
    assert count(np.array([[0, 2], [1, 1]])).tolist() == [[1, 0, 1], [0, 2, 0]]
    with pytest.raises(IndexError, match="make minlength larger"):
        count(np.array([[0, 2], [1, label]]))


@pytest.mark.parametrize(
    "index", [3, ([1, -29, 4],), ([[2, 2], [0, 2]], [1, -3]), np.s_[5:7, 1], np.s_[[7, 7], 1:3]]
)
def test_maximum_at_a_few_places_of_a_large_array(index):
    rng = np.random.default_rng(0)
    a, weights = rng.standard_normal((2, 30, 4))
    values = rng.standard_normal(a[index].shape)

    def f(a, values):
        np.maximum.at(a := a.copy(), index, values)
        return np.sum(a * weights)

    for g in (f, pb.jit(f)):
        assert g(pb.asarray(a), values).item() == pytest.approx(f(a, values))
    assert pb.gradcheck(f, (a, values))
