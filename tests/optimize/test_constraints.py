"""Minima under constraints, against closed forms and SciPy's SLSQP."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import pullback as pb
from pullback import optimize
from support.nestings import forward


def zero(f):
    return {"type": "eq", "fun": f}


def positive(f):
    return {"type": "ineq", "fun": f}


def on_a_circle(a):
    """The least of x + 2y within a radius of sqrt(a) is at x = -sqrt(a / 5)."""
    disc = optimize.NonlinearConstraint(lambda x: x @ x, 0, a)
    return optimize.minimize(lambda x: x[0] + 2 * x[1], [0.0, 0.1], constraints=disc).x[0]


def test_two_derivatives_in_a_limit():
    found = pb.jvp(pb.value_and_grad(on_a_circle), (5.0,), (1.0,))
    assert_allclose(found, [[-1, -0.1], [-0.1, 0.01]])


@pytest.mark.slow
def test_it_compiles_for_a_batch():
    slopes = pb.jit(pb.vmap(pb.grad(on_a_circle)))(np.array([5.0, 20.0]))
    assert_allclose(slopes, [-0.1, -0.05])


def test_bounds_and_both_kinds_of_constraint_together():
    problem = {
        "fun": lambda x: x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2],
        "x0": [1, 5, 5, 1],
        "bounds": [(1, 5)] * 4,
        "constraints": [
            {"type": "ineq", "fun": lambda x, least: np.prod(x) - least, "args": [25]},
            scipy.optimize.NonlinearConstraint(lambda x: x @ x, 40, 40),
            scipy.optimize.LinearConstraint(np.ones(4), ub=99),
        ],
    }
    result = optimize.minimize(**problem)
    assert result.success
    assert_allclose(result.x, scipy.optimize.minimize(**problem, tol=1e-12).x, atol=1e-5)


def test_a_projection_onto_the_simplex():
    def project(p):
        whole = optimize.LinearConstraint([1, 1, 1], 1, 1)
        options = {"bounds": [(0, None)] * 3, "constraints": whole}
        return optimize.minimize(lambda x: np.sum((x - p) ** 2), np.zeros(3), **options).x

    expected = [[0.5, -0.5, 0], [-0.5, 0.5, 0], [0, 0, 0]]
    assert_allclose(pb.jacrev(project)(np.array([0.9, 0.6, -1])), expected, atol=1e-12)


def test_a_saddle_is_a_minimum_along_a_line():
    def area(a):
        line = zero(lambda x: x.sum() - a)
        return -optimize.minimize(lambda x: -x[0] * x[1], [0.3, 0.1], constraints=line).fun

    assert_allclose(pb.jvp(area, (3.0,), (1.0,)), [2.25, 1.5])


@pytest.mark.parametrize(
    "constraints",
    [
        lambda a: positive(lambda x: x[0] - 0.3),
        lambda a: [zero(lambda x: x[0] - a - 1), zero(lambda x: x[0] - 1.3)],
        lambda a: [positive(lambda x: x[0] - 1), positive(lambda x: -x[0])],
    ],
    ids=["just reached", "redundant", "infeasible"],
)
def test_an_unsound_solution_has_no_plausible_derivative(constraints):
    def solve(a):
        return optimize.minimize(lambda x: (x[0] - a) ** 2, [3.0], constraints=constraints(a)).x[0]

    assert np.isnan(forward(solve)(0.3))


def test_a_penalty_that_is_too_weak_at_first():
    floor = positive(lambda x: np.exp(x) - 2)
    assert_allclose(optimize.minimize(np.sum, [2.0], constraints=floor).x, [np.log(2)])


def test_failures():
    apart = [positive(lambda x: x[0] - 1), positive(lambda x: -x[0])]
    assert "constraints" in optimize.minimize(np.sum, [0.5], constraints=apart).message
    assert not optimize.minimize(np.sum, [1, 2], constraints=zero(np.diff)).success
    with pytest.raises(TypeError, match="real numbers"):
        optimize.minimize(np.sum, [0.5], constraints=positive(lambda x: x > 0))
    with pytest.raises(ValueError, match="type"):
        optimize.minimize(np.sum, [0.5], constraints={"fun": np.sum})
