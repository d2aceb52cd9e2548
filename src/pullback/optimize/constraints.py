"""Constraints as rows `low <= c(x) <= high`, and the equation that a minimum within them solves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.linalg.lenient import cholesky_ex
from pullback.ops.reduce.refusals import refuse
from pullback.ops.shape.reshaping import broadcast_to
from pullback.optimize.arguments import unsupported, with_args
from pullback.optimize.recorded import Recorded, largest, rounding
from pullback.optimize.regularity import Polished
from pullback.optimize.solutions import System
from pullback.transforms.custom.call import Tensors
from pullback.transforms.derivatives import grad
from pullback.transforms.jacobians import jacfwd


class LinearConstraint(NamedTuple):
    """`lb <= A @ x <= ub`. All three may be tensors, unlike SciPy's."""

    A: Any
    lb: Any = -np.inf
    ub: Any = np.inf
    keep_feasible: bool = False


class NonlinearConstraint(NamedTuple):
    """`lb <= fun(x) <= ub`. The derivatives are computed exactly, whatever `jac` and `hess` are."""

    fun: Callable[[Any], Any]
    lb: Any
    ub: Any
    jac: Any = None
    hess: Any = None
    keep_feasible: bool = False


class Rows(NamedTuple):
    """All constraints as one function to a vector, and its limits."""

    function: Recorded
    low: Tensor
    high: Tensor


def listed(constraints: Any) -> list[Any]:
    is_many = type(constraints) in (list, tuple)
    return list(constraints) if is_many else [] if constraints is None else [constraints]


def _parts(given: Any) -> tuple[Callable[[Tensor], Any], Any, Any]:
    if isinstance(given, Mapping):
        if (kind := str(given.get("type")).lower()) not in ("eq", "ineq") or "fun" not in given:
            raise ValueError('A dict of constraints needs a "fun", and a "type" of "eq" or "ineq".')
        return (
            with_args(given["fun"], tuple(given.get("args", ()))),
            0,
            0 if kind == "eq" else np.inf,
        )
    if not hasattr(given, "A") and not hasattr(given, "fun"):
        raise TypeError(
            "A constraint is a LinearConstraint, a NonlinearConstraint or a dict, not "
            f"{type(given).__name__}."
        )
    unsupported("minimize", keep_feasible=bool(np.any(given.keep_feasible)))
    if hasattr(given, "fun"):
        return given.fun, given.lb, given.ub
    matrix = as_tensor(given.A) if isinstance(given.A, list | tuple) else given.A
    return lambda x: matrix @ x, given.lb, given.ub


def rows_of(constraints: list[Any], x: Tensor) -> Rows:
    functions, lows, highs = zip(*map(_parts, constraints))
    sizes: list[int] = []

    def values(x: Tensor) -> list[Any]:
        parts = [as_tensor(f(x.copy())).reshape(-1) for f in functions]
        if any(part.dtype.kind not in "fi" for part in parts):
            raise TypeError(
                "A constraint must give real numbers, such as `x[0] - 1` for x[0] >= 1."
            )
        sizes.extend(map(len, parts))
        return [np.concatenate(parts)]

    def limit(given: Any, size: int) -> Tensor:
        if (end := as_tensor(given, x.dtype)).size not in (1, size):
            raise ShapeError(f"A constraint gives {size} numbers, but has {end.size} limits.")
        return broadcast_to(end.reshape(-1), (size,))

    function = Recorded("minimize", values, x)
    low, high = (as_tensor(np.concatenate([*map(limit, own, sizes)])) for own in (lows, highs))
    refuse(~(low <= high), "A constraint's lower limit is above its upper one.")
    return Rows(function, low, high)


@dataclass
class Constrained(System):
    """Karush, Kuhn and Tucker's conditions. The unknowns are `x`, and then each row's multiplier.

    `f` gives the objective and the rows, of which the first are `x` itself, for its bounds. The
    last two consts are the rows' limits. A row either is at a limit, or has a multiplier of zero.
    """

    count: int = 0  # the length of `x`

    @classmethod
    def of(cls, objective: Recorded, rows: Rows, bounds: list[Tensor]) -> "Constrained":
        def f(consts: Tensors, x: Tensor) -> tuple[Any, Any]:
            own = rows.function.at(consts[len(objective.consts) :], x)
            return objective.at(consts, x)[0], np.concatenate([x, own])

        limits = [as_tensor(np.concatenate(pair)) for pair in zip(bounds, (rows.low, rows.high))]
        return cls([*objective.consts, *rows.function.consts, *limits], f, count=len(bounds[0]))

    def choices(self, consts: Tensors, x: Tensor) -> list[Tensor]:
        """-1 or 1 for a row that is held at its lower or its upper limit."""
        (low, high), y = consts[-2:], x[self.count :]
        return [as_tensor(np.where((y == 0) & (low == high), 1, np.sign(y)), np.int64)]

    def residual(self, consts: Tensors, x: Tensor) -> Any:
        (low, high, side), x, y = consts[-3:], x[: self.count], x[self.count :]

        def lagrangian(x: Tensor) -> tuple[Any, Any]:
            value, rows = self.f(consts, x)
            return value + np.sum(np.where(side == 0, 0, y * rows)), rows

        slope, rows = grad(lagrangian, has_aux=True)(x)
        return np.concatenate([slope, np.where(side == 0, y, rows - np.where(side < 0, low, high))])

    def slope(self, consts: Tensors, x: Tensor) -> Any:
        return jacfwd(lambda x: self.residual(consts, x))(x)

    def admits(self, consts: Tensors, root: Polished) -> Any:
        (low, high, side), n = consts[-3:], self.count
        x, y = root.x[:n], root.x[n:]
        slopes, rows = jacfwd(lambda x: (self.f(consts, x)[1],) * 2, has_aux=True)(x)
        # Within rounding of a row's coming into play, the two sides have different derivatives.
        noise = 16 * rounding(y) * (abs(root.inverse) @ (abs(root.jacobian) @ abs(root.x)))
        is_held = (low == high) | (side * y > noise[n:])
        is_inside = np.minimum(rows - low, high - rows) > abs(slopes) @ noise[:n]
        # The inverse's first block is that of the Hessian along the held rows, and zero across.
        normals = root.jacobian[n:, :n]
        normals = normals / np.where(side == 0, 1, np.max(abs(normals), axis=1))[:, None]
        along = root.inverse[:n, :n] * largest(root.jacobian[:n, :n])
        curves_up = cholesky_ex((along + along.T) / 2 + normals.T @ normals).info == 0
        return curves_up & np.all(np.where(side == 0, is_inside, is_held))
