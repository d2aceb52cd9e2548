import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pullback as pb

RNG = np.random.default_rng(0)
ROW, COL = np.array([0, 3, 1, 0, 2, 3, 0, 2]), np.array([1, 3, 0, 1, 2, 0, 3, 1])
DATA, X, DENSE = RNG.normal(size=8), RNG.normal(size=4), RNG.normal(size=(4, 4))
OTHER = sp.random_array((4, 4), density=0.5, rng=RNG, format="csc")
FREE = np.array([3, 0, 2])

# Each takes a matrix and the module that it is from. The first ones need no known pattern.
LINEAR = {
    "vector": lambda A, m: A @ X,
    "left": lambda A, m: DENSE @ A,
    "transpose": lambda A, m: A.T.dot(DENSE),
    "scaled": lambda A, m: -(2 * A / 3),
    "sum": lambda A, m: A + A.T - OTHER,
    "scipy first": lambda A, m: OTHER - A,
    "plus dense": lambda A, m: DENSE - A,
    "by row": lambda A, m: A.multiply(X),
    "by column": lambda A, m: A.multiply(X[:, None]),
    "star": lambda A, m: A * DENSE,
    "totals": lambda A, m: A.sum(axis=0) + A.mean(axis=1) + A.sum() + A.trace(),
    "diagonal": lambda A, m: A.diagonal(1) + A.diagonal(-1),
    "formats": lambda A, m: A.tocsc().tocoo().tocsr(),
}
OTHERS = {
    "product": lambda A, m: A @ A.T @ OTHER,
    "scipy product": lambda A, m: OTHER @ A,
    "sparse star": lambda A, m: A * A,
    "power": lambda A, m: abs(A.tocsr()).power(3) + A.tocsr() ** 2,
    "selection": lambda A, m: A.tocsr()[FREE][:, FREE],
    "mask": lambda A, m: A.tocsc()[1:, X > 0],
    "mesh": lambda A, m: A.tocsr()[np.ix_(FREE, [0, 0, 1])],
    "elements": lambda A, m: A.tocsr()[[0, 1, 1], [1, 1, 0]] + A.tocsr()[3, 3],
    "data": lambda A, m: A.tocsr().data,
    "kron": lambda A, m: m.kron(A, m.eye_array(2, 3, k=1)),
    "blocks": lambda A, m: m.block_array([[A, OTHER], [None, A.T]]),
    "stacks": lambda A, m: m.vstack([m.hstack([A, A]), m.block_diag([A, m.triu(A, 1)])]),
}


def dense(x):
    return x.toarray() if pb.sparse.issparse(x) else x


def made(module, kind, data, row=ROW, col=COL):
    return getattr(module, kind)((data, (row, col)), shape=(4, 4))


@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csc_matrix"])
@pytest.mark.parametrize("name", [*LINEAR, *OTHERS])
def test_values_and_derivatives_are_scipys(name, kind):
    operation = {**LINEAR, **OTHERS}[name]

    def expected(data):
        return np.asarray(dense(operation(made(sp, kind, data), sp)))

    def ours(data):
        return dense(operation(made(pb.sparse, kind, data), pb.sparse))

    step = np.random.default_rng(1).normal(size=8)
    change = (expected(DATA + 1e-6 * step) - expected(DATA - 1e-6 * step)) / 2e-6
    value, tangent = pb.jvp(ours, (DATA,), (step,))
    assert value.shape == change.shape
    assert_allclose(value, expected(DATA), atol=1e-12)
    assert_allclose(tangent, change, atol=1e-7)
    cotangent = np.random.default_rng(2).normal(size=value.shape)
    (gradient,) = pb.vjp(ours, DATA)[1](cotangent)
    assert_allclose(gradient @ step, np.sum(cotangent * change), atol=1e-6)


def test_indices_may_be_arguments_and_all_is_native():
    def results(module, data, row, col):
        A = made(module, "csr_array", data, row, col)
        return [dense(operation(A, module)) for operation in LINEAR.values()]

    compiled = pb.jit(lambda *args: results(pb.sparse, *args))
    for row, col in ((ROW, COL), (COL, ROW[::-1])):
        for got, expected in zip(compiled(DATA, row, col), results(sp, DATA, row, col)):
            assert_allclose(got, expected, atol=1e-12)
    assert "numpy" not in {step.kind for step in compiled._last_program.kernels()}
    with pytest.raises(IndexError):
        compiled(DATA, ROW - 1, COL)


