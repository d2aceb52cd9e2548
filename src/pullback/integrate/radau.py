"""Radau IIA of order 5, for stiff equations.

A step is the cubic that starts at `y` and obeys the equation at three nodes. Newton's method finds
its changes `z` at those nodes. See Hairer and Wanner, Solving Ordinary Differential Equations II,
section IV.8.
"""

from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.stepping import EPS, Field, Trial, growth, mean_square
from pullback.ops.linalg.solving import inv_p
from pullback.transforms.control.cond import cond
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.vmap import vmap

_NODES = np.array([0.4 - 0.1 * 6**0.5, 0.4 + 0.1 * 6**0.5, 1.0])
_POWERS = np.arange(1, 4)
_TERMS = np.linalg.inv(_NODES[:, None] ** _POWERS)  # from `z` to the cubic's coefficients


def _values(fractions: np.ndarray) -> np.ndarray:
    """From `z` to the cubic's changes at these fractions of the step."""
    return fractions[:, None] ** _POWERS @ _TERMS


def _slopes(fractions: np.ndarray) -> np.ndarray:
    """From `z` to its slopes there, times the step."""
    return _POWERS * fractions[:, None] ** (_POWERS - 1) @ _TERMS


# In the eigenvectors of `_slopes(_NODES)`, Newton's system of 3n equations falls apart into a real
# one of n, a complex one and its conjugate.
_roots, _vectors = (x.astype(np.complex128) for x in np.linalg.eig(_slopes(_NODES)))
_real, _upper = np.argsort(_roots.imag)[1:]
_REAL, _COMPLEX = float(_roots.real[_real]), complex(_roots[_upper])
_FROM = np.stack([_vectors.real[:, _real], _vectors.real[:, _upper], -_vectors.imag[:, _upper]], 1)
_INTO = np.linalg.inv(_FROM)

# The error comes from how far the cubic is from obeying the equation at the start of the step. For
# a stiff entry that says nothing of the cubic between the nodes, so that is checked inside too.
_CHECKS = np.array([0.0, 0.4])
_CHECK_WEIGHTS = _NODES.prod() / np.abs(_CHECKS[:, None] - _NODES).prod(axis=1)

_MOST_ITERATIONS = 7


class _Memory(NamedTuple):
    """What one trial leaves for the next.

    Attributes:
        terms: Those of the last step that held, whose length was `h`.
        inverses: Of Newton's matrices: the real one, and both parts of the complex one.
        h_inverted: The step for which they were made, or 0 if new ones are due.
    """

    terms: Tensor
    h: Tensor
    inverses: Tensor
    h_inverted: Tensor
    rates: Tensor
    jacobians: Tensor


class Radau:
    """A `Method` for a Jacobian whose blocks have `n` rows."""

    order = degree = 3

    def __init__(self, n: int) -> None:
        self._n = n

    def start(self, field: Field, t: Tensor, y: Tensor) -> _Memory:
        terms, inverses = ops.zeros((3, field.size)), ops.zeros((3, self._n, self._n))
        return _Memory(terms, as_tensor(np.inf), inverses, *map(as_tensor, (0.0, 0, 0)))

    def resume(self, field: Field, t: Tensor, y: Tensor, memory: Any, jumped: Tensor) -> _Memory:
        return memory._replace(h=ops.where(jumped, np.inf, memory.h))

    def work(self, field: Field, trials: Tensor, memory: Any) -> tuple[Any, Any]:
        return memory.rates, memory.jacobians

    def trial(self, field: Field, t: Tensor, y: Tensor, h: Tensor, memory: Any) -> Trial:
        n, state = field.size, y[: field.size]
        is_due = ~(abs(h - memory.h_inverted) <= 1e-3 * abs(h))
        inverses = cond(is_due, lambda: _inverses(field, t, state, h), lambda: memory.inverses)
        ahead = 1 + _NODES[:, None] * (h / memory.h)
        guess = _mixed(ahead**_POWERS - 1, memory.terms)
        z, converged, iterations = _newton(field, t, state, h, guess, inverses)

        checks = _CHECKS[: 1 + field.is_dense]
        points = checks if n == len(y) else np.concatenate([checks, _NODES])
        rates = vmap(field.rate)(t + h * points, state + _mixed(_values(points), z))
        if n < len(y):
            integrals = h * _mixed(np.linalg.inv(_slopes(_NODES)), rates[len(checks) :, n:])
            z = ops.concatenate([z, integrals], axis=1)
        defects = rates[: len(checks)] - _mixed(_slopes(checks), z) / h
        errors = [_applied(inverses[0], defects[:, :n]), h / _REAL * defects[:, n:]]
        new = y + z[2]
        errors = ops.concatenate(errors, axis=1) * _CHECK_WEIGHTS[: len(checks), None]
        error = ops.max(field.mean_square(errors / field.scale(y, new)))
        if not field.is_dense:  # the estimate is of order 3, but the end of the step of order 5
            error = error * ops.minimum(100 * field.rtol ** (2 / 3), 1.0)
        error = ops.where(converged, error, np.inf)

        held, terms = error < 1, _mixed(_TERMS, z)
        safety = 0.9 * (2 * _MOST_ITERATIONS + 1) / (2 * _MOST_ITERATIONS + iterations)
        factor = ops.where(converged, safety * growth(error, self.order), 0.5)
        is_fresh = held & (iterations <= 2)
        memory = _Memory(
            ops.where(held, terms[:, :n], memory.terms),
            ops.where(held, h, ops.where(converged, memory.h, np.inf)),
            inverses,
            ops.where(is_fresh, ops.where(is_due, h, memory.h_inverted), 0.0),
            memory.rates + 3 * iterations + len(points),
            memory.jacobians + is_due,
        )
        # A slightly different step is not worth new matrices.
        return Trial(new, terms, error, ops.where(is_fresh & (factor < 1.2), 1.0, factor), memory)


