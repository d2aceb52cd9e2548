import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from examples.hierarchical_hmc import EFFECTS, ERRORS, PRIOR_SCALE, parameters, plot, sample


def exact_posterior():
    """Means and deviations, on a grid of mean and spread. Given those, each effect is normal."""
    mean, spread = np.meshgrid(np.arange(-20, 30, 0.5), np.arange(0.05, 100, 0.1))
    mean, spread = mean.reshape(-1, 1), spread.reshape(-1, 1)
    weights = stats.norm.pdf(EFFECTS, mean, np.hypot(spread, ERRORS)).prod(1, keepdims=True)
    weights *= stats.norm.pdf(mean, 0, PRIOR_SCALE) * stats.halfcauchy.pdf(spread, 0, PRIOR_SCALE)
    weights /= weights.sum()
    own = spread**2 / (spread**2 + ERRORS**2)
    centres = np.hstack([mean, spread, own * EFFECTS + (1 - own) * mean])
    variances = np.hstack([0 * mean, 0 * spread, own * ERRORS**2])
    means = (weights * centres).sum(0)
    return means, np.sqrt((weights * ((centres - means) ** 2 + variances)).sum(0))


@pytest.mark.slow
def test_the_draws_have_the_exact_posteriors_moments(tmp_path):
    positions, accepted = sample(32, 2000)
    mean, spread, effects = parameters(positions)
    draws = np.column_stack([mean.ravel(), spread.ravel(), effects.reshape(-1, 8)])
    means, deviations = exact_posterior()
    assert 0.8 < accepted < 0.97
    assert_allclose(draws.mean(0), means, atol=0.12)
    assert_allclose(draws.std(0), deviations, rtol=0.04)
    plot(spread, effects, tmp_path / "schools.png")
    assert (tmp_path / "schools.png").read_bytes().startswith(b"\x89PNG")
