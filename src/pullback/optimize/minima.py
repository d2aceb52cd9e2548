"""`minimize` and `minimize_scalar`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.creation.grids import eye
from pullback.ops.reduce.refusals import refuse
from pullback.optimize.arguments import (
    Bounds,
    box,
    from_pairs,
    given_derivative,
    method_of,
    paired,
    real_array,
    settings,
    unsupported,
    vector,
    with_args,
)
from pullback.optimize.constraints import Constrained, Rows, listed, rows_of
from pullback.optimize.descent import Bfgs, Conjugate, Lbfgs, Line, descend
from pullback.optimize.intervals import bracketed_minimum, downhill_bracket, sample
from pullback.optimize.multipliers import augmented_lagrangian
from pullback.optimize.recorded import (
    Recorded,
    Stopping,
    all_finite,
    clipped,
    recorded,
    rounding,
    searching,
    wide,
)
from pullback.optimize.results import MinimumResult, OptimizeResult, SimplexResult
from pullback.optimize.simplex import first_corners, nelder_mead
from pullback.optimize.solutions import Minimum, estimate, solution
from pullback.optimize.trust_region import Quadratic, trust_region
from pullback.transforms.boundary import Boundary
from pullback.transforms.derivatives import grad, value_and_grad
from pullback.transforms.jacobians import jacfwd
from pullback.transforms.vmap import vmap

Function = Callable[..., Any]

_LIMITED_MEMORY = ("L-BFGS-B", "TNC", "SLSQP")
_NEWTON = ("Newton-CG", "dogleg", "trust-ncg", "trust-exact", "trust-krylov", "trust-constr")
_METHODS = ("BFGS", "CG", *_LIMITED_MEMORY, *_NEWTON, "Nelder-Mead")


class _Problem(NamedTuple):
    """What a search is given. `gradient` and `hessian` are the user's, or None."""

    function: Recorded
    x: Tensor
    bounds: list[Any]
    gradient: Function | None
    hessian: Function | None

    def value(self, x: Tensor) -> Tensor:
        return self.function.traced(x)[0]

    def first_order(self, x: Tensor) -> Sequence[Any]:
        if self.gradient is None:
            return value_and_grad(self.value)(x)
        return self.value(x), _shaped("jac", self.gradient(x), x.shape)

    def second_order(self, x: Tensor) -> Sequence[Any]:
        hessian = self.hessian or jacfwd(lambda x: self.first_order(x)[1])
        return *self.first_order(x), _shaped("hess", hessian(x), x.shape * 2)


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> Tensor:
    if (value := as_tensor(value)).size != np.prod(shape):
        raise ShapeError(f"{name} must give shape {shape}, not {value.shape}.")
    return value.reshape(shape)


def _objective(solver: str, f: Function, x0: Tensor) -> tuple[Recorded, Tensor]:
    function, x = recorded(solver, f, x0)
    if (count := function.graph.outputs[0].size) != 1:
        raise ShapeError(f"{solver} needs a function that returns one number, not {count}.")
    return function, x


