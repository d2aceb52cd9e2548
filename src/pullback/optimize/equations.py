"""Systems of equations: `root`, `fsolve` and `fixed_point`."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.linalg.lenient import solve_ex
from pullback.ops.reduce.refusals import refuse
from pullback.optimize.arguments import (
    method_of,
    paired,
    real_array,
    settings,
    unsupported,
    with_args,
)
from pullback.optimize.recorded import (
    Recorded,
    Stopping,
    all_finite,
    largest,
    length,
    recorded,
    rounding,
    searching,
    whole,
    wide,
)
from pullback.optimize.results import OptimizeResult, RootResult
from pullback.optimize.solutions import System, solution
from pullback.optimize.trust_region import Equations, trust_region
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.jacobians import jacobian


def square(solver: str, f: Callable[[Tensor], Any], x0: Tensor) -> tuple[Recorded, Tensor]:
    """`recorded`, for a function that must have as many results as unknowns."""
    function, x = recorded(solver, f, x0)
    if (count := function.graph.outputs[0].size) != len(x):
        raise ShapeError(
            f"{solver} needs as many equations as unknowns, but the function gives {count} for "
            f"{len(x)}. For other systems there is least_squares."
        )
    return function, x


def with_jacobian(solver: str, f: Recorded, jac: Any, x: Tensor) -> Recorded:
    """The function with its Jacobian, which is `jac` if the user has given one."""

    def both(x: Tensor) -> list[Any]:
        if jac is None:
            return jacobian(lambda x: (f.traced(x),) * 2, has_aux=True)(x)[::-1]
        y, matrix = f.traced(x), np.atleast_2d(as_tensor(jac(x)))
        if matrix.shape != (len(y), len(x)):
            raise ShapeError(f"jac must give shape {(len(y), len(x))}, not {matrix.shape}.")
        return [y, matrix]

    return Recorded(solver, both, x)


@dispatched
def root(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: None = None,
    options: dict[str, Any] | None = None,
) -> OptimizeResult:
    """Solves `fun(x, *args) = 0`, by Newton's method in a trust region.

    Args:
        fun: From a vector to one of the same length.
        x0: The start.
        args: Further arguments of `fun`.
        method: "hybr" or "lm", which are one search here.
        jac: `jac(x, *args)`, or True if `fun` returns it too. By default it is computed exactly.
        tol: The relative step at which to stop.
        callback: Not supported.
        options: `xtol`, `maxfev` (or `maxiter`), `factor` and `diag`.

    Example:
        >>> import pullback as pb
        >>> cube_root = lambda a: root(lambda x: x**3 - a, [1.0]).x[0]
        >>> round(1 / float(pb.grad(cube_root)(8.0)), 9)
        12.0
    """
    method_of("root", method, ("hybr", "lm"))
    unsupported("root", callback=callback)
    own = settings("root", options, xtol=tol, maxfev=0, maxiter=0, factor=100, diag=None)
    with Boundary((x0, args)) as boundary:
        f, jac = paired(fun, jac, args)
        function, x = square("root", f, real_array("root", x0).reshape(-1))
        both, eps = with_jacobian("root", function, jac, x), rounding(x)
        limit = (own["maxfev"] or own["maxiter"] or 200 * (len(x) + 1)) - 1
        xtol = eps**0.5 if own["xtol"] is None else own["xtol"]
        with searching():
            # In this unit the squares neither overflow nor underflow.
            unit = largest(function(x)[0])
            unit = np.where(unit > 0, unit, 1)

            def model_at(x: Any) -> Equations:
                residual, matrix = (y / unit for y in both(x))
                return Equations(residual @ residual / 2, residual, matrix)

            stop = Stopping(eps, limit, own["xtol"] is None, xtol=xtol)
            weights = None if own["diag"] is None else wide(own["diag"])
            found = trust_region(
                model_at,
                wide(x),
                (),
                stop,
                weights,
                lambda n: own["factor"] * np.where(n > 0, n, 1),
            )
            success = _is_root(found.x, found.model, xtol, eps, unit)
            status = np.where(success, 1, np.where(found.turn >= limit, 2, 5))
        system = System(function.consts, function.at, function.is_elementwise)
        x, value = solution(
            system, as_tensor(found.x, x.dtype), success, lambda c, x: [x, function.at(c, x)]
        )
        count = found.turn + 1
    return boundary.export(RootResult(x, success, status, value, found.turn, count + 1, count))


def _is_root(x: Any, model: Equations, xtol: Any, eps: float, unit: Any) -> Any:
    """Short steps do not show it: they also end a search in a hollow that is above zero."""
    residual = abs(model.residual)
    floor = 100 * eps * (abs(model.jacobian) @ abs(x) + np.minimum(1 / unit, 1))
    newton = solve_ex(model.jacobian, model.residual).result
    is_near = length(newton) <= 10 * xtol * (xtol + length(x))
    return np.all(residual == 0) | (all_finite(*model) & (is_near | np.all(residual <= floor)))


@dispatched
def fsolve(
    func: Callable[..., Any],
    x0: Any,
    args: Any = (),
    fprime: Callable[..., Any] | None = None,
    full_output: bool = False,
    col_deriv: bool = False,
    xtol: float | None = None,
    maxfev: int = 0,
    band: None = None,
    epsfcn: None = None,
    factor: float = 100,
    diag: Any = None,
) -> Any:
    """The `x` of `root`. A failure warns, and raises `RuntimeError` where the call is captured.

    With `full_output` it gives `(x, {"nfev", "njev", "fvec"}, status, message)` and does neither.
    The message is None where the call is captured.
    """
    unsupported("fsolve", col_deriv=col_deriv, band=band, epsfcn=epsfcn)
    options = {"xtol": xtol, "maxfev": maxfev, "factor": factor, "diag": diag}
    result = root(func, x0, args, jac=fprime, options=options)
    if full_output:
        info = {"nfev": result.nfev, "njev": result.njev, "fvec": result.fun}
        return result.x, info, result.status, None if mode.capture else result.message
    if mode.capture is not None:
        advice = "To go on after a failure, use root and read its success."
        refuse(~result.success, f"fsolve has found no root. {advice}", RuntimeError)
    elif not result.success:
        warnings.warn(result.message, RuntimeWarning, stacklevel=3)
    return result.x


@dispatched
def fixed_point(
    func: Callable[..., Any],
    x0: Any,
    args: Any = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Any:
    """The `x` with `func(x, *args) == x`. If it is not found, this raises `RuntimeError`.

    Args:
        func: From an array to one of the same shape.
        x0: The start.
        args: Further arguments of `func`.
        xtol: The relative change of each element at which to stop.
        maxiter: The most iterations.
        method: "del2" speeds up each element by Aitken's rule, and "iteration" only repeats `func`.
    """
    accelerates = method_of("fixed_point", method, ("del2", "iteration")) == "del2"
    with Boundary((x0, args)) as boundary:
        start = real_array("fixed_point", x0)
        function, x = square("fixed_point", with_args(func, args), start)
        eps = rounding(x)

        def advance(state: Any) -> Any:
            old, _, count = state
            (new,) = function(old)
            if accelerates:
                (next_,) = function(new)
                bend = next_ - 2 * new + old
                new = np.where(bend == 0, next_, old - np.square(new - old) / bend)
            size = np.where(old == 0, 1, abs(old))
            is_met = abs(new - old) <= np.maximum(xtol * size, 4 * eps * largest(old))
            return new, np.all(is_met & np.isfinite(new)), count + 1

        with searching():
            found, success, _ = while_loop(
                lambda state: ~state[1] & (state[2] < maxiter),
                advance,
                (wide(x), as_tensor(False), whole(0)),
            )
            refuse(~success, f"Failed to converge after {maxiter} iterations.", RuntimeError)
        system = System(
            function.consts, lambda c, x: function.at(c, x) - x, function.is_elementwise
        )
        (x,) = solution(system, as_tensor(found, x.dtype), success, lambda _, x: [x])
        x = x.reshape(start.shape).copy()
    return boundary.export(x)
