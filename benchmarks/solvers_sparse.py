"""The sparse workloads. Each gives a step, for the library "pullback" or for its "peer"."""

import itertools

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import pullback as pb


def sparse_product(library, small=False):
    """The gradient of `sum((A @ x) ** 2)`, beside SciPy's two products by hand."""
    size, rng = 1_000 if small else 100_000, np.random.default_rng(0)
    A = scipy.sparse.random_array((size, size), density=10 / size, format="csr", rng=rng)
    x, transposed = rng.standard_normal(size), A.T
    if library == "peer":
        return lambda: transposed @ (2 * (A @ x))
    gradient = pb.jit(pb.grad(lambda x: np.sum((A @ x) ** 2)))
    return lambda: gradient(x)


def poisson(library, small=False):
    """The gradient of compliance in each cell's conductivity, beside SciPy's forward solve alone.

    The peer's matrices are assembled beforehand. Steps alternate between two fields, so that no
    factorization serves twice. Compliance is homogeneous of degree -1, so our step gives it back
    as `-sum(k * gradient)`, and the comparison checks the gradient.
    """
    side = 12 if small else 200
    size = side * side
    fields = np.random.default_rng(0).uniform(0.5, 2.0, (2, size))
    cells = np.arange(size).reshape(side, side)
    a = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    b = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    rim = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    places = np.concatenate([a, b, a, b, rim]), np.concatenate([a, b, b, a, rim])
    load = np.full(size, 1 / size)

    def stiffness(k, sparse):
        face = 2 * k[a] * k[b] / (k[a] + k[b])
        values = np.concatenate([face, face, -face, -face, 2 * k[rim]])
        return sparse.csc_array((values, places), shape=(size, size))

    if library == "peer":
        matrices = itertools.cycle([stiffness(k, scipy.sparse) for k in fields])
        return lambda: np.asarray(load @ scipy.sparse.linalg.spsolve(next(matrices), load))

    @pb.jit
    @pb.grad
    def gradient(k):
        return load @ pb.sparse.linalg.spsolve(stiffness(k, pb.sparse), load)

    turns = itertools.cycle(fields)

    def step():
        k = next(turns)
        return np.asarray(-np.sum(k * gradient(k)))

    return step


def gray_scott(state):
    """The rates of a two-species reaction-diffusion on a periodic grid."""

    def laplacian(z):
        return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z

    u, v = state
    reaction = u * v**2
    return np.stack(
        [
            0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
            0.08 * laplacian(v) + reaction - 0.1 * v,
        ]
    )


def reaction_state(small=False):
    side = 8 if small else 128
    return np.random.default_rng(0).uniform(0.1, 1.0, (2, side, side))


def sparse_jacobian(library, small=False):
    """The Jacobian's stored values, beside one compiled evaluation of the function.

    The two steps give different things. `sparse_jacobian_error` checks ours.
    """
    state = reaction_state(small)
    if library == "peer":
        rates = pb.jit(gray_scott)
        return lambda: rates(state)
    jacobian = pb.sparse.jacobian(gray_scott)
    return lambda: jacobian(state).data


def sparse_jacobian_error(small=False):
    """The largest error of a product with the Jacobian, against a complex step."""
    state = reaction_state(small)
    direction = np.random.default_rng(1).standard_normal(state.shape)
    product = pb.sparse.jacobian(gray_scott)(state) @ direction.ravel()
    return np.max(np.abs(product - gray_scott(state + 1e-30j * direction).imag.ravel() * 1e30))
