"""`jet`, against Cauchy's integral formula, closed forms and nested forward mode."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

import pullback as pb
from benchmarks.solvers_taylor import taylor
from pullback.transforms.tracing import trace
from support.nestings import falls_back, forward
from support.op_table import all_rows

MATRIX = np.array([[2.0, 0.3, -0.2], [0.1, 1.5, 0.4], [-0.3, 0.2, 1.8]])
CHANGE = np.array([[0.1, -0.4, 0.2], [0.3, 0.2, -0.1], [0.5, 0.1, -0.3]])


def derivatives(f, x, order):
    return pb.jet(f, (x,), ([1.0] + [0.0] * (order - 1),))[1]


def by_cauchy(f, x, order, radius=0.3, count=64):
    values = np.array([f(x + radius * np.exp(2j * np.pi * j / count)) for j in range(count)])
    terms = np.fft.fft(values, axis=0).real / count
    return [terms[k] * math.factorial(k) / radius**k for k in range(1, order + 1)]


@pb.custom_jvp
def logistic(x):
    return 1 / (1 + np.exp(-pb.stop_gradient(x)))


logistic.defjvp(lambda xs, ts: (logistic(*xs), logistic(*xs) * (1 - logistic(*xs)) * ts[0]))


def cube_root(a):
    return pb.custom_root(lambda x: x**3 - a, a, lambda f, x: np.cbrt(a), lambda g, y: y / g(1.0))


def in_a_scan(x):
    last, rows = pb.scan(lambda y, w: (np.sin(y * w) + x, y * y), 0.5, x * np.array([1.0, 0.5]))
    return last + rows.sum()


def unrolled_scan(x):
    y = np.sin(0.5 * x) + x
    return np.sin(y * x / 2) + x + 0.25 + y * y


def squared_thrice(x):
    return pb.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * s[1]), (0, x))[1]


def same(f):
    return f, f


def both(name):
    return getattr(pb.special, name), getattr(scipy.special, name)


CASES = {
    "tanh": same(lambda x: np.tanh(x * x)),
    "quotient": same(lambda x: np.sin(x) / (2 + np.cos(x)) + np.log1p(x) * np.sqrt(1 + x)),
    "powers": same(lambda x: (1 + x) ** x + (1 + x) ** -2.5 + np.arctan(x) ** 3),
    "erf": both("erf"),
    "bessel": (lambda x: pb.special.jv(1.5, 1 + x), lambda x: scipy.special.jv(1.5, 1 + x)),
    "gamma": (lambda x: pb.special.gamma(1 + x), lambda x: scipy.special.gamma(1 + x)),
    "products": same(lambda x: np.prod(np.cumprod(1 + x * CHANGE @ (x * MATRIX), axis=0)[1:, 0])),
    "solve": same(lambda x: np.linalg.solve(MATRIX + x * CHANGE, np.exp(x) * np.ones(3))),
    "inverse": same(lambda x: np.linalg.inv(MATRIX + x * x * CHANGE)),
    "det": same(lambda x: np.linalg.det(MATRIX + np.sin(x) * CHANGE)),
    "expm": (lambda x: pb.linalg.expm(x * x * CHANGE), lambda x: scipy.linalg.expm(x * x * CHANGE)),
    "scan": (in_a_scan, unrolled_scan),
    "while": (pb.checkpoint(squared_thrice), lambda x: x**8),
    "grad-while": (pb.grad(pb.checkpoint(squared_thrice)), lambda x: 8 * x**7),
    "cond": (pb.checkpoint(lambda x: pb.cond(x > 0, np.exp, np.zeros_like, x)), np.exp),
    "custom_jvp": (logistic, lambda x: 1 / (1 + np.exp(-x))),
    "custom_root": (lambda x: cube_root(1 + x), lambda x: (1 + x) ** (1 / 3)),
}


@pytest.mark.parametrize("name", CASES)
def test_six_derivatives(name):
    f, reference = CASES[name]
    assert_allclose(derivatives(f, 0.4, 6), by_cauchy(reference, 0.4, 6), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "name", ["tanh", "bessel", "solve", "det", "scan", "custom_jvp", "custom_root"]
)
def test_the_work_is_polynomial_in_the_order(name):
    def size(graph):
        return sum(1 + sum(map(size, eq.subgraphs)) for eq in graph.equations)

    def work(order):
        return size(trace(lambda x: derivatives(CASES[name][0], x, order), [np.ones(())])[0].graph)

    assert work(12) < 2**4 * work(6)


def test_a_curve_through_several_arguments_and_trees():
    def f(p, y):
        return {"product": p["a"] * y, "whole": np.argmax(p["a"])}

    a = np.array([1.0, 2.0], np.float32)
    value, terms = pb.jet(f, ({"a": a}, np.float32(3)), ([{"a": a}, None], [2.0, 5.0]))
    assert value["product"].tolist() == [3, 6]
    assert [x.tolist() for x in terms["product"]] == [[5, 10], [9, 18]]
    assert terms["product"][1].dtype == np.float32
    assert terms["whole"] == [0, 0]
    assert_allclose(pb.jet(np.exp, (0.0,), ([1.0, 0, 0],), False)[1], [1, 1 / 2, 1 / 6])


@np.errstate(invalid="ignore")
def test_corners():
    assert derivatives(lambda x: x**3, 0.0, 5) == [0, 0, 6, 0, 0]
    assert derivatives(lambda x: np.where(x > 0, np.sqrt(x), x * x), -1.0, 3) == [-2, 2, 0]
    assert derivatives(lambda x: np.maximum(x, 0) ** 1.5, -1.0, 3) == [0, 0, 0]
    assert derivatives(lambda x: np.linalg.norm(x * np.ones(2)) ** 2, 0.0, 3) == [0, 4, 0]
    assert derivatives(lambda x: x * pb.stop_gradient(x) if x > 0 else x, 2.0, 2) == [2, 0]


def test_under_other_transforms():
    def third(a, x):
        return derivatives(lambda x: np.sin(a * x), x, 3)[-1]

    xs = np.array([0.1, 0.2])
    assert_allclose(pb.vmap(third, (None, 0))(2.0, xs), -8 * np.cos(2 * xs))
    assert_allclose(pb.grad(third)(2.0, 0.1), -12 * np.cos(0.2) + 0.8 * np.sin(0.2))
    assert_allclose(derivatives(lambda x: third(2.0, x), 0.1, 2)[-1], 32 * np.cos(0.2))
    # A term that is zero still has a derivative.
    assert pb.grad(lambda v: pb.jet(np.exp, (0.0,), ([1.0, v],))[1][1])(0.0) == 1
    compiled = pb.jit(pb.grad(third, 1))
    assert_allclose(compiled(2.0, 0.1), 16 * np.sin(0.2))
    assert not falls_back(compiled)
    assert_allclose(derivatives(pb.jit(np.sin), 0.0, 3), [1, 0, -1])


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="list of terms"):
        pb.jet(np.sin, (1.0,), (1.0,))
    with pytest.raises(ValueError, match="equally many"):
        pb.jet(np.add, (1.0, 2.0), ([1.0], [1.0, 0.0]))
    with pytest.raises(pb.ShapeError, match="does not fit"):
        pb.jet(np.sin, (np.ones(2),), ([np.ones(3)],))


@pytest.mark.slow
@pytest.mark.parametrize("stem", all_rows())
def test_the_ops_agree_with_nested_forward_mode(stem):
    for row in all_rows()[stem]:
        if row.order == 2 and not row.skip & {"forward", "third"} and row.has_derivatives:
            check_row(row)


def check_row(row):
    function, point = row.smooth_part(row.operands())
    rng = row.rng("curve")
    a, b = ([rng.standard_normal(x.shape).astype(x.dtype) for x in point] for _ in range(2))

    def along(t):
        return function(*[x + t * u + t * t / 2 * v for x, u, v in zip(point, a, b)])

    _, terms = pb.jet(function, point, [[u, v, None] for u, v in zip(a, b)])
    for own, expected in zip(terms, forward(forward(forward(along)))(0.0)):
        assert_allclose(own[2], expected, rtol=1e-6, atol=1e-7, err_msg=row.name)


@pytest.mark.peers
def test_the_benchmark_agrees_with_jax():
    import jax

    before = jax.config.jax_enable_x64
    try:
        assert_allclose(taylor("pullback", True)(), taylor("peer", True)(), rtol=1e-9)
    finally:
        jax.config.update("jax_enable_x64", before)
