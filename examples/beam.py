"""Topology optimization of a beam: where to put a given amount of material to make it stiffest.

    python examples/beam.py --plot beam.png

The model is half of a beam that rests on its ends and is pressed down in the middle, in square
finite elements. It is written only forwards: filter the densities, assemble the stiffness matrix,
solve. Pullback supplies the adjoint, which reuses the factorization.
"""

import argparse
import itertools

import numpy as np
import scipy.sparse
from scipy import optimize, spatial

import pullback as pb

POISSON_RATIO, VOID_STIFFNESS = 0.3, 1e-9
PENALTY = 3  # makes half a density much less than half as stiff, so the design turns solid or void
MOST_CHANGE = 0.2  # of a density in one step
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def element_stiffness():
    """The 8 by 8 matrix of a unit square in plane stress, by Gauss's rule."""
    nu, signs = POISSON_RATIO, 2 * CORNERS - 1
    elasticity = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    matrix = np.zeros((8, 8))
    for point in itertools.product([-(3**-0.5), 3**-0.5], repeat=2):
        by_x, by_y = (signs * (1 + signs * point)[:, ::-1] / 2).T  # of each corner's shape function
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = by_x, by_y, by_y, by_x
        matrix += strain.T @ elasticity @ strain / 4
    return matrix


class Beam:
    """The mesh, its supports and its load. Each node moves in x and in y."""

    def __init__(self, width, height, radius=2.4):
        self.width, self.height = width, height
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        corners = np.stack([nodes[i : i + width, j : j + height].ravel() for i, j in CORNERS], 1)
        freedoms = (2 * corners[:, :, None] + [0, 1]).reshape(-1, 8)
        self.places = np.repeat(freedoms, 8, axis=1).ravel(), np.tile(freedoms, 8).ravel()
        self.element = element_stiffness().ravel()
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[0, -1] + 1] = -1
        held = [*(2 * nodes[0]), 2 * nodes[-1, 0] + 1]  # the plane of symmetry, and the support
        self.free = np.setdiff1d(np.arange(self.load.size), held)
        self.blur = blur(width, height, radius)

    def compliance(self, design):
        """The work that the load does. A stiffer beam has less."""
        stiffness = VOID_STIFFNESS + (self.blur @ design) ** PENALTY
        values = np.outer(stiffness, self.element).ravel()
        matrix = pb.sparse.csc_array((values, self.places))[self.free][:, self.free]
        load = self.load[self.free]
        return load @ pb.sparse.linalg.spsolve(matrix, load, permc_spec="MMD_AT_PLUS_A")

    def volume(self, design):
        return np.mean(self.blur @ design)


def blur(width, height, radius):
    """A matrix that averages each cell with those nearby, which rules out checkerboards."""
    cells = spatial.KDTree(np.indices((width, height)).reshape(2, -1).T)
    near = cells.sparse_distance_matrix(cells, radius, output_type="ndarray")
    weights = scipy.sparse.csr_array((radius - near["v"], (near["i"], near["j"])))
    return scipy.sparse.diags_array(1 / weights.sum(axis=1)) @ weights


def improved(design, gain, beam, fraction):
    """Moves material to where it gains most, at the price that keeps the volume."""
    low, high = np.maximum(design - MOST_CHANGE, 0), np.minimum(design + MOST_CHANGE, 1)

    def at(log_price):
        return np.clip(design * np.sqrt(np.maximum(gain, 0) / np.exp(log_price)), low, high)

    return at(optimize.brentq(lambda price: beam.volume(at(price)) - fraction, -60, 60))


def stiffen(beam, fraction=0.5, iterations=60):
    """The last densities, and the compliance before each step."""
    design, history = np.full(beam.width * beam.height, fraction), []
    objective, cost = pb.jit(pb.value_and_grad(beam.compliance)), pb.grad(beam.volume)(design)
    for _ in range(iterations):
        compliance, slope = objective(design)
        design = improved(design, -slope / cost, beam, fraction)
        history.append(float(compliance))
    return (beam.blur @ design).reshape(beam.width, beam.height), history


def plot(density, history, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    picture, curve = figure.subplots(2)
    whole = np.concatenate([density[::-1], density]).T
    picture.imshow(whole, cmap="gray_r", origin="lower", vmin=0, vmax=1)
    picture.set(title="The beam, loaded at the top of its middle", xticks=[], yticks=[])
    curve.plot(history)
    curve.set(xlabel="step", ylabel="compliance", ylim=0)
    figure.savefig(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--height", type=int, default=30, help="cells; half the span is thrice it")
    parser.add_argument("--iterations", type=int, default=60)
    parser.add_argument("--plot", default="beam.png", help="where to write the picture")
    args = parser.parse_args(arguments)
    if min(args.height, args.iterations) < 1:
        parser.error("--height and --iterations must be at least 1")
    density, history = stiffen(Beam(3 * args.height, args.height), iterations=args.iterations)
    print(f"compliance {history[0]:.1f} at the start and {history[-1]:.1f} at the end")
    plot(density, history, args.plot)


if __name__ == "__main__":
    main()