def _inverses(field: Field, t: Tensor, y: Tensor, h: Tensor) -> Tensor:
    jacobian = field.jacobian(t + 0.5 * h, y)
    jacobian = ops.where(ops.isfinite(jacobian), jacobian, 0.0)  # such as that of sqrt at 0
    diagonal = ops.eye(len(jacobian)) / h
    real, both = (inv_p(root * diagonal - jacobian, strict=False) for root in (_REAL, _COMPLEX))
    return ops.stack([real, both.real, both.imag])


def _newton(
    field: Field, t: Tensor, y: Tensor, h: Tensor, guess: Tensor, inverses: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The changes at the nodes, whether they have converged, and the iterations taken."""
    atol, times = field.atol[: field.size], t + h * _NODES
    tolerance = ops.maximum(10 * EPS / field.rtol, ops.minimum(0.03, ops.sqrt(field.rtol)))

    def iterate(carry: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        z, before, _, _, count = carry
        rates = vmap(field.rate)(times, y + z)[:, : field.size]
        residual = _mixed(_INTO, rates - _mixed(_slopes(_NODES), z) / h)
        by_real, by_imag = (_applied(inverses[k], residual[1:]) for k in (1, 2))
        parts = _applied(inverses[0], residual[0]), by_real[0] - by_imag[1], by_real[1] + by_imag[0]
        z = z + (change := _mixed(_FROM, ops.stack(parts)))
        scale = atol + field.rtol * ops.maximum(abs(y), abs(y + z[2]))
        size = ops.sqrt(mean_square((change / scale).reshape(-1)))
        # What remains is a geometric series. A change far below the tolerance may be just noise.
        ratio = size / before
        converged = (size * ratio < tolerance * (1 - ratio)) | (size <= 1e-3 * tolerance)
        # An error in one block of the Jacobian reaches the next an iteration late.
        is_hopeful = (ratio < 1) | ((count < 2) & (size < np.inf))
        return z, size, converged, is_hopeful & (count + 1 < _MOST_ITERATIONS), count + 1

    start = guess, *map(as_tensor, (np.nan, False, True, 0))
    z, _, converged, _, count = while_loop(lambda carry: ~carry[2] & carry[3], iterate, start)
    return z, converged, count


def _mixed(weights: Any, rows: Tensor) -> Tensor:
    """`weights @ rows` for three rows, as elementwise work that fuses."""
    return weights[:, :1] * rows[0] + weights[:, 1:2] * rows[1] + weights[:, 2:] * rows[2]


def _applied(block: Tensor, vectors: Tensor) -> Tensor:
    """A block diagonal matrix times each vector."""
    return (vectors.reshape(-1, len(block)) @ block.T).reshape(vectors.shape)
