"""Repeated eigenvalues and singular values: a derivative is right, or it is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import linalg

ROTATION = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3))).Q
DIRECTION = np.array([[1.0, 2, -1], [2, 0, 3], [-1, 3, 2]])
WEIGHTS = np.arange(9.0).reshape(3, 3)


def through_eigh(f):
    def function(a):
        w, v = np.linalg.eigh(a)
        return (v * f(w)[..., None, :]) @ v.mT

    return function


def through_svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u @ np.diag(np.log(s)) @ vh


def through_eig(a):
    w, v = np.linalg.eig(a)
    return (v @ np.diag(np.log(w)) @ np.linalg.inv(v)).real


def with_separate_values(a):
    v = np.linalg.eigh(a, "U")[1]
    return np.einsum("ij,j,kj->ik", v, np.log(np.linalg.eigvalsh(a)), v)


def slopes(f, a):
    """Along `DIRECTION`, in each mode."""

    def g(t):
        return (f(a + t * DIRECTION[:, : a.shape[-1]]) * WEIGHTS[:, : a.shape[-1]]).sum()

    return g, [pb.grad(g), lambda t: pb.jvp(g, (t,), (1.0,))[1]]


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (through_eigh(np.log), np.eye(3)),  # log(1) is 0, which hides the tie from the cotangent
        (through_eigh(np.sqrt), np.diag([4.0, 4, 9])),
        (through_eigh(np.exp), ROTATION * [2, 2, 5] @ ROTATION.T),
        (through_eigh(np.exp), ROTATION * [2, 2 + 1e-13, 5] @ ROTATION.T),
        (through_eigh(np.sin), np.diag([0.0, 0, 1])),
        (lambda a: through_eigh(np.log)(a)[0, 1], np.diag([1.0, 1, 2])),
        (lambda a: pb.cond(True, through_eigh(np.log), lambda a: a, a), np.eye(3)),
        (lambda a: pb.vmap(through_eigh(np.log))(a[None]), np.eye(3)),
        (lambda a: pb.scan(lambda x, _: (through_eigh(np.log)(x), 0), a, None, 1)[0], np.eye(3)),
        (pb.checkpoint(through_eigh(np.log)), np.eye(3)),
        (with_separate_values, np.eye(3)),
        (through_svd, np.eye(3)),
        (through_eig, np.eye(3)),
        (lambda a: (x := linalg.svd(a, False)).U * x.S @ x.Vh, np.diag([1.0, 0, 0])[:, :2]),
        (lambda a: linalg.eigh(a)[1][0, 0], ROTATION * [2, 2, 5] @ ROTATION.T),
        (lambda a: linalg.svd(a).U[0, 2], ROTATION * [2, 2, 5] @ ROTATION.T),
    ],
)
def test_a_derivative_that_needs_tied_vectors_is_refused(f, a):
    for slope in slopes(f, a)[1]:
        with pytest.raises(pb.GradientError, match="eigh_function"):
            slope(0.0)


def leading_part(a):
    w, v = np.linalg.eigh(a)
    order = np.argsort(w)[::-1]
    scaled = (WEIGHTS @ v[:, order]) * np.log(w[order])
    return scaled[:, :1] ** 2 + w.sum()


def second_of_a_stack(a):
    return through_eigh(np.log)(pb.stack([a, a + np.diag([0, 1, 2])]))[1]


@pytest.mark.parametrize(
    "f",
    [
        leading_part,
        second_of_a_stack,
        lambda a: np.where(False, through_eigh(np.log)(a), a),
        lambda a: (x := linalg.svd(a)).U[:, :1] * x.S[0] @ x.Vh[:1],
    ],
)
def test_what_leaves_tied_vectors_out_is_differentiated(f):
    g, (reverse, forward) = slopes(f, ROTATION * [1, 1, 3] @ ROTATION.T)
    expected = float((g(1e-6) - g(-1e-6)) / 2e-6)
    assert_allclose(reverse(0.0), expected, rtol=1e-6)
    assert_allclose(forward(0.0), expected, rtol=1e-6)


@pytest.mark.parametrize("f", [lambda w: np.maximum(w - 2, 0), lambda w: np.where(w > 2, 1 / w, 0)])
def test_a_gradient_passes_tied_values_that_are_cut_off(f):
    g, (reverse, _) = slopes(through_eigh(f), ROTATION * [1, 1, 3] @ ROTATION.T)
    assert_allclose(reverse(0.0), float((g(1e-6) - g(-1e-6)) / 2e-6), rtol=1e-6)


def test_backward_refuses_and_leaves_no_gradient():
    a = pb.Tensor(np.eye(3), requires_grad=True)
    with pytest.raises(pb.GradientError, match="eigh_function"):
        through_eigh(np.log)(a)[0, 1].backward()
    assert a.grad is None


@pytest.mark.parametrize("mode", [0, 1])
def test_compiled_code_refuses_only_at_a_tie(mode):
    slope = slopes(through_eigh(np.log), np.eye(3))[1][mode]
    compiled = pb.jit(slope)
    assert_allclose(compiled(0.1), slope(0.1))
    with pytest.raises(pb.GradientError, match="eigh_function"):
        compiled(0.0)


@pytest.mark.parametrize(
    "wrap",
    [
        pb.jit,
        pb.checkpoint,
        lambda f: lambda a: [x[0] for x in pb.scan(lambda c, x: (c, f(x)), 0, a[None])[1]],
        lambda f: pb.jit(lambda a: pb.cond(a[0, 0] > 0, f, f, a)),
    ],
)
def test_forward_mode_refuses_only_vectors_that_are_used(wrap):
    a, change, eigh = np.diag([1.0, 1, 2]), np.ones((3, 3)), wrap(np.linalg.eigh)
    assert np.isclose(pb.jvp(lambda a: np.sum(eigh(a)[0] ** 2), (a,), (change,))[1], 8)
    with pytest.raises(pb.GradientError, match="eigh_function"):
        pb.jvp(lambda a: eigh(a)[1] * np.log(eigh(a)[0]), (a,), (change,))


def test_the_tangent_of_a_decomposition_itself_marks_tied_vectors():
    values, vectors = pb.jvp(np.linalg.eigh, (np.diag([1.0, 1, 3]),), (np.ones((3, 3)),))[1]
    assert np.isclose(values.sum(), 3) and np.isnan(vectors[:, :2]).all()
    assert np.allclose(abs(vectors[:, 2]), [0.5, 0.5, 0])
