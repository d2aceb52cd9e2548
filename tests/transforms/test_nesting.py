"""Transforms inside each other, against dual numbers, which share no code with the engine."""

import functools
import itertools
import random

import numpy as np
import pytest

import pullback as pb

_levels = itertools.count()


class Dual:
    """`value + slope * epsilon`. Each derivative has an epsilon of its own, named by `level`."""

    def __init__(self, level, value, slope):
        self.level, self.value, self.slope = level, value, slope

    def _parts(self, other):
        level = max(self.level, getattr(other, "level", -1))
        return level, *parts(self, level), *parts(other, level)

    def __add__(self, other):
        level, a, da, b, db = self._parts(other)
        return Dual(level, a + b, da + db)

    def __mul__(self, other):
        level, a, da, b, db = self._parts(other)
        return Dual(level, a * b, a * db + da * b)

    __radd__, __rmul__ = __add__, __mul__


def parts(x, level):
    return (x.value, x.slope) if getattr(x, "level", None) == level else (x, 0.0)


def slope(f, x):
    level = next(_levels)
    return parts(f(Dual(level, x, 1.0)), level)[1]


def plain(x):
    return plain(x.value) if isinstance(x, Dual) else x


class Quartic(pb.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**4

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return 4 * x * x * x * grad


def under_no_grad(x):
    with pb.no_grad():
        frozen = x * x
    return x * x * x * frozen


FUNCTIONS = {
    "plain": (lambda x: x * x * x * x + x, lambda x: x * x * x * x + x),
    "stop_gradient": (lambda x: x * x * x * pb.stop_gradient(x), lambda x: x * x * x * plain(x)),
    "no_grad": (under_no_grad, lambda x: x * x * x * plain(x * x)),
    "Function": (Quartic.apply, lambda x: x * x * x * x),
}


def by_backward(f, x):
    nudge = pb.Tensor(0.0, requires_grad=True)
    y = f(x + nudge)
    nudge.grad = None  # an inner backward pass has reached this leaf too
    y.backward(create_graph=True)
    return nudge.grad


def by_autograd(f, x):
    nudge = pb.Tensor(0.0, requires_grad=True)
    return pb.autograd.grad(f(x + nudge), nudge, create_graph=True)[0]


def by_scan(f, x):
    last, ys = pb.scan(lambda c, k: (c * k + x * 0.1, f(c) * k), x, np.array([0.5, 0.75]))
    return last + ys.sum()


def by_while(f, x):
    def body(state):
        return state[0] + 1, state[1] * x + f(x)

    return pb.while_loop(lambda state: state[0] < 2, body, (0, x), max_steps=3)[1]


def pair(x):
    return pb.stack([x, x * -0.5])


def in_cond(f, x):
    return f(x) if plain(x) > 0 else f(x * x) * x


# Each is `(f, x) -> number`: ours, and the same in dual numbers.
TRANSFORMS = {
    "grad": (lambda f, x: pb.grad(f)(x), slope),
    "vjp": (lambda f, x: pb.vjp(f, x)[1](x)[0], lambda f, x: x * slope(f, x)),
    "jvp": (lambda f, x: pb.jvp(f, (x,), (x,))[1], lambda f, x: x * slope(f, x)),
    "vmap": (
        lambda f, x: pb.vmap(f)(pair(x)) @ np.array([1.0, 2.0]),
        lambda f, x: f(x) + 2 * f(x * -0.5),
    ),
    "jit": (lambda f, x: pb.jit(f)(x), lambda f, x: f(x)),
    "jacobian": (
        lambda f, x: pb.jacobian(lambda v: f(v[0] * v[1]))(pair(x))[0],
        lambda f, x: slope(lambda a: f(a * x * -0.5), x),
    ),
    "jacfwd": (lambda f, x: pb.jacfwd(f)(x), slope),
    "checkpoint": (lambda f, x: pb.checkpoint(f)(x), lambda f, x: f(x)),
    "scan": (
        by_scan,
        lambda f, x: x * 0.6 * 0.75 + x * 0.1 + f(x) * 0.5 + f(x * 0.6) * 0.75,
    ),
    "cond": (lambda f, x: pb.cond(x > 0, f, lambda v: f(v * v) * x, x), in_cond),
    "while_loop": (by_while, lambda f, x: (x * x + f(x)) * x + f(x)),
    "backward": (by_backward, slope),
    "autograd": (by_autograd, slope),
}


def nested(names, function, side):
    f = FUNCTIONS[function][side]
    for name in reversed(names):
        f = functools.partial(TRANSFORMS[name][side], f)
    return f


def check(names, function):
    got = nested(names, function, 0)(pb.asarray(0.8))
    assert got.item() == pytest.approx(nested(names, function, 1)(0.8), rel=1e-10), function


@pytest.mark.parametrize("names", list(itertools.product(TRANSFORMS, repeat=2)), ids="-".join)
def test_pairs(names):
    for function in FUNCTIONS:
        check(names, function)


@pytest.mark.parametrize("middle", ["vmap", "jit", "checkpoint", "scan", "cond", "while_loop"])
@pytest.mark.parametrize("outer", ["grad", "jvp"])
def test_a_derivative_on_each_side_of_a_capture(outer, middle):
    for function in FUNCTIONS:
        check((outer, middle, "grad"), function)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_deeper_nests(seed):
    rng = random.Random(seed)
    names = rng.choices([name for name in TRANSFORMS if name != "backward"], k=3)
    check([rng.choice(["jit", "grad", "vmap"]), *names], rng.choice(list(FUNCTIONS)))
