"""Whether a point is at a root that has a derivative, whatever the search has said of it.

Newton's method first takes the point to the root. The root is regular if its Jacobian is far from
singular, and predicts the function over some distance that is far longer than the Newton step that
remains. At a multiple root there is no such distance: a long one is curved, and a short one is
either within that step or lost in rounding.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.linalg.lenient import inv_ex
from pullback.optimize.recorded import largest, rounding, whole
from pullback.transforms.control.while_loop import while_loop

Function = Callable[[Tensor], Any]

_NEWTON_STEPS = 10
_NEAR = 1e-3  # a root any farther from the point is not the one that the search has found
_AGREEMENT = 0.01
_LENGTHS = np.array([4, 3, 5, 2, 6, 1, 7, 0]) / 7  # as exponents, with the likeliest first


class Polished(NamedTuple):
    """A point, its residual, its Jacobian (or the diagonal of that), the inverse, and the step."""

    x: Any
    residual: Any
    jacobian: Any
    inverse: Any
    step: Any


def _times(matrix: Any, v: Any) -> Any:
    return matrix * v if matrix.ndim == 1 else matrix @ v


def polished(f: Function, slope: Function, x: Tensor, is_diagonal: bool) -> Polished:
    """Newton's steps, for as long as they shrink."""

    def advance(state: Any) -> Any:
        old, _, count = state
        x = old.x - old.step
        residual, jacobian = f(x), slope(x)
        inverse = 1 / jacobian if is_diagonal else inv_ex(jacobian).inverse
        step = _times(inverse, residual)
        shrinks = (count == 0) | (largest(step) < largest(old.step))
        matters = np.any(abs(step) > 4 * rounding(x) * abs(x))
        return Polished(x, residual, jacobian, inverse, step), shrinks & matters, count + 1

    zeros = np.zeros_like(x)
    matrix = zeros if is_diagonal else np.zeros_like(x, shape=(len(x), len(x)))
    start = Polished(x, zeros, matrix, matrix, zeros), as_tensor(True), whole(0)
    return while_loop(lambda state: state[1] & (state[2] < _NEWTON_STEPS), advance, start)[0]


def is_regular(f: Function, root: Polished, found: Tensor) -> Any:
    """Whether `root` is a regular root of `f`, and the one that a search meant by `found`."""
    x, eps = root.x, rounding(root.x)

    def spread(v: Any) -> Any:
        """How far rounding errors in proportion to `v` may move the root, over `eps`."""
        return _times(abs(root.inverse), _times(abs(root.jacobian), v))

    # The power method on `spread` bounds the condition number in the best units.
    mode = spread(abs(x) + 1)
    is_conditioned = np.max(spread(mode) / mode) < eps**-0.75
    is_near = np.all(abs(x - found) <= _NEAR * (abs(x) + 1))

    # Probes in the unknowns' own sizes and in absolute ones, each in an unremarkable direction and
    # in that to which the function is least sensitive.
    angles = np.cos(np.arange(1, len(x) + 1) ** 2)
    pattern = as_tensor(np.sign(angles) * (1 + abs(angles)) / 2, x.dtype)
    probes, margins = [], []
    for size in np.where(x == 0, largest(x), abs(x)), abs(x) + 1:
        soft = _times(root.inverse, pattern * _times(abs(root.jacobian), size))
        unit = largest(soft / size)
        probes += [pattern * size, soft / unit]
        margins += [size, np.minimum(size, spread(size) / unit)]
    probes, margins = np.stack(probes), np.stack(margins)
    lengths = as_tensor(256 * eps * (0.01 / (256 * eps)) ** _LENGTHS, x.dtype)

    def probe(state: Any) -> Any:
        passed, i = state
        scale, kind = lengths[i // len(probes)], i % len(probes)
        moved = x + scale * probes[kind]
        error = _times(root.inverse, f(moved) - root.residual) - (moved - x)
        agrees = np.maximum(abs(error), abs(root.step)) < _AGREEMENT * scale * margins[kind]
        return passed | (agrees if root.jacobian.ndim == 1 else np.all(agrees)), i + 1

    passed, _ = while_loop(
        lambda state: ~np.all(state[0]) & (state[1] < len(lengths) * len(probes)),
        probe,
        (np.zeros_like(x, bool), whole(0)),
    )
    return is_conditioned & is_near & np.all(passed)
