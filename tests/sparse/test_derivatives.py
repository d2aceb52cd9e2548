import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import pullback as pb
from pullback.sparse.derivatives import colouring
from pullback.sparse.derivatives.dependence import dependence
from pullback.transforms.subgraphs import jvp_graph
from pullback.transforms.tracing import build

N = 12
RNG = np.random.default_rng(0)
EDGES, A = RNG.integers(N, size=(2, 9)), sp.random_array((7, N), density=0.2, rng=RNG).tocsr()
POINTS = RNG.normal(size=(8, N))


def written(x):
    y = 2 * x
    y[EDGES[0]] = x[EDGES[1]] ** 2
    y[1:3] += x[:2]
    np.add.at(y, EDGES[1, :3], x[:3])
    return y


def backwards(x):
    return pb.scan(lambda c, r: (r, c * r), x[:2], x.reshape(6, 2), reverse=True)[1]


def newton(x):
    return pb.while_loop(lambda y: np.max(abs(y**3 + y - x)) > 1e-9, lambda y: step(y, x), 0 * x)


def step(y, x):
    return y - (y**3 + y - x) / (3 * y**2 + 1)


@pb.custom_jvp
def rounded(x):
    return np.round(x)


rounded.defjvp(lambda primals, tangents: (rounded(*primals), np.roll(*tangents, 1)))


class Reverse(pb.Function):
    @staticmethod
    def forward(ctx, x):
        return x[::-1]

    @staticmethod
    def backward(ctx, g):
        return g[::-1]