@dispatched
def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Function | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: None = None,
    options: dict[str, Any] | None = None,
) -> OptimizeResult:
    """A local minimum of `fun(x, *args)`.

    Args:
        fun: From a vector to one number.
        x0: The start.
        args: Further arguments of `fun`.
        method: "BFGS" (the default), "L-BFGS-B" (the default with bounds), "CG", "Nelder-Mead", or
            "trust-exact". SciPy's other methods that take derivatives run as the nearest of these.
        jac: `jac(x, *args)`, or True if `fun` returns it too. By default it is computed exactly.
        hess: `hess(x, *args)`, for a method that uses it. By default it is computed exactly.
        hessp: `hessp(x, v, *args)`, in its place.
        bounds: A `Bounds`, or a pair (low, high) for each unknown, in which None is no limit.
        constraints: A `LinearConstraint`, a `NonlinearConstraint` or SciPy's dict with "type",
            "fun" and "args", or a list of them. They need "SLSQP" (then the default) or
            "trust-constr", which both run as an augmented Lagrangian method.
        tol: Sets the method's tolerances.
        callback: Not supported.
        options: `maxiter`, and the method's own settings.

    Example:
        >>> import pullback as pb
        >>> best = lambda a: minimize(lambda x: np.exp(x[0]) - a * x[0], [0.0]).x[0]  # log(a)
        >>> round(float(pb.grad(best)(4.0)), 9)
        0.25
    """
    unsupported("minimize", callback=callback)
    constraints = listed(constraints)
    usual = "SLSQP" if constraints else "BFGS" if bounds is None else "L-BFGS-B"
    method = method_of("minimize", method or usual, _METHODS)
    if constraints and method not in ("SLSQP", "trust-constr"):
        raise ValueError(f"The method {method} takes no constraints. Use SLSQP.")
    if bounds is not None and method in ("BFGS", "CG"):
        raise ValueError(f"The method {method} takes no bounds. Use L-BFGS-B.")
    if method not in _NEWTON and (hess is not None or hessp is not None):
        raise ValueError(f"The method {method} uses neither hess nor hessp. Use trust-exact.")
    with Boundary((x0, args, bounds, constraints)) as boundary:
        f, jac = paired(fun, jac, args)
        function, x = _objective("minimize", f, vector("minimize", x0))
        ends = [] if bounds is None else box(from_pairs(bounds), x)
        hess = given_derivative("hess", hess, args)
        if hess is None and hessp is not None:
            hess = _from_products(with_args(hessp, args))
        search = _newton if method in _NEWTON else _simplex if method == "Nelder-Mead" else _lines
        with searching():
            if ends:
                refuse(ends[0] > ends[1], "A lower bound is above its upper bound.")
            problem = _Problem(function, clipped(x, ends), [*map(wide, ends)], jac, hess)
        if constraints:
            result = _constrained(problem, rows_of(constraints, x), ends, tol, options)
        else:
            with searching():
                found = search(problem, method, tol, options)
            result = _with_derivatives(found, function, ends)
    return boundary.export(result)


def _from_products(hessp: Function) -> Function:
    return lambda x: vmap(lambda v: as_tensor(hessp(x, v)))(eye(len(x), dtype=x.dtype))


def _with_derivatives(found: OptimizeResult, f: Recorded, ends: list[Tensor]) -> OptimizeResult:
    def value(consts: Sequence[Tensor], x: Tensor) -> Tensor:
        return f.at(consts, x)[0]

    system = Minimum(f.consts + ends, value, is_bounded=bool(ends))
    point = system, as_tensor(found.x, f.dtype).reshape(-1), found.success
    shape = found.x.shape
    x, fun = solution(*point, lambda consts, x: [x.reshape(shape), value(consts, x)])
    found = found._replace(x=x, fun=fun)
    if found.jac is not None:
        (jac,) = solution(*point, lambda consts, x: [grad(lambda x: value(consts, x))(x)])
        found = found._replace(jac=jac)
    if found.hess_inv is not None:
        found = found._replace(hess_inv=estimate(system, as_tensor(found.hess_inv, f.dtype)))
    return found


def _stopping(x: Tensor, own: dict[str, Any], **defaults: float) -> Stopping:
    """The tolerances that the user has named, and defaults that the dtype can meet for the rest."""
    eps = rounding(x)
    floors = {"gtol": eps**0.5, "xtol": eps, "ftol": eps}
    values = {n: max(d, floors[n]) if own[n] is None else own[n] for n, d in defaults.items()}
    return Stopping(eps, own["maxiter"], all(own[name] is None for name in defaults), **values)


def _status(is_met: Any, is_stuck: Any, *values: Any) -> tuple[Any, Any]:
    status = np.where(all_finite(*values), np.where(is_met, 0, np.where(is_stuck, 2, 1)), 3)
    return status == 0, status


