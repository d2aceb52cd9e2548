"""`cholesky_ex`, `inv_ex` and `solve_ex`: a failing matrix spares the others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb

GOOD = np.array([[[2.0, 0.5], [0.5, 1.0]], [[3.0, -1.0], [-1.0, 2.0]]])
STACK = np.array([GOOD[0], np.ones((2, 2)), GOOD[1]])
B = np.array([1.0, -2.0])
WEIGHTS = np.array([[0.3, -1.0], [2.0, 0.7]])

PAIRS = {
    "cholesky": (pb.linalg.cholesky_ex, pb.linalg.cholesky),
    "upper": (
        lambda a: pb.linalg.cholesky_ex(a, upper=True),
        lambda a: pb.linalg.cholesky(a, upper=True),
    ),
    "inv": (pb.linalg.inv_ex, pb.linalg.inv),
    "solve": (lambda a: pb.linalg.solve_ex(a, B), lambda a: pb.linalg.solve(a, B)),
}
WAYS = {
    "stack": lambda f: f,
    "vmap": pb.vmap,
    "jit": pb.jit,
    "jit of vmap": lambda f: pb.jit(pb.vmap(f)),
}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", PAIRS)
def test_only_the_failing_matrix_is_nan(name, way):
    (lenient, strict), run = PAIRS[name], WAYS[way]
    result, info = map(np.asarray, run(lenient)(STACK))
    assert (info.tolist(), info.dtype) == ([0, 2, 0], np.int32)
    assert np.isnan(result[1]).all()
    assert_allclose(result[::2], strict(GOOD))

    slope = run(pb.grad(lambda a: np.sum(lenient(a)[0] * B)))(STACK)
    assert_allclose(slope[::2], pb.grad(lambda a: np.sum(strict(a) * B))(GOOD), atol=1e-14)
    assert np.isnan(slope[1]).all()

    def change(f):
        return lambda a: pb.jvp(f, (a,), (a * WEIGHTS,))[1]

    tangent = run(change(lambda a: lenient(a)[0]))(STACK)
    assert_allclose(tangent[::2], change(strict)(GOOD))
    assert np.isnan(tangent[1]).all()


@pytest.mark.parametrize("compile_", [lambda f: f, pb.jit])
@pytest.mark.parametrize("derivative", [pb.grad, pb.jacfwd, pb.hessian])
@pytest.mark.parametrize("name", PAIRS)
def test_a_failure_that_is_left_out_spares_a_shared_parameter(name, derivative, compile_):
    lenient, strict = PAIRS[name]

    def masked(scale):
        def one(a):
            result, info = lenient(scale * a)
            return np.where(info == 0, np.sum(np.sin(result)), 0.0)

        return pb.vmap(one)(STACK).sum()

    expected = derivative(lambda scale: np.sum(np.sin(strict(scale * GOOD))))(4.0)
    assert_allclose(compile_(derivative(masked))(4.0), expected)


def test_a_shared_right_side_is_nan_only_if_a_failure_is_used():
    expected = pb.grad(lambda b: pb.linalg.solve(GOOD, b).sum())(B)
    assert_allclose(pb.grad(lambda b: pb.linalg.solve_ex(STACK, b).result[::2].sum())(B), expected)
    assert np.isnan(pb.grad(lambda b: pb.linalg.solve_ex(STACK, b).result.sum())(B)).all()


def test_a_matrix_whose_transpose_alone_rounds_to_singular_does_not_raise():
    rng = np.random.default_rng(0)
    a = rng.integers(1, 9, (400, 3, 2)) @ rng.integers(1, 9, (400, 2, 3)) / 1.0
    a[0] = np.eye(3)
    slope = pb.grad(lambda a: pb.linalg.solve_ex(a, np.ones(3)).result.sum())(a)
    assert_allclose(slope[0], -np.ones((3, 3)))


def test_info_names_the_pivot():
    a = np.array([np.diag(x) for x in ([-1, 1, 1], [1, 1, 0], [1, np.nan, 1], [1, 2, 3])])
    assert pb.linalg.cholesky_ex(a).info.tolist() == [1, 3, 2, 0]
    assert pb.linalg.inv_ex(a).info.tolist() == [0, 3, 0, 0]


def test_fields_dtypes_and_empty_stacks():
    a = STACK.astype(np.float32)
    assert pb.linalg.cholesky_ex(a).L.dtype == pb.linalg.inv_ex(a).inverse.dtype == np.float32
    assert pb.linalg.solve_ex(a, a).result.dtype == np.float32
    for shape in [(0, 2, 2), (2, 0, 0)]:
        for lenient in (pb.linalg.cholesky_ex, pb.linalg.inv_ex):
            assert [x.shape for x in lenient(np.ones(shape))] == [shape, shape[:1]]
