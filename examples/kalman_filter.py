"""The likelihood of a state-space model with missing data, and its gradient.

    python examples/kalman_filter.py

The Kalman filter is an ordinary Python loop that assigns into arrays. The one concession to
Pullback is `like=`, which makes an array that can hold what is being differentiated.
"""

import argparse

import numpy as np
from scipy import optimize

import pullback as pb

STATES, SERIES, STEPS = 10, 5, 200


def matrices(theta):
    """The transition matrix, and the covariances of the state's and the observations' noise."""
    transition = np.zeros((STATES, STATES), like=theta)
    for i in range(STATES):
        transition[i, i] = np.tanh(theta[i])
        transition[i, i - 1] = 0.1
    variances = np.exp(theta[STATES:])
    return transition, np.diag(variances[:STATES]), np.diag(variances[STATES:])


def simulate(seed=0):
    """The true parameters, the design matrix, and observations of which a tenth are NaN."""
    rng = np.random.default_rng(seed)
    theta = np.concatenate([rng.uniform(0.2, 1.0, STATES), rng.uniform(-1, 0, STATES + SERIES)])
    design = rng.standard_normal((SERIES, STATES))
    transition, state_noise, noise = matrices(theta)
    state, observations = rng.standard_normal(STATES), np.empty((STEPS, SERIES))
    for t in range(STEPS):
        observations[t] = rng.multivariate_normal(design @ state, noise)
        state = rng.multivariate_normal(transition @ state, state_noise)
    observations[rng.random(observations.shape) < 0.1] = np.nan
    observations[50:53] = np.nan
    return theta, design, observations


def log_likelihood(theta, design, observations):
    """The filter starts from a standard normal state."""
    transition, state_noise, noise = matrices(theta)
    mean, covariance = np.zeros(STATES), np.eye(STATES)
    terms = np.zeros(len(observations), like=theta)
    for t, y in enumerate(observations):
        seen = ~np.isnan(y)
        if seen.any():
            z = design[seen]
            factor = np.linalg.cholesky(z @ covariance @ z.T + noise[seen][:, seen])
            surprise = np.linalg.solve(factor, y[seen] - z @ mean)
            gain = np.linalg.solve(factor, z @ covariance).T
            terms[t] = -0.5 * (surprise @ surprise + len(z) * np.log(2 * np.pi))
            terms[t] -= np.sum(np.log(np.diag(factor)))
            mean = mean + gain @ surprise
            covariance = covariance - gain @ gain.T
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + state_noise
    return np.sum(terms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--iterations", type=int, default=30)
    options = {"maxiter": parser.parse_args().iterations}
    truth, *data = simulate()
    loss = pb.value_and_grad(lambda theta: -log_likelihood(theta, *data))
    start = np.zeros_like(truth)
    result = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    for name, theta in (("start", start), ("truth", truth), ("fit", result.x)):
        print(f"log likelihood at the {name}: {log_likelihood(theta, *data):.4f}")
