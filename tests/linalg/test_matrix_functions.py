import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import pullback as pb
from pullback import linalg

rng = np.random.default_rng(0)
ROTATION = np.linalg.qr(rng.standard_normal((4, 4))).Q
X, Y, WEIGHTS = rng.standard_normal((3, 4, 4))


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def with_spectrum(*values):
    return ROTATION * values @ ROTATION.T


def along(f, direction):
    return lambda a: pb.jvp(f, (a,), (direction,))[1]


def by_blocks(f, a, x, y):
    """The derivatives along `x`, and then along `y`, as blocks of `f` of a larger matrix."""
    zero = np.zeros_like(a)
    first, second = np.block([[a, x], [zero, a]]), np.block([[y, zero], [zero, y]])
    return f(first)[:4, 4:], f(np.block([[first, second], [0 * first, first]]))[:4, 12:]


def assert_derivatives(f, reference, a, x, y, first=1e-11, second=1e-8):
    slope, curvature = by_blocks(reference, a, x, y)
    gradient = pb.grad(lambda a: (f(a) * WEIGHTS).sum())
    twice_back = pb.grad(lambda a: (gradient(a) * x).sum())
    assert_allclose(along(f, x)(a), slope, atol=first * abs(slope).max(), rtol=0)
    assert_allclose(np.vdot(gradient(a), x), np.vdot(WEIGHTS, slope), rtol=100 * first)
    assert_allclose(along(along(f, x), y)(a), curvature, atol=second * abs(curvature).max(), rtol=0)
    for got in (np.vdot(along(gradient, y)(a), x), np.vdot(twice_back(a), y)):
        assert_allclose(got, np.vdot(WEIGHTS, curvature), rtol=100 * second)


@pytest.mark.parametrize("gap", [0, 1e-12, 3e-3, *map(slow, (1e-15, 1e-9, 1e-6, 1e-4, 0.1))])
@pytest.mark.parametrize(
    ("f", "reference", "centre"),
    [
        (np.exp, scipy.linalg.expm, 1),
        (lambda w: np.exp(w) - 1, scipy.linalg.expm, 0),
        (np.cos, scipy.linalg.cosm, -2),  # it has one value at both ends of the spectrum
    ],
)
def test_eigh_function_at_and_near_ties(f, reference, centre, gap):
    a = with_spectrum(centre, centre + gap, centre + 2.5 * gap, 2)
    assert_derivatives(lambda a: linalg.eigh_function(f, a), reference, a, X + X.T, Y + Y.T)


@pytest.mark.parametrize(
    ("f", "reference"),
    [
        (linalg.sqrtm, scipy.linalg.sqrtm),
        (linalg.logm, scipy.linalg.logm),
        (
            lambda a: linalg.fractional_matrix_power(a, -0.7),
            lambda a: scipy.linalg.fractional_matrix_power(a, -0.7).real,
        ),
    ],
)
@pytest.mark.parametrize(
    "a",
    [
        np.eye(4),
        1e-20 * with_spectrum(1, 1, 1.001, 9),
        2 * np.eye(4) + np.eye(4, k=1),  # a Jordan block
        np.eye(4) + 2 * (X - X.T),  # its eigenvalues are complex
    ],
)
@pytest.mark.filterwarnings("ignore:.*logm")  # from SciPy's, which is the reference
def test_roots_logarithms_and_powers_in_any_direction(f, reference, a):
    assert_allclose(f(a), reference(a), atol=1e-12 * abs(reference(a)).max())
    assert_derivatives(f, reference, a, X * abs(a).max(), Y * abs(a).max())


def test_slopes_at_repeated_eigenvalues():
    def log_entry(t):
        return linalg.eigh_function(np.log, pb.asarray([[1, t], [t, 1]]))[0, 1]

    def root_entry(t):
        return linalg.sqrtm(pb.asarray([[4, t / 2, 0], [t / 2, 4, 0], [0, 0, 9]]))[0, 1]

    assert_allclose([pb.grad(log_entry)(0.0), pb.grad(root_entry)(0.0)], [1, 0.125])
    assert_allclose(pb.jit(pb.grad(log_entry))(0.0), 1)


