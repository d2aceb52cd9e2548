"""`custom_root`, against closed forms."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import pullback as pb
from support.nestings import FIRST, SECOND, falls_back

MATRIX = np.array([[1.0, 0.3], [-0.1, 0.8]])


def bisection(f, x):
    def halve(_, ends):
        middle = (ends[0] + ends[1]) / 2
        return np.where(f(middle) > 0, np.stack([ends[0], middle]), np.stack([middle, ends[1]]))

    return pb.fori_loop(0, 55, halve, np.array([0.0, 4.0]))[0]


def cube_root(a):
    return pb.custom_root(lambda x: x**3 - a, 1.0, bisection, lambda g, y: y / g(1.0))


def dense(g, y):
    return np.linalg.solve(pb.jacobian(g)(y), y)


def richardson(g, y):
    return pb.while_loop(lambda u: abs(g(u) - y).max() > 1e-13, lambda u: u + y - g(u), 0 * y)


@pytest.mark.parametrize("how", [*FIRST, *SECOND])
def test_every_nesting_follows_the_equation(how):
    assert_allclose({**FIRST, **SECOND}[how](cube_root)(8.0), 1 / 12 if how in FIRST else -1 / 144)


def test_it_compiles_whole_to_third_order():
    compiled = pb.jit(pb.grad(pb.grad(pb.grad(cube_root))))
    assert_allclose(compiled(8.0), 10 / 27 / 256)
    assert not falls_back(compiled)


@pytest.mark.parametrize("tangent_solve", [dense, richardson, None])
def test_an_unsymmetric_system_where_the_cotangent_is_zero(tangent_solve):
    def implicit(a):
        solve = tangent_solve or (lambda g, y: np.linalg.solve(a, y))
        found = np.linalg.solve(a, np.ones(2))
        return pb.custom_root(lambda x: a @ x - 1, np.zeros(2), lambda f, x: found, solve)

    def explicit(a):
        return np.linalg.solve(a, np.ones(2))

    def loss(solution):
        return lambda a: np.sum((solution(a) - explicit(MATRIX)) ** 2)

    for how in pb.jacfwd, pb.jacrev:
        assert_allclose(how(implicit)(MATRIX), how(explicit)(MATRIX), atol=1e-11)
        expected = pb.hessian(loss(explicit))(MATRIX)
        assert_allclose(how(pb.grad(loss(implicit)))(MATRIX), expected, atol=1e-11)


def test_a_forward_rule_may_iterate_on_its_tangent_through_a_root():
    def solved(t):
        def f(u):
            return MATRIX @ u - t

        return pb.custom_root(
            f, 0 * t, lambda f, u: richardson(lambda u: MATRIX @ u, t), richardson
        )

    f = pb.custom_jvp(lambda y: np.linalg.solve(MATRIX, y))
    f.defjvps(lambda t, out, y: solved(t))
    assert_allclose(pb.jacrev(f)(np.ones(2)), np.linalg.inv(MATRIX))


def test_trees_and_aux():
    def solution(a):
        def f(x):
            return {"u": x["u"] - a, "v": x["v"] - x["u"] ** 2}

        def tangent_solve(g, y):
            return {"u": y["u"], "v": y["v"] - g({"u": y["u"], "v": 0.0})["v"]}

        found = {"v": a * a, "u": a}, {"steps": 3}
        return pb.custom_root(f, {"u": 0, "v": 0}, lambda f, x: found, tangent_solve, has_aux=True)

    slopes, aux = pb.jacrev(solution, has_aux=True)(3.0)
    assert (slopes["u"], slopes["v"], aux["steps"]) == (1, 6, 3)


def test_an_eager_solver_may_be_any_code():
    def root(a):
        def solve(f, x):
            return scipy.optimize.brentq(lambda x: f(x).item(), 0, 9)

        return pb.custom_root(lambda x: x * x - a, 1.0, solve, lambda g, y: y / g(1.0))

    assert_allclose(pb.hessian(root)(4.0), -1 / 32)


def test_mistakes_are_named():
    def root(a, f=lambda x: x, tangent_solve=lambda g, y: richardson(lambda u: u, y)):
        return pb.custom_root(lambda x: f(x) - a, 0.0, lambda f, x: a, tangent_solve)

    with pytest.raises(pb.GradientError, match="uses g"):
        pb.grad(root)(1.0)
    with pytest.raises(pb.ShapeError, match="result of f"):
        root(1.0, lambda x: x * np.ones(2))
