"""`custom_jvp` and `custom_vjp`. Each body hides its derivative, so only the rule can give it."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from support.nestings import FIRST, SECOND, falls_back, forward


@pb.custom_jvp
def sine(x):
    return np.sin(pb.stop_gradient(x))


@pb.custom_jvp
def cosine(x):
    return np.cos(pb.stop_gradient(x))


sine.defjvp(lambda xs, ts: (sine(*xs), cosine(*xs) * ts[0]))
cosine.defjvps(lambda t, out, x: -sine(x) * t)


@pb.custom_vjp
def wave(x):
    return np.sin(pb.stop_gradient(x))


wave.defvjp(lambda x: (wave(x), wave(x + np.pi / 2)), lambda slope, g: (slope * g,))


@functools.partial(pb.custom_jvp, nondiff_argnums=(0,))
def nth_sine(n, x):
    return np.sin(pb.stop_gradient(x) + n * np.pi / 2)


nth_sine.defjvp(lambda n, xs, ts: (nth_sine(n, *xs), nth_sine(n + 1, *xs) * ts[0]))

SINES = pytest.mark.parametrize("f", [sine, wave, functools.partial(nth_sine, 0)])


@SINES
@pytest.mark.parametrize("how", [*FIRST, *SECOND])
def test_every_nesting_uses_the_rule(f, how):
    expected = 2 * math.cos(0.6) if how in FIRST else -4 * math.sin(0.6)
    assert_allclose({**FIRST, **SECOND}[how](lambda x: f(2 * x))(0.3), expected)


@SINES
def test_a_fourth_derivative(f):
    assert_allclose(pb.grad(forward(pb.grad(pb.grad(f))))(0.3), math.sin(0.3))


def test_rules_become_native_code():
    compiled = pb.jit(pb.grad(pb.grad(lambda x: sine(x) + wave(x) + nth_sine(0, x))))
    assert_allclose(compiled(0.3), -3 * math.sin(0.3))
    assert not falls_back(compiled)
    inside = pb.jit(lambda x: wave(x) + nth_sine(0, x))
    assert_allclose(pb.grad(pb.grad(inside))(0.3), -2 * math.sin(0.3))


def test_trees_keywords_and_integers():
    @pb.custom_vjp
    def pick(p, i, scale=2.0):
        return {"value": scale * p["w"][i], "index": i + 1}

    def bwd(saved, g):
        w, i, scale = saved
        return {"w": (np.arange(len(w)) == i) * scale * g["value"], "b": None}, None, None

    pick.defvjp(lambda p, i, scale: (pick(p, i, scale), (p["w"], i, scale)), bwd)
    p = {"w": np.ones(3, np.float32), "b": np.ones(2)}
    assert pick(p, np.array(1))["value"].dtype == np.float32
    gradient = pb.grad(lambda p: pick(p, scale=5.0, i=np.array(1))["value"])(p)
    assert gradient["w"].tolist() == [0, 5, 0]
    assert gradient["b"].tolist() == [0, 0]


def test_a_batch_adds_up_the_clipped_gradients_of_a_shared_argument():
    clipped = pb.custom_vjp(lambda w, x: w * x)
    clipped.defvjp(lambda w, x: (w * x, x), lambda x, g: (np.clip(g * x, -1, 1), None))
    each = pb.vmap(clipped, in_axes=(None, 0))
    assert pb.grad(lambda w: each(w, np.array([0.5, 3.0, 4.0])).sum())(1.0) == 2.5
    with pytest.raises(pb.GradientError, match="linear in its cotangents"):
        forward(lambda w: clipped(w, 2.0))(1.0)


def exponential(rate):
    f = pb.custom_jvp(lambda x: np.exp(rate * pb.stop_gradient(x)))
    f.defjvps(lambda t, out, x: rate * out * t)
    return f


@pytest.mark.parametrize("how", FIRST)
def test_a_gradient_through_a_closure_raises(how):
    with pytest.raises(pb.GradientError, match="closes over"):
        FIRST[how](lambda rate: exponential(rate)(np.array(1.0)))(2.0)


def test_a_closure_may_differ_for_each_example_and_turn():
    rates = np.array([1.0, 2.0])

    def batch(x):
        return pb.vmap(lambda rate: exponential(rate)(x))(rates).sum()

    def loop(x):
        return pb.scan(lambda total, r: (total + exponential(r)(x), None), 0.0, rates)[0]

    for f in batch, loop:
        assert_allclose(pb.grad(pb.grad(pb.grad(f)))(0.5), rates**3 @ np.exp(rates / 2))


def test_what_only_the_rule_closes_over_is_differentiated_and_never_stale():
    def curvature(weight, x):
        f = pb.custom_jvp(lambda x: x)
        f.defjvp(lambda xs, ts: (f(*xs), weight * f(*xs) * ts[0]))
        return pb.grad(pb.grad(f))(x)  # weight ** 2 * x

    assert pb.grad(curvature)(3.0, 2.0) == 12
    compiled = pb.jit(curvature)
    assert [compiled(weight, 2.0) for weight in (3.0, 4.0, 5.0)] == [18, 32, 50]


def test_a_rule_sees_its_closure_as_it_was_at_the_call():
    scale = np.ones(1)
    f = pb.custom_vjp(lambda x: scale * x)
    f.defvjp(lambda x: (f(x), None), lambda _, g: (scale * g,))

    def twice(x):
        scale[0] = 2
        x = f(x)
        scale[0] = 3
        return f(x).sum()

    assert pb.grad(twice)(np.ones(1)) == 6


def test_a_compiled_function_follows_a_new_rule_and_a_changed_variable():
    slope = 2
    f = pb.custom_jvp(lambda x: x)
    f.defjvps(lambda t, out, x: slope * t)
    compiled = pb.jit(pb.grad(lambda x: f(x)))
    assert [compiled(1.0) for _ in range(4)] == [2] * 4
    slope = 3
    assert [compiled(1.0) for _ in range(4)] == [3] * 4
    f.defjvps(lambda t, out, x: 4 * t)
    assert compiled(1.0) == 4


def test_python_may_branch_in_an_eager_call():
    f = pb.custom_jvp(lambda x: np.sin(x.detach()) if x > 0 else -x)
    f.defjvps(lambda t, out, x: np.cos(x) * t if x > 0 else -t)
    assert pb.grad(f)(-1.0) == forward(f)(-1.0) == -1
    assert_allclose(pb.grad(pb.grad(f))(1.0), -math.sin(1))
    with pytest.raises(pb.GradientError, match="closes over"):
        pb.grad(lambda a: pb.custom_jvp(lambda x: a if x > 0 else x)(np.array(1.0)))(1.0)
    with pytest.raises(pb.CaptureError):
        pb.vmap(f)(np.ones(2))


cube = pb.custom_jvp(lambda x: x**3)
cube.defjvps(lambda t, out, x: 3 * x * x * t)


@pytest.mark.parametrize(
    "term",
    [
        lambda t, out, x: np.cos(x),
        lambda t, out, x: t + x,
        lambda t, out, x: t * t,
        lambda t, out, x: x / t,
        lambda t, out, x: np.where(t > 0, t, 0),
        lambda t, out, x: pb.while_loop(lambda u: abs(u - t) > 1e-9, lambda u: (u + t) / 2, 0.0),
        lambda t, out, x: t * t if x > 0 else t,
        lambda t, out, x: cube(t),
        lambda t, out, x: np.floor(t),
    ],
)
def test_a_rule_that_is_not_linear_is_not_transposed(term):
    f = pb.custom_jvp(np.sin)
    f.defjvps(term)
    with pytest.raises(pb.GradientError, match="linear in its tangents"):
        pb.grad(f)(1.0)


def test_a_rule_may_loop_solve_and_index():
    matrix = np.array([[2.0, 1.0], [0.0, 3.0]])

    def linear(x):
        x = pb.fori_loop(0, 2, lambda _, x: np.linalg.solve(matrix, x) / 2, x)
        return np.where([True, False], x[np.array([1, 0])], 0.0)

    f = pb.custom_jvp(lambda x: linear(pb.stop_gradient(x)))
    f.defjvps(lambda t, out, x: linear(t))
    assert_allclose(pb.jacrev(f)(np.ones(2)), pb.jacfwd(linear)(np.ones(2)))


@pytest.mark.parametrize("how", ["grad", "jvp", "grad-vmap", "grad-grad", "hessian-vmap"])
@pytest.mark.parametrize("kind", [pb.custom_jvp, pb.custom_vjp])
def test_a_rule_may_apply_its_own_function_to_its_seed(kind, how):
    divide = kind(lambda b, a: b / a)
    if kind is pb.custom_jvp:
        divide.defjvps(lambda t, x, b, a: divide(t, a), lambda t, x, b, a: -divide(t * x, a))
    else:
        divide.defvjp(
            lambda b, a: (divide(b, a), (b, a)),
            lambda saved, g: (divide(g, saved[1]), -divide(g, saved[1]) * divide(*saved)),
        )
    found = {**FIRST, **SECOND}[how](lambda x: divide(x, 1 + x))(1.0)
    assert_allclose(found, 0.25 if how in FIRST else -0.25)


def test_an_argument_that_is_not_differentiated_adds_no_nan():
    power = pb.custom_jvp(lambda x, y: x**y)
    power.defjvps(
        lambda t, out, x, y: t * y * x ** (y - 1), lambda t, out, x, y: t * out * np.log(x)
    )
    for how in pb.grad, forward:
        assert how(lambda x: power(x, np.array(2.0)))(-3.0) == -6


def test_mistakes_are_named():
    f = pb.custom_vjp(lambda x: 2 * x)
    assert pb.vmap(f)(np.ones(1)) == 2
    with pytest.raises(pb.GradientError, match="defvjp"):
        pb.grad(f)(1.0)
    f.defvjp(lambda x: (2 * x, None), lambda _, g: 2 * g)
    with pytest.raises(TypeError, match="a tuple of 1"):
        pb.grad(f)(1.0)
    f.defvjp(lambda x: 2 * x, lambda _, g: (2 * g,))
    with pytest.raises(TypeError, match="a pair"):
        pb.grad(f)(1.0)
    with pytest.raises(pb.CaptureError, match="random numbers"):
        pb.custom_jvp(lambda x: x + pb.randn(1))(np.ones(1))
