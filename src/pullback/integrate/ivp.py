"""`solve_ivp` and `odeint`: initial value problems, with SciPy's arguments."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from pullback import ops
from pullback.core.ir import Graph
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.capturing import as_arguments
from pullback.integrate.forward import GIVEN, TOO_MANY_EVENTS, Settings, Solved
from pullback.integrate.problems import Problem, event_rule, posed
from pullback.integrate.results import MESSAGES, OdeResult, OdeSolution, UnknownSteps
from pullback.integrate.solvers import UNLIMITED
from pullback.transforms.boundary import Boundary

# The algorithm that serves each of SciPy's names.
_METHODS = {
    "RK45": "RK45", "RK23": "RK23", "DOP853": "DOP853",
    "Radau": "Radau", "BDF": "Radau", "LSODA": "Radau",
}  # fmt: skip
_EVENT_ROOM = 16
_ODEINT_TOLERANCE = 1.49012e-8


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    first_step: Any = None,
    max_step: Any = np.inf,
    jac: Any = None,
    max_events: int | None = None,
) -> OdeResult:
    """Solves `y' = fun(t, y, *args)` from `y0`, as `scipy.integrate.solve_ivp` does.

    The result is differentiable in `y0`, the times, `args` and whatever the functions close over.
    The derivatives of a failed solve are NaN.

    Args:
        fun: Gives an array or a list like `y`. It is captured, once for each path through it.
        t_span: The first and the last time, in either order.
        y0: A real or complex vector. The states have its dtype, and are computed in float64.
        method: "RK45", "RK23", "DOP853" or, for stiff equations, "Radau". "BDF" and "LSODA" are
            served by Radau too.
        t_eval: The sorted times at which to give the state. Without them it is given after each
            step; under `jit` or `vmap` only the first and the last of those can be read.
        dense_output: Makes `.sol`, the state as a function of time.
        events: Functions of `(t, y, *args)` whose zeros are wanted. Each may have the attributes
            `terminal` and `direction`.
        vectorized: `fun` is given `y` as a column.
        args: Further arguments for `fun`, `jac` and the events.
        rtol: The relative error allowed in a step, of the state and of its derivatives.
        atol: The absolute error allowed: one number, or one for each entry.
        first_step: The length of the first step to try.
        max_step: The longest step.
        jac: The Jacobian of `fun` in `y`, as a matrix or a function. It is derived by default.
        max_events: The solve fails if an event that is not terminal occurs more often. Under `jit`
            or `vmap` it is 16 by default, and unused places hold NaN.

    Example:
        >>> import pullback as pb
        >>> def end(k):
        ...     return solve_ivp(lambda t, y: -k * y, (0, 1), [1.0], rtol=1e-8).y[0, -1]
        >>> round(float(pb.grad(end)(2.0)), 5)
        -0.13534
    """
    algorithm = _METHODS.get(getattr(method, "__name__", method))
    if algorithm is None:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}.")
    if jac is not None and algorithm != "Radau":
        warnings.warn(f"jac has no effect on {algorithm}, which is explicit.", stacklevel=2)
        jac = None
    if len(t_span) != 2:
        raise ValueError(
            f"t_span is the first and the last time, but it has {len(t_span)} entries."
        )
    if max_events is not None and max_events < 1:
        raise ValueError(f"max_events must be at least 1, not {max_events}.")
    args, watched = as_arguments(args), [events] if callable(events) else list(events or ())

    def bound(f: Any) -> Any:
        return (lambda t, y: f(t, y, *args)) if callable(f) else f

    def rate(t: Tensor, y: Tensor) -> Any:
        return fun(t, y[:, None] if vectorized else y, *args)

    with Boundary((t_span, y0, t_eval, args)) as boundary:
        first_step = np.nan if first_step is None else first_step
        settings = Settings(UNLIMITED, rtol, atol, max_step, first_step)
        functions = rate, bound(jac), list(map(bound, watched))
        problem, graphs = posed("solve_ivp", algorithm, *functions, t_span, as_tensor(y0), settings)
        times = None if t_eval is None else _checked_times(t_eval, problem)
        solved, rooms = _solved(problem, times, watched, graphs, max_events)
        result, end = _result(problem, solved, rooms, times is None)
        result = result._replace(t_events=None, y_events=None) if events is None else result
        dense = OdeSolution(problem, end, boundary.returns_tensors) if dense_output else None
    return boundary.export(result)._replace(sol=dense)


def _checked_times(t_eval: Any, problem: Problem) -> Tensor:
    times = as_tensor(t_eval, np.float64)
    if times.ndim != 1:
        raise ValueError(f"t_eval must be a vector, not shape {times.shape}.")
    if mode.capture is None:
        t0, t1, values = problem.t0.item(), problem.t1.item(), times.numpy()
        if not np.all((min(t0, t1) <= values) & (values <= max(t0, t1))):
            raise ValueError(f"The times in t_eval are not all within t_span, ({t0}, {t1}).")
        if np.any(np.diff(values) * np.sign(t1 - t0) < 0):
            raise ValueError("The times in t_eval are not sorted in the direction of t_span.")
    return times


def _solved(
    problem: Problem,
    times: Tensor | None,
    events: Sequence[Any],
    graphs: tuple[Graph, ...],
    max_events: int | None,
) -> tuple[Solved, list[int]]:
    """The solution, and the places for each event. An eager solve that lacks room runs again."""
    is_eager, event_room = mode.capture is None, max_events or _EVENT_ROOM
    step_room = min(max(2**18 // len(problem.y0), 16), 1024) if is_eager else 0
    while True:
        rules = tuple(event_rule(event, event_room) for event in events)
        places = ops.zeros(step_room) if times is None else times
        every_step = is_eager and times is None
        solved = problem.solve(places, events=graphs, rules=rules, every_step=every_step)
        if is_eager and max_events is None and solved.code == TOO_MANY_EVENTS:
            event_room *= 16
        elif every_step and solved.steps > step_room:
            step_room = 2 ** int(solved.steps).bit_length()
        else:
            return solved, [rule.room for rule in rules]


def _result(
    problem: Problem, solved: Solved, rooms: list[int], wants_steps: bool
) -> tuple[OdeResult, Tensor]:
    """The result, and the time at which the solve has ended."""
    is_eager, end = mode.capture is None, len(solved.times) - sum(rooms) - 1

    def places(start: int, count: int) -> slice:
        if is_eager:
            count = int(np.sum(solved.kinds.numpy()[start : start + count] >= GIVEN))
        return slice(start, start + count)

    given, states = places(0, end), problem.as_states(solved.states)
    t, y = solved.times[given], states[given]
    if wants_steps:
        # The last step is also the end, which moves with `t_span` or an event.
        last = places(end, 1)
        inner = slice(0, max(given.stop - (last.stop - last.start), 0))
        t = ops.concatenate([problem.t0[None], solved.times[inner], solved.times[last]])
        y = ops.concatenate([problem.as_states(problem.y0[None]), states[inner], states[last]])
    t, y = (UnknownSteps(t, 0), UnknownSteps(y.T, 1)) if wants_steps and not is_eager else (t, y.T)
    starts = end + 1 + np.cumsum([0, *rooms])
    own = list(map(places, starts.tolist(), rooms))
    counts = solved.rates, solved.jacobians, 2 * solved.jacobians, solved.code
    found = [solved.times[x] for x in own], [states[x] for x in own]
    return OdeResult(t, y, None, *found, *(map(int, counts) if is_eager else counts)), solved.times[
        end
    ]


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Callable[..., Any] | None = None,
    col_deriv: bool = False,
    full_output: bool = False,
    *,
    rtol: Any = None,
    atol: Any = None,
    h0: Any = 0.0,
    hmax: Any = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
) -> Any:
    """The state at each of the times `t`, one to a row, as `scipy.integrate.odeint` gives it.

    It is `solve_ivp` with the Radau method. After a failure the remaining rows are NaN, and an
    eager call warns.

    Args:
        func: Gives the derivative from `(y, t, *args)`.
        y0: The state at `t[0]`.
        t: Times that never fall, or never rise.
        args: Further arguments for `func` and `Dfun`.
        Dfun: Gives the Jacobian. It is derived by default.
        col_deriv: `Dfun` gives the transpose.
        full_output: Also returns a dict, whose "nst", "nfe" and "nje" each hold one total: of
            steps, evaluations and Jacobians. An eager call adds "message".
        rtol: The relative error allowed in a step. It is 1.49012e-8 by default.
        atol: The absolute error, with the same default.
        h0: The first step to try, unless it is 0.
        hmax: The longest step, unless it is 0.
        mxstep: The most steps for each interval of `t` on average, unless it is 0.
        tfirst: The functions take `(t, y, *args)`.
    """
    args = as_arguments(args)

    def called(f: Any, time: Tensor, y: Tensor) -> Any:
        return f(time, y, *args) if tfirst else f(y, time, *args)

    def jac(time: Tensor, y: Tensor) -> Any:
        return as_tensor(called(Dfun, time, y)).T if col_deriv else called(Dfun, time, y)

    with Boundary((y0, t, args)) as boundary:
        times = as_tensor(t, np.float64)
        if times.ndim != 1 or not times.size:
            raise ValueError(f"t must be a vector with at least one time, not shape {times.shape}.")
        if mode.capture is None and {1, -1} <= set(np.sign(np.diff(times.numpy()))):
            raise ValueError("The times in t must never fall, or never rise.")
        rtol, atol = (_ODEINT_TOLERANCE if x is None else x for x in (rtol, atol))
        most = mxstep * (len(times) - 1) or UNLIMITED
        settings = Settings(most, rtol, atol, hmax or np.inf, abs(h0) or np.nan)
        functions = (lambda time, y: called(func, time, y)), None if Dfun is None else jac, ()
        start = ops.atleast_1d(as_tensor(y0))
        problem, _ = posed("odeint", "Radau", *functions, (times[0], times[-1]), start, settings)
        solved = problem.solve(times)
        info: dict[str, Any] = {"nst": solved.steps, "nfe": solved.rates, "nje": solved.jacobians}
        info = {key: total[None] for key, total in info.items()}
        if mode.capture is None:
            has_failed = (code := int(solved.code)) < 0
            info["message"] = MESSAGES[code] if has_failed else "Integration successful."
            if has_failed:
                warnings.warn(info["message"], scipy.integrate.ODEintWarning, stacklevel=2)
        states = problem.as_states(solved.states[:-1])
    return boundary.export((states, info) if full_output else states)
