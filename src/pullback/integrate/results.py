"""What `solve_ivp` returns."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from pullback import ops
from pullback.core.errors import CaptureError, user_line
from pullback.core.ir import Var
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate import forward
from pullback.integrate.problems import Problem
from pullback.transforms.boundary import Boundary

MESSAGES = {
    forward.FINISHED: "The solver reached the end of the interval.",
    forward.TERMINATED: "A terminal event ended the solve.",
    forward.STUCK: "The required step size is less than the spacing between numbers. The solution "
    "may blow up there, or its derivative may be NaN.",
    forward.TOO_MANY_STEPS: "The solver has taken all the steps that mxstep allows.",
    forward.TOO_MANY_EVENTS: "An event occurred more often than max_events allows.",
    forward.BAD_INPUT: "The times are out of order or NaN, or max_step is not positive.",
}


class OdeResult(NamedTuple):
    """SciPy's fields. It is a tree, so it can be returned from `jit` and `vmap`.

    Attributes:
        code: `status`, with a negative number of its own for each way to fail.
    """

    t: Any
    y: Any
    sol: Any
    t_events: Any
    y_events: Any
    nfev: Any
    njev: Any
    nlu: Any
    code: Any

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple(self)[key]

    @property
    def status(self) -> Any:
        """0 at the end of the interval, 1 at a terminal event and -1 after a failure."""
        return max(self.code, -1) if type(self.code) is int else np.maximum(self.code, -1)

    @property
    def success(self) -> Any:
        return self.code >= 0

    @property
    def message(self) -> str:
        """Why the solve ended. For a batch, it is about the worst."""
        code = as_tensor(self.code)
        if type(code._value) is Var:
            return "The solve has not run yet. Return its result, or its status."
        return MESSAGES[int(code.numpy().min())]


class UnknownSteps:
    """Stands for `.t` or `.y` where the number of steps is unknown. It has only their ends."""

    def __init__(self, ends: Tensor, axis: int) -> None:
        self._ends, self._axis = ends, axis

    @property
    def T(self) -> "UnknownSteps":
        return UnknownSteps(self._ends.T, self._ends.ndim - 1 - self._axis)

    def __getitem__(self, index: Any) -> Any:
        parts = list(index) if isinstance(index, tuple) else [index]
        if any(x is None for x in parts):
            self._refuse()
        place = next((i for i, x in enumerate(parts) if x is ...), len(parts))
        given = [x for x in parts if x is not ...]
        parts = given[:place] + [slice(None)] * (self._ends.ndim - len(given)) + given[place:]
        step, picked = parts[self._axis], self._ends[index]
        if isinstance(step, int | np.integer) and step in (0, -1):
            return picked
        if not (isinstance(step, slice) and step == slice(None)):
            self._refuse()
        return UnknownSteps(picked, self._axis and picked.ndim - 1)

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        return len(self._ends) if self._axis else self._refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise CaptureError(
            f"The steps of a solve_ivp are used at {user_line()}, but under jit, vmap or scan "
            "their number is not known. Pass t_eval, or read only an end, as in sol.y[:, -1]."
        )

    __array__ = __neg__ = __abs__ = __pow__ = __matmul__ = __rmatmul__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = _refuse


class OdeSolution:
    """The solution as a function of time. Each call repeats the solve, so give it all the times.

    Attributes:
        t_min: The earlier end of the interval that was solved.
        t_max: The later end.
    """

    def __init__(self, problem: Problem, end: Tensor, gives_tensors: bool) -> None:
        self._problem, self._end, self._gives_tensors = problem, end.detach(), gives_tensors
        ends = ops.fmin(problem.t0, end), ops.fmax(problem.t0, end)
        self.t_min, self.t_max = ends if gives_tensors else (x.item() for x in ends)

    def __call__(self, t: Any) -> Any:
        """The state at one time, or a column for each of several. Past the end it solves on."""
        boundary = Boundary(t)
        gives_tensors = self._gives_tensors or boundary.returns_tensors
        with boundary:
            problem, times = self._problem, as_tensor(t, np.float64)
            if times.ndim > 1:
                raise ValueError(f"A solution takes one time or a vector, not shape {times.shape}.")
            direction = ops.where(problem.t1 < problem.t0, -1.0, 1.0)
            along = direction * times.reshape(-1).detach()
            if mode.capture is None and not ops.all(along >= direction * problem.t0):
                raise ValueError(f"The solution starts at t = {problem.t0.item()}, and not before.")
            order = ops.argsort(along)
            furthest = ops.fmax(ops.max(along, initial=-np.inf), direction * self._end)
            solved = problem._replace(t1=direction * furthest).solve(times.reshape(-1)[order])
            states = problem.as_states(solved.states[ops.argsort(order)])
            result = states.T if times.ndim else states[0]
        return result if gives_tensors else np.array(result.numpy())
