"""The table of solvers: what each is timed beside, and how its result is checked."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Solver(NamedTuple):
    """A row of the table.

    Attributes:
        work: What a step does.
        module: Where the function of the row's name is, which makes the steps.
        beside: What ours is timed beside.
        target: The least ratio of the fastest peer's time to ours.
        styles: The peer's ways to do it, each with its options.
        first_call: The seconds that our first call may take, if that is limited.
    """

    work: str
    module: str
    beside: str
    target: float
    styles: tuple[dict, ...] = ({},)
    first_call: float | None = None

    @property
    def sides(self):
        """The options of each peer, by a name for it."""
        return {" ".join(["peer", *style.values()]): style for style in self.styles}


_MODES = ("reverse", "forward")

SOLVERS = {
    "adaptive_ode": Solver(
        "gradient of a Lotka-Volterra fit to 100 times, RK45, `rtol=1e-8`",
        "solvers_ode",
        "Diffrax",
        5,
        tuple({"mode": mode} for mode in _MODES),
    ),
    "stiff_ode": Solver(
        "gradient of Robertson's kinetics to t = 1e5 in its three rates, `rtol=1e-6`",
        "solvers_ode",
        "Diffrax",
        3,
        tuple({"method": f"Kvaerno{n}", "mode": mode} for n in (3, 4, 5) for mode in _MODES),
    ),
    "sparse_product": Solver(
        "gradient of `sum((A @ x) ** 2)`, 1,000,000 nonzeros",
        "solvers_sparse",
        "SciPy's two products",
        1.2,
    ),
    "poisson": Solver(
        "gradient of compliance in each cell's conductivity, a 200 × 200 grid",
        "solvers_sparse",
        "SciPy's forward solve",
        1 / 1.3,
    ),
    "sparse_jacobian": Solver(
        "the Jacobian of a two-species reaction-diffusion on 128 × 128",
        "solvers_sparse",
        "one evaluation",
        1 / 20,
        first_call=2,
    ),
    "taylor": Solver(
        "eighth derivative of a 3 × 64 tanh network at 1,000 points",
        "solvers_taylor",
        "JAX's `jet`",
        1.5,
    ),
}


class SolverStep(NamedTuple):
    """A step, and the function that gives the error of its first result, if a reference exists."""

    step: Callable
    error: Callable | None

    def __call__(self):
        return (np.asarray(self.step()),)


def load(name, side, small=False):
    solver = SOLVERS[name]
    module = importlib.import_module(f"benchmarks.{solver.module}")
    library, options = ("pullback", {}) if side == "pullback" else ("peer", solver.sides[side])

    def error(result):
        if name == "sparse_jacobian":  # whose peer computes something else
            return module.sparse_jacobian_error(small) if side == "pullback" else 0.0
        return np.max(np.abs(result / module.reference(name, small) - 1))

    has_reference = name == "sparse_jacobian" or hasattr(module, "reference")
    step = getattr(module, name)(library, small, **options)
    return SolverStep(step, error if has_reference else None)


def is_right(ours, theirs):
    """Whether our record is as accurate as the peer's, or else agrees with it."""
    if "inaccuracy" in ours:
        return ours["inaccuracy"] <= max(theirs["inaccuracy"], 1e-12)
    return bool(np.allclose(ours["summary"], theirs["summary"], 0, 1e-8 * ours["summary"][0]))
