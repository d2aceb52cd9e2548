import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import pullback as pb
from pullback.sparse import linalg

N = 6
RNG = np.random.default_rng(0)
K, B, WEIGHTS = RNG.uniform(1, 2, N), RNG.normal(size=N), RNG.normal(size=N)


def stiffness(k, skew=0.0):
    return pb.sparse.diags_array([-k[1:], 3 * k + 2, skew - k[1:]], offsets=[-1, 0, 1])


def dense_solve(A, b):
    return np.linalg.solve(A.toarray(), b)


def by_cg(A, b, **options):
    return linalg.cg(A, b, **{"rtol": 1e-13, **options})[0]


def objective(solve, skew=0.0):
    return lambda k, b: np.sum(WEIGHTS * solve(stiffness(k, skew), b) ** 2)


SOLVERS = {
    "spsolve": linalg.spsolve,
    "transposed": lambda A, b: linalg.splu(A.T, "NATURAL").solve(b, trans="T"),
    "cg": by_cg,
    "jacobi": lambda A, b: by_cg(A, b, x0=b, M=pb.sparse.diags_array(1 / A.diagonal())),
    "atol": lambda A, b: by_cg(A.toarray(), b, rtol=0.0, atol=1e-13),
    "operator": lambda A, b: by_cg(linalg.LinearOperator(A.shape, lambda v: A @ v), b),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_derivatives_are_those_of_a_dense_solve(name):
    """The matrix is not quite symmetric, so a solve with the wrong transpose would show."""

    def derivatives(solve):
        gradient = pb.grad(objective(solve, 0.02), (0, 1))
        return np.concatenate(sum(pb.jvp(gradient, (K, B), (B, K)), ()))

    assert_allclose(derivatives(SOLVERS[name]), derivatives(dense_solve), rtol=1e-8)


@pytest.mark.parametrize("solve", [linalg.spsolve, by_cg])
def test_compiled_gradients_through_a_batch_and_a_loop(solve):
    def total(solve, ks):
        steps = pb.scan(lambda b, k: (solve(stiffness(k), b), None), B, ks)[0]
        return np.sum(pb.vmap(objective(solve), (0, None))(ks, steps))

    compiled = pb.jit(pb.grad(lambda ks: total(solve, ks)))
    for ks in (np.stack([K, K[::-1]]), np.stack([2 * K, K])):
        assert_allclose(compiled(ks), pb.grad(total, 1)(dense_solve, ks), rtol=1e-8)


@pytest.mark.parametrize("solve", [linalg.spsolve, by_cg])
def test_a_hermitian_matrix(solve):
    def f(z, solve):
        A = pb.sparse.diags_array([z.conj()[1:], 6.0, z[1:]], offsets=[-1, 0, 1])
        return np.sum(WEIGHTS * np.abs(solve(A, z)))

    assert_allclose(pb.grad(f)(K + 1j * B, solve), pb.grad(f)(K + 1j * B, dense_solve), rtol=1e-8)


@pytest.mark.parametrize("compile", [pb.jit, lambda f: f])
def test_one_factorization_serves_all_solves_and_their_derivatives(compile, monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(sp.linalg, "splu", lambda *a, **k: calls.append(1) or splu(*a, **k))
    twice = objective(lambda A, b: linalg.spsolve(A, linalg.spsolve(A, b)))
    f = compile(pb.grad(twice))
    for count, k in enumerate((3 * K, 4 * K), 1):
        expected = pb.grad(objective(lambda A, b: dense_solve(A, dense_solve(A, b))))(k, B)
        assert_allclose(f(k, B), expected, rtol=1e-10)
        assert len(calls) == count


def test_scipys_matrix_may_change_between_compiled_solves():
    A = stiffness(K).to_scipy()
    f = pb.jit(lambda b: linalg.spsolve(A, b))
    for _ in range(3):
        assert_allclose(f(B), dense_solve(A, B))
        A.data[0] += 1
        A.indices[1] += 1


def test_a_singular_matrix_is_loud():
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        linalg.spsolve(sp.diags_array([1.0, 0.0]), [1.0, 0.0])
    difference = sp.eye_array(49, 50, k=1) - sp.eye_array(49, 50)
    floating = difference.T @ sp.diags_array(np.random.default_rng(3).random(49)) @ difference
    with pytest.warns(UserWarning, match="singular to the precision"):
        linalg.spsolve(floating, np.arange(50) - 24.5)
    pinned = floating + sp.diags_array(1e30 * np.eye(50)[0])  # badly scaled, but regular
    assert_allclose(linalg.spsolve(pinned, np.ones(50)), dense_solve(pinned, np.ones(50)))
    assert np.isnan(linalg.spsolve(sp.diags_array([np.nan]), [1.0]).item())


@pytest.mark.parametrize("maxiter", [2, None])
def test_cg_takes_scipys_steps(maxiter):
    A, ours, theirs = stiffness(K).to_scipy(), [], []
    options = {"maxiter": maxiter, "M": sp.linalg.aslinearoperator(sp.diags_array(1 / K))}
    x, info = linalg.cg(A, 1e3 * B, callback=ours.append, **options)
    y, code = sp.linalg.cg(A, 1e3 * B, callback=lambda x: theirs.append(x.copy()), **options)
    assert info == code
    assert_allclose([x, *ours], [y, *theirs])


def test_cg_is_as_wide_as_what_its_operator_closes_over():
    x, _ = linalg.cg(linalg.LinearOperator((N, N), lambda v: K * v), B.astype("f4"), rtol=1e-13)
    assert_allclose(x, B.astype("f4") / K, rtol=1e-12)


def test_cg_that_fails_has_no_gradient():
    def f(k):
        x, info = linalg.cg(stiffness(k), np.eye(N)[0], maxiter=1)
        return x[0], np.where(info == 0, x[0], k[0])

    assert np.isnan(pb.grad(lambda k: f(k)[0])(K)).all()
    assert np.isnan(pb.jvp(f, (K,), (np.eye(N)[-1],))[1][0])  # one step has not got that far
    assert_allclose(pb.grad(lambda k: f(k)[1])(K), np.eye(N)[0])


@pytest.mark.parametrize("scale", [0.0, 1e-30, 1e30])
def test_cg_in_single_precision_at_any_scale(scale):
    A, b = stiffness(K.astype("f4")), (scale * B).astype("f4")
    x, pullback = pb.vjp(lambda b: linalg.cg(A, b)[0], b)
    assert x.dtype == np.float32
    assert_allclose(x, dense_solve(A, b), atol=1e-4 * scale)
    assert_allclose(pullback(WEIGHTS)[0], dense_solve(A, WEIGHTS), atol=1e-4)


def test_misuse_is_explained():
    A = stiffness(K)
    with pytest.raises(pb.ShapeError, match="square"):
        linalg.spsolve(A[1:], B)
    with pytest.raises(TypeError, match="toarray"):
        linalg.spsolve(A, A)
    with pytest.raises(TypeError, match="lose its gradient"):
        linalg.cg(sp.linalg.aslinearoperator(np.eye(N)), B)
    with pytest.raises(pb.CaptureError, match="call back"):
        pb.capture(lambda b: linalg.cg(A, b, callback=print), B)
