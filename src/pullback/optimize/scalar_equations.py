"""Equations in one unknown: `root_scalar`, `brentq`, `bisect` and `newton`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce.refusals import refuse
from pullback.optimize.arguments import method_of, real_array, settings, with_args
from pullback.optimize.equations import square
from pullback.optimize.intervals import bracketed_root, sample
from pullback.optimize.recorded import Recorded, choose, rounding, searching, whole, wide
from pullback.optimize.results import ROOT_METHODS, RootResults
from pullback.optimize.solutions import System, solution
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.derivatives import jvp

Function = Callable[..., Any]

_DERIVATIVES = {"secant": 0, "newton": 1, "halley": 2}  # how many each method takes


@dispatched
def root_scalar(
    f: Function,
    args: Any = (),
    method: str | None = None,
    bracket: Sequence[Any] | None = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Any = None,
    x1: Any = None,
    xtol: float | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    options: dict[str, Any] | None = None,
) -> RootResults:
    """Solves `f(x, *args) = 0` for one number.

    Args:
        f: The function.
        args: Its further arguments.
        method: With a bracket, "brentq" or "bisect"; "brenth", "ridder" and "toms748" run as
            "brentq". With `x0`, "newton", "secant" or "halley". By default it suits the arguments.
        bracket: Two points at which `f` has opposite signs. If not, this raises `ValueError`.
        fprime: The derivative, or True if `f` returns it too. By default it is computed exactly.
        fprime2: The second derivative, likewise.
        x0: The start.
        x1: The second point of the first secant.
        xtol: The absolute tolerance.
        rtol: The relative tolerance.
        maxiter: The most iterations.
        options: Another place for the last three.

    Example:
        >>> round(float(root_scalar(lambda x: x * x - 2, bracket=(0, 2)).root), 9)
        1.414213562
    """
    if method is None and bracket is None:
        method = "halley" if fprime2 else "secant" if x1 is not None and not fprime else "newton"
    method = method_of("root_scalar", method or "brentq", ROOT_METHODS)
    own = settings("root_scalar", options, xtol=xtol, rtol=rtol, maxiter=maxiter)
    whole_f, count = with_args(f, args), 2 if fprime2 is True else int(fprime is True)
    parts: list[Any] = (
        [lambda x, i=i: whole_f(x)[i] for i in range(count + 1)] if count else [whole_f]
    )
    given: list[Any] = [fprime, fprime2]
    parts += [with_args(g, args) if g else None for g in given[count:]]
    with Boundary((args, bracket, x0, x1)) as boundary:
        if method not in _DERIVATIVES:
            if bracket is None or len(bracket) != 2:
                raise ValueError(f"The method {method} needs a bracket of two points.")
            result = _in_bracket(parts[0], bracket, method, **own)
        elif x0 is None:
            raise ValueError(f"root_scalar needs x0 for the method {method}, or else a bracket.")
        elif (start := real_array("root_scalar", x0)).size != 1:
            raise ShapeError("root_scalar needs one number for x0. For arrays there is newton.")
        else:
            result = _from_start(parts, start, x1, method, **own)
    return boundary.export(result)


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _result(
    function: Recorded, x: Any, converged: Any, shape: Any, counts: Any, method: str
) -> RootResults:
    system = System(function.consts, function.at, function.is_elementwise)
    x = as_tensor(x, function.dtype).reshape(-1)
    (x,) = solution(system, x, np.all(converged), lambda _, x: [x])
    x, converged = x.reshape(shape).copy(), converged.reshape(shape).copy()
    return RootResults(x, converged, *counts, method_index=whole(ROOT_METHODS.index(method)))


def _in_bracket(
    f: Function, bracket: Any, method: str, xtol: Any, rtol: Any, maxiter: Any
) -> RootResults:
    ends = real_array(method, list(bracket))
    if ends.size != 2:
        raise ShapeError(f"{method} needs one number at each end. For a batch there is pb.vmap.")
    ends = ends.reshape(2)
    function, _ = square(method, f, ends[0])

    def value(x: Any) -> Any:
        return function(x[None])[0][0]

    with searching():
        a, b = sample(value, wide(ends[0])), sample(value, wide(ends[1]))
        refuse(np.sign(a.value) * np.sign(b.value) > 0, "f(a) and f(b) must have different signs.")
        rtol = np.maximum(_given(rtol, 0.0), 4 * float(np.finfo(function.dtype).eps))
        best, converged, count = bracketed_root(
            value, a, b, _given(xtol, 2e-12), rtol, _given(maxiter, 100), method != "bisect"
        )
        is_nan = np.isnan(a.value) | np.isnan(b.value) | np.isnan(best.value)
        refuse(is_nan, "The function is NaN in the bracket, so the search cannot go on.")
    return _result(function, best.x, converged, (), (count, count + 2), method)


def _from_start(
    parts: Sequence[Any], start: Tensor, x1: Any, method: str, xtol: Any, rtol: Any, maxiter: Any
) -> RootResults:
    """Newton's, Halley's or the secant method, for each element by itself."""
    function, x = square(method, parts[0], start)
    chain: list[Function] = [function.traced]
    for given in parts[1 : 1 + _DERIVATIVES[method]]:
        chain.append(_slope(chain[-1]) if given is None else _on_vectors(given, start.shape))
    derivatives = Recorded(method, lambda x: [g(x) for g in chain], x)
    xtol, rtol = _given(xtol, 1.48e-8), np.maximum(_given(rtol, 0.0), 4 * rounding(x))

    def advance(state: Any) -> Any:
        (x, before, value_before, converged, has_failed), count = state
        value, *slopes = derivatives(x)
        slope = slopes[0] if slopes else (value - value_before) / (x - before)
        step = value / slope
        if method == "halley":
            correction = step * slopes[1] / slope / 2
            step = np.where(abs(correction) < 1, step / (1 - correction), step)
        step = np.where(value == 0, 0, step)
        is_sound = np.isfinite(step) & ((value == 0) | np.isfinite(slope))
        is_met = is_sound & (abs(step) <= xtol + rtol * abs(x))
        new = np.where(is_sound, x - step, x), x, value, is_met, ~is_sound
        return choose(converged | has_failed, state[0], new), count + 1

    with searching():
        x, never = wide(x), np.zeros_like(x, bool)
        points = x, x, x
        if method == "secant":
            nudged = x + np.where(x >= 0, 1, -1) * 1e-4 * (1 + abs(x))
            second = nudged if x1 is None else wide(x1).reshape(-1) + np.zeros_like(x)
            refuse(second == x, "x1 and x0 must be different.")
            pair = [(end, function(end)[0]) for end in (x, second)]
            (far, value), (near, _) = choose(abs(pair[1][1]) < abs(pair[0][1]), pair, pair[::-1])
            points = near, far, value
        (x, _, _, converged, _), count = while_loop(
            lambda state: ~np.all(state[0][3] | state[0][4]) & (state[1] < _given(maxiter, 50)),
            advance,
            ((*points, never, never), whole(0)),
        )
    calls = count * len(chain) + 2 * (method == "secant")
    return _result(function, x, converged, start.shape, (count, calls), method)


def _slope(f: Function) -> Function:
    return lambda x: jvp(f, (x,), (np.ones_like(x),))[1]


def _on_vectors(f: Function, shape: tuple[int, ...]) -> Function:
    return lambda x: as_tensor(f(x.reshape(shape))).reshape(-1) + np.zeros_like(x)


def _reported(result: RootResults, maxiter: int, full_output: bool, disp: bool) -> Any:
    if disp:
        message = f"Failed to converge within {maxiter} iterations, or met a slope of zero."
        refuse(~result.converged, message, RuntimeError)
    return (result.root, result) if full_output else result.root


@dispatched
def brentq(
    f: Function,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float | None = None,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """The root of `f(x, *args)` between `a` and `b`, by Brent's method.

    With `full_output` it gives `(root, RootResults)`. With `disp` a failure raises `RuntimeError`.
    """
    result = root_scalar(f, args, "brentq", (a, b), xtol=xtol, rtol=rtol, maxiter=maxiter)
    return _reported(result, maxiter, full_output, disp)


@dispatched
def bisect(
    f: Function,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float | None = None,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """Like `brentq`, by halving the interval."""
    result = root_scalar(f, args, "bisect", (a, b), xtol=xtol, rtol=rtol, maxiter=maxiter)
    return _reported(result, maxiter, full_output, disp)


@dispatched
def newton(
    func: Function,
    x0: Any,
    fprime: Function | None = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """A root near `x0`: by secants, by Newton's method with `fprime`, or Halley's with `fprime2`.

    For an array, `func` acts on each element by itself. With `full_output` it gives
    `(root, RootResults)`. With `disp`, a failure of any element raises `RuntimeError`.
    """
    method = "halley" if fprime2 else "newton" if fprime else "secant"
    parts = [g and with_args(g, args) for g in (func, fprime, fprime2)]
    with Boundary((x0, args, x1)) as boundary:
        result = _from_start(parts, real_array("newton", x0), x1, method, tol, rtol, maxiter)
    return _reported(boundary.export(result), maxiter, full_output, disp)
