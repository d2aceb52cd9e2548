"""Whether a point is at a root that has a derivative, whatever the search has said of it.

Newton's method first takes the point to the root. The root is regular if its Jacobian is far from
singular, and predicts the function over some distance that is far longer than the Newton step that
remains. At a multiple root there is no such distance: a long one is curved, and a short one is
either within that step or lost in rounding. A small jump looks like noise to that test, so the
function's own comparisons are consulted too.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.linalg.lenient import inv_ex
from pullback.optimize.recorded import largest, rounding, whole
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.custom.call import Tensors, is_inexact
from pullback.transforms.subgraphs import descendants
from pullback.transforms.tracing import build, replay

Function = Callable[[Tensor], Any]

_NEWTON_STEPS = 10
_NEAR = 1e-3  # a root any farther from the point is not the one that the search has found
_AGREEMENT = 0.01
_LENGTHS = np.array([4, 3, 5, 2, 6, 1, 7, 0]) / 7  # as exponents, with the likeliest first
_STEPPED = ("real_sign", "sign", "floor", "ceil", "trunc", "rint", "heaviside", "floor_divide")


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


def is_at_jump(f: Callable[[Tensors, Tensor], Any], consts: Tensors, root: Polished) -> Any:
    """Whether Newton's steps hop across a jump of `f`, as at the corner of a minimum."""
    x, eps = root.x, rounding(root.x)
    graph = build(lambda *inputs: f(inputs[:-1], inputs[-1]), [*consts, x]).pruned(effects=False)
    varied = descendants(graph, graph.inputs[-1:])
    switches = [
        y
        for equation in graph.equations
        for y in equation.outputs
        if y in varied and not equation.subgraphs
        if not is_inexact(y) or equation.primitive.name in _STEPPED
    ]
    if not switches:
        return as_tensor(False)
    graph = graph.pruned([*graph.outputs, *switches], effects=False)
    reach = root.step + 4 * eps * (abs(x) + eps) * _unremarkable(x)
    (ahead, *these), (behind, *those) = (replay(graph, [*consts, x + d]) for d in (reach, -reach))
    switched = np.any(np.stack([np.any(a != b) for a, b in zip(these, those)]))
    jump = _times(root.inverse, ahead - behind) - 2 * reach
    return switched & np.any(abs(jump) > abs(reach) / 2 + 256 * eps * _spread(root, abs(x) + 1))


def _spread(root: Polished, v: Any) -> Any:
    """How far rounding errors in proportion to `v` may move the root, over `eps`."""
    return _times(abs(root.inverse), _times(abs(root.jacobian), v))


def _unremarkable(x: Tensor) -> Tensor:
    """A direction with no pattern, and no element near zero."""
    angles = np.cos(np.arange(1, len(x) + 1) ** 2)
    return as_tensor(np.sign(angles) * (1 + abs(angles)) / 2, x.dtype)


def is_regular(f: Function, root: Polished, found: Tensor) -> Any:
    """Whether `root` is a regular root of `f`, and the one that a search meant by `found`."""
    x, eps, spread = root.x, rounding(root.x), functools.partial(_spread, root)

    # The power method on `spread` bounds the condition number in the best units.
    mode = spread(abs(x) + 1)
    is_conditioned = np.max(spread(mode) / mode) < eps**-0.75
    is_near = np.all(abs(x - found) <= _NEAR * (abs(x) + 1))

    # Probes in the unknowns' own sizes and in absolute ones, each in an unremarkable direction and
    # in that to which the function is least sensitive.
    pattern, probes, margins = _unremarkable(x), [], []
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
