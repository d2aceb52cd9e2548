from support.op_table import Row, complex_normal, fixed, integers, normal, positive, uniform


def row(name, *args, **options):
    return Row(f"special.{name}", *args, **options)


def stats(name, *args, **options):
    return Row(f"stats.{name}", *args, **options)


ANYWHERE = "erf erfc erfcx ndtr log_ndtr expit log_expit expm1 j0 j1 i0 i1 i0e i1e"
POSITIVE = "gamma gammaln loggamma digamma psi log1p entr y0 y1 k0 k1 k0e k1e"
FRACTIONS = "erfinv erfcinv ndtri logit"

ROWS = [
    *[row(name, normal(3)) for name in ANYWHERE.split()],
    *[row(name, positive(3)) for name in POSITIVE.split()],
    *[row(name, uniform(0.1, 0.9, 3)) for name in FRACTIONS.split()],
    *[row(name, 1.5, positive(3)) for name in ("jv", "yv", "iv", "kv", "ive", "kve")],
    *[row(name, 2, positive(3)) for name in ("jn", "yn", "kn", "polygamma")],
    *[row(name, positive(2, 1), positive(3)) for name in ("beta", "betaln", "rel_entr")],
    *[row(name, normal(2, 1), positive(3)) for name in ("xlogy", "xlog1py")],
    row("erf", complex_normal(3)),
    row("log_ndtr", uniform(-30, -5, 4)),
    row("gammaln", uniform(-0.8, -0.2, 3)),
    row("gammasgn", normal(3), order=0),
    row("polygamma", fixed([0, 1, 3]), positive(3)),
    row("multigammaln", uniform(2, 4, 3), 3),
    row("softmax", normal(2, 3)),
    row("softmax", normal(2, 3), axis=0),
    row("log_softmax", normal(2, 3), axis=-1),
    row("logsumexp", normal(2, 3), 1, keepdims=True),
    row("logsumexp", normal(3), 1, normal(2, 3), return_sign=True),
    row("gammainc", positive(2, 1), uniform(0.2, 6, 4)),
    row("gammaincc", uniform(2, 9, 4), uniform(1, 12, 4)),
    row("betainc", positive(2, 1), positive(1), uniform(0.1, 0.9, 4)),
    row("betaincc", 3.0, positive(3), uniform(0.1, 0.9, 3)),
    stats("norm.logpdf", normal(2, 3), normal(3), positive(3)),
    stats("norm.logsf", normal(3), scale=0.2),
    stats("t.logpdf", normal(3), positive(3), 0.5, positive(1)),
    stats("gamma.logpdf", positive(3), positive(3), -0.5, positive(1)),
    stats("gamma.logsf", positive(3), positive(1), scale=2),
    stats("beta.logpdf", uniform(0.1, 0.9, 3), positive(3), positive(1)),
    stats("poisson.logpmf", integers(0, 6, 3), positive(3), skip="float32"),
    stats("binom.logpmf", integers(0, 6, 3), 5, uniform(0.1, 0.9, 3), skip="float32"),
    stats("binom.cdf", 2, 5, uniform(0.1, 0.9, 3)),
    stats(
        "multivariate_normal.logpdf",
        normal(4, 2),
        normal(2),
        uniform(-0.3, 0.3, 2, 2).map(lambda a: a + [[1, 0], [0, 2]]),  # noqa: RUF005
    ),
]