# Each with the number of entries that it may have, or None for just those that are ever not 0.
FUNCTIONS = {
    "stencil": (lambda x: np.roll(x, 1) * x + np.pad(np.diff(x), (1, 0)), None),
    "where": (lambda x: np.where(x > 0, np.roll(x, 2), np.sin(x)), None),
    "mask": (lambda x: np.triu(x.reshape(3, 4).T) + np.diag(x[:3])[0], None),
    "cond": (lambda x: pb.cond(x[0] > 0, lambda: x[1:] ** 2, lambda: x[:-1]), None),
    "edges": (lambda x: x[EDGES[0]] * x[EDGES[1]], None),
    "writes": (written, 20),
    "sort": (lambda x: np.sort(x.reshape(4, 3)), 36),
    "computed index": (lambda x: x.reshape(3, 4)[np.argmax(x[:3])], 12),
    "scan": (backwards, None),
    "counter": (lambda x: pb.fori_loop(0, 3, lambda i, y: y + x[i] * x[i + 4], x[9:]), None),
    "while": (newton, None),
    "reverse through while": (pb.grad(lambda x: np.sum(newton(x) ** 2)), None),
    "sparse": (lambda x: A.T @ np.tanh(A @ x) + (A.tocoo() @ x)[0], None),
    "sparse values": (lambda x: pb.sparse.diags_array(x) @ x[::-1], None),
    "banded": (lambda x: np.eye(N, k=1) @ x + np.convolve(x, [1.0, 0.0, 2.0], "same"), None),
    "stacks": (lambda x: np.linalg.inv(x.reshape(3, 2, 2)) @ x[:2], None),
    "determinants": (pb.grad(lambda x: np.sum(np.linalg.det(x.reshape(3, 2, 2)) ** 2)), None),
    "custom rule": (rounded, None),
    "running": (lambda x: np.cumsum(x.reshape(2, 6), axis=1), None),
    "composite": (lambda x: pb.nn.functional.softmax(x.reshape(4, 3), dim=1), None),
    "detached": (lambda x: x * pb.stop_gradient(x.sum()) + np.floor(x[0]), None),
    "fft": (lambda x: np.fft.rfft(x.reshape(3, 4)).real, 36),
    "unknown": (Reverse.apply, N * N),
    "solve": (lambda x: pb.sparse.linalg.cg(sp.eye_array(N), x)[0], N * N),
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_pattern_holds_everywhere_and_is_tight(name):
    f, most = FUNCTIONS[name]
    graph = jvp_graph(build(f, [POINTS[0]]), [True], [True])
    pattern = dependence(graph.pruned(graph.outputs[1:]), {}).pattern.toarray()
    points = POINTS if name in ("where", "cond", "sort", "computed index") else POINTS[:1]
    seen = np.any([pb.jacobian(f)(x).reshape(-1, N) != 0 for x in points], axis=0)
    assert not np.any(seen & ~pattern)
    assert pattern.sum() <= (most or seen.sum())


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_entries_are_the_dense_jacobians(name):
    f = FUNCTIONS[name][0]
    jacobian = pb.sparse.jacobian(f)
    for x in POINTS[:2]:
        assert_allclose(jacobian(x).toarray(), pb.jacobian(f)(x).reshape(-1, N), atol=1e-9)


def test_a_long_loop_is_summarised(monkeypatch):
    monkeypatch.setattr("pullback.sparse.derivatives.dependence._MOST_STEPS", 0)

    def f(x):
        return pb.scan(lambda c, r: (c * r, c), x[:2], x.reshape(6, 2))[1]

    found = pb.sparse.jacobian(f)(POINTS[0])
    assert found.nnz == N * N // 2
    assert_allclose(found.toarray(), pb.jacobian(f)(POINTS[0]).reshape(N, N))


def test_indices_and_zeros_may_change_between_calls():
    index, band, x = np.array([0, 1, 2]), np.eye(3, N), POINTS[0]

    def f(x, t, other):
        return x[index] * x[other] + band @ x + np.where(t > 0, x[-1], x[-2])

    jacobian, other = pb.sparse.jacobian(f), np.array([3, 4, 5])
    for t, (array, place) in enumerate([(index, 0), (band, (1, 7)), (other, 2), (index, 0)], -1):
        found = jacobian(x, float(t), other)
        assert_allclose(found.toarray(), pb.jacobian(f)(x, float(t), other))
        assert found.nnz <= 14
        found.indices[:] = 0  # each result has its own
        array[place] += 4


def test_an_arrowhead_needs_few_products():
    def f(x):
        return np.sum(np.cos(x[1:] - x[0]) * x[:-1])

    x, hessian = np.linspace(0, 1, 60, dtype=np.float32), pb.sparse.hessian(f)
    found = hessian(x)
    assert found.dtype == np.float32
    assert_allclose(found.toarray(), pb.hessian(f)(x), atol=1e-4)
    assert colouring.long_rows(found).tolist() == [True] + [False] * 59


def test_many_colours_take_turns():
    x = np.linspace(1, 2, 70)
    found = pb.sparse.jacobian(lambda x: x * x.sum())(x)
    assert_allclose(found.toarray(), x[:, None] + x.sum() * np.eye(70))


@pytest.mark.parametrize("density", [0.02, 0.3])
def test_no_row_has_a_colour_twice(density):
    pattern = sp.random_array((90, 120), density=density, rng=0, format="csr")
    row, column = pattern.tocoo().coords
    assert len(set(zip(row, colouring.colours(pattern)[column]))) == pattern.nnz


def test_no_grad_around_it_changes_nothing():
    with pb.no_grad():
        assert_allclose(pb.sparse.jacobian(np.sin)(POINTS[0]).diagonal(), np.cos(POINTS[0]))


def test_a_huge_dense_jacobian_is_refused():
    with pytest.raises(MemoryError, match="not sparse"):
        pb.sparse.jacobian(lambda x: x - x.mean())(np.ones(20_000))


def test_a_function_that_ignores_its_argument():
    found = pb.sparse.jacobian(lambda x: np.ones(2))([1, 2, 3])
    assert (found.shape, found.nnz) == ((2, 3), 0)


@pytest.mark.slow
def test_scipys_solvers_take_them():
    def residuals(x, scale):
        return np.concatenate([scale * (x[1:] - x[:-1] ** 2), 1 - x])

    def cost(x):
        return np.sum(residuals(x, 2.0) ** 2)

    def decay(t, y, rate):
        return -rate * t * y

    start = np.zeros(8)
    fit = optimize.least_squares(residuals, start, pb.sparse.jacobian(residuals), args=(2.0,))
    assert_allclose(fit.x, 1, atol=1e-5)
    derivatives = {"jac": pb.grad(cost), "hess": pb.sparse.hessian(cost)}
    assert_allclose(optimize.minimize(cost, start, method="trust-constr", **derivatives).x, 1, 1e-5)
    options = {"jac": pb.sparse.jacobian(decay, argnums=1), "args": (2.0,), "rtol": 1e-8}
    run = integrate.solve_ivp(decay, (0, 1), start + 1, "BDF", **options)
    assert run.njev
    assert_allclose(run.y[:, -1], np.exp(-1), rtol=1e-4)


def test_misuse_is_explained():
    jacobian, x = pb.sparse.jacobian(np.sin), np.ones(2)
    with pytest.raises(pb.CaptureError, match="call it outside"):
        pb.vmap(jacobian)(x)
    with pytest.raises(pb.GradientError, match="drop its own gradient"):
        pb.grad(lambda x: jacobian(x).sum() * x[0])(x)
    with pytest.raises(TypeError, match="real"):
        jacobian(1j * x)
    with pytest.raises(TypeError, match="one array"):
        jacobian([x, x])
    with pytest.raises(pb.CaptureError, match="random numbers"):
        pb.sparse.jacobian(lambda x: x * pb.randn(2))(x)
