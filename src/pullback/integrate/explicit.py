"""The explicit Runge-Kutta pairs. Their coefficients are SciPy's, and so are their steps."""

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import Polynomial

from pullback import ops
from pullback.core.tensor import Tensor
from pullback.integrate.stepping import TINY, Field, Trial, growth
from pullback.ops.index.gathers import scatter_p
from pullback.transforms.control.scan import scan

_SAFETY = 0.9
_MOST_UNROLLED = 400  # equations of the user's, over all the stages of a step


class _Tableau(NamedTuple):
    """Weights on the slopes of the stages.

    Attributes:
        inputs: Row `i` gives the state of stage `i`, and row `last` that at the end of the step.
            Later stages serve only for `terms`.
        errors: One estimate of the error, or two of different orders.
        terms: Those of a `Piece`.
    """

    nodes: np.ndarray
    inputs: np.ndarray
    last: int
    errors: np.ndarray
    terms: np.ndarray
    order: int


@functools.cache
def _tableau(name: str) -> _Tableau:
    source = getattr(scipy.integrate, name)
    last, order = source.n_stages, source.error_estimator_order
    rows = [*source.A, source.B, *getattr(source, "A_EXTRA", ())]
    inputs = np.array([np.pad(row, (0, len(rows) - len(row))) for row in rows])
    nodes = np.array([*source.C, 1.0, *getattr(source, "C_EXTRA", ())])
    if name != "DOP853":
        return _Tableau(nodes, inputs, last, source.E[None], source.P.T, order)
    # Its interpolant is a sum over x, x(1-x), x²(1-x), x²(1-x)² and so on.
    first, end, change = *np.eye(len(rows))[[0, last]], inputs[last]
    weights = np.array([change, first - change, 2 * change - first - end, *source.D])
    x = Polynomial([0, 1])
    basis = [(x ** (k // 2 + 1) * (1 - x) ** ((k + 1) // 2)).coef[1:] for k in range(len(weights))]
    powers = np.array([np.pad(row, (0, len(weights) - len(row))) for row in basis])
    return _Tableau(
        nodes, inputs, last, np.array([source.E5, source.E3]), powers.T @ weights, order
    )


class RungeKutta:
    """A `Method` whose memory is the slope at the start of the step.

    Args:
        name: "RK23", "RK45" or "DOP853".
        cost: The equations in the user's function. A long one is called from one place, in a loop.
    """

    def __init__(self, name: str, cost: int) -> None:
        self._tableau = tableau = _tableau(name)
        self.order, self.degree = tableau.order, len(tableau.terms)
        self._unrolls = tableau.last < 8 and cost * tableau.last <= _MOST_UNROLLED

    def start(self, field: Field, t: Tensor, y: Tensor) -> Tensor:
        return field.rate(t, y[: field.size])

    def resume(self, field: Field, t: Tensor, y: Tensor, memory: Any, jumped: Tensor) -> Tensor:
        return self.start(field, t, y)

    def work(self, field: Field, trials: Tensor, memory: Any) -> tuple[Any, Any]:
        return 1 + trials * (self._count(field) - 1), 0

    def _count(self, field: Field) -> int:
        return len(self._tableau.nodes) if field.is_dense else self._tableau.last + 1

    def trial(self, field: Field, t: Tensor, y: Tensor, h: Tensor, memory: Any) -> Trial:
        tableau, count = self._tableau, self._count(field)
        slopes = (self._unrolled if self._unrolls else self._looped)(field, t, y, h, memory)
        new = y + h * _mixed(tableau.inputs[tableau.last], slopes)
        scale = field.scale(y, new)
        errors = [field.mean_square(h * _mixed(row, slopes) / scale) for row in tableau.errors]
        error = errors[0]
        if len(errors) == 2:  # the estimates of orders 5 and 3 together act as one of order 7
            error = error * (error / (error + 0.01 * errors[1] + TINY))
        terms = ops.stack([h * _mixed(row[:count], slopes) for row in tableau.terms])
        slope = ops.where(error < 1, slopes[tableau.last], memory)
        return Trial(new, terms, error, _SAFETY * growth(error, self.order), slope)

    def _unrolled(self, field: Field, t: Tensor, y: Tensor, h: Tensor, first: Tensor) -> Any:
        slopes = [first]
        for node, row in zip(self._tableau.nodes[1:].tolist(), self._tableau.inputs[1:]):
            change = _mixed(row, [slope[: field.size] for slope in slopes])
            slopes.append(field.rate(t + node * h, y[: field.size] + h * change))
        return slopes

    def _looped(self, field: Field, t: Tensor, y: Tensor, h: Tensor, first: Tensor) -> Any:
        def stage(slopes: Tensor, x: tuple[Tensor, ...]) -> tuple[Tensor, None]:
            i, node, row = x
            change = ops.sum(row[:, None] * slopes[:, : field.size], axis=0)
            return scatter_p(
                slopes, field.rate(t + node * h, y[: field.size] + h * change), i
            ), None

        tableau, count = self._tableau, self._count(field)
        rows = np.arange(1, count), tableau.nodes[1:count], tableau.inputs[1:count, :count]
        return scan(stage, ops.pad(first[None], ((0, count - 1), (0, 0))), rows)[0]


def _mixed(weights: np.ndarray, slopes: Any) -> Tensor:
    """The weighted sum of slopes that are in a list, or the rows of an array."""
    if isinstance(slopes, Tensor):
        weights = weights[: len(slopes)]
        return ops.sum(weights[:, None] * slopes[: len(weights)], axis=0)
    return functools.reduce(ops.add, (w * x for w, x in zip(weights.tolist(), slopes) if w))
