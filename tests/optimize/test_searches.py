"""The solvers find what SciPy's do, and report as they do."""

import pickle

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import pullback as pb
from pullback import optimize

TIMES = np.linspace(0, 3, 12)
DATA = 2 * np.exp(-1.3 * TIMES) + 0.1 * np.cos(5 * TIMES) + (TIMES == 3)


def rosenbrock(x, steepness=100):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def decay(p, data):
    return p[0] * np.exp(-p[1] * TIMES) - data


def kepler(anomaly, eccentricity, mean):
    return anomaly - eccentricity * np.sin(anomaly) - mean


METHODS = ["BFGS", "CG", "L-BFGS-B", "trust-exact", "Nelder-Mead"]


@pytest.mark.parametrize("method", METHODS)
def test_rosenbrock(method):
    result = optimize.minimize(rosenbrock, [-1.2, 1], args=(100,), method=method)
    assert result.success
    assert result.message == result["message"] == "Optimization terminated successfully."
    assert type(result.x) is np.ndarray
    assert_allclose(result.x, [1, 1], atol=1e-7)
    cut_short = optimize.minimize(rosenbrock, [-1.2, 1], method=method, options={"maxiter": 3})
    assert (cut_short.success, cut_short.nit) == (False, 3)
    assert cut_short.status == (2 if method == "Nelder-Mead" else 1)


@pytest.mark.parametrize("method", METHODS[2:])
def test_bounds(method):
    bounds = [(None, 0.5), (0.3, None), (-1, 2)]
    expected = scipy.optimize.minimize(rosenbrock, np.zeros(3), bounds=bounds, tol=1e-14).x
    found = optimize.minimize(rosenbrock, [0.2, 0.6, 0.4], bounds=bounds, method=method).x
    assert_allclose(found, expected, atol=1e-6)


def test_derivatives_that_the_user_gives_are_used():
    def shifted(x):
        return 0 * x[0], 2 * (x - 3)

    def value(x):
        return pb.stop_gradient(np.sum((x - 3) ** 2))

    for options in {"hess": lambda x: 2 * np.eye(1)}, {"hessp": lambda x, v: 2 * v}:
        found = optimize.minimize(value, 0, (), "newton-cg", lambda x: shifted(x)[1], **options)
        assert_allclose(found.x, [3])
    assert_allclose(optimize.minimize(lambda x: (value(x), shifted(x)[1]), 0, jac=True).x, [3])
    found = optimize.root(lambda x: (pb.stop_gradient(x) - 3, np.eye(1)), 0, jac=True)
    assert_allclose(found.x, [3])


@pytest.mark.parametrize(
    ("f", "start", "expected"),
    [
        (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], [1, 1]),
        (
            lambda x: [1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001],
            [0, 1],
            [1.0981593297e-5, 9.1061467399],
        ),
        (lambda x: [x[0] - 1e6, x[0] * x[1] - 2], [1, 1], [1e6, 2e-6]),
        (lambda x: np.arctan(x - 1), [30], [1]),
        (lambda x: np.log(x), [20], [1]),
    ],
)
def test_hard_systems(f, start, expected):
    for result in optimize.root(f, start), optimize.least_squares(f, start):
        assert result.success
        assert_allclose(result.x, expected, rtol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "lm"},
        {"bounds": ([0, 1.5], [5, np.inf])},
        *({"loss": loss, "f_scale": 0.2} for loss in ("soft_l1", "huber", "cauchy", "arctan")),
    ],
)
def test_fits(options):
    tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "jac": "cs"}
    expected = scipy.optimize.least_squares(decay, [2, 2], args=(DATA,), **tight, **options)
    result = optimize.least_squares(decay, [2, 2], kwargs={"data": DATA}, **options)
    assert result.success
    for field in "x", "cost", "fun", "jac", "grad", "optimality", "active_mask":
        assert_allclose(result[field], expected[field], atol=2e-6, err_msg=field)


@pytest.mark.parametrize("method", ["brentq", "toms748", "bisect", "newton", "secant", "halley"])
def test_keplers_equation(method):
    expected = scipy.optimize.root_scalar(kepler, (0.9, 0.4), bracket=(0, 4))
    result = optimize.root_scalar(kepler, (0.9, 0.4), method, bracket=(0, 4), x0=2.0)
    assert (result.converged, result.flag, result.method) == (True, "converged", method)
    assert_allclose(result.root, expected.root, rtol=1e-11)
    if method == "brentq":
        assert result.function_calls == expected.function_calls


