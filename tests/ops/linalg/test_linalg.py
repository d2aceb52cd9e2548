"""The points where a matrix function's derivative is easy to get wrong."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import pullback as pb
from pullback import linalg

rng = np.random.default_rng(0)
ROTATION = np.linalg.qr(rng.standard_normal((3, 3))).Q


def along(f, direction):
    return lambda x: pb.jvp(f, (x,), (direction,))[1]


def central_difference(f, x, direction, step=1e-6):
    return (f(x + step * direction) - f(x - step * direction)) / (2 * step)


def leibniz(a):
    n = len(a)
    return sum(
        round(np.linalg.det(np.eye(n)[list(p)])) * pb.prod(a[list(range(n)), list(p)])
        for p in itertools.permutations(range(n))
    )


def test_det_of_a_singular_matrix():
    gradient = pb.grad(np.linalg.det)(np.array([[1.0, 3], [2, 6]]))
    assert_allclose(gradient, [[6, -2], [-3, 1]], atol=1e-14)


@pytest.mark.parametrize("rank", range(5))
def test_det_to_fourth_order_at_every_rank(rank):
    rng = np.random.default_rng(rank)
    a = 1.0 * rng.integers(-2, 3, (4, rank)) @ rng.integers(-2, 3, (rank, 4))
    ours, exact = pb.grad(linalg.det), pb.grad(leibniz)
    for direction in rng.standard_normal((4, 4, 4)):
        assert_allclose(ours(a), exact(a), atol=1e-10)
        ours, exact = along(ours, direction), along(exact, direction)


@pytest.mark.parametrize("f", [linalg.det, lambda a: linalg.slogdet(a).logabsdet])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_an_unused_bad_matrix_spares_its_stack(f):
    stack = np.stack([np.eye(2), np.zeros((2, 2)), np.full((2, 2), np.nan)])
    gradient = pb.grad(lambda a: f(a)[0])(stack)
    assert_allclose(gradient, [np.eye(2), np.zeros((2, 2)), np.zeros((2, 2))])


@pytest.mark.parametrize(
    ("shape", "order"),
    [((3,), p) for p in (None, 1, 1.5, 3, np.inf)] + [((2, 3), p) for p in ("fro", "nuc", 2, 1)],
)
def test_norms_have_gradient_zero_at_zero(shape, order):
    for power in (1, 2):
        gradient = pb.grad(lambda x, p=power: np.linalg.norm(x, order) ** p)(np.zeros(shape))
        assert_allclose(gradient, np.zeros(shape))


def test_cholesky_and_eigh_differentiate_the_triangle_that_they_read():
    a = np.array([[4.0, 1.0], [1.0, 3.0]])
    inverse = np.linalg.inv(a)
    lower = np.tril(2 * inverse) - np.diag(np.diag(inverse))
    for logdet in (
        lambda a: 2 * pb.sum(pb.log(linalg.diagonal(linalg.cholesky(a)))),
        lambda a: pb.sum(pb.log(linalg.eigvalsh(a))),
    ):
        assert_allclose(pb.grad(logdet)(a), lower)
        assert_allclose(pb.grad(lambda a, f=logdet: f((a + a.T) / 2))(a), inverse)


@pytest.mark.parametrize(
    "values",
    [
        linalg.eigvalsh,
        linalg.svdvals,
        lambda a: linalg.eigh(a).eigenvalues,
        lambda a: linalg.svd(a).S,
        lambda a: linalg.eigvals(a).real,
    ],
)
@pytest.mark.parametrize("spectrum", [(1, 1, 1), (2, 2, 5), (0, 0, 3)])
def test_repeated_values_alone_are_differentiable(values, spectrum):
    a, direction = ROTATION * spectrum @ ROTATION.T, np.arange(9.0).reshape(3, 3)

    def f(a):
        return pb.sum(values((a + a.T) / 2) ** 2)

    assert_allclose(pb.grad(f)(a), 2 * a, atol=1e-12)
    assert_allclose(along(f, direction)(a), np.sum(2 * a * direction))


@pytest.mark.parametrize(
    "top", [lambda a: linalg.eigh(a)[1][:, 2], lambda a: linalg.svd(a).U[:, 0]]
)
def test_a_simple_vector_beside_repeated_ones(top):
    a, direction = np.outer([1.0, 2, 3], [1, 2, 3]), np.arange(9.0).reshape(3, 3) ** 2

    def f(a):
        return top(a)[0] ** 2

    expected = central_difference(f, a, direction).item()
    assert_allclose(np.sum(pb.grad(f)(a) * direction), expected, rtol=1e-6)
    assert_allclose(along(f, direction)(a), expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 4)])
@pytest.mark.parametrize("cutoff", [None, 1e-8])
def test_deficient_rank(shape, cutoff):
    rng = np.random.default_rng(1)
    left, right = rng.standard_normal((shape[0], 2)), rng.standard_normal((2, shape[1]))
    b = rng.standard_normal(shape[0])

    def fit(x):
        return pb.sum(linalg.lstsq(x @ right, b, cutoff)[0] ** 3)

    def exact(x):  # from a factorization of full rank
        inner = linalg.solve(x.T @ x, x.T @ b)
        return pb.sum((right.T @ linalg.solve(right @ right.T, inner)) ** 3)

    assert linalg.lstsq(left @ right, b, cutoff)[2].item() == 2
    assert_allclose(pb.grad(fit)(left), pb.grad(exact)(left), atol=1e-9)
    if cutoff is None:
        assert_allclose(pb.hessian(fit)(left), pb.hessian(exact)(left), atol=1e-8)


@pytest.mark.parametrize("cutoff", [None, 1e-3])
def test_pinv_at_repeated_singular_values(cutoff):
    weights = np.arange(9.0).reshape(3, 3)
    gradient = pb.grad(lambda a: pb.sum(linalg.pinv(a, cutoff) * weights))(np.eye(3))
    assert_allclose(gradient, -weights, atol=1e-12)


def test_a_tall_fit_makes_no_square_matrix():
    a = np.random.default_rng(2).standard_normal((200_000, 2))
    gradient = pb.grad(lambda a: linalg.lstsq(a, np.ones(len(a)))[1][0])(a)
    x = np.linalg.lstsq(a, np.ones(len(a)))[0]
    assert_allclose(gradient, 2 * np.outer(a @ x - 1, x), atol=1e-10)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_expm_in_a_direction_of_any_length(scale):
    a, direction = np.random.default_rng(3).standard_normal((2, 3, 3))
    expected = scipy.linalg.expm_frechet(a, direction, compute_expm=False)
    assert_allclose(along(linalg.expm, direction * scale)(a) / scale, expected, rtol=1e-11)


@pytest.mark.parametrize("name", ["inv", "det", "cholesky", "eigvalsh", "svdvals", "pinv", "expm"])
@pytest.mark.parametrize("shape", [(0, 0), (0, 2, 2)])
def test_empty_matrices(name, shape):
    assert pb.grad(lambda a: pb.sum(getattr(linalg, name)(a)))(np.ones(shape)).shape == shape


def test_results_are_named_and_integers_become_floats():
    a = [[2, 1], [1, 3]]
    assert linalg.svd(a)._fields == np.linalg.svd(a)._fields
    assert linalg.qr(a)._fields == np.linalg.qr(a)._fields
    assert linalg.eigh(a)._fields == np.linalg.eigh(a)._fields
    assert linalg.slogdet(a)._fields == np.linalg.slogdet(a)._fields
    assert_allclose(linalg.solve(a, [3, 4]).numpy(), [1, 1])
    assert linalg.cond(np.zeros((2, 2))).item() == linalg.cond(np.ones((2, 2)), 1).item() == np.inf


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.inv(np.ones((2, 3))), pb.ShapeError, r"square.*\(2, 3\)"),
        (lambda: linalg.svd(np.ones(3)), np.linalg.LinAlgError, "needs a matrix"),
        (lambda: linalg.inv(np.ones((2, 2))), linalg.LinAlgError, "Singular"),
        (lambda: linalg.cholesky(-np.eye(2)), linalg.LinAlgError, "positive definite"),
        (lambda: linalg.solve_triangular(np.zeros((2, 2)), [1, 1]), linalg.LinAlgError, "zero"),
        (lambda: linalg.solve(np.eye(2), np.ones(3)), pb.ShapeError, "2 rows"),
        (lambda: linalg.solve(np.ones((2, 1, 1)), np.ones((3, 1, 1))), pb.ShapeError, "broadcast"),
        (lambda: linalg.lstsq(np.eye(2), np.ones(3)), pb.ShapeError, "2 rows"),
        (lambda: linalg.qr(np.eye(2), "raw"), ValueError, "raw"),
        (lambda: linalg.norm(np.eye(2), 3), ValueError, "order"),
        (lambda: pb.fft.fft(np.ones(3), 0), ValueError, "at least one point"),
        (lambda: pb.fft.fft(np.ones(3), norm="none"), ValueError, "ortho"),
        (lambda: pb.fft.rfft([1j, 2]), TypeError, "real signal"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("extension", ["linalg", "fft"])
def test_numpys_names_are_all_there(extension):
    assert set(getattr(np, extension).__all__) <= set(getattr(pb, extension).__all__)


@pytest.mark.parametrize("n", [3, 60])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_triangular_stacks_read_one_triangle(n, lower, unit):
    rng = np.random.default_rng(n)
    a, b = rng.standard_normal((2, 1, n, n)) / n + 2 * np.eye(n), rng.standard_normal((3, n, 2))
    read = np.tri(n, k=-unit, dtype=bool) if lower else np.tri(n, k=-unit, dtype=bool).T
    x = linalg.solve_triangular(np.where(read, a, np.nan), b, lower=lower, unit_diagonal=unit)
    assert_allclose(np.where(read, a, np.eye(n)) @ x.numpy(), [b, b], atol=1e-12)


@pytest.mark.parametrize(
    ("values", "a"),
    [
        (lambda a: linalg.eigvalsh(a) - 1, np.eye(2)),
        (lambda a: linalg.eigvals(a).real - 1, np.eye(2)),
        (lambda a: linalg.svdvals(a) - 1, np.eye(2)),
        (linalg.svdvals, np.diag([1.0, 0.0, 0.0])[:, :2]),
    ],
)
def test_a_zero_gradient_does_not_hide_a_tie_from_the_second_derivative(values, a):
    def f(a):
        return pb.sum(values(a) ** 2)

    for second in (pb.grad(lambda a: pb.sum(pb.grad(f)(a))), along(pb.grad(f), np.ones_like(a))):
        with pytest.raises(pb.GradientError, match="eigh_function"):
            second(a)
