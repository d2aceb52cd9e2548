"""A seeded slice of `python -m support.accuracy_sweep`."""

import pytest

from support.accuracy_sweep import LIMITS, worst_errors

QUICK = [
    "tanh", "sigmoid", "arcsin", "arctan", "hypot(x, 3)", "norm([x, 3])", "logsumexp([x, 0])",
    "F.cross_entropy", "F.log_softmax", "F.softsign", "F.gelu (tanh)", "special.erfcx",
    "special.i0e", "special.betaln(2.5, x)", "stats.t.logpdf(1, x)", "stats.gamma.logsf(x, 2.5)",
    "stats.poisson.logpmf(1.09951e+12, x)", "stats.binom.logsf(300, 1000, x)",
]  # fmt: skip
COMPILED = ["tanh", "sigmoid", "norm([x, 3])", "F.cross_entropy", "stats.gamma.logcdf(x, 2.5)"]


@pytest.mark.parametrize(
    ("name", "compiled"),
    [
        *((name, False) for name in QUICK),
        *(pytest.param(name, True, marks=pytest.mark.slow) for name in COMPILED),
    ],
)
def test_values_and_two_derivatives(name, compiled):
    for dtype, limit in LIMITS.items():
        assert max(worst_errors(name, dtype, 12, compiled))[0] < limit