def test_the_short_forms():
    means = np.linspace(0.1, 3, 6).reshape(2, 3)
    assert_allclose(
        kepler(optimize.newton(kepler, means, args=(0.5, means)), 0.5, means), 0, atol=1e-12
    )
    assert_allclose(optimize.brentq(np.cos, 0, 2), np.pi / 2)
    assert_allclose(optimize.bisect(np.cos, 2, 0), np.pi / 2)
    assert optimize.brentq(np.sin, 0, 1) == 0
    assert_allclose(optimize.fsolve(np.cos, 1), [np.pi / 2])
    for method in "del2", "iteration":
        assert_allclose(optimize.fixed_point(np.cos, 1, method=method), 0.7390851332)
    for options in {}, {"bracket": (2, 3, 5)}, {"bounds": (0, 5)}:
        assert_allclose(optimize.minimize_scalar(np.cos, **options).x, np.pi, rtol=1e-7)


def test_failures_are_reported_as_in_scipy():
    def no_root(x):
        return x * x + 1

    result = optimize.root(no_root, 1.5)
    assert (result.success, result.status) == (False, 5)
    assert not optimize.root_scalar(no_root, x0=0.0).converged
    assert optimize.least_squares(decay, [9, 9], args=(DATA,), max_nfev=2).status == 0
    assert optimize.minimize(lambda x: np.log(x[0]), [-1.0]).status == 3
    assert not optimize.minimize(lambda x: x[0], [1.0], options={"maxiter": 5}).success
    assert not optimize.minimize_scalar(lambda x: -x).success
    with pytest.raises(ValueError, match="different signs"):
        optimize.brentq(no_root, 0, 1)
    with pytest.raises(RuntimeError, match="Failed to converge"):
        optimize.newton(no_root, 0.5)
    with pytest.raises(RuntimeError, match="Failed to converge"):
        optimize.fixed_point(no_root, 0.5, maxiter=20, method="iteration")
    with pytest.raises(ValueError, match="not finite"):
        optimize.least_squares(np.log, [-1.0])
    with pytest.raises(ValueError, match="outside"):
        optimize.least_squares(np.sin, [2.0], bounds=(0, 1))
    with pytest.warns(RuntimeWarning, match="not making progress"):
        optimize.fsolve(no_root, 1.5)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"method": "CG", "constraints": {"type": "eq", "fun": np.sum}}, "constraints"),
        ({"callback": print}, "callback"),
        ({"method": "Powell"}, "Powell"),
        ({"options": {"eps": 1e-3}}, "eps"),
        ({"method": "BFGS", "bounds": [(0, 1)] * 2}, "bounds"),
        ({"hess": np.diag}, "hess"),
        ({"bounds": [(1, 0)] * 2}, "lower bound"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(options, named):
    with pytest.raises((NotImplementedError, ValueError), match=named):
        optimize.minimize(rosenbrock, [0.0, 0.0], **options)


def test_float32_stays_float32():
    start, target = np.zeros(2, np.float32), np.array([0.3, 1.7], np.float32)
    for solve in (
        lambda a: optimize.root(lambda x: np.exp(x) - a, start),
        lambda a: optimize.least_squares(lambda x: np.exp(x) - a, start),
        lambda a: optimize.minimize(lambda x: np.sum(np.exp(x) - a * x), start),
    ):
        result = solve(target)
        assert (result.success, result.x.dtype, result.fun.dtype) == (True, np.float32, np.float32)
        assert_allclose(pb.grad(lambda a, f=solve: f(a).x.sum())(target), 1 / target, rtol=1e-5)
    assert optimize.root(lambda x: x - np.ones(2), start).x.dtype == np.float64


def test_a_result_passes_out_of_vmap_and_pickles():
    results = pb.vmap(lambda a: optimize.root(lambda x: x * x - a, 1.5))(np.array([4.0, -1.0]))
    results = pickle.loads(pickle.dumps(results))
    assert results.success.tolist() == [True, False]
    assert results.message[0] == "The solution converged."
    assert_allclose(results.x[0], [2])
