"""`least_squares`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce.refusals import refuse
from pullback.optimize.arguments import (
    Bounds,
    box,
    given_derivative,
    method_of,
    unsupported,
    vector,
    with_args,
)
from pullback.optimize.equations import with_jacobian
from pullback.optimize.recorded import (
    Stopping,
    all_finite,
    clipped,
    free_unknowns,
    largest,
    recorded,
    rounding,
    searching,
    whole,
    wide,
)
from pullback.optimize.results import FitResult, OptimizeResult
from pullback.optimize.solutions import Minimum, solution
from pullback.optimize.trust_region import Squares, trust_region
from pullback.transforms.boundary import Boundary
from pullback.transforms.jacobians import jacobian

_TOLERANCE = 1e-8  # known by its identity, from one that the user has named
UNBOUNDED = (-np.inf, np.inf)


def _huber(z: Any) -> tuple[Any, Any, Any]:
    root = np.sqrt(np.where(z <= 1, 1, z))
    return np.where(z <= 1, z, 2 * root - 1), 1 / root, np.where(z <= 1, 0, -0.5 / root**3)


# Each gives the loss of a squared residual, and its first two derivatives.
_LOSSES: dict[str, Any] = {
    "linear": None,
    "soft_l1": lambda z: (2 * z / (np.sqrt(1 + z) + 1), (1 + z) ** -0.5, -0.5 * (1 + z) ** -1.5),
    "huber": _huber,
    "cauchy": lambda z: (np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2),
    "arctan": lambda z: (np.arctan(z), 1 / (1 + z * z), -2 * z / (1 + z * z) ** 2),
}


def _cost(loss: Any, residual: Any, scale: Any) -> Any:
    if loss is None:
        return np.sum(residual * residual) / 2
    return scale * scale * np.sum(loss(np.square(residual / scale))[0]) / 2


def _model(loss: Any, residual: Any, matrix: Any, scale: Any) -> Squares:
    """With a loss, the rows are weighed so that their squares have its slope and its curvature."""
    if loss is None:
        return Squares(_cost(loss, residual, scale), residual, matrix)
    z = np.square(residual / scale)
    _, slope, curvature = loss(z)
    weights = np.sqrt(np.maximum(slope + 2 * z * curvature, float(np.finfo(float).eps)))
    return Squares(
        _cost(loss, residual, scale), residual * slope / weights, weights[:, None] * matrix
    )


@dispatched
def least_squares(
    fun: Callable[..., Any],
    x0: Any,
    jac: Any = "2-point",
    bounds: Any = UNBOUNDED,
    method: str = "trf",
    ftol: float | None = _TOLERANCE,
    xtol: float | None = _TOLERANCE,
    gtol: float | None = _TOLERANCE,
    x_scale: Any = None,
    loss: str | Callable[[Any], Any] = "linear",
    f_scale: Any = 1.0,
    diff_step: None = None,
    tr_solver: str | None = None,
    tr_options: None = None,
    jac_sparsity: None = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    callback: None = None,
    workers: None = None,
) -> OptimizeResult:
    """A local minimum of `sum(loss(fun(x, *args, **kwargs) ** 2)) / 2`.

    The search is Gauss-Newton's in a trust region. The solution's derivative uses the full Hessian.

    Args:
        fun: From a vector to a vector of residuals.
        x0: The start, within the bounds.
        jac: `jac(x, *args, **kwargs)`. For any of SciPy's strings it is computed exactly.
        bounds: A pair (lower, upper), or a `Bounds`.
        method: "trf", "dogbox" or "lm", which are one search here.
        ftol: The relative change in the cost at which to stop, or None.
        xtol: The same for the step.
        gtol: The size of the gradient at which to stop, or None.
        x_scale: The natural size of each unknown, or "jac" to take it from the Jacobian. By default
            that is 1, and "jac" for "lm".
        loss: "linear", "soft_l1", "huber", "cauchy", "arctan", or a function that gives the loss
            and its first two derivatives.
        f_scale: The residual at which the loss starts to bend.
        diff_step: Not supported, nor are `tr_options`, `jac_sparsity`, `verbose`, `callback` and
            `workers`.
        tr_solver: None or "exact".
        max_nfev: The most evaluations; by default 100 for each unknown.
        args: Further arguments of `fun`.
        kwargs: Its keyword arguments.
    """
    name = "least_squares"
    unsupported(name, diff_step=diff_step, tr_options=tr_options, jac_sparsity=jac_sparsity)
    unsupported(name, verbose=verbose, callback=callback, workers=workers)
    if tr_solver not in (None, "exact"):
        unsupported(name, **{f"tr_solver={tr_solver!r}": True})
    method = method_of(name, method, ("trf", "dogbox", "lm"))
    if not callable(loss) and loss not in _LOSSES:
        raise ValueError(f"loss is a function or one of {', '.join(_LOSSES)}, not {loss!r}.")
    if isinstance(x_scale, str) and x_scale != "jac":
        raise ValueError(f'x_scale is "jac" or positive numbers, not {x_scale!r}.')
    if not hasattr(bounds, "lb") and len(bounds) != 2:
        raise ValueError("The bounds of least_squares are a pair (lower, upper), or a Bounds.")
    rho, args, kwargs = loss if callable(loss) else _LOSSES[loss], tuple(args), kwargs or {}
    with Boundary((x0, args, kwargs, bounds, f_scale)) as boundary:
        function, x = recorded(name, with_args(fun, args, **kwargs), vector(name, x0))
        both = with_jacobian(name, function, given_derivative("jac", jac, args, **kwargs), x)
        limits = bounds if hasattr(bounds, "lb") else Bounds(*bounds)
        ends, scale = [] if bounds is UNBOUNDED else box(limits, x), as_tensor(f_scale, x.dtype)
        tolerances = [0.0 if tol is None else tol for tol in (gtol, xtol, ftol)]
        refines = all(tol is _TOLERANCE for tol in tolerances)
        limit = (100 * len(x) if max_nfev is None else max_nfev) - 1
        stop = Stopping(rounding(x), limit, refines, *tolerances)
        with searching():
            walls = [*map(wide, ends)]
            found = trust_region(
                lambda x: _model(rho, *both(x), scale=wide(scale)),
                _inside(wide(x), walls),
                walls,
                stop,
                _weights(x_scale, method),
                lambda size: (100 if method == "lm" else 1) * np.where(size > 0, size, 1),
            )
            message = "The residuals or their Jacobian are not finite at the start."
            refuse(~all_finite(*found.model), message)
            status = np.where(found.status == 5, 3, found.status)  # the step is lost in rounding
        count = len(function.consts)

        def cost(consts: Sequence[Tensor], x: Tensor) -> Any:
            return _cost(rho, function.at(consts, x), consts[count])

        def slopes(consts: Sequence[Tensor], x: Tensor) -> list[Any]:
            matrix, residual = jacobian(lambda x: (function.at(consts, x),) * 2, has_aux=True)(x)
            model = _model(rho, residual, matrix, consts[count])
            free = free_unknowns(model.gradient, x, consts[count + 1 :]) > 0
            return [model.jacobian, model.gradient, largest(np.where(free, model.gradient, 0))]

        system = Minimum([*function.consts, scale, *ends], cost, is_bounded=bool(ends))
        point = system, as_tensor(found.x, x.dtype), status > 0
        x, residual, least = solution(*point, lambda c, x: [x, function.at(c, x), cost(c, x)])
        matrix, gradient, optimality = solution(*point, slopes)
        sides = whole(x >= ends[1]) - whole(x <= ends[0]) if ends else np.zeros_like(x, int)
        counts = found.turn, found.turn + 1, found.turn + 1
        result = FitResult(x, status > 0, status, residual, *counts, jac=matrix, cost=least)
    return boundary.export(result._replace(grad=gradient, optimality=optimality, active_mask=sides))


def _inside(x: Any, bounds: list[Any]) -> Any:
    """The start, a little off any bound, where the function may have an infinite slope."""
    if not bounds:
        return x
    low, high = bounds
    refuse(low >= high, "Each lower bound must be strictly less than its upper bound.")
    refuse(clipped(x, bounds) != x, "The initial guess is outside of the bounds.")
    gap = np.minimum(1e-10 * np.maximum(abs(x), 1), (high - low) / 2)
    return np.where(x == low, x + gap, np.where(x == high, x - gap, x))


def _weights(x_scale: Any, method: str) -> Any:
    if isinstance(x_scale, str) or (x_scale is None and method == "lm"):
        return None
    if x_scale is None:
        return 1.0
    refuse(~((sizes := wide(x_scale)) > 0), "x_scale must be positive.")
    return 1 / sizes
