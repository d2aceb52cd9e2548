"""Scientists' programs, which Pullback and JAX run from the same text.

Each function takes a scale, and gives a `Problem` whose "function" is called with a `Dialect` and
the inputs. A step is that function's value and its gradient in the first input.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.problems import Problem


class Dialect(NamedTuple):
    """What the libraries spell differently."""

    np: Any
    scan: Callable
    cond: Callable
    while_loop: Callable
    grad: Callable
    jacfwd: Callable
    gammaln: Callable
    solve_triangular: Callable
    assign: Callable  # (x, index, value) -> x after `x[index] = value`
    iterate: Callable  # (test, body, start, turns): a loop that ends, and has a reverse mode


def _problem(function, *inputs, differentiated=True):
    options = {"function": function, "differentiated": differentiated}
    return Problem("scientific", inputs, options=options)


def tridiagonal(scale, size=4000):
    def energy(lib, diagonal, lower, upper, rhs):
        xp, n = lib.np, len(diagonal)

        def eliminate(state, i):
            c, d = state
            pivot = diagonal[i] - lower[i] * c[i - 1]
            c = lib.assign(c, i, upper[i] / pivot)
            d = lib.assign(d, i, (rhs[i] - lower[i] * d[i - 1]) / pivot)
            return (c, d), None

        def substitute(x, i):
            return lib.assign(x, i, d[i] - c[i] * x[i + 1]), None

        c = lib.assign(xp.zeros_like(diagonal), 0, upper[0] / diagonal[0])
        d = lib.assign(xp.zeros_like(diagonal), 0, rhs[0] / diagonal[0])
        (c, d), _ = lib.scan(eliminate, (c, d), xp.arange(1, n))
        x = lib.assign(xp.zeros_like(diagonal), n - 1, d[n - 1])
        x, _ = lib.scan(substitute, x, xp.arange(n - 2, -1, -1))
        return xp.sum(x**2)

    lower, upper, rhs, extra = np.random.default_rng(0).uniform(-1, 1, (4, size * scale))
    return _problem(energy, 4 + extra, lower, upper, rhs)


def table_ode(scale, steps=2000, knots=200):
    def misfit(lib, values, grid, times):
        xp, dt = lib.np, 10 / len(times)

        def euler(y, t):
            force = xp.interp(t, grid, values)
            y = y + dt * xp.stack([y[1], force - y[0] - 0.1 * y[1], y[0] ** 2 - y[2]])
            return y, y

        _, path = lib.scan(euler, xp.array([1.0, 0.0, 0.0]), times)
        return xp.mean(path**2)

    values = np.random.default_rng(0).standard_normal(knots)
    times = np.linspace(0, 10, steps * scale, endpoint=False)
    return _problem(misfit, values, np.linspace(0, 10, knots), times)


def qubits(scale, steps=500):
    def infidelity(lib, controls, drift, first, second, gate):
        xp, dt = lib.np, 5 / len(controls)
        one = xp.eye(4, dtype=complex)

        def evolve(u, control):
            a = -1j * dt * (drift + control[0] * first + control[1] * second)
            return (one + a @ (one + a @ (one + a @ (one + a / 4) / 3) / 2)) @ u, None

        u, _ = lib.scan(evolve, one, controls)
        return 1 - xp.abs(xp.trace(gate.conj().T @ u)) ** 2 / 16

    one, x, y, z = np.array([np.eye(2), [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
    controls = np.random.default_rng(0).standard_normal((steps * scale, 2))
    cnot = np.eye(4, dtype=complex)[[0, 1, 3, 2]]
    return _problem(infidelity, controls, np.kron(z, z), np.kron(x, one), np.kron(one, y), cnot)


def burgers(scale, points=256, steps=200, viscosity=0.02):
    def misfit(lib, start, goal):
        xp, dt = lib.np, 0.2 / (steps * scale)
        k = xp.arange(points // 2 + 1)

        def advance(spectrum, _):
            flux = xp.fft.rfft(0.5 * xp.fft.irfft(spectrum, points) ** 2)
            return (spectrum - dt * 1j * k * flux) / (1 + dt * viscosity * k**2), None

        spectrum, _ = lib.scan(advance, xp.fft.rfft(start), None, length=steps * scale)
        return xp.mean((xp.fft.irfft(spectrum, points) - goal) ** 2)

    x = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return _problem(misfit, np.sin(x) + 0.3 * np.cos(3 * x), np.sin(x - 0.2))


def elements(scale, count=20_000, mu=1.0, lam=2.0):
    def energy(lib, moved, rest, corners):
        xp = lib.np

        def edges(nodes):
            points = nodes[corners]
            return points[:, 1:] - points[:, :1]

        f = xp.linalg.inv(edges(rest)) @ edges(moved)
        log_j = xp.log(xp.linalg.det(f))
        density = mu / 2 * (xp.sum(f**2, axis=(1, 2)) - 3) - mu * log_j + lam / 2 * log_j**2
        return xp.sum(density * xp.abs(xp.linalg.det(edges(rest)))) / 6

    # Each cube of a grid is six tetrahedra, one for each order in which to walk its three axes.
    side = int(np.ceil((count * scale / 6) ** (1 / 3))) + 1
    rest = np.indices((side,) * 3).reshape(3, -1).T
    origins = np.flatnonzero((rest < side - 1).all(axis=1))
    walks = np.cumsum([(0, *walk) for walk in itertools.permutations((1, side, side**2))], axis=1)
    corners = (origins[:, None, None] + walks).reshape(-1, 4)[: count * scale]
    moved = rest + np.random.default_rng(0).uniform(-0.05, 0.05, rest.shape)
    return _problem(energy, moved, rest.astype(float), corners)


def kalman(scale, steps=1000):
    def log_likelihood(lib, a, h, q, r, observed):
        xp = lib.np

        def update(state, y):
            mean, cov = state
            mean, cov = a @ mean, a @ cov @ a.T + q
            surprise, s = y - h @ mean, h @ cov @ h.T + r
            gain = xp.linalg.solve(s, h @ cov).T
            term = surprise @ xp.linalg.solve(s, surprise) + xp.linalg.slogdet(s)[1]
            return (mean + gain @ surprise, cov - gain @ s @ gain.T), term

        _, terms = lib.scan(update, (xp.zeros(4), xp.eye(4)), observed)
        return -0.5 * xp.sum(terms)

    observed = np.random.default_rng(0).standard_normal((steps * scale, 2))
    a = 0.95 * np.eye(4) + 0.1 * np.eye(4, k=2)
    return _problem(log_likelihood, a, np.eye(2, 4), 0.1 * np.eye(4), 0.5 * np.eye(2), observed)


def small_gp(scale, size=50):
    def log_likelihood(lib, logs, x, y):
        xp = lib.np
        length, signal, noise = xp.exp(logs)
        k = signal * xp.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * xp.eye(len(x))
        factor = xp.linalg.cholesky(k)
        z = lib.solve_triangular(factor, y, lower=True)
        return -0.5 * z @ z - xp.sum(xp.log(xp.diag(factor)))

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, size * scale)
    y = np.sin(x) + 0.3 * rng.standard_normal(len(x))
    return _problem(log_likelihood, np.log([1.0, 1.0, 0.1]), x, y)


def lennard_jones(scale, particles=2000, pairs=80_000):
    def energy(lib, positions, i, j):
        r = lib.np.linalg.norm(positions[i] - positions[j], axis=1)
        return 4 * lib.np.sum(r**-12 - r**-6)

    from scipy.spatial import KDTree

    rng, particles = np.random.default_rng(0), particles * scale
    side = int(np.ceil(particles ** (1 / 3)))
    lattice = 1.12 * np.indices((side,) * 3).reshape(3, -1).T[:particles]
    positions = lattice + rng.uniform(-0.05, 0.05, lattice.shape)
    near = KDTree(positions).query_pairs(3.5, output_type="ndarray")
    distances = np.linalg.norm(positions[near[:, 0]] - positions[near[:, 1]], axis=1)
    i, j = np.unique(near[np.argsort(distances)[: pairs * scale]], axis=0).T.copy()
    return _problem(energy, positions, i, j)


def student_t(scale, points=5000, features=4, steps=20, dt=1e-3):
    def final_energy(lib, start, momentum, x, y):
        xp = lib.np

        def potential(q):
            weights, log_scale, nu = q[:-2], q[-2], xp.exp(q[-1])
            z = (y - x @ weights) * xp.exp(-log_scale)
            norm = lib.gammaln((nu + 1) / 2) - lib.gammaln(nu / 2) - 0.5 * xp.log(nu * np.pi)
            return 0.5 * q @ q - xp.sum(norm - log_scale - (nu + 1) / 2 * xp.log1p(z**2 / nu))

        def leapfrog(state, _):
            q, p = state
            q = q + dt / 2 * p
            p = p - dt * lib.grad(potential)(q)
            return (q + dt / 2 * p, p), None

        (q, _), _ = lib.scan(leapfrog, (start, momentum), None, length=steps)
        return potential(q)

    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((points * scale, features)), rng.standard_normal(features)
    y = x @ weights + rng.standard_t(4, len(x))
    start = np.array([*weights, 0.1, 1.5])
    return _problem(final_energy, start, rng.standard_normal(len(start)), x, y)


def power_fit(scale, points=1024, terms=128):
    def misfit(lib, coefficients, x, y):
        return lib.np.sum((x[:, None] ** lib.np.arange(terms) @ coefficients - y) ** 2)

    x = np.linspace(-1, 1, points * scale)
    return _problem(misfit, np.random.default_rng(0).standard_normal(terms), x, np.sign(x))


def newton(scale, orbits=500):
    def mean_radius(lib, eccentricity, mean_anomaly):
        xp = lib.np

        def residual(anomaly):
            return anomaly - eccentricity * xp.sin(anomaly) - mean_anomaly

        anomaly = lib.iterate(
            lambda anomaly: xp.max(xp.abs(residual(anomaly))) > 1e-12,
            lambda anomaly: anomaly - residual(anomaly) / (1 - eccentricity * xp.cos(anomaly)),
            mean_anomaly,
            turns=6,
        )
        return xp.mean(1 - eccentricity * xp.cos(anomaly))

    orbit = np.random.default_rng(0).uniform(0, [0.8, 2 * np.pi], (orbits * scale, 2))
    return _problem(mean_radius, *orbit.T.copy())


def _descend(lib, f, slope, x, tolerance=1e-5):
    """Gradient descent that halves its rate after a bad step, and doubles it after ten good."""
    xp = lib.np

    def unfinished(state):
        _, _, g, rate, _ = state
        return xp.minimum(rate, 1) * xp.sqrt(g @ g) > tolerance

    def step(state):
        x, value, g, rate, streak = state
        trial = x - rate * g
        lower = f(trial)
        faster = xp.where(streak == 9, 2 * rate, rate)
        return lib.cond(
            lower < value,
            lambda: (trial, lower, slope(trial), faster, (streak + 1) % 10),
            lambda: (x, value, g, rate / 2, 0 * streak),
        )

    return lib.while_loop(unfinished, step, (x, f(x), slope(x), tolerance, 0))[0]


def saddle(scale):
    def saddle_point(lib, start):
        def payoff(p, q):
            return p @ p - q @ q

        def best_reply(p):
            def loss(q):
                return -payoff(p, q)

            return _descend(lib, loss, lib.grad(loss), start)

        def worst_case(p):
            return payoff(p, best_reply(p))

        # JAX has no reverse mode for a `while_loop`, so the outer slope is taken forward.
        p = _descend(lib, worst_case, lib.jacfwd(worst_case), start)
        return p, best_reply(p)

    return _problem(saddle_point, np.ones(2 * scale), differentiated=False)
