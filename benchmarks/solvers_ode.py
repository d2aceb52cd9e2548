"""Gradients through adaptive ODE solves, in Pullback and in Diffrax.

A workload gives a step that takes no arguments and returns the gradient. Diffrax can take it in
reverse mode, with a checkpoint for every step, or in forward mode, with a tangent for each
parameter. `mode` chooses, and the faster is the one to compare with.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate


class Fit(NamedTuple):
    """The loss `sum((weights * (y(times) - data)) ** 2)`, for `y' = rate(y, parameters)`."""

    rate: Callable
    parameters: np.ndarray
    start: np.ndarray
    times: np.ndarray
    data: np.ndarray
    weights: np.ndarray
    rtol: float
    atol: float


def _lotka_volterra(small):
    def rate(y, p):
        return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]

    times = np.linspace(0, 1, 11)[1:] if small else np.linspace(0, 10, 101)[1:]
    data = np.column_stack([3 + 2 * np.sin(1.8 * times), 1.5 - np.cos(1.8 * times)])
    return Fit(
        rate, np.array([1.5, 1.0, 3.0, 1.0]), np.ones(2), times, data, np.ones(2), 1e-8, 1e-10
    )


def _robertson(small):
    def rate(y, k):
        slow, fast, back = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return [back - slow, slow - back - fast, fast]

    rates, start = np.array([0.04, 3e7, 1e4]), np.array([1.0, 0.0, 0.0])
    times, data = np.array([1.0 if small else 1e5]), np.array([[0.0, 0.0, 1.0]])
    return Fit(rate, rates, start, times, data, np.array([1.0, 1e4, 1.0]), 1e-6, 1e-10)


_FITS = {"adaptive_ode": _lotka_volterra, "stiff_ode": _robertson}


def adaptive_ode(library, small=False, mode="reverse"):
    """A Lotka-Volterra fit to 100 times, by the Dormand-Prince pair."""
    fit = _lotka_volterra(small)
    return _pullback(fit, "RK45") if library == "pullback" else _diffrax(fit, "Dopri5", mode)


def stiff_ode(library, small=False, method="Kvaerno5", mode="reverse"):
    """Robertson's kinetics to t = 1e5. `method` names Diffrax's solver."""
    fit = _robertson(small)
    return _pullback(fit, "Radau") if library == "pullback" else _diffrax(fit, method, mode)


def _pullback(fit, method):
    import pullback as pb

    def loss(p):
        solution = pb.integrate.solve_ivp(
            lambda t, y: fit.rate(y, p),
            (0.0, fit.times[-1]),
            fit.start,
            method,
            t_eval=fit.times,
            rtol=fit.rtol,
            atol=fit.atol,
        )
        return np.sum((fit.weights * (solution.y.T - fit.data)) ** 2)

    function = pb.jit(pb.grad(loss))

    def step():
        return function(fit.parameters)

    step.function = function  # pyright: ignore[reportFunctionMemberAccess]
    return step


def _diffrax(fit, method, mode):
    import jax

    jax.config.update("jax_enable_x64", True)
    import diffrax
    import jax.numpy as jnp

    most = 256 if method == "Dopri5" else 768  # steps, of which it takes 233, and 360 to 694
    stored = diffrax.RecursiveCheckpointAdjoint(checkpoints=most)

    def loss(p):
        solution: Any = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jnp.stack(fit.rate(y, p))),
            getattr(diffrax, method)(),
            0.0,
            fit.times[-1],
            None,
            fit.start,
            p,
            saveat=diffrax.SaveAt(ts=fit.times) if len(fit.times) > 1 else diffrax.SaveAt(t1=True),
            stepsize_controller=diffrax.PIDController(rtol=fit.rtol, atol=fit.atol),
            adjoint=stored if mode == "reverse" else diffrax.ForwardMode(),
            max_steps=most,
            throw=False,  # a failure shows in the gradient, and a check would cost time
        )
        return jnp.sum((fit.weights * (solution.ys - fit.data)) ** 2)

    function = jax.jit((jax.grad if mode == "reverse" else jax.jacfwd)(loss))
    parameters = jnp.asarray(fit.parameters)
    return lambda: np.asarray(function(parameters))


def reference(name, small=False):
    """The gradient from SciPy's tight solve of the sensitivity equations."""
    fit = _FITS[name](small)
    n, p = len(fit.start), fit.parameters

    def rate(t, state):
        y, slopes = state[:n], state[n:].reshape(len(p), n)
        # Each row is by the logarithm of a parameter. A complex step is exact to rounding.
        changes = [
            np.imag(fit.rate(y + 1e-30j * s, p + 1e-30j * e)) for s, e in zip(slopes, np.diag(p))
        ]
        return np.concatenate([fit.rate(y, p), 1e30 * np.ravel(changes)])

    start, method = np.pad(fit.start, (0, n * len(p))), "LSODA" if name == "stiff_ode" else "DOP853"
    span = 0, fit.times[-1]
    states = integrate.solve_ivp(rate, span, start, method, fit.times, rtol=1e-12, atol=1e-18).y.T
    residuals = 2 * fit.weights**2 * (states[:, :n] - fit.data)
    return np.einsum("ti,tpi->p", residuals, states[:, n:].reshape(-1, len(p), n)) / p
