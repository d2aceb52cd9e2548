"""Routines against NumPy and SciPy: they agree, and they call Python only to give up."""

import contextlib

import numpy as np
import pytest
import scipy.linalg

import pullback as pb
from pullback.compiler.cpu.processor import aarch64, host, x86
from pullback.compiler.cpu.routines.table import ROUTINES, has_routine, routine_source
from pullback.compiler.loop_ir import HostCall, leaf_steps
from pullback.compiler.program import Program
from pullback.compiler.stages import plan
from pullback.core import tree
from pullback.core.primitive import PRIMITIVES
from pullback.transforms.tracing import trace

INEXACT = [np.float64, np.float32, np.complex128, np.complex64]


def draw(rng, shape, dtype):
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


@contextlib.contextmanager
def evaluations():
    """The names of the primitives with a routine that Python evaluates meanwhile."""
    seen, originals = [], {p: p.evaluate for p in PRIMITIVES.values() if p.routine}
    for primitive, evaluate in originals.items():

        def watched(*args, name=primitive.name, evaluate=evaluate, **params):
            seen.append(name)
            return evaluate(*args, **params)

        primitive.evaluate = watched
    try:
        yield seen
    finally:
        for primitive, evaluate in originals.items():
            primitive.evaluate = evaluate


def natively(function, *args):
    program = Program(trace(function, args)[0].graph)
    with evaluations() as seen:
        results = program(*args)
    assert seen == []
    return results


