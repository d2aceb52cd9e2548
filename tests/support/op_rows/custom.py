"""Rows for functions with rules of their own."""

import numpy as np

import pullback as pb
from support.op_table import Row, normal, positive


@pb.custom_jvp
def scaled_sine(x, y):
    return np.sin(x) * y


scaled_sine.defjvps(lambda t, out, x, y: t * np.cos(x) * y, lambda t, out, x, y: t * np.sin(x))


@pb.custom_vjp
def growth(x):
    return np.exp(x)


growth.defvjp(lambda x: (growth(x), growth(x)), lambda out, g: (g * out,))


def cube_root(a):
    def found(f, x):
        return np.cbrt(a)

    return pb.custom_root(lambda x: x**3 - a, a, found, lambda g, y: y / g(np.ones(y.shape)))


ROWS = [
    Row("custom_jvp", normal(3), normal(3), function=scaled_sine, expect=scaled_sine.fun),
    Row("custom_vjp", normal(3), function=growth, expect=np.exp),
    Row("custom_root", positive(3), function=cube_root, expect=np.cbrt),
]
