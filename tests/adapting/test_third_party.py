"""Numerical functions of installed packages, which were never written for autodiff."""

import importlib

import numpy as np
import pytest

import pullback as pb

pytestmark = pytest.mark.peers

X, Y = np.array([0.73, 0.3, 0.45, 0.9, 0.15, 0.6]), np.linspace(0.2, 1, 6)

CALLS = {
    "scipy.spatial.distance.jensenshannon": lambda f, x: f(x, Y),
    "scipy.stats.skew": lambda f, x: f(x),
    "scipy.stats.wasserstein_distance": lambda f, x: f(x, Y + 0.013),
    "scipy.optimize.rosen": lambda f, x: f(x),
    "statsmodels.tsa.stattools.levinson_durbin": lambda f, x: f(x, 2)[1],
    "statsmodels.tsa.statespace.tools.constrain_stationary_univariate": lambda f, x: f(x),
    "astropy.stats.biweight_location": lambda f, x: f(x),
    "astropy.coordinates.angular_separation": lambda f, x: f(*x[:4]),
    "matplotlib.colors.hsv_to_rgb": lambda f, x: f(x[:3]),
    "numpy.polynomial.legendre.legval": lambda f, x: f(0.3, x),
}


@pytest.mark.parametrize("path", CALLS)
def test_its_jacobian_matches_differences(path):
    module, _, name = path.rpartition(".")
    f, call = getattr(importlib.import_module(module), name), CALLS[path]
    expected = [(call(f, X + d) - call(f, X - d)) / 2e-6 for d in 1e-6 * np.eye(6)]
    for jacobian in (pb.jacrev, pb.jacfwd):
        found = jacobian(lambda x: call(pb.adapt(f), x))(X)
        np.testing.assert_allclose(found, np.stack(expected, -1), atol=1e-6)