def assert_agree(found, expected, roundings=2000):
    for x, y in zip(found, map(np.asarray, tree.flatten(expected)[0]), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if y.dtype.kind in "fc":
            scale = np.abs(y[np.isfinite(y)]).max(initial=0)
            error = min(roundings * np.finfo(y.dtype).eps, 2e-5) * scale
            np.testing.assert_allclose(x, y, rtol=0, atol=error)
        else:
            np.testing.assert_array_equal(x, y)


def eagerly(function, *args):
    with np.errstate(all="ignore"):
        return [x.numpy() for x in tree.flatten(function(*map(pb.asarray, args)))[0]]


def seeds(quick, total):
    return [*range(quick), *(pytest.param(i, marks=pytest.mark.slow) for i in range(quick, total))]


def test_every_routine_has_a_primitive():
    assert pb.linalg and pb.fft and pb.sparse and pb.special and pb.signal
    assert {p.routine for p in PRIMITIVES.values()} - {None} == set(ROUTINES)


# Linear algebra

SIZES = [(3, (9,)), (2, ()), (6, (2, 5)), (11, (2,)), (1, (8,)), (4, ()), (7, ()), (20, (9,))]


def systems(a, b):
    return [
        np.linalg.solve(a, b),
        np.linalg.inv(a.mT),
        np.linalg.det(a),
        *np.linalg.slogdet(a),
    ]


@pytest.mark.parametrize("seed", seeds(4, 32))
def test_elimination_pivots(seed):
    rng, (n, lead), dtype = (
        np.random.default_rng(seed),
        SIZES[seed % 8],
        INEXACT[(seed + seed // 8) % 4],
    )
    a = np.linalg.qr(draw(rng, (*lead, n, n), dtype)).Q * 2
    a[..., 0, 0] *= n == 1
    b = draw(rng, (*lead, n, rng.integers(1, 7)), dtype)
    assert_agree(natively(systems, a, b), systems(a, b))


@pytest.mark.parametrize("seed", seeds(4, 32))
def test_triangles_are_read_alone(seed):
    rng, (n, lead), dtype = (
        np.random.default_rng(seed),
        SIZES[seed % 8],
        INEXACT[(seed // 8 - seed) % 4],
    )
    root, b = draw(rng, (*lead, n, n), dtype), draw(rng, (*lead, n, 3), dtype)
    a = root @ root.conj().mT / n + np.eye(n, dtype=dtype)
    a, unit = np.where(np.tri(n, dtype=bool), a, np.nan), bool(rng.integers(2))

    def function(a, b):
        return [
            *pb.linalg.cholesky_ex(a)[1:],
            pb.linalg.cholesky(a),
            pb.linalg.solve_triangular(a, b, lower=True, unit_diagonal=unit),
            pb.linalg.solve_triangular(a, b, "T", lower=True),
        ]

    assert_agree(natively(function, a, b), eagerly(function, a, b))


@pytest.mark.parametrize(("n", "count"), [(3, 2), (3, 9), (20, 5)])
def test_one_matrix_serves_many_systems(n, count):
    rng = np.random.default_rng(n)
    a, b = rng.standard_normal((n, n)) + n * np.eye(n), rng.standard_normal((count, n, 2))
    assert_agree(natively(np.linalg.solve, a, b), np.linalg.solve(a, b))


@pytest.mark.parametrize("seed", seeds(3, 32))
def test_expm(seed):
    rng, (n, lead), dtype = np.random.default_rng(seed), SIZES[seed % 8], INEXACT[seed // 8]
    a = draw(rng, (*lead, n, n), dtype) * (10 ** rng.uniform(-3, 1, (*lead, 1, 1))).astype(dtype)
    (found,) = natively(pb.linalg.expm, a)
    expected = scipy.linalg.expm(a.astype(np.result_type(dtype, float))).astype(dtype)
    for i in np.ndindex(lead):
        assert_agree([found[i]], expected[i], 20_000)


def test_expm_does_not_halve_too_often():
    (found,) = natively(pb.linalg.expm, np.array([[1, 1e8], [0, -1]]))
    np.testing.assert_allclose(found, [[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]], rtol=1e-13)


@pytest.mark.parametrize("seed", seeds(2, 32))
def test_factorizations_choose_numpys_signs(seed):
    rng, dtype = np.random.default_rng(seed), INEXACT[2 * seed % 4 + seed // 16]
    m, n = rng.choice([1, 2, 3, 5, 12, 40], 2) if seed > 1 else (5 + 2 * seed, 6)
    a, full = draw(rng, (2, m, n), dtype), seed % 3 == 0

    def function(a):
        square = a[:, : min(m, n), : min(m, n)]
        return [
            *pb.linalg.svd(a, full),
            pb.linalg.svdvals(a),
            *pb.linalg.qr(a, "complete" if full else "reduced"),
            *pb.linalg.eigh(square),
            pb.linalg.eigvalsh(square),
            *pb.linalg.eig(square),
            pb.linalg.pinv(a, 0.1),
        ]

    assert_agree(natively(function, a), eagerly(function, a), 1e6)


@pytest.mark.parametrize("n", [3, 6])
def test_what_rounding_leaves_of_a_singular_matrix_decides_as_in_numpy(n):
    rng = np.random.default_rng(n)

    def raises(function, a):
        with contextlib.suppress(np.linalg.LinAlgError):
            return function(a) is None
        return True

    for function in (np.linalg.inv, np.linalg.cholesky):
        compiled = pb.jit(function)
        for root in rng.integers(-4, 5, (100, n, n - 1)).astype(float):
            assert raises(compiled, root @ root.T) == raises(function, root @ root.T)


@pytest.mark.parametrize("shape", [(3, 3), (9, 1, 1), (9, 2, 2), (2, 5, 4, 4), (8, 7, 7)])
def test_eigenvalues_by_rotations(shape):
    rng = np.random.default_rng(shape[-1])
    a = rng.standard_normal(shape) * 10.0 ** rng.integers(-200, 200)
    function = pb.value_and_grad(lambda a: np.sum(np.linalg.eigvalsh(a) * np.arange(shape[-1])))
    assert_agree(natively(np.linalg.eigvalsh, a), np.linalg.eigvalsh(a))
    assert_agree(natively(function, a), function(a))


def test_tied_eigenvalues_have_the_eager_gradient():
    function = pb.grad(lambda a: np.linalg.eigvalsh(a)[0])
    for a in (np.zeros((3, 3)), np.eye(3), np.ones((3, 3))):
        assert_agree([pb.jit(function)(a)], function(a))


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_derivatives_of_det(n):
    a = np.random.default_rng(n).standard_normal((n, n))
    a[0] *= n > 3  # small ones are polynomials, and need no inverse
    function = (pb.grad if n > 3 else pb.hessian)(pb.linalg.det)
    assert_agree(natively(function, a), eagerly(function, a))


@pytest.mark.parametrize("n", [3, 12])
def test_odd_matrices_give_what_they_give_eagerly(n):
    rng = np.random.default_rng(n)
    functions = [
        pb.linalg.inv, pb.linalg.slogdet, pb.linalg.det, pb.linalg.cholesky, pb.linalg.svdvals,
        pb.linalg.inv_ex, pb.linalg.cholesky_ex,
        lambda a: pb.linalg.solve_triangular(a, a[..., :1]),
    ]  # fmt: skip
    for function in functions:
        compiled = pb.jit(function)
        for trouble in ("rank", 0, np.nan, np.inf, 1e-300, 1e300):
            a = np.eye(n) * n + rng.integers(0, 2, (5, n, n))
            if trouble == "rank":
                a[4] = np.arange(1, n * n + 1).reshape(n, n)
            else:
                a[4, :2, :2] = trouble * np.array([[2, 1], [1, 2]])
            try:
                expected = eagerly(function, a)
            except np.linalg.LinAlgError as error:
                with pytest.raises(np.linalg.LinAlgError, match=str(error)):
                    compiled(a)
            else:
                assert_agree(tree.flatten(compiled(a))[0], expected)


def test_an_error_inside_a_loop_changes_no_state():
    total = pb.zeros((2, 2))

    @pb.jit
    def step(stack):
        total[...] += pb.scan(lambda x, a: (np.linalg.solve(a, x), None), pb.eye(2), stack)[0]

    with pytest.raises(np.linalg.LinAlgError):
        step(np.array([np.eye(2), np.ones((2, 2)), np.eye(2)]))
    step(np.array([2 * np.eye(2)] * 3))
    np.testing.assert_array_equal(total.numpy(), np.eye(2) / 8)


# Fourier transforms

LENGTHS = [64, 30, 17, 1, 2, 9, 76, 3, 4, 8, 12, 77, 26, 100, 256, 1000, 1009, 4096, 20, 48, 6, 5]


@pytest.mark.parametrize("seed", seeds(6, 3 * len(LENGTHS)))
def test_fourier_transforms(seed):
    rng, n = np.random.default_rng(seed), LENGTHS[seed % len(LENGTHS)]
    shape, axis = [((n,), 0), ((3, n), 1), ((2, n, 3), 1), ((2, n, 11), 1)][seed % 7 % 4]
    norm, step = ["backward", "ortho", "forward"][rng.integers(3)], rng.choice([1, 1, -1])
    z = draw(rng, shape, INEXACT[2 + seed % 5 // 4])

    def function(z, x):
        z, x = z[::step], x[::step]
        return [
            (np.fft.ifft if seed % 2 else np.fft.fft)(z, None, axis, norm),
            np.fft.rfft(x, None, axis, norm),
            np.fft.irfft(z, n, axis, norm),
        ]

    assert_agree(natively(function, z, z.real.copy()), function(z, z.real), 20)


@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_a_signal_that_is_not_finite_has_numpys_transform(odd):
    x = np.array([1, odd, 3, 4, 5, 6])
    np.testing.assert_array_equal(pb.jit(np.fft.rfft)(x), eagerly(np.fft.rfft, x)[0])


# Sorting and running

ORDERED = [np.float64, np.float32, np.int64, np.uint64, np.int8, np.uint16, np.bool_, np.int32]


def with_ties(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        odd = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, 5e-324], shape)
        return np.where(rng.random(shape) < 0.3, odd, rng.standard_normal(shape)).astype(dtype)
    if dtype is np.bool_:
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return rng.choice(rng.integers(limits.min, limits.max, 40, dtype, endpoint=True), shape)


@pytest.mark.parametrize("dtype", ORDERED)
def test_sorting_is_stable_and_searching_agrees(dtype):
    rng = np.random.default_rng(ORDERED.index(dtype))
    x = with_ties(rng, (rng.integers(1, 14), rng.integers(170, 400)), dtype)

    def function(x):
        table = np.sort(x[0])
        return [
            *(np.argsort(x, axis, kind="stable") for axis in (0, 1)),
            np.searchsorted(table, x, "left"),
            np.searchsorted(table, x[-1, -1], "right"),
        ]

    assert_agree(natively(function, x), [np.asarray(y, np.int64) for y in function(x)])


@pytest.mark.parametrize(("dtype", "k"), list(zip(ORDERED, [30, 1, 64, 2, 70, 5, 9, 3])))
def test_topk_is_the_start_of_a_stable_sort(dtype, k):
    x = with_ties(np.random.default_rng(k), (70, 3), dtype)
    found = natively(lambda x: [pb.topk(x, k, 0, largest)[1] for largest in (False, True)], x)
    orders = np.argsort(x, 0, kind="stable"), 69 - np.argsort(x[::-1], 0, kind="stable")[::-1]
    assert_agree(found, [order[:k] for order in orders])


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_searchsorted_is_batched(axes):
    rng = np.random.default_rng(0)
    stacks = np.sort(rng.random((3, 7))), rng.random((3, 2, 5))
    args = [x if axis == 0 else x[0] for x, axis in zip(stacks, axes)]
    expected = np.stack(
        [np.searchsorted(*(x[i * (axis == 0)] for x, axis in zip(stacks, axes))) for i in range(3)]
    )
    function = pb.vmap(np.searchsorted, axes)
    assert_agree([*natively(function, *args), function(*args)], [expected] * 2)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64, np.int8])
def test_cumprod(dtype):
    x = draw(np.random.default_rng(0), (6, 3), np.result_type(dtype, np.float32))
    x = (3 * x).astype(dtype)

    def function(x):
        return [np.cumprod(x, axis, dtype) for axis in (0, 1)]

    assert_agree(natively(function, x), function(x))


@pytest.mark.parametrize("count", [5, 300])
def test_the_gradient_of_vander(count):
    x, k = np.linspace(-1, 1, count), np.arange(1, 20)
    function, expected = pb.grad(lambda x: np.vander(x, 20).sum()), k * x[:, None] ** (k - 1)
    assert_agree([*natively(function, x), function(x)], [expected.sum(1)] * 2)


@pytest.mark.parametrize("name", ["maximum", "fmin", "multiply", "logaddexp"])
def test_ufunc_at_with_indices_that_are_inputs(name):
    rng = np.random.default_rng(0)
    x, rows, values = rng.random((5, 2)), rng.integers(-5, 4, 11), rng.random((11, 2))
    values[0, 0] = np.nan

    def function(x, rows, values):
        x = x.copy()
        getattr(np, name).at(x, rows, values)
        return x

    with np.errstate(invalid="ignore"):
        assert_agree(natively(function, x, rows, values), function(x, rows, values))
    gradient = pb.grad(lambda *args: np.sum(function(*args) ** 2), (0, 2))
    args = x, rows, np.nan_to_num(values)
    assert_agree(natively(gradient, *args), gradient(*args))
    with pytest.raises(IndexError):
        pb.jit(function)(x, rows + 5, values)


def test_bincount_with_minlength():
    labels, weights = np.array([0, 3, 3, 1]), np.array([0.5, 1, 2, 4])

    def function(labels, weights):
        return np.bincount(labels, minlength=5), np.bincount(labels, weights, 5)

    assert_agree(natively(function, labels, weights), function(labels, weights))
    for shift in (-1, 2):
        with pytest.raises(IndexError):
            pb.jit(function)(labels + shift, weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cpu",
    [x86("skylake-avx512", "+avx512f,+avx512vl,+avx512dq,+avx512bw"), x86("x86-64"), aarch64()],
)
def test_routines_compile_for_other_processors(cpu):
    def function(a):
        return *systems(a, a), pb.linalg.expm(a), np.fft.rfft(a.ravel()), np.argsort(a, 0)

    block = plan(trace(function, [np.ones((16, 3, 3))])[0].graph, {}, host())[1]
    for step in leaf_steps(block):
        if isinstance(step, HostCall) and has_routine(step.equation, cpu):
            assert "routine" in cpu.assembly(routine_source(step, cpu)[0])
