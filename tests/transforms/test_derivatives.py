"""`grad`, `vjp`, `jvp`, `jacobian`, `hessian` and `gradcheck`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb

X = np.array([0.5, -1.0, 2.0])


def test_numpy_in_gives_fresh_writable_arrays():
    value, slope = pb.value_and_grad(lambda x: np.sum(x * x))(X)
    assert type(slope) is np.ndarray and slope.flags.writeable and value == 5.25
    assert isinstance(pb.grad(np.sum)(pb.asarray(X)), pb.Tensor)


def test_a_parameter_from_outside_keeps_its_gradient():
    w = pb.Tensor(3.0, requires_grad=True)
    pb.grad(lambda x: w * w * x * x)(2.0).backward()
    assert w.grad.item() == 24.0


def test_trees_argnums_and_aux():
    def f(p, scale, *, shift):
        return (p["a"] * p["b"][0] + shift) * scale, {"note": "text", "a": p["a"] * 2}

    (dp, dscale), aux = pb.grad(f, (0, 1), has_aux=True)({"a": 2, "b": [3.0]}, 10.0, shift=1.0)
    assert (dp, dscale, aux) == ({"a": 30.0, "b": [20.0]}, 7.0, {"note": "text", "a": 4.0})


def test_nested_derivatives_are_not_confused():
    assert pb.grad(lambda x: x * pb.grad(lambda y: x + y)(5.0))(2.0) == 1.0
    assert pb.grad(lambda x: pb.grad(lambda y: x * y)(x))(2.0) == 1.0


def test_writing_to_an_argument_leaves_the_callers_array_alone():
    def f(x):
        x[0] *= x[1]
        return x.sum()

    x = X.copy()
    assert pb.grad(f)(x).tolist() == [-1.0, 1.5, 1.0]
    assert x.tolist() == X.tolist()


def test_no_grad_around_a_transform_only_detaches():
    w = pb.Tensor(3.0, requires_grad=True)
    with pb.no_grad():
        results = [d(lambda x: w * x * x)(2.0) for d in (pb.grad, pb.jacfwd, pb.jacrev, pb.hessian)]
    assert [(y.item(), y.requires_grad) for y in results] == [(12.0, False)] * 3 + [(6.0, False)]


def test_a_pullback_can_be_called_twice():
    _, pullback = pb.vjp(np.sin, X)
    assert_allclose(pullback(X)[0] + pullback(-X)[0], 0)
    with pytest.raises(pb.ShapeError):
        pullback(np.ones(2))


def test_grad_needs_one_real_number():
    with pytest.raises(pb.GradientError, match="one real number"):
        pb.grad(np.sin)(X)


@pytest.mark.parametrize("jacobian", [pb.jacobian, pb.jacfwd, pb.jacrev])
class TestJacobian:
    def test_matrix(self, jacobian):
        a = np.arange(6.0).reshape(2, 3)
        result = jacobian(lambda x: a @ np.sin(x))(X)
        assert type(result) is np.ndarray
        assert_allclose(result, a * np.cos(X))

    def test_trees(self, jacobian):
        f = jacobian(lambda x, s: ({"y": x * s, "n": x.argmax()}, "aux"), (0, 1), has_aux=True)
        result, aux = f(X, 2.0)
        assert_allclose(result["y"][0], 2 * np.eye(3))
        assert_allclose(result["y"][1], X)
        assert result["n"][0].tolist() == [0, 0, 0] and aux == "aux"

    def test_shape_and_dtype(self, jacobian):
        result = jacobian(lambda x: x.T * np.float64(2))(np.ones((2, 3), np.float32))
        assert (result.shape, result.dtype) == ((3, 2, 2, 3), np.float32)
        assert result[2, 1, 1, 2] == 2 and result.sum() == 12

    def test_empty(self, jacobian):
        assert jacobian(lambda x: x.sum() + X)(np.zeros(0)).shape == (3, 0)

    def test_no_needless_history(self, jacobian):
        assert not jacobian(np.sin)(pb.asarray(X)).requires_grad

    def test_complex_arguments_are_refused(self, jacobian):
        with pytest.raises(TypeError, match="real"):
            jacobian(np.sin)(X * 1j)


def test_jacobian_of_a_complex_result():
    assert_allclose(pb.jacobian(lambda x: np.exp(1j * x).sum())(X), 1j * np.exp(1j * X))


def test_hessian():
    a = np.array([[2.0, 1.0, 0.0], [0.5, 3.0, 1.0], [0.0, 0.0, 4.0]])
    result = pb.hessian(lambda x: x @ a @ x + np.sum(x**3))(X)
    assert_allclose(result, a + a.T + np.diag(6 * X))
    blocks, aux = pb.hessian(lambda x, y: (x * x * y, x), (0, 1), has_aux=True)(3.0, 5.0)
    assert (blocks, aux) == (((10.0, 6.0), (6.0, 0.0)), 3.0)


def test_hessian_where_the_first_derivative_vanishes():
    assert pb.hessian(lambda x: np.log(x) ** 2)(1.0) == 2.0


def test_gradcheck_passes_real_complex_and_narrow_arguments():
    assert pb.gradcheck(lambda x, n, s: (x**n * s, x.argmax()), (X, 2, 1.5))
    assert pb.gradcheck(lambda z: (z * np.conj(z) * z, abs(z)), X + 0.5j)
    assert pb.gradcheck(np.exp, (pb.Tensor(X, requires_grad=True, dtype=np.float32),))


def test_gradcheck_names_the_worst_element():
    def wrong(s, x):
        return s * x * pb.stop_gradient(x)

    with pytest.raises(pb.GradientError, match=r"output 0 at \[2\] by input 1 at \[2\]"):
        pb.gradcheck(wrong, (1.0, X))
    assert not pb.gradcheck(wrong, (1.0, X), raise_exception=False)


def test_gradcheck_fails_on_nan_and_on_nothing_to_check():
    with np.errstate(invalid="ignore"), pytest.raises(pb.GradientError, match="nan"):
        pb.gradcheck(np.sqrt, X)
    with pytest.raises(ValueError, match="floating"):
        pb.gradcheck(np.sin, (3,))
