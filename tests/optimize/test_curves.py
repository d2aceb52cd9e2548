"""`curve_fit`, against SciPy's and the normal equations."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import pullback as pb
from pullback.optimize import curve_fit

TIMES = np.linspace(0, 3, 8)
DATA = 2 * np.exp(-1.3 * TIMES) + 0.1 * np.cos(5 * TIMES)


def decay(t, size, rate):
    return size * np.exp(-rate * t)


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 1 + TIMES},
        {"sigma": np.eye(8) + 0.1, "absolute_sigma": True, "p0": (1, 2), "maxfev": 99},
        {"bounds": (0, [1.5, 3])},
    ],
)
def test_parameters_and_covariance(options):
    expected = scipy.optimize.curve_fit(decay, TIMES, DATA, ftol=1e-14, **options)
    for ours, theirs in zip(curve_fit(decay, TIMES, DATA, **options), expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-5)


def test_the_derivative_of_a_line_in_its_data():
    found = pb.jacrev(lambda y: curve_fit(lambda t, a, b: a * t + b, TIMES, y)[0])(DATA)
    assert_allclose(found, np.linalg.pinv(np.vander(TIMES, 2)), atol=1e-12)


def test_failures():
    with pytest.warns(scipy.optimize.OptimizeWarning):
        assert np.isinf(curve_fit(lambda t, a, b: a * b * t, TIMES, DATA)[1]).all()
    with pytest.raises(RuntimeError, match="not found"):
        curve_fit(decay, TIMES, DATA, p0=(9, 9), maxfev=2)
