import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from examples.censored_gamma import TRUTH, fit, simulate


def test_estimates_and_standard_errors():
    x, time, seen = simulate(50_000)
    estimates, errors = fit(x, time, seen)
    assert np.all(abs(estimates - TRUTH) < 3 * errors)

    def log_likelihood(theta):
        shape = np.exp(theta[0])
        scale = np.exp(x @ theta[1:]) / shape
        events = stats.gamma.logpdf(time[seen], shape, scale=scale[seen])
        return events.sum() + np.log(stats.gamma.sf(time[~seen], shape, scale=scale[~seen])).sum()

    # SciPy's own likelihood, by central differences, must be flat there and as sharply curved.
    steps = 1e-3 * np.eye(5)
    slopes = [log_likelihood(estimates + h) - log_likelihood(estimates - h) for h in steps]
    assert np.all(abs(np.array(slopes) / 2e-3 * errors) < 1e-3)
    curvature = np.empty((5, 5))
    for i, j in zip(*np.tril_indices(5)):
        signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
        corners = [
            a * b * log_likelihood(estimates + a * steps[i] + b * steps[j]) for a, b in signs
        ]
        curvature[i, j] = curvature[j, i] = sum(corners) / 4e-6
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(-curvature))), rtol=1e-5)
