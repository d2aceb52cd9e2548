import numpy as np
import pytest
from numpy.testing import assert_allclose

import pullback as pb
from examples.kalman_filter import STATES, log_likelihood, simulate


def test_the_gradient_against_differences_of_plain_numpy():
    theta, *data = simulate()
    value, gradient = pb.value_and_grad(log_likelihood)(theta, *data)
    assert_allclose(value, log_likelihood(theta, *data), rtol=1e-13)
    for step in 1e-5 * np.random.default_rng(0).standard_normal((3, len(theta))):
        change = log_likelihood(theta + step, *data) - log_likelihood(theta - step, *data)
        assert_allclose(gradient @ step, change / 2, rtol=1e-6)


@pytest.mark.slow
def test_compiled_equals_eager():
    theta, design, observations = simulate()
    function = pb.value_and_grad(lambda theta: log_likelihood(theta, design, observations[40:60]))
    compiled = pb.jit(function)
    for point in (theta, theta / 2):
        for got, expected in zip(compiled(point), function(point)):
            assert_allclose(got, expected, rtol=1e-9)


@pytest.mark.peers
def test_the_likelihood_and_its_gradient_against_statsmodels():
    mlemodel = pytest.importorskip("statsmodels.tsa.statespace.mlemodel")
    theta, design, observations = simulate()

    class Model(mlemodel.MLEModel):
        def update(self, params, **options):
            params = super().update(params, **options)
            self["transition"] = np.diag(np.tanh(params[:STATES])) + np.roll(eye, 1, 0) / 10
            self["state_cov"] = np.diag(np.exp(params[STATES : 2 * STATES]))
            self["obs_cov"] = np.diag(np.exp(params[2 * STATES :]))

    eye = np.eye(STATES)
    model = Model(observations, k_states=STATES, tolerance=0)
    model["design"], model["selection"] = design, eye
    model.initialize_known(np.zeros(STATES), eye)
    value, gradient = pb.value_and_grad(log_likelihood)(theta, design, observations)
    assert_allclose(value, model.loglike(theta), rtol=0, atol=1e-8)
    assert_allclose(gradient, model.score(theta), rtol=0, atol=1e-8)  # by complex steps
