"""Rows for the solvers of `pb.integrate`. `tests/integrate/` takes them through the transforms."""

import numpy as np

from pullback.integrate import quad, solve_ivp
from support.op_table import Row, positive

_CHECKS = {"order": 1, "skip": ("float32", "vmap", "jit")}


def thrown(k, y0):
    def rate(t, y):
        return np.where(k > 0, k, 0) * t

    return solve_ivp(rate, (0, 1), y0, t_eval=[0.5], first_step=1).y[:, 0]


ROWS = [
    Row(
        "integrate.solve_ivp",
        positive(),
        positive(2),
        function=thrown,
        expect=lambda k, y0: y0 + k / 8,
        **_CHECKS,
    ),
    Row(
        "integrate.quad",
        positive(),
        positive(),
        function=lambda k, b: quad(lambda x: np.cos(k * x), 0, b)[0],
        expect=lambda k, b: np.sin(k * b) / k,
        **_CHECKS,
    ),
]
