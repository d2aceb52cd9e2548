"""`torch.linalg`, `.fft` and `.special`, where PyTorch's table of samples cannot judge them."""

import math

import numpy as np
import pytest
import scipy.special

import pullback as pb
import pullback.torch as ours

rng = np.random.default_rng(0)


def hermitian(a):
    return a @ a.mH + a.new_ones(a.shape[-1]).diag()


def projectors(vectors):
    """What does not depend on the sign or the phase of each column."""
    return vectors[..., :, None, :] * vectors[..., None, :, :].conj()


def of_eig(t, a):
    values, vectors = t.linalg.eig(a)
    return (vectors * values.exp()[..., None, :]) @ t.linalg.inv(vectors)


def of_svd(t, a):
    u, s, vh = t.linalg.svd(a[..., :3, :], full_matrices=False)
    return t.cat([projectors(u).flatten(), s.flatten(), (u @ vh).flatten()])


CALLS = {
    "cholesky": lambda t, a: t.linalg.cholesky(hermitian(a), upper=True),
    "eig": of_eig,
    "eigh": lambda t, a: projectors(t.linalg.eigh(hermitian(a), "U").eigenvectors),
    "eigvalsh of one triangle": lambda t, a: t.linalg.eigvalsh(a, "U"),
    "svd": of_svd,
    "pinv of rank 2": lambda t, a: t.linalg.pinv(a[..., :2] @ a[..., :2, :3]),
    "pinv of a Hermitian matrix": lambda t, a: t.linalg.pinv(hermitian(a), hermitian=True),
    "pinv with atol": lambda t, a: t.linalg.pinv(a[..., :2] @ a[..., :2, :], atol=1e-9),
    "lstsq": lambda t, a: t.linalg.lstsq(a[..., :2], a[..., 3]).solution,
    "residuals": lambda t, a: t.linalg.lstsq(a[..., :2], a[..., 2:], driver="gels").residuals,
    "solve from the right": lambda t, a: t.linalg.solve(a[0], a[:, :2], left=False),
    "matrix_exp": lambda t, a: t.linalg.matrix_exp(a),
    "hfftn": lambda t, a: t.fft.hfftn(a, (3, -1), norm="forward"),
    "frequencies": lambda t, a: a * t.fft.fftfreq(4, 0.1) + t.fft.rfftfreq(7),
}


@pytest.mark.peers
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_are_pytorchs(name, is_complex):
    import torch

    a, results = rng.normal(size=(2, 4, 4, 2)) @ ([1, 1j] if is_complex else [1, 0]), []
    for t in (torch, ours):
        x = t.tensor(a, requires_grad=True)
        y = CALLS[name](t, x)
        (y * t.arange(y.numel()).reshape(y.shape).cos().double() + 1).abs().sum().backward()
        results.append([y.detach().resolve_conj().numpy(), x.grad.resolve_conj().numpy()])
    for wanted, got in zip(*results):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, strict=True)


def test_both_triangles_share_the_gradient_of_a_cholesky_factor():
    a = ours.tensor([[2.0, 1.0], [1.0, 3.0]], requires_grad=True)
    (2 * ours.linalg.cholesky(a).diagonal().log().sum()).backward()
    np.testing.assert_allclose(a.grad.numpy(), np.array([[3, -1], [-1, 2]]) / 5, rtol=1e-6)


def test_a_failure_is_a_runtime_error_or_an_info():
    singular = ours.tensor([[1.0, 2.0], [2.0, 4.0]])
    for function in (ours.linalg.cholesky, ours.linalg.inv, ours.linalg.lu_factor):
        with pytest.raises(ours.linalg.LinAlgError) as caught:
            function(singular)
        assert isinstance(caught.value, RuntimeError)
    for function in (ours.linalg.cholesky_ex, ours.linalg.inv_ex, ours.linalg.lu_factor_ex):
        assert function(singular).info.item() == 2
        with pytest.raises(ours.linalg.LinAlgError):
            function(singular, check_errors=True)


def test_what_is_absent_says_so():
    with pytest.raises(NotImplementedError, match=r"linalg\.ldl_factor is not supported"):
        _ = ours.linalg.ldl_factor
    with pytest.raises(NotImplementedError, match="pivot=False"):
        ours.linalg.lu(ours.eye(2), pivot=False)


def test_zeta_airy_and_bessel_are_scipys():
    s, q = np.meshgrid([0.5, 1, 1.001, 2, 3, 7.5, 60], [-2.5, -1, 0, 1e-3, 1, 4.2, 1e6])
    got = ours.special.zeta(ours.tensor(s), ours.tensor(q))
    np.testing.assert_allclose(got.numpy(), scipy.special.zeta(s, q), rtol=1e-12)
    x = ours.tensor([-20, -1, -0.009, 0, 0.011, 2, 30], dtype=ours.float64, requires_grad=True)
    (y := ours.special.airy_ai(x)).sum().backward()
    np.testing.assert_allclose(
        [y.tolist(), x.grad.tolist()], scipy.special.airy(x.tolist())[:2], 1e-11
    )
    np.testing.assert_allclose(
        ours.special.bessel_y1(x[5:]).tolist(), scipy.special.y1([2, 30]), 1e-14
    )


def test_polynomials_of_several_degrees_compile_and_have_a_gradient():
    def slopes(x, n):
        return pb.grad(lambda x: ours.special.chebyshev_polynomial_t(x, n).sum())(x)

    x, n = ours.full((5,), math.cos(0.3), dtype=ours.float64), ours.arange(-1, 9, 2)
    wanted = [0, *(k * math.sin(0.3 * k) / math.sin(0.3) for k in (1, 3, 5, 7))]
    for f in (slopes, pb.jit(slopes)):
        np.testing.assert_allclose(f(x, n).tolist(), wanted, rtol=1e-12)
