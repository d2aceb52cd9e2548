"""A physics-informed network, in plain NumPy, that solves Poisson's equation on the unit square.

    python examples/physics_informed.py

The equation is `-laplacian(u) = 2 pi^2 sin(pi x) sin(pi y)` with `u = 0` on the edge, and its
solution is `sin(pi x) sin(pi y)`. The network never sees that: its loss is the equation's
residual, which nests `jit`, `grad`, `vmap` and `hessian`.
"""

import argparse
import itertools

import numpy as np
from scipy import optimize

import pullback as pb


def initial_layers(rng, sizes=(2, 16, 16, 1)):
    return [
        (rng.standard_normal((m, n)) / np.sqrt(m), np.zeros(n))
        for m, n in itertools.pairwise(sizes)
    ]


def network(point, layers):
    """The trial solution at one point."""
    h = 2 * point - 1
    for weight, bias in layers[:-1]:
        h = np.tanh(h @ weight + bias)
    weight, bias = layers[-1]
    return 16 * np.prod(point * (1 - point)) * (h @ weight + bias)[0]  # 0 on the edge


def residual(point, layers):
    laplacian = np.trace(pb.hessian(network)(point, layers))
    return laplacian + 2 * np.pi**2 * np.prod(np.sin(np.pi * point))


def loss(layers, points):
    return np.mean(pb.vmap(residual, in_axes=(0, None))(points, layers) ** 2)


def train(iterations=500, compiled=True, seed=0):
    """The trained layers and their loss."""
    rng = np.random.default_rng(seed)
    points = rng.random((200, 2))
    start, unravel = pb.ravel_tree(initial_layers(rng))
    objective = pb.value_and_grad(lambda flat: loss(unravel(flat), points))
    result = optimize.minimize(
        pb.jit(objective) if compiled else objective,
        start,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": iterations, "ftol": 0, "maxcor": 30},
    )
    return unravel(result.x), result.fun


def largest_error(layers):
    """The distance from the true solution, on a grid that training did not use."""
    x, y = np.meshgrid(*[np.linspace(0, 1, 41)] * 2)
    values = pb.vmap(network, in_axes=(0, None))(np.column_stack([x.ravel(), y.ravel()]), layers)
    return np.max(np.abs(values - (np.sin(np.pi * x) * np.sin(np.pi * y)).ravel()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--iterations", type=int, default=500)
    parser.add_argument("--eager", action="store_true", help="do not compile the objective")
    args = parser.parse_args()
    layers, final_loss = train(args.iterations, not args.eager)
    print(f"mean squared residual {final_loss:.2e}, largest error {largest_error(layers):.2e}")
