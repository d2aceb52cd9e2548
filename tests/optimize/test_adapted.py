"""Code that calls `scipy.optimize` differentiates its solutions under `adapt`, or raises."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import pullback as pb


def by_brentq(a):
    return optimize.brentq(lambda x: math.exp(x) - a, 0, 5)


def by_rosen(a):
    return optimize.minimize(lambda x: optimize.rosen(x - math.log(a) + 1), np.zeros(2)).x[0]


def by_constraints(a):
    constraints = [
        {"type": "ineq", "fun": lambda x: np.array([math.exp(x[0]) - a])},
        optimize.NonlinearConstraint(lambda x: math.sin(x[1] - x[0]), 0, 0),
    ]
    return optimize.minimize(lambda x: x @ x, [1.0, 1.0], constraints=constraints).x[1]


def by_curve_fit(a):
    return optimize.curve_fit(lambda t, rate: np.exp(rate * t), [0, 1, 2], [1, a, a * a])[0][0]


@pytest.mark.parametrize("logarithm", [by_brentq, by_rosen, by_constraints, by_curve_fit])
def test_a_solution_differentiates(logarithm):
    assert_allclose(pb.value_and_grad(pb.adapt(logarithm))(2.0), [math.log(2), 0.5])


@pytest.mark.parametrize(
    "search",
    [
        lambda a: optimize.brute(lambda x: (x[0] - a) ** 2, [(0, 9)], finish=None),
        lambda a: optimize.golden(lambda x, a: (x - a) ** 2, (a,)),
    ],
)
def test_the_steps_of_another_search_are_not_differentiated(search):
    with pytest.raises(NotImplementedError, match=r"scipy\.optimize\.(brute|golden)"):
        pb.grad(pb.adapt(search))(4.0)


def test_a_search_that_uses_no_tensor_is_scipys_own():
    def scaled(a):
        return a * optimize.golden(lambda x: (x - 3) ** 2)

    assert_allclose(pb.grad(pb.adapt(scaled))(4.0), 3, rtol=1e-6)