@pytest.mark.parametrize("name", ["product", "selection", "data", "power", "kron"])
def test_what_needs_the_pattern_says_so(name):
    with pytest.raises(pb.CaptureError, match="Close over the indices"):
        pb.capture(
            lambda *xs: OTHERS[name](made(pb.sparse, "coo_array", *xs), pb.sparse), DATA, ROW, COL
        )


def test_indices_made_by_ops_from_constants_are_known():
    def f(data):
        steps = pb.arange(3)
        return pb.sparse.coo_array((data, (steps, steps // 2))).tocsr()[1:].toarray()

    assert_array_equal(pb.vmap(f)(np.array([[1.0, 2.0, 3.0]]))[0], [[2, 0], [0, 3]])


@pytest.mark.parametrize(
    ("diagonals", "options"),
    [
        ([1.0, 2.0, 3.0], {}),
        ([[1.0, 2.0], 5.0, [3.0, 4.0]], {"offsets": [-1, 0, 1], "shape": (3, 3)}),
        ([[1.0, 2.0, 0.0], [3.0]], {"offsets": [0, 3], "shape": (3, 4), "format": "csc"}),
    ],
)
def test_diagonals(diagonals, options):
    expected = sp.diags_array(diagonals, **options).toarray()
    value, tangent = pb.jvp(
        lambda *x: pb.sparse.diags(list(x), **options).toarray(), diagonals, diagonals
    )
    assert_array_equal(value, expected)
    assert_array_equal(tangent, expected)


def test_dtypes_are_kept():
    single = pb.asarray(X, np.float32)
    A = pb.sparse.diags_array([single, -1.0], offsets=[0, 1], shape=(4, 4))
    assert {(2.0 * A + A.T).dtype, (A @ single).dtype, (A @ A).dtype} == {np.dtype("f4")}
    assert (A @ X).dtype == np.float64
    assert (pb.sparse.spdiags([[1, 2]], [0], 2, 2) @ np.array([3, 4])).tolist() == [3, 8]


def test_indices_may_be_whole_floats():
    expected = made(sp, "coo_array", DATA).toarray()
    assert_array_equal(made(pb.sparse, "coo_array", DATA, 1.0 * ROW).toarray(), expected)
    with pytest.raises(TypeError, match="whole numbers"):
        made(pb.sparse, "coo_array", DATA, ROW / 2)


def test_empty_matrices():
    A = pb.sparse.csr_array((3, 4))
    assert_array_equal(pb.grad(lambda x: np.sum(A @ x))(X), np.zeros(4))
    assert (A @ A.T).nnz == A[:0].nnz == 0
    assert (made(pb.sparse, "csr_array", DATA) @ np.zeros((4, 0))).shape == (4, 0)


def test_a_matrix_follows_the_parameter_that_it_holds():
    weights = pb.Tensor([1.0, 2.0], requires_grad=True)
    A = pb.sparse.csr_array((weights, [1, 0], [0, 1, 2]))
    (A @ np.array([3.0, 4.0])).sum().backward()
    weights -= weights.grad
    assert_array_equal(A.to_scipy().toarray(), [[0, -3], [-1, 0]])


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda A: A + 1.0, pb.ShapeError, "make it dense"),
        (lambda A: A + X, pb.ShapeError, "make it dense"),
        (lambda A: np.asarray(A), TypeError, "toarray"),
        (lambda A: pb.exp(A), TypeError, "never made dense"),
        (lambda A: 1 / A, TypeError, "its zeros"),
        (lambda A: A == 0, TypeError, "compared"),
        (lambda A: A[0], pb.ShapeError, "two axes"),
        (lambda A: A @ X[:3], pb.ShapeError, "4 != 3"),
        (lambda A: A.asformat("lil"), ValueError, "formats"),
        (lambda A: made(pb.sparse, "coo_array", DATA, ROW + 1), ValueError, "row index 4"),
        (lambda A: made(pb.sparse, "coo_array", DATA[1:]), pb.ShapeError, "as many values"),
        (lambda A: type(A)(([1.0], [0], [0, 2])), ValueError, "indptr"),
        (lambda A: type(A)(pb.Tensor(DENSE, requires_grad=True)), TypeError, "leave out the zeros"),
    ],
)
def test_misuse_is_explained(misuse, error, words):
    with pytest.raises(error, match=words):
        misuse(made(pb.sparse, "csr_array", DATA))
