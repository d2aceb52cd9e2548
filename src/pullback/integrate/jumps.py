"""Refusing a derivative where the function jumps at a place that moves.

The derivative of `where(t < p, 1, 0)` in `p` is 0 at every point, but that of its integral is 1.
A solver's derivative equations cannot see such a term. So where a function has `switches`, the
rules look whether an outcome changes, and whether the function jumps there. `where(y > 0, y, 0)`
does not. Where it may hide some, they look for a jump in its values that no outcome explains.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.errors import GradientError
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.rules import same_spec
from pullback.transforms.batching import Shared
from pullback.transforms.control.cond_rules import any_example
from pullback.transforms.control.while_loop import while_loop

_HALVINGS = 40
_MOST_PLACES = 16  # in one interval
_NOISE = 1e-3, 1e-7  # relative and absolute: what a solver inside the function may jump by

Probe = Callable[[Tensor], list[Tensor]]


class _Sample(NamedTuple):
    x: Tensor
    value: Tensor
    outcomes: Tensor


def _chosen(condition: Tensor, a: _Sample, b: _Sample) -> _Sample:
    return _Sample(*(ops.where(condition, x, y) for x, y in zip(a, b)))


def jumps_between(probe: Probe, start: Any, end: Any, scale: Any) -> Tensor:
    """Whether a function jumps between two points. `probe` runs a graph of `with_switches`."""
    points = list(map(as_tensor, (start, end)))
    found = list(map(probe, points))

    def search(method: Callable[..., Tensor], i: int) -> Tensor:
        def sample(x: Tensor) -> _Sample:
            results = probe(x)
            return _Sample(x, results[0], results[i])

        return method(sample, *(_Sample(x, y[0], y[i]) for x, y in zip(points, found)), scale)

    jumps = search(_at_switches, 1)
    return jumps | search(_unexplained, 2) if len(found[0]) > 2 else jumps


def _at_switches(
    sample: Callable[[Tensor], _Sample], first: _Sample, last: _Sample, scale: Any
) -> Tensor:
    """Closes in on each change of an outcome. A continuous function's change there dwindles."""

    def change(left: _Sample, right: _Sample) -> Tensor:
        a, b = left.value, right.value
        return ops.max(ops.maximum(abs(b - a) - 1e-6 * abs(a), 0.0) / scale)

    def halve(carry: Any) -> Any:
        left, right, count = carry
        middle = sample((left.x + right.x) / 2)
        is_before = ops.all(middle.outcomes == left.outcomes)
        return _chosen(is_before, middle, left), _chosen(is_before, right, middle), count + 1

    def next_place(carry: Any) -> Any:
        left, places, _ = carry
        small = 0.01 * change(left, last)
        _, right, count = while_loop(
            lambda carry: (change(*carry[:2]) > small) & (carry[2] < _HALVINGS),
            halve,
            (left, last, as_tensor(0)),
        )
        return right, places + 1, count == _HALVINGS

    def goes_on(carry: Any) -> Tensor:
        left, places, jumps = carry
        return ops.any(left.outcomes != last.outcomes) & (places < _MOST_PLACES) & ~jumps

    return while_loop(goes_on, next_place, (first, as_tensor(0), as_tensor(False)))[2]


def _unexplained(
    sample: Callable[[Tensor], _Sample], first: _Sample, last: _Sample, scale: Any
) -> Tensor:
    """Closes in on the half that is further from a straight line, while that does not dwindle."""

    def between(left: _Sample, right: _Sample) -> tuple[_Sample, ...]:
        return left, sample((left.x + right.x) / 2), right

    def bend(left: _Sample, middle: _Sample, right: _Sample) -> Tensor:
        a, b, c = left.value, middle.value, right.value
        return ops.max(ops.maximum(abs(a - 2 * b + c) - noise, 0.0) / scale)

    def halve(carry: Any) -> Any:
        (left, middle, right), count = carry
        before, after = between(left, middle), between(middle, right)
        is_before = bend(*before) > bend(*after)
        return tuple(_chosen(is_before, x, y) for x, y in zip(before, after)), count + 1

    noise = _NOISE[0] * ops.maximum(abs(first.value), abs(last.value)) + _NOISE[1]
    small = 0.01 * bend(*(whole := between(first, last)))
    (left, _, right), count = while_loop(
        lambda carry: (bend(*carry[0]) > small) & (carry[1] < _HALVINGS),
        halve,
        (whole, as_tensor(0)),
    )
    return (count == _HALVINGS) & ops.all(left.outcomes == right.outcomes)


def _refuse(jumps: Any, remedy: str) -> Any:
    if np.any(jumps):
        raise GradientError(
            "The function that is integrated jumps at a place that moves with what is "
            "differentiated, and the derivative would leave that out. For a second derivative, a "
            f"kink is such a jump. {remedy} To leave it out, compare pb.stop_gradient(x)."
        )
    return jumps


# Raises if its operand is true, and otherwise gives it.
refuse_jump_p: Primitive = Primitive(
    "refuse_jump",
    _refuse,
    spec=same_spec,
    batch=lambda args, _, remedy: Shared(refuse_jump_p(any_example(args[0]), remedy=remedy)),
    has_effect=True,
    lowering="check",
)
