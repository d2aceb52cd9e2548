import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

from examples.stiff_kinetics import NOISE, TIMES, TRUTH, fit, plot, simulate


@pytest.mark.slow
def test_the_rates_their_errors_and_the_plot(tmp_path):
    data = simulate()
    log_rates, errors = fit(data)
    assert np.all(abs(log_rates - np.log(TRUTH)) < 3 * errors)

    def scaled(log_rates):
        def rate(y, t, k):
            slow, fast, back = k * [y[0], y[1] ** 2, y[1] * y[2]]
            return [back - slow, slow - back - fast, fast]

        options = {"args": (np.exp(log_rates),), "rtol": 1e-10, "atol": 1e-16, "mxstep": 5000}
        return np.ravel(
            (integrate.odeint(rate, [1, 0, 0], [0, *TIMES], **options)[1:].T - data) / NOISE
        )

    # By SciPy's solver and central differences, the fit is a minimum and as sharply curved.
    slopes = (
        np.array([scaled(log_rates + h) - scaled(log_rates - h) for h in 1e-4 * np.eye(3)]) / 2e-4
    )
    assert np.all(abs(np.linalg.lstsq(slopes.T, scaled(log_rates))[0]) < 0.01 * errors)
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(slopes @ slopes.T))), rtol=1e-4)

    plot(data, log_rates, tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
