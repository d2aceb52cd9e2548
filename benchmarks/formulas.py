"""The mathematics that every library can run from the same text.

`xp` is the array namespace: `numpy` itself for Pullback, `jax.numpy` or `torch`. `scan` is the
library's own, or `python_scan`.
"""

import math


def python_scan(xp):
    """`scan` as a Python loop, for a body with no output or one array."""

    def scan(body, carry, xs):
        ys = []
        for x in xs:
            carry, y = body(carry, x)
            ys.append(y)
        return carry, None if ys[0] is None else xp.stack(ys)

    return scan


def rosenbrock(xp, scan, x):
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def lotka_volterra(xp, scan, rates, observed, dt=0.01):
    """The squared distance of the predator and prey populations from those observed."""
    a, b, c, d = rates

    def slope(y):
        prey, predators = y[0], y[1]
        return xp.stack([a * prey - b * prey * predators, d * prey * predators - c * predators])

    def rk4(y, _):
        k1 = slope(y)
        k2 = slope(y + dt / 2 * k1)
        k3 = slope(y + dt / 2 * k2)
        k4 = slope(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    _, path = scan(rk4, observed[0], observed)
    return xp.mean((path - observed) ** 2)


def mixture(xp, scan, parameters, points):
    """The negative log likelihood of equally weighted Gaussians with diagonal covariances."""
    means, log_scales = parameters[0], parameters[1]
    z = (points[:, None, :] - means) * xp.exp(-log_scales)
    log_densities = xp.sum(-0.5 * z**2 - log_scales, axis=-1)
    top = xp.amax(log_densities, axis=1)
    return -xp.mean(top + xp.log(xp.sum(xp.exp(log_densities - top[:, None]), axis=1)))


def allen_cahn(xp, scan, start, goal, time_steps):
    """How far u_t = Δu + u - u³, with zero at the boundary, ends from the goal."""
    pad = xp.pad if hasattr(xp, "pad") else lambda u, n: xp.nn.functional.pad(u, [n] * 4)

    def advance(u, dt):
        p = pad(u, 1)
        laplacian = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u
        return u + dt * (laplacian + u - u**3), None

    end, _ = scan(advance, start, time_steps)
    return xp.mean((end - goal) ** 2)


def burgers_residual(u, u_t, u_x, u_xx):
    return ((u_t + u * u_x - 0.01 / math.pi * u_xx) ** 2).mean()


def burgers(xp, grad, network, x, t):
    """The mean squared residual of Burgers' equation for u = network(x, t).

    Points do not affect each other, so the gradient of a sum holds each point's derivative.
    """

    def total(x, t):
        u = network(xp.stack([x, t], axis=1))[:, 0]
        return u.sum(), u

    def total_slope(x, t):
        (u_x, u_t), u = grad(total, argnums=(0, 1), has_aux=True)(x, t)
        return u_x.sum(), (u, u_t, u_x)

    u_xx, lower_orders = grad(total_slope, has_aux=True)(x, t)
    return burgers_residual(*lower_orders, u_xx)


def small_ops(x, ops):
    """Forward and backward through about `ops` eager ops, on a leaf tensor."""
    x.grad, y = None, x
    for _ in range(ops // 3):
        y = (y * x + x).tanh()
    y.sum().backward()
    return x.grad