def _lines(problem: _Problem, method: str, tol: Any, options: Any) -> OptimizeResult:
    x, n = wide(problem.x), len(problem.x)
    if method in _LIMITED_MEMORY:
        limits = {"maxiter": 15000, "maxfun": 15000, "maxcor": 10, "maxls": 40}
        own = settings("minimize", options, gtol=tol, ftol=tol, **limits)
        stop = _stopping(problem.x, own, gtol=1e-5, ftol=2.2e-9)
        blank = Lbfgs(*[np.zeros_like(x, shape=(own["maxcor"], n))] * 2)
        line, budget = Line(1e-4, 0.9, own["maxls"]), own["maxfun"]
    else:
        c2 = 0.9 if method == "BFGS" else 0.1
        own = settings("minimize", options, gtol=tol, maxiter=200 * n, c1=1e-4, c2=c2)
        stop = _stopping(problem.x, own, gtol=1e-5)
        blank = Bfgs(eye(n)) if method == "BFGS" else Conjugate(np.zeros_like(x))
        line, budget = Line(own["c1"], own["c2"], 40), np.inf
    f = Recorded("minimize", problem.first_order, problem.x)
    found = descend(f, x, problem.bounds, blank, line, stop, budget)
    return MinimumResult(
        found.point.x,
        *_status(found.is_met, found.is_stuck, *found.point),
        found.point.value,
        found.turn,
        found.evaluations,
        found.evaluations,
        jac=found.point.gradient,
        hess_inv=found.method.inverse if method == "BFGS" else None,
    )


def _newton(problem: _Problem, method: str, tol: Any, options: Any) -> OptimizeResult:
    radii = {"initial_trust_radius": 1.0, "max_trust_radius": np.inf}
    limit = 200 * len(problem.x)
    own = settings("minimize", options, gtol=tol, xtol=None, maxiter=limit, **radii)
    stop = _stopping(problem.x, own, gtol=1e-5, xtol=0.0)
    f = Recorded("minimize", problem.second_order, problem.x)
    found = trust_region(
        lambda x: Quadratic(*f(x)),
        wide(problem.x),
        problem.bounds,
        stop,
        1.0,
        lambda _: own["initial_trust_radius"],
        own["max_trust_radius"],
    )
    is_met = (found.status == 1) | ((found.status == 3) & (own["xtol"] is not None))
    success, status = _status(is_met, found.status > 1, *found.model)
    counts = (found.turn + 1,) * 3
    return MinimumResult(
        found.x, success, status, found.model.value, found.turn, *counts, jac=found.model.gradient
    )


def _constrained(
    problem: _Problem, rows: Rows, ends: list[Tensor], tol: Any, options: Any
) -> OptimizeResult:
    f, x, eps = problem.function, problem.x, rounding(problem.x)
    own = settings("minimize", options, ftol=tol, gtol=None, xtol=None, maxiter=100)
    named = [own[name] for name in ("ftol", "gtol", "xtol") if own[name] is not None]
    stop = Stopping(eps, own["maxiter"], True, gtol=max(min(named, default=1e-6), eps**0.5))
    with searching():
        model = Recorded("minimize", problem.second_order, x)
        found = augmented_lagrangian(model, rows, wide(x), problem.bounds, stop)
        success, status = _status(found.is_met, found.turn < stop.limit, found.value)
        status = np.where((status == 2) & ~found.is_feasible, 4, status)
    system = Constrained.of(f, rows, ends or box(Bounds(), x))

    def fields(consts: Sequence[Tensor], unknowns: Tensor) -> list[Any]:
        best = unknowns[: system.count].copy()
        return [best, *value_and_grad(lambda x: f.at(consts, x)[0])(best)]

    unknowns = as_tensor(np.concatenate([found.x, found.multipliers]), x.dtype)
    best, fun, jac = solution(system, unknowns, success, fields)
    counts = (found.evaluations,) * 3
    return MinimumResult(best, success, status, fun, found.turn, *counts, jac=jac)


