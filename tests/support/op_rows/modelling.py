import numpy as np
import scipy.linalg
import scipy.stats

import pullback as pb
from support.op_rows.linalg import from_scipy, regular, row
from support.op_table import Row, complex_normal, fixed, normal, positive, uniform


def fraction(*shape):
    return uniform(0.05, 0.95, *shape)


def lu_solve(xp, a, b, trans):
    linalg = scipy.linalg if xp is np else xp.linalg
    return linalg.lu_solve(linalg.lu_factor(a), b, trans)


def gamma_by_quantile(a):
    u = pb.Generator(0)._unit(a.shape, np.dtype(float)).numpy()
    return scipy.stats.gamma.ppf(u, a)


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
]
