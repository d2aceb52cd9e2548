"""Pullback beside PyTorch and JAX. Run `python -m benchmarks --help` from the checkout.

To profile one workload:

    from benchmarks import load

    step = load("mlp")
    step()  # one whole step, giving the loss
    print(step.function.explain())  # `step.function(*step.arguments)` is what `step()` calls
"""

import importlib

from benchmarks import solvers
from benchmarks.cases import CASES, LIBRARIES, Step


def load(
    name: str, library: str = "pullback", scale: int = 1, **sizes
) -> Step | solvers.SolverStep:
    """One workload in one library, at its starting numbers and not yet called.

    `sizes` replace those of its problem, as in `load("attention", length=512)`.
    """
    if name in solvers.SOLVERS:
        return solvers.load(name, library, **sizes)
    problem = CASES[name].problem(scale, **sizes)
    module = importlib.import_module(f"benchmarks.with_{LIBRARIES[library].package}")
    return getattr(module, problem.kind)(problem, LIBRARIES[library].compiled)