def _simplex(problem: _Problem, method: str, tol: Any, options: Any) -> OptimizeResult:
    n, limits = len(problem.x), {"maxiter": None, "maxfev": None, "initial_simplex": None}
    own = settings("minimize", options, xatol=tol, fatol=tol, **limits)
    usual = 200 * n if own["maxiter"] is None and own["maxfev"] is None else 2**62
    limit, budget = (usual if own[name] is None else own[name] for name in ("maxiter", "maxfev"))
    tolerances = {"xtol": own["xatol"], "ftol": own["fatol"], "maxiter": limit}
    stop = _stopping(problem.x, tolerances, xtol=1e-4, ftol=1e-4)
    if (corners := own["initial_simplex"]) is None:
        corners = first_corners(wide(problem.x), problem.bounds)
    corners = wide(_shaped("initial_simplex", corners, (n + 1, n)))
    found = nelder_mead(lambda x: problem.function(x)[0][0], corners, problem.bounds, stop, budget)
    outcome = _status(found.is_met, found.evaluations < budget, found.values[0])
    return SimplexResult(found.corners[0], *outcome, found.values[0], found.turn, found.evaluations)


@dispatched
def minimize_scalar(
    fun: Function,
    bracket: Sequence[Any] | None = None,
    bounds: Sequence[Any] | None = None,
    args: Any = (),
    method: str | None = None,
    tol: float | None = None,
    options: dict[str, Any] | None = None,
) -> OptimizeResult:
    """A local minimum of `fun(x, *args)` in one number, by Brent's method.

    Args:
        fun: The function.
        bracket: Two points to go downhill from, or three of which the middle one is lowest.
        bounds: The finite ends of an interval to stay in.
        args: Further arguments of `fun`.
        method: "brent" or "golden", which are one search here, or "bounded" with `bounds`.
        tol: The relative tolerance, or with `bounds` the absolute one.
        options: `maxiter`, and `xtol` or with `bounds` `xatol`.
    """
    name, is_bounded = "minimize_scalar", bounds is not None
    method = method or ("bounded" if is_bounded else "brent")
    method = method_of(name, method, ("brent", "golden", "bounded"))
    if is_bounded != (method == "bounded") or (is_bounded and bracket is not None):
        raise ValueError('The method "bounded" needs bounds and no bracket. No other takes bounds.')
    own = settings(name, options, maxiter=500, **{"xatol" if is_bounded else "xtol": tol})
    with Boundary((bracket, bounds, args)) as boundary:
        given = bounds if bounds is not None else (0.0, 1.0) if bracket is None else bracket
        points = real_array(name, list(given))
        if points.shape not in ((2,), (2 if is_bounded else 3,)):
            raise ValueError(f"{name} needs two bounds, or a bracket of two or three numbers.")
        function, x = _objective(name, with_args(fun, args), points[0])
        with searching():
            found = _in_interval(function, wide(points), is_bounded, own)
        result = _with_derivatives(found, function, box(Bounds(*points), x) if is_bounded else [])
    return boundary.export(result)


def _in_interval(f: Recorded, points: Any, is_bounded: bool, own: dict[str, Any]) -> OptimizeResult:
    def value(x: Any) -> Any:
        return f(x[None])[0][0]

    eps = float(np.finfo(f.dtype).eps)
    xtol, rtol = (own.get("xatol") or 3e-11) / 3, own.get("xtol") or eps**0.5
    if is_bounded:
        is_interval = all_finite(points) & (points[0] <= points[1])
        refuse(~is_interval, "The bounds must be finite, with the lower one first.")
        (low, high), start, count, is_valley = points, None, 0, as_tensor(True)
    else:
        if len(points) == 2:
            a, b, c, count = downhill_bracket(value, *points)
        else:
            a, b, c, count = *(sample(value, x) for x in points), 3
        is_valley = (b.value <= np.minimum(a.value, c.value)) & ((a.x - b.x) * (b.x - c.x) > 0)
        is_valley &= b.value < np.maximum(a.value, c.value)
        if len(points) == 3:
            refuse(
                ~is_valley, "The middle point of the bracket must be between the others, and lower."
            )
        low, high, start = np.minimum(a.x, c.x), np.maximum(a.x, c.x), b.x
    best, is_met, turns = bracketed_minimum(value, low, high, start, xtol, rtol, own["maxiter"])
    outcome = _status(is_met & is_valley, ~is_valley, *best)
    return MinimumResult(best.x, *outcome, best.value, turns, count + turns + 1)
