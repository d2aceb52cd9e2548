"""Giving a solution the derivative of the equation that it solves, or else NaN.

The value is what the search found. The derivative is that of a second graph, which is built only
if it is needed: it polishes the point, checks it, and applies the implicit function theorem.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pullback.core.ir import Graph
from pullback.core.mode import mode, no_grad
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.family import chain_p
from pullback.ops.elementwise.identity import overwrite_p, stop_gradient
from pullback.ops.linalg.lenient import cholesky_ex, solve_ex
from pullback.ops.rules import zeros_of
from pullback.optimize.regularity import Polished, is_at_jump, is_regular, polished
from pullback.transforms.custom.call import Rule, Seeds, Tensors, custom_p, for_batch, is_inexact
from pullback.transforms.custom.roots import implicit_rule
from pullback.transforms.derivatives import grad, jvp
from pullback.transforms.jacobians import jacfwd, jacobian
from pullback.transforms.subgraphs import Flags, linearized_graph, present, select, specs_of, spread
from pullback.transforms.tracing import build

Function = Callable[[Tensors, Tensor], Any]  # of the consts and the unknowns


@dataclass
class System:
    """The equation `f(consts, x) = 0`, for a vector `x`."""

    consts: list[Tensor]
    f: Function
    is_diagonal: bool = False

    def choices(self, consts: Tensors, x: Tensor) -> list[Tensor]:
        """Further consts, which settle what equation holds at this point."""
        return []

    def residual(self, consts: Tensors, x: Tensor) -> Tensor:
        return self.f(consts, x)

    def slope(self, consts: Tensors, x: Tensor) -> Any:
        f = functools.partial(self.residual, consts)
        return jvp(f, (x,), (np.ones_like(x),))[1] if self.is_diagonal else jacobian(f)(x)

    def admits(self, consts: Tensors, root: Polished) -> Any:
        """Whether a regular root is a solution."""
        return True


@dataclass
class Minimum(System):
    """A minimum of `f`. If it `is_bounded`, the last two consts are the bounds.

    Each unknown either has no slope, or equals the bound that holds it back.
    """

    is_bounded: bool = False

    def _gradient(self, consts: Tensors) -> Callable[[Tensor], Any]:
        return grad(functools.partial(self.f, consts))

    def choices(self, consts: Tensors, x: Tensor) -> list[Tensor]:
        """-1 or 1 for an unknown whose own Newton step would cross its lower or upper bound."""
        if not self.is_bounded:
            return []
        low, high = consts[-2:]
        slope, curvature = self._gradient(consts)(x), np.diagonal(jacfwd(self._gradient(consts))(x))
        target = x - slope / np.where(curvature > 0, curvature, 0)
        at_low = (slope > 0) & ((x <= low) | (target <= low)) & np.isfinite(low)
        at_high = (slope < 0) & ((x >= high) | (target >= high)) & np.isfinite(high)
        return [as_tensor(at_high, np.int64) - as_tensor(at_low, np.int64)]

    def _pinned(self, consts: Tensors, x: Tensor) -> Any:
        low, high, side = consts[-3:]
        return np.where(side == 0, x, np.where(side < 0, low, high))

    def residual(self, consts: Tensors, x: Tensor) -> Any:
        if not self.is_bounded:
            return self._gradient(consts)(x)
        pinned = self._pinned(consts, x)
        return np.where(consts[-1] == 0, self._gradient(consts)(pinned), x - pinned)

    def slope(self, consts: Tensors, x: Tensor) -> Any:
        return jacfwd(functools.partial(self.residual, consts))(x)

    def admits(self, consts: Tensors, root: Polished) -> Any:
        curves_up = cholesky_ex(root.jacobian).info == 0
        if not self.is_bounded:
            return curves_up
        low, high, side = consts[-3:]
        is_held = side * self._gradient(consts)(self._pinned(consts, root.x)) < 0
        return curves_up & np.all(np.where(side == 0, (low < root.x) & (root.x < high), is_held))


def solution(
    system: System, x: Any, success: Any, fields: Callable[[Tensors, Tensor], Sequence[Any]]
) -> list[Tensor]:
    """`fields(consts, x)` at the point that a search has found, with their derivatives."""
    operands = [*system.consts, stop_gradient(x), as_tensor(success)]
    if not mode.grad or (mode.capture is None and not any(c._node for c in system.consts)):
        with no_grad(), np.errstate(all="ignore"):
            return [as_tensor(y) for y in fields(system.consts, operands[-2])]
    body = build(lambda *inputs: list(fields(inputs[:-2], inputs[-2])), operands)

    def twin(active: Flags) -> Graph:
        return build(functools.partial(_differentiable, system, fields, active), body.inputs)

    return custom_p(*operands, body=body.pruned(), rule=_Twin(twin))


def estimate(system: System, value: Tensor) -> Tensor:
    """A by-product of the search. It depends on the consts, but in no way that has a derivative."""
    body = build(lambda *inputs: inputs[-1], [*system.consts, value])

    def twin(_: Flags) -> Graph:
        return build(lambda *xs: _marked([xs[-1]], xs[:-1], as_tensor(False)), body.inputs)

    return custom_p(*system.consts, value, body=body, rule=_Twin(twin))[0]


def _differentiable(system: System, fields: Any, active: Flags, *inputs: Tensor) -> list[Tensor]:
    *consts, found, success = inputs
    with no_grad():
        choices = system.choices(consts, found)
        f, slope = (functools.partial(g, consts + choices) for g in (system.residual, system.slope))
        root = polished(f, slope, found, system.is_diagonal)
        is_sound = success & is_regular(f, root, found) & system.admits(consts + choices, root)
        is_sound &= ~is_at_jump(system.residual, consts + choices, root)
    # Whatever is computed at a failure must not reach the consts, which a batch may share.
    gated = [
        np.where(is_sound, c, stop_gradient(c)) if flag else c for c, flag in zip(consts, active)
    ]
    x = _implicit(system, gated + choices, root.x)
    return _marked(fields(gated, x), consts, is_sound)


def _implicit(system: System, consts: list[Any], x: Tensor) -> Tensor:
    operands, count = [*consts, x], len(consts)

    def solver(is_adjoint: bool) -> Graph:
        def solve(*inputs: Tensor) -> Tensor:
            slope, y = system.slope(inputs[:count], inputs[-2]), inputs[-1]
            if system.is_diagonal:
                return y / slope
            return solve_ex(slope.T if is_adjoint else slope, y).result

        return build(solve, specs + [specs[-1]] * 2).pruned()

    specs = specs_of(operands)
    residual = build(lambda *inputs: system.residual(inputs[:count], inputs[-1]), [*operands, x])
    rule = implicit_rule(residual.pruned(), lambda: solver(False), lambda: solver(True))
    return custom_p(*operands, body=build(lambda *inputs: inputs[-1], operands), rule=rule)[0]


def _marked(values: Sequence[Any], consts: Tensors, is_sound: Any) -> list[Tensor]:
    """The values. Unless they are sound, their derivatives of every order in each const are NaN.

    The NaN is a slope on both sides of the sum, so nothing cancels it but a seed of exactly zero.
    """

    def zero(x: Tensor) -> Tensor:
        slope = as_tensor(np.where(is_sound, 0, np.nan), x.dtype)
        return overwrite_p(np.exp(chain_p(x, slope)), zeros_of(x))

    link = sum((np.sum(zero(c)).real for c in consts if is_inexact(c)), as_tensor(0.0))
    return [y + zero(zeros_of(y) + as_tensor(link, y.dtype)) for y in values]


class _Twin(Rule):
    """The derivative of the graph `twin(active)`, where `active` flags the operands that vary."""

    name = "a solver"

    def __init__(self, twin: Callable[[tuple[bool, ...]], Graph]) -> None:
        self._twin = functools.cache(twin)

    def push(self, args: Tensors, out: Tensors, tangents: Seeds) -> Seeds:
        active = tuple(present(tangents))
        return linearized_graph(self._twin(active), args, active).push(select(tangents, active))

    def pull(self, args: Tensors, out: Tensors, cotangents: Seeds, needs: Flags) -> Seeds:
        return spread(
            linearized_graph(self._twin(tuple(needs)), args, needs).pull(cotangents), needs
        )

    def batched(self, flags: Flags, size: int) -> Rule:
        return _Twin(lambda active: for_batch(self._twin(active), flags, size))
