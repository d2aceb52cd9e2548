"""From the arguments of `solve_ivp` to the operands of its primitive."""

import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Graph
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.capturing import as_reals, captured, from_reals
from pullback.integrate.events import EventRule
from pullback.integrate.forward import Settings, Solved, System
from pullback.integrate.ivp_rules import solve_p
from pullback.integrate.stepping import EPS, TINY
from pullback.transforms.boundary import handles


class Problem(NamedTuple):
    """An initial value problem in real float64 numbers.

    Attributes:
        dtype: That of the states that the user gets.
    """

    system: System
    settings: Settings
    t0: Tensor
    t1: Tensor
    y0: Tensor
    consts: list[Tensor]
    dtype: np.dtype

    def solve(self, times: Tensor, **changes: Any) -> Solved:
        """The `changes` are to the system."""
        operands = *self.settings, self.t0, self.y0, self.t1, times, *self.consts
        return Solved(*solve_p(*operands, **self.system._replace(**changes)._asdict()))

    def as_states(self, rows: Tensor) -> Tensor:
        if self.dtype.kind == "c":
            real, imag = ops.split(rows, 2, axis=1)
            rows = real + 1j * imag
        return as_tensor(rows, self.dtype)


def posed(
    name: str,
    method: str,
    fun: Callable[[Tensor, Tensor], Any],
    jac: Any,
    events: Sequence[Callable[[Tensor, Tensor], Any]],
    span: Sequence[Any],
    y0: Tensor,
    settings: Settings,
) -> tuple[Problem, tuple[Graph, ...]]:
    """The problem, and the graphs of its events."""
    if y0.ndim != 1 or not y0.size:
        raise ValueError(f"y0 must be a vector with at least one entry, not shape {y0.shape}.")
    dtype = y0.dtype if kind_of(y0.dtype) in "fc" else np.dtype(np.float64)
    y0 = as_tensor(y0, np.complex128 if dtype.kind == "c" else np.float64)
    t0, t1, start = handles([*(_number(t, "A time of t_span") for t in span), as_reals([y0])])
    if mode.capture is None and not ops.all(ops.isfinite(start)):
        raise ValueError("Every entry of y0 must be finite.")

    def rate(t: Tensor, y: Tensor) -> Tensor:
        value = _fitting(fun(t, *from_reals(y, [y0])), y0, "The right-hand side")
        if value.size != 1 and value.shape not in (y0.shape, (*y0.shape, 1)):
            raise ShapeError(
                f"The right-hand side gives shape {value.shape} for a y of {y0.shape}."
            )
        return as_reals([ops.broadcast_to(value.reshape(-1), y0.shape)])

    def jacobian(t: Tensor, y: Tensor) -> Tensor:
        value: Any = jac(t, *from_reals(y, [y0])) if callable(jac) else jac
        value = _fitting(value.toarray() if scipy.sparse.issparse(value) else value, y0, "jac")
        if (value := ops.atleast_2d(value)).shape != 2 * y0.shape:
            raise ShapeError(f"jac gives shape {value.shape} for a y of {y0.shape}.")
        if dtype.kind != "c":
            return value
        return ops.vstack(
            [ops.hstack([value.real, -value.imag]), ops.hstack([value.imag, value.real])]
        )

    def watched(event: Callable[[Tensor, Tensor], Any]) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda t, y: _number(event(t, *from_reals(y, [y0])), "An event's value")

    functions = [rate, *map(watched, events), *([] if jac is None else [jacobian])]
    (rate_graph, *graphs), consts = captured(name, functions, [t0, start])
    system = System(method, rate_graph, None if jac is None else graphs.pop())
    settings = _checked(settings, y0, abs(t1 - t0))
    return Problem(system, settings, t0, t1, start, consts, dtype), tuple(graphs)


def _number(value: Any, what: str) -> Tensor:
    if (x := as_tensor(value)).size != 1 or x.dtype.kind == "c":
        raise ValueError(f"{what} must be one real number, not {x.dtype} of shape {x.shape}.")
    return as_tensor(x, np.float64).reshape(())


def _fitting(value: Any, y0: Tensor, what: str) -> Tensor:
    if value is None:
        raise TypeError(f"{what} returns None.")
    if (x := as_tensor(value)).dtype.kind == "c" and y0.dtype.kind != "c":
        raise TypeError(f"{what} is complex, but y0 is real. Pass a complex y0.")
    return as_tensor(x, y0.dtype)


def _checked(given: Settings, y0: Tensor, span: Tensor) -> Settings:
    """Of several relative tolerances, the strictest serves for all."""
    most, *numbers = given
    rtol, atol, max_step, first_step = (as_tensor(x, np.float64).detach() for x in numbers)
    if {rtol.shape, atol.shape} - {(), y0.shape}:
        raise ValueError(
            f"rtol and atol are each one number, or {len(y0)}: one for each entry of y."
        )
    if mode.capture is None:
        if not ops.all(atol >= 0):
            raise ValueError("atol cannot be negative.")
        if not max_step > 0:
            raise ValueError("max_step must be positive.")
        if first_step <= 0 or first_step > span:
            raise ValueError("first_step must be positive, and no longer than t_span.")
        if ops.any(rtol < 100 * EPS):
            warnings.warn(f"rtol is too small, and is raised to {100 * EPS:.1e}.", stacklevel=4)
    atol = ops.broadcast_to(ops.maximum(atol, TINY), y0.shape)
    atol = ops.concatenate([atol, atol]) if y0.dtype.kind == "c" else atol
    return Settings(most, ops.maximum(ops.min(rtol), 100 * EPS), atol, max_step, first_step)


def event_rule(event: Any, room: int) -> EventRule:
    """From the function's attributes. A terminal one needs room for just its count."""
    owner = getattr(event, "__func__", event)
    if mode.capture is not None and hasattr(owner, "__dict__"):
        mode.capture.watch(owner)  # under `jit`, its attributes are keys
    terminal = getattr(event, "terminal", None) or 0
    if terminal < 0 or terminal != int(terminal):
        raise ValueError(f"An event's terminal is a bool or a positive count, not {terminal}.")
    direction = int(np.sign(getattr(event, "direction", 0)))
    return EventRule(direction, int(terminal), int(terminal) or operator.index(room))
