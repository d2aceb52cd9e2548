import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose

import pullback as pb
from pullback.interpolate import CubicSpline

ENDS = ["not-a-knot", "natural", "clamped", "periodic", ((2, [1, -2]), (1, [0.5, 3]))]
ENDS += [("not-a-knot", (2, [1, 2]))]


@pytest.mark.parametrize("bc_type", ENDS, ids=str)
@pytest.mark.parametrize("n", [2, 3, 6])
def test_it_is_scipys(bc_type, n):
    rng = np.random.default_rng(n)
    x, y = rng.uniform(0.3, 1, n).cumsum(), rng.standard_normal((2, n))
    y[:, -1] = y[:, 0] if bc_type == "periodic" else y[:, -1]
    ours, theirs = (f(x, y, 1, bc_type) for f in (CubicSpline, scipy.interpolate.CubicSpline))
    points = np.array([[x[0], x[0] + 0.1, np.nan], [-2, x[-1] - 0.2, 9]])
    for use in (
        lambda s: s.c,
        *(lambda s, nu=nu: s(points, nu) for nu in (0, 3, 4)),
        lambda s: s(points, 1, False),
        lambda s: s.derivative(2)(0.7),
        lambda s: s.antiderivative(2)(points),
        lambda s: s.integrate(8, -1),
        lambda s: s.integrate(-7, x[1], "periodic"),
        lambda s: s.integrate(x[0], x[-1], False),
        lambda s: s.integrate(-1, x[-1], False),
    ):
        assert_allclose(use(ours).numpy(), use(theirs), atol=1e-9, strict=True)


def test_a_cubic_is_reproduced_wherever_the_knots_are():
    x = np.linspace(0, 2, 100_000)  # a dense system would not fit in memory
    by_x, by_point = pb.grad(lambda x, t: CubicSpline(x, x**3)(t), (0, 1))(x, 1.23456)
    assert_allclose(by_x, 0, atol=1e-9)
    assert_allclose(by_point, 3 * 1.23456**2)


def test_a_periodic_spline_moves_with_its_period():
    def f(x, inner):
        y = pb.concatenate([inner, inner[:1]])
        return CubicSpline(x, y, bc_type="periodic")([-3.3, 7.7])

    assert pb.gradcheck(f, (np.array([0, 0.7, 1.1, 2.0]), np.array([1.0, -1, 2j])))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([0, 0, 1], [1, 2, 3]), "strictly increasing"),
        (([0, 1], [1, np.nan]), "finite"),
        (([0, 1], [1, 2, 3]), "as many values"),
        (([0, 1], [1, 2], 0, "periodic"), r"y\[0\] == y\[-1\]"),
        (([0, 1], [1, 1], 0, ("periodic", "natural")), "both ends"),
        (([0, 1], [1, 2], 0, ((1, [0, 0]), "natural")), "needs shape"),
        (([0, 1], [1, 2], 0, "natural", "linear"), "extrapolate"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(ValueError, match=message):
        CubicSpline(*args)
