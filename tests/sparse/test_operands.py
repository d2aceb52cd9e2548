"""SciPy's own matrices beside tensors, and the native products."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pullback as pb

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def matrix(format="csr", family="array", shape=(5, 4), seed=0):
    return getattr(sp, f"{format}_{family}")(sp.random_array(shape, density=0.6, rng=seed))


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_an_operand(format, family):
    A, x = matrix(format, family), np.random.default_rng(0).normal(size=(4, 4))

    def f(x, A):
        D = A if sp.issparse(A) else pb.asarray(A)
        star = D * x if sp.isspmatrix(A) else D @ x
        scaled = (x[0, 0] * D + D * x[1, 1] - D / x[2, 2]) @ x[3]
        return np.sum(np.sin(D.T @ (D.dot(x) + star)) + (x @ D.T) @ D) + scaled @ (D @ x[0])

    for got, expected in zip(pb.value_and_grad(f)(x, A), pb.value_and_grad(f)(x, A.toarray())):
        assert_allclose(got, expected, rtol=1e-10)


def test_a_product_is_a_tensor_without_a_gradient_too():
    A, x = matrix(), pb.ones((2, 4, 3))
    product = A @ x
    assert isinstance(product, pb.Tensor)
    assert_allclose(product, A.toarray() @ x.numpy())
    assert_allclose(pb.matmul(A, x), product)


def test_a_static_graph_multiplies_by_one():
    rows, A = pb.graph.placeholder(shape=(None, 5)), matrix()
    assert_allclose(pb.graph.Session().run(rows @ A, {rows: np.eye(5)}), A.toarray())


def test_refilling_the_matrix_does_not_reach_the_backward_pass():
    A, x = matrix(), pb.Tensor(np.ones(4), requires_grad=True)
    expected, y = A.sum(axis=0), (A @ x).sum()
    A.data[:], A.indices[:] = 7, 0
    y.backward()
    assert_allclose(x.grad, expected)


def change(A, turn):
    """Gives the matrix other values, then another pattern, then other arrays."""
    if A.format in ("lil", "dok"):
        A[turn, 0] += 2
    elif turn == 0 or A.format == "dia":
        A.data *= 2
    elif turn == 1:
        indices = A.col if A.format == "coo" else A.indices
        indices[:] = 3 - indices
    else:
        vars(A).update(vars(matrix(A.format, seed=turn)))


@pytest.mark.parametrize("is_argument", [False, True])
@pytest.mark.parametrize("format", ["csr", "coo", "dia", "lil", "dok"])
def test_never_stale(format, is_argument, monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "0")
    A, x = matrix(format), np.arange(4.0)
    f = pb.jit(lambda x, B=None: (A if B is None else B) @ x)
    for turn in range(4):
        assert_allclose(f(x, A) if is_argument else f(x), A.toarray() @ x)
        change(A, turn)
    assert format not in ("csr", "coo") or f._compilations == 1


@pytest.mark.parametrize("format", ["csr", "dok"])
def test_never_stale_through_the_transpose_and_dot(format, monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "0")
    A, x = matrix(format), np.arange(4.0)
    f = pb.jit(lambda x: A.T @ A.dot(x))
    for turn in range(3):
        assert_allclose(f(x), A.T @ (A @ x))
        change(A, turn)
    assert format == "dok" or f._compilations == 1


def test_never_stale_where_the_pattern_is_worked_on(monkeypatch):
    monkeypatch.setenv("PULLBACK_CHECK", "0")
    A, x = matrix(), np.arange(4.0)
    f = pb.jit(lambda x, t: (A.T @ (A @ x), (x[1] * A + t * A - A * t / 2)[1:3] @ x))
    for turn in range(3):
        D, got = A.toarray(), f(x, float(turn))
        assert_allclose(got[0], D.T @ D @ x)
        assert_allclose(got[1], (1 + turn / 2) * D[1:3] @ x)
        change(A, turn)


@pytest.mark.parametrize(
    ("height", "depth", "dtype"),
    [(9001, 1, "f8"), (1001, 19, "f4"), (7, 3, "c16"), (7, 2, "i8")],
)
def test_native_products_in_one_block_and_in_several(height, depth, dtype):
    rng = np.random.default_rng(0)

    def draw(*shape):
        return (9 * rng.normal(size=(*shape, 2)) @ [1, 1j if dtype == "c16" else 0]).astype(dtype)

    A = sp.random_array((height, 600), density=0.01, rng=rng, format="csr")
    A.data, x, y = draw(A.nnz), draw(depth, 600), draw(height, depth)

    def products(data, indices, indptr, x, y):
        def times(data):
            return pb.sparse.csr_array((data, indices, indptr), A.shape) @ x.T

        B = pb.sparse.csc_array((data, indices, indptr), A.shape[::-1])
        return times(data), B @ y, pb.vjp(times, data)[1](y)[0]

    compiled = pb.jit(products)
    expected = A @ x.T, A.T @ y, (y @ x.conj())[A.tocoo().coords]
    for got, wanted in zip(compiled(A.data, A.indices, A.indptr, x, y), expected):
        assert_allclose(got, wanted, atol=1e-2 if dtype == "f4" else 1e-10)
    assert "numpy" not in {step.kind for step in compiled._last_program.kernels()}
    for place, wrong in ((0, 600), (0, -2), (1, A.nnz + 1)):
        pattern = [A.indices.copy(), A.indptr.copy()]
        pattern[place][-2] = wrong
        with pytest.raises(IndexError):
            compiled(A.data, *pattern, x, y)


def test_an_index_out_of_bounds_raises_eagerly():
    A = matrix()
    A.indices[0] = 4
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        A @ pb.ones(4)
