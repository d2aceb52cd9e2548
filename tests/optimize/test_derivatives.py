"""A solution's derivatives are those of its equation, or else NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from pullback import optimize
from support.nestings import FIRST, SECOND, falls_back, forward

MATRIX = np.array([[2.0, 0.7], [-0.4, 1.5]])

# Each gives log(a).
LOGARITHMS = {
    "root": lambda a: optimize.root(lambda x: MATRIX @ (np.exp(x) - a), np.zeros(2)).x[1],
    "brentq": lambda a: optimize.brentq(lambda x, a: np.exp(x) - a, 0, a, args=(a,)),
    "newton": lambda a: optimize.newton(lambda x: np.exp(x) - a, np.ones(2))[0],
    "fixed_point": lambda a: optimize.fixed_point(lambda x: x - 1 + a * np.exp(-x), 1.0),
    "minimize": lambda a: optimize.minimize(lambda x: np.exp(x[0]) - a * x[0], [0.0]).x[0],
    "minimum": lambda a: 1 - optimize.minimize_scalar(lambda x: np.exp(x) - a * x).fun / a,
    "bound": lambda a: optimize.minimize(np.sum, [5.0], bounds=[(np.log(a), None)]).fun,
    "fit": lambda a: optimize.least_squares(lambda x: np.exp(x) - a + np.array([1, -1]), 0).x[0],
}


@pytest.mark.parametrize("name", LOGARITHMS)
def test_two_derivatives_in_both_modes(name):
    assert_allclose(
        pb.jvp(pb.value_and_grad(LOGARITHMS[name]), (2.0,), (1.0,)),
        [[np.log(2), 0.5], [0.5, -0.25]],
    )


@pytest.mark.parametrize("how", [*FIRST, *SECOND])
@pytest.mark.slow
def test_every_nesting(how):
    assert_allclose(
        {**FIRST, **SECOND}[how](LOGARITHMS["root"])(2.0), 0.5 if how in FIRST else -0.25
    )


def test_taylor_mode():
    assert_allclose(pb.jet(LOGARITHMS["minimize"], (1.0,), ([1, 0, 0, 0],))[1], [1, -1, 2, -6])


@pytest.mark.parametrize(
    "name",
    [
        name if name == "brentq" else pytest.param(name, marks=pytest.mark.slow)
        for name in LOGARITHMS
    ],
)
def test_it_compiles_whole(name):
    compiled = pb.jit(pb.value_and_grad(LOGARITHMS[name]))
    for a in 2.0, 3.0:
        assert_allclose(compiled(a), [np.log(a), 1 / a])
    assert not falls_back(compiled)


def differences(f, x, step=1e-4):
    return np.stack([(f(x + step * e) - f(x - step * e)) / (2 * step) for e in np.eye(len(x))], -1)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"loss": "soft_l1"}, {"bounds": ([0, 1], 9)}])
def test_a_fit_with_large_residuals_needs_the_full_hessian(options):
    times = np.arange(4.0)

    def fit(data):
        def residuals(p):
            return p[0] * np.exp(-p[1] * times) - data[:4]

        result = optimize.least_squares(residuals, [2.0, 2.0], f_scale=data[4], **options)
        return np.concatenate([result.x, result.fun, result.jac[1], result.cost[None]])

    data = np.array([3.0, 0.5, 2.0, 0.2, 0.8])
    for how in pb.jacfwd, pb.jacrev:
        assert_allclose(how(fit)(data), differences(fit, data, 1e-3), atol=2e-4)


def test_an_active_bound_moves_the_free_unknowns():
    def solve(p):
        def f(x):
            return (x[0] - p[0]) ** 2 + (x[1] - x[0] ** 2) ** 2

        return optimize.minimize(f, np.zeros(2), bounds=optimize.Bounds(-9.0, [p[1], p[2]])).x

    assert_allclose(pb.jacrev(solve)(np.array([2.0, 1.5, 9.0])), [[0, 1, 0], [0, 3, 0]], atol=1e-12)
    assert_allclose(pb.jacfwd(solve)(np.array([1.0, 1.5, 9.0])), [[1, 0, 0], [2, 0, 0]], atol=1e-12)


def test_a_parameter_that_is_closed_over_gets_its_gradient():
    weight = pb.Tensor(np.array([4.0, 9.0]), requires_grad=True)
    optimize.root(lambda x: x * x - weight, np.ones(2)).x.sum().backward()
    assert_allclose(weight.grad.numpy(), [1 / 4, 1 / 6])


# Each is asked for its derivative at 0.
UNSOUND = {
    "no root": lambda a: optimize.root(lambda x: x * x + 1 + a, 1.5).x[0],
    "double root": lambda a: optimize.root(lambda x: (x - 1) ** 2 - a, 2.0).x[0],
    "double root, rounded": lambda a: optimize.root(lambda x: x * x - 2 * x + 1 - a, 2.0).x[0],
    "crossing branches": lambda a: optimize.root(lambda x: x * x - a * a, 0.0).x[0],
    "triple root": lambda a: optimize.brentq(lambda x: x**3 - a, -1, 2, disp=False),
    "line of roots": lambda a: optimize.root(
        lambda x: np.outer([0.1, 0.7], [0.3, 0.9]) @ (x - a - 1), np.zeros(2)
    ).x[0],
    "jump": lambda a: optimize.brentq(lambda x: x + np.sign(x - a - 0.1), -1, 2),
    "pole": lambda a: optimize.brentq(lambda x: 1 / (x - a - 0.1), -1, 2, disp=False),
    "saddle": lambda a: optimize.minimize(lambda x: x[0] ** 2 - (x[1] - a) ** 2, [1, 0]).x[1],
    "value at a saddle": lambda a: optimize.minimize(lambda x: a - x[0] ** 2, [0.0]).fun,
    "flat minimum": lambda a: optimize.minimize(lambda x: x[0] ** 4 - a * x[0], [1.0]).x[0],
    "corner": lambda a: optimize.minimize_scalar(lambda x: abs(x - a - 1) + 0.1 * x * x).x,
    "slight corner": lambda a: (
        optimize.minimize_scalar(lambda x: 1e6 * (x - a - 3e-7) ** 2 + abs(x)).x
    ),
    "slight corner, hit": lambda a: optimize.minimize(
        lambda x: (x[0] - a) ** 2 + 1e-6 * abs(x[0]), [0.0]
    ).x[0],
    "cut short": lambda a: (
        optimize.minimize(lambda x: np.cosh(x[0] - a), [3.3], options={"maxiter": 1}).fun
    ),
    "loose stop": lambda a: optimize.minimize(lambda x: np.cosh(x[0] - a), [0.3], tol=0.5).x[0],
    "bound just reached": lambda a: optimize.minimize(
        lambda x: (x[0] - a) ** 2, [0.0], bounds=[(0, 1)]
    ).x[0],
    "redundant fit": lambda a: optimize.least_squares(
        lambda p: p[0] * p[1] * np.arange(3) - 2 - a, [1.0, 2.0]
    ).x[0],
    "estimate": lambda a: optimize.minimize(lambda x: (1 + a) * x[0] ** 2, [1.0]).hess_inv[0, 0],
}


@pytest.mark.parametrize("name", UNSOUND)
def test_an_unsound_solution_has_no_plausible_derivative(name):
    (_, slope), (tangent, curvature) = pb.jvp(pb.value_and_grad(UNSOUND[name]), (0.0,), (1.0,))
    assert np.isnan([slope, tangent, curvature]).all()


def test_nothing_cancels_the_nan():
    def solve(a):
        return optimize.root(lambda x: x * x + a, np.ones(2)).x

    opposite = np.array([1.0, -1.0])
    assert np.isnan(pb.jvp(solve, (np.ones(2),), (opposite,))[1]).all()
    assert np.isnan(pb.grad(lambda a: solve(a) @ opposite)(np.ones(2))).all()


@pytest.mark.slow
def test_a_failure_that_is_masked_spares_the_rest_of_its_batch():
    def total(w):
        def solve(b):
            return optimize.root(lambda x: x * (w @ x) - b, np.ones(1))

        results = pb.vmap(solve)(np.array([4.0, -1.0, np.nan]))
        return np.where(results.success, results.x[:, 0], 0).sum()

    assert_allclose(pb.grad(total)(np.ones((1, 1))), [[-1]])
    assert_allclose(pb.hessian(total)(np.ones((1, 1))).ravel(), [1.5])


@pytest.mark.parametrize(
    ("f", "start", "slope"),
    [
        (lambda x, a: 1e-30 * (np.exp(x) - 2 - a), 0.0, 0.5),
        (lambda x, a: np.exp(x) - 1 - a, 0.5, 1),
        (lambda x, a: np.exp(x) - 1 + x * abs(x) - a, 0.5, 1),
        (lambda x, a: np.tanh(x - 1e9 - a), 1e9 + 0.5, 1),
        (lambda x, a: np.exp(1e20 * x) - 2 - a, 1e-20, 0.5e-20),
    ],
)
def test_scale_does_not_make_a_root_unsound(f, start, slope):
    assert_allclose(forward(lambda a: optimize.root(f, start, (a,), tol=1e-15).x[0])(0.0), slope)


def test_a_loose_stop_near_the_solution_has_the_exact_derivative():
    def rough(a):
        return optimize.bisect(lambda x: x * x - a, 0, 9, xtol=1e-3)

    assert abs(rough(2.0) - 2**0.5) > 1e-6
    assert_allclose(pb.grad(rough)(2.0), 0.5 / 2**0.5, rtol=1e-14)


@pytest.mark.slow
def test_compiled_failures():
    compiled = pb.jit(pb.value_and_grad(lambda a: optimize.root(lambda x: x * x - a, 1.5).x[0]))
    assert_allclose(compiled(4.0), [2, 0.25])
    assert np.isnan(compiled(-1.0)[1])
    compiled = pb.jit(lambda a: optimize.root_scalar(lambda x: x - a, bracket=(0, 1)))
    assert (compiled(0.5).root, compiled(0.5).flag) == (0.5, "converged")
    with pytest.raises(ValueError, match="different signs"):
        compiled(2.0)
