"""A gamma regression on right-censored survival times, fitted by `scipy.optimize`.

    python examples/censored_gamma.py

The likelihood is plain NumPy and SciPy. A censored row contributes `gammaincc`, which is
differentiated in its shape parameter: once for the fit, and twice for the standard errors.
"""

import argparse

import numpy as np
from scipy import optimize, special

import pullback as pb

NAMES = ["log shape", "intercept", "slope 1", "slope 2", "slope 3"]
TRUTH = np.array([np.log(2.5), 1.0, 0.5, -0.3, 0.1])


def simulate(rows, seed=0):
    """Covariates, the time that each row was followed for, and whether its event was seen."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), rng.standard_normal((rows, 3))])
    shape = np.exp(TRUTH[0])
    event = rng.gamma(shape, np.exp(x @ TRUTH[1:]) / shape)
    dropout = rng.exponential(7.0, rows)
    return x, np.minimum(event, dropout), event <= dropout


def mean_loss(theta, x, time, seen):
    """The negative log likelihood per row. A row's mean time is `exp(x @ theta[1:])`."""
    shape = np.exp(theta[0])
    z = time * shape / np.exp(x @ theta[1:])
    events = shape * np.log(z[seen]) - z[seen] - np.log(time[seen]) - special.gammaln(shape)
    survivors = np.log(special.gammaincc(shape, z[~seen]))
    return -(np.sum(events) + np.sum(survivors)) / len(time)


def fit(x, time, seen):
    """The maximum likelihood estimates and their standard errors."""
    data, start = (x, time, seen), np.zeros(x.shape[1] + 1)
    result = optimize.minimize(
        pb.value_and_grad(mean_loss), start, data, "BFGS", jac=True, options={"gtol": 1e-7}
    )
    if not result.success:
        raise RuntimeError(f"The fit failed: {result.message}")
    information = len(time) * pb.hessian(mean_loss)(result.x, *data)
    return result.x, np.sqrt(np.diag(np.linalg.inv(information)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=50_000)
    x, time, seen = simulate(parser.parse_args().rows)
    print(f"{len(time):,} rows, {1 - seen.mean():.0%} censored")
    for name, truth, estimate, error in zip(NAMES, TRUTH, *fit(x, time, seen)):
        print(f"{name:10} {estimate:7.4f} ± {error:.4f}   (truth {truth:7.4f})")
