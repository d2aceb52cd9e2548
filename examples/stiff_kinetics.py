"""The rate constants of a stiff reaction network, fitted to noisy concentrations.

    python examples/stiff_kinetics.py --plot kinetics.png

Robertson's three reactions have rates that are nine orders of magnitude apart. The solve and its
Jacobian in the rates are compiled, and `scipy.optimize` does the rest.
"""

import argparse

import numpy as np
from scipy import optimize

import pullback as pb
from pullback.integrate import solve_ivp

REACTIONS = ["A → B", "2 B → B + C", "B + C → A + C"]
CHANGES = np.array([[-1, 1, 0], [0, -1, 1], [1, -1, 0]])  # of A, B and C, in each reaction
TRUTH = np.array([0.04, 3e7, 1e4])
TIMES = np.logspace(-3, 5, 33)
NOISE = np.array([[0.01], [5e-7], [0.01]])  # the standard deviation of each measurement


def kinetics(t, y, rates):
    a, b, c = y
    return (rates * pb.stack([a, b * b, b * c])) @ CHANGES


def concentrations(log_rates, times=TIMES):
    """A row for each species, from pure A."""
    options = {"args": (np.exp(log_rates),), "rtol": 1e-6, "atol": [1e-8, 1e-12, 1e-8]}
    return solve_ivp(kinetics, (0, times[-1]), [1, 0, 0], "Radau", times, **options).y


def simulate(seed=0):
    exact = concentrations(np.log(TRUTH))
    return exact + NOISE * np.random.default_rng(seed).standard_normal(exact.shape)


def residuals(log_rates, data):
    return np.ravel((concentrations(log_rates) - data) / NOISE)


def fit(data, guess=(1.0, 1e6, 1e3)):
    """The logarithms of the rates, and their standard errors."""
    value, jacobian = pb.jit(residuals), pb.jit(pb.jacfwd(residuals))
    result = optimize.least_squares(value, np.log(guess), jacobian, args=(data,))
    if not result.success:
        raise RuntimeError(f"The fit failed: {result.message}")
    return result.x, np.sqrt(np.diag(np.linalg.inv(result.jac.T @ result.jac)))


def plot(data, log_rates, path):
    from matplotlib.figure import Figure

    figure, times = Figure(figsize=(7, 4), layout="constrained"), np.logspace(-4, 5, 200)
    axes = figure.subplots()
    species = zip(
        ["A", "B, times 10,000", "C"], [1, 1e4, 1], data, concentrations(log_rates, times)
    )
    for label, scale, measured, fitted in species:
        (line,) = axes.semilogx(times, scale * fitted, label=label)
        axes.plot(TIMES, scale * measured, ".", color=line.get_color())
    axes.set(xlabel="time", ylabel="concentration", title="Measurements, and the fitted kinetics")
    axes.legend()
    figure.savefig(path, dpi=150)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the fit (needs matplotlib)")
    path, data = parser.parse_args().plot, simulate()
    log_rates, errors = fit(data)
    for reaction, truth, rate, error in zip(REACTIONS, TRUTH, np.exp(log_rates), errors):
        print(f"{reaction:14} {rate:9.3g} ± {error:4.1%}   (truth {truth:.3g})")
    if path:
        plot(data, log_rates, path)
