import numpy as np
import scipy.fft
import scipy.interpolate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.stats

import pullback as pb
from support.op_rows.linalg import from_scipy, hermitian, projectors, regular, row
from support.op_table import (
    Row,
    complex_normal,
    fixed,
    normal,
    positive,
    positive_definite,
    uniform,
)

WAVES = ["dst", "dct", "idct", "idst"]


def fraction(*shape):
    return uniform(0.05, 0.95, *shape)


def lu_solve(xp, a, b, trans):
    linalg = scipy.linalg if xp is np else xp.linalg
    return linalg.lu_solve(linalg.lu_factor(a), b, trans)


def gamma_by_quantile(a):
    u = pb.Generator(0)._unit(a.shape, np.dtype(float)).numpy()
    return scipy.stats.gamma.ppf(u, a)


def generalized(xp, a, b, **options):
    values, vectors = (scipy.linalg if xp is np else xp.linalg).eigh(a, b, **options)
    return values, projectors(xp, vectors)


def by_eigenvalues(f):
    def expect(a):
        w, v = np.linalg.eigh(a)
        return (v * f(w)[..., None, :]) @ v.conj().mT

    return {"function": lambda a: pb.linalg.eigh_function(f, a), "expect": expect, "skip": "third"}


def like_scipy(name, *args, **options):
    package, function = name.split(".")
    return Row(name, *args, expect=getattr(getattr(scipy, package), function), **options)


def spline(xp, steps, y, points, slope):
    interpolate = scipy.interpolate if xp is np else xp.interpolate
    curve = interpolate.CubicSpline(steps.cumsum(), y, bc_type=("not-a-knot", (1, slope)))
    return curve(points), curve.integrate(points[0], points[1])


def shares(*shape):
    return positive(*shape).map(lambda x: x / x.sum(0))


ROWS = [
    *[Row(f"special.gamma{x}", positive(2), fraction(2)) for x in ("incinv", "inccinv")],
    *[Row(f"special.beta{x}", positive(2), 1.5, fraction(2)) for x in ("incinv", "inccinv")],
    Row("special.stdtr", positive(2, 1), normal(2)),
    Row("special.stdtrit", uniform(2, 5, 2), fraction(2)),
    Row("stats.poisson.ppf", fraction(3), uniform(1, 50, 3), order=0),
    Row(
        "random.gamma",
        positive(2),
        function=lambda a: pb.Generator(0).gamma(a),
        expect=gamma_by_quantile,
        skip="vmap",
    ),
    from_scipy("lu", normal(2, 3, 3)),
    from_scipy("lu", complex_normal(4, 2), permute_l=True),
    from_scipy("lu", normal(2, 4), p_indices=True),
    from_scipy("lu_factor", fixed([[1.0, 2, 0], [3, 1, 1], [2, 7, 5]])),
    row("lu_solve", regular(3, 3).map(np.flipud), normal(3), 0, call=lu_solve),
    row("lu_solve", complex_normal(3, 3), normal(3, 2), 2, call=lu_solve),
    from_scipy("solve_banded", (1, 1), normal(3, 5), normal(5)),
    from_scipy("solve_banded", (2, 1), complex_normal(4, 5), normal(5, 2)),
    from_scipy("solve_sylvester", regular(3, 3), regular(2, 2), normal(3, 2)),
    row(  # SciPy's is wrong if `a` is complex, and `b` is real with complex eigenvalues
        "solve_sylvester",
        regular(2, 2, draw=complex_normal),
        normal(2, 2),
        normal(2, 2),
        expect=lambda a, b, q: scipy.linalg.solve_sylvester(a, b.astype(a.dtype), q),
    ),
    row("eigh", normal(4, 4), "U"),
    row("eigh", normal(3, 3), positive_definite(3, 3), call=generalized),
    row("eigh", complex_normal(2, 2), hermitian(2), lower=False, type=3, call=generalized),
    row("eigh_function", normal(2, 2, 2), **by_eigenvalues(np.tanh)),
    row("eigh_function", complex_normal(2, 2), **by_eigenvalues(lambda w: np.exp(1j * w))),
    from_scipy("sqrtm", regular(3, 3), skip="third"),
    from_scipy("logm", regular(2, 2, draw=complex_normal), skip=("jit", "third")),
    from_scipy("fractional_matrix_power", positive_definite(2, 2), 0.3, skip="third"),
    Row("stats.cauchy.logcdf", normal(3), normal(1), positive(1)),
    Row("stats.nbinom.logpmf", 3, positive(3), fraction(3)),
    Row("stats.dirichlet.logpdf", shares(3, 2), positive(3), skip="float32"),
    Row("stats.multinomial.logpmf", [2, 0, 5], 7, shares(3), skip="float32"),
    *[like_scipy(f"fft.{name}", normal(5), kind) for kind, name in enumerate(WAVES, 1)],
    *[like_scipy(f"fft.{name}n", normal(3, 2), norm="ortho", order=1) for name in WAVES],
    like_scipy("signal.convolve2d", normal(4, 3), normal(2, 3), "same", "symm"),
    like_scipy("signal.fftconvolve", complex_normal(4), normal(3)),
    like_scipy("signal.lfilter", normal(2), positive(3), normal(2, 6), -1, normal(2, 2)),
    like_scipy("signal.lfilter", normal(1), complex_normal(2), normal(3)),
    like_scipy("ndimage.map_coordinates", normal(4, 5), uniform(0, 3, 2, 3)),
    Row("interpolate.CubicSpline", positive(5), normal(5), positive(2), normal(), call=spline),
]