def test_a_step_between_the_eigenvalues():
    def projector(a):
        return linalg.eigh_function(lambda w: w > 0, a)

    a, x = with_spectrum(-1, -1, 1, 1), X + X.T
    expected = (projector(a + 1e-6 * x) - projector(a - 1e-6 * x)) / 2e-6
    assert_allclose(along(projector, x)(a), expected, atol=1e-7)


@pytest.mark.parametrize("power", [0.0, 1.0, 0.4])
def test_mixed_derivatives_in_what_the_function_closes_over(power):
    def loss(f):
        return lambda p: (f(with_spectrum(1, 1, 3, 9) + p[0] * (X + X.T), p[1]) * WEIGHTS).sum()

    point = np.array([0, power])
    ours = loss(lambda a, p: linalg.eigh_function(lambda w: w**p, a))
    exact = loss(lambda a, p: linalg.expm(p * linalg.logm(a)))
    assert_allclose(pb.hessian(ours)(point), pb.hessian(exact)(point), atol=1e-8)


@pytest.mark.parametrize("orders", [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_a_third_derivative_is_refused(orders):
    def f(t, p):
        return linalg.eigh_function(lambda w: w**p, (1 + t) * np.eye(2)).sum()

    for argument in orders:
        f = pb.grad(f, argument)
    with pytest.raises(NotImplementedError, match="no higher ones"):
        f(0.5, 2.5)


def test_singular_and_indefinite_matrices():
    low_rank, indefinite = X[:, :2] @ X[:, :2].T, with_spectrum(-1, 1, 2, 3)
    root = linalg.sqrtm(low_rank)
    assert_allclose(root @ root, low_rank, atol=1e-13)
    assert_allclose(linalg.fractional_matrix_power(low_rank, 1.5), root @ low_rank, atol=1e-13)
    assert_allclose(linalg.expm(linalg.logm(indefinite + 0j)), indefinite, atol=1e-13)
    assert_allclose(linalg.fractional_matrix_power(indefinite, 2), indefinite @ indefinite)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.sqrtm(-np.eye(2)), r"a \+ 0j"),
        (lambda: linalg.logm([[-1, 5], [0, 2]]), r"a \+ 0j"),
        (lambda: linalg.logm(np.zeros((2, 2))), "singular"),
        (lambda: linalg.logm([[0, 1], [0, 2]]), "singular"),
        (lambda: linalg.fractional_matrix_power(np.eye(2), [1, 2]), "one real number"),
        (lambda: linalg.eigh_function(lambda w: w / w.sum(), np.eye(2)), "elementwise"),
        (lambda: linalg.eigh_function(lambda w: w * np.ones(2), np.eye(2)), "one number"),
        (lambda: linalg.solve_sylvester([[1]], [[-1]], [[1]]), "share an eigenvalue"),
        (lambda: linalg.solve_sylvester([[1]], [[1]], [1]), "q of shape"),
        (lambda: linalg.solve_banded((1, 1), np.ones((2, 3)), np.ones(3)), "rows"),
        (lambda: linalg.solve_banded((1, 1), np.zeros((3, 3)), np.ones(3)), "singular"),
        (lambda: linalg.eigh(np.eye(2), -np.eye(2)), "positive definite"),
        (lambda: linalg.eigh(np.eye(2), np.eye(3)), "one size"),
        (lambda: linalg.eigh(np.eye(2), "U", lower=True), "different triangles"),
        (lambda: linalg.eigh(np.eye(2), subset_by_index=[0, 2]), "subset_by_index"),
        (lambda: linalg.lu_solve((np.eye(2), [0, 1]), np.ones(3)), "cannot solve"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("options", [{}, {"lower": False}, {"type": 2}, {"type": 3}])
def test_the_generalized_eigenproblem_is_scipys(options):
    metric = with_spectrum(1, 2, 3, 4) + 0.1 * Y  # the two triangles differ
    values, vectors = scipy.linalg.eigh(X, metric, **options)
    for got, expected in zip(linalg.eigh(X, metric, **options), (values, vectors)):
        assert_allclose(got, expected, atol=1e-12)
    assert_allclose(linalg.eigvalsh(X, b=metric, subset_by_index=(1, 2), **options), values[1:3])
