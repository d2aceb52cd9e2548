"""`quad`, and its primitive. A derivative is an adaptive integral of its own.

A limit that moves adds the integrand's value there. Where that is infinite, the points of the
interval move along with the limit instead, and the integral of the change stays finite.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.ir import Graph, Spec
from pullback.core.mode import mode
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.capturing import (
    as_reals,
    captured,
    from_reals,
    magnitudes,
    nan_unless,
    relative_size,
)
from pullback.integrate.kronrod import NODES, integrate, stretched
from pullback.integrate.solvers import UNLIMITED, solver
from pullback.integrate.stepping import EPS
from pullback.ops.elementwise.family import chain
from pullback.ops.rules import or_zeros
from pullback.transforms.boundary import Boundary
from pullback.transforms.subgraphs import (
    Flags,
    linearized,
    present,
    select,
    spread,
    tangent_flags,
)
from pullback.transforms.tracing import build, replay
from pullback.transforms.vmap import vmap

_LIMIT = 200  # intervals
_FAILURE = (
    "quad has not reached its tolerances, so the integral has no derivatives. It may diverge or be "
    "NaN. If not, pass its jumps and singularities as points, or raise limit."
)


def quad(
    func: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    full_output: bool = False,
    epsabs: Any = 1.49e-8,
    epsrel: Any = 1.49e-8,
    limit: int = _LIMIT,
    points: Any = None,
    *,
    complex_func: bool = False,
) -> tuple[Any, ...]:
    """The integral of `func(x, *args)` from `a` to `b` and its error, as `scipy.integrate.quad`.

    The integral is differentiable in the limits, the points, `args` and whatever `func` closes
    over. If it does not converge its derivatives are NaN, and an eager call warns.

    Args:
        func: Gives one number. It is captured, so Python cannot branch on `x`.
        a: The lower limit. It may be infinite, and `func` may have a singularity there.
        b: The upper limit, likewise.
        args: Further arguments for `func`.
        full_output: Also returns a dict with "neval", "last" (the number of intervals) and
            "success", and does not warn.
        epsabs: The absolute error allowed.
        epsrel: The relative error allowed. It is enough to meet either.
        limit: The most intervals, between any two points.
        points: Where `func` jumps or is singular. A jump that moves must be among them.
        complex_func: `func` is complex.

    Example:
        >>> import numpy as np, pullback as pb
        >>> area = lambda k: quad(lambda x: np.exp(-k * x), 0, np.inf)[0]
        >>> round(float(pb.grad(area)(2.0)), 8)
        -0.25
    """
    args = args if isinstance(args, tuple) else (args,)
    like = ops.zeros((), np.complex128 if complex_func else np.float64)
    if limit < 2:
        raise ValueError(f"limit must be at least 2, not {limit}.")

    def integrand(x: Tensor) -> Tensor:
        if (y := as_tensor(func(x, *args))).size != 1:
            raise ShapeError(f"quad integrates one number, not shape {y.shape}. Use pb.vmap(...).")
        if y.dtype.kind == "c" and not complex_func:
            raise TypeError("The integrand is complex. Pass complex_func=True.")
        return as_reals([as_tensor(y, like.dtype)])

    with Boundary((a, b, args, points)) as boundary:
        a, b, epsabs, epsrel = (_real_number(x) for x in (a, b, epsabs, epsrel))
        (graph,), consts = captured("quad", [integrand], [stretched(0.5, a, b)[0]])

        def between(a: Tensor, b: Tensor, epsabs: Tensor) -> list[Tensor]:
            return quad_p(UNLIMITED, epsabs, epsrel, a, b, *consts, integrand=graph, limit=limit)

        if points is None:
            value, error, converged, turns = between(a, b, epsabs)
            last = turns + 1
        else:
            edges = _edges(a, b, as_tensor(points, np.float64).reshape(-1))
            shared = epsabs / (len(edges) - 1)
            parts = vmap(between, in_axes=(0, 0, None))(edges[:-1], edges[1:], shared)
            value, error, failures, turns = (
                ops.sum(x, axis=0) for x in (*parts[:2], ~parts[2], parts[3])
            )
            converged, last = failures == 0, turns + len(edges) - 1
        if mode.capture is None and not full_output and not converged:
            warnings.warn(_FAILURE, scipy.integrate.IntegrationWarning, stacklevel=2)
        result = [from_reals(x, [like])[0] for x in (value, error)]
        info = {"neval": 2 * NODES * turns, "last": last, "success": converged}
    return boundary.export((*result, info) if full_output else tuple(result))


def _real_number(value: Any) -> Tensor:
    if (x := as_tensor(value)).size != 1 or x.dtype.kind == "c":
        raise ValueError(
            f"quad takes real limits and tolerances, not {x.dtype} of shape {x.shape}."
        )
    return as_tensor(x, np.float64).reshape(())


def _edges(a: Tensor, b: Tensor, points: Tensor) -> Tensor:
    """The limits with the points in order between them. A point that is outside goes to `a`."""
    sign = ops.where(b < a, -1.0, 1.0)
    inner = ops.where((sign * points > sign * a) & (sign * points < sign * b), points, a)
    return ops.concatenate([a[None], inner[ops.argsort(sign * inner)], b[None]])


class _Integral:
    """The operands of one application, and what both derivative rules do with them.

    Attributes:
        edge_values: The integrand just inside each limit, or 0 where it has no value.
        drags: For each limit, whether the points move with it.
    """

    def __init__(self, out: Any, args: Any, moves: Flags, integrand: Graph, limit: int) -> None:
        _, self.epsabs, self.epsrel, a, b, *self.consts = map(as_tensor, args)
        self.integrand, self.limit, self.moves = integrand, max(limit, _LIMIT), any(moves)
        self.value, self.factor = as_tensor(out[0]), nan_unless(as_tensor(out[2]))
        self.limits = ops.stack([a, b]) * self.factor  # a later derivative then fails at once too
        self.drags, self.edge_values = ops.zeros(2, bool), ops.zeros((2, len(self.value)))
        if self.moves:
            self._look_at_limits()

    def _look_at_limits(self) -> None:
        limits, is_finite = self.limits, ops.isfinite(self.limits)
        width = limits[1].detach() - limits[0].detach()
        inward = ops.where(abs(width) > 0, ops.sign(width), 0.0) * np.array([1.0, -1.0])
        length = ops.where(ops.isfinite(width), abs(width), 1.0)
        step = inward * (EPS * abs(limits.detach()) + 1e-30 * length)

        def values(x: Tensor) -> Tensor:
            return vmap(lambda x: replay(self.integrand, [x, *self.consts])[0])(x)

        # A singularity shows as a value that still changes, a few rounding errors from the limit.
        near = ops.where(is_finite, limits + step, stretched(0.5, *limits.detach())[0])
        nearest, further = ops.split(values(ops.concatenate([near, near + 64 * step])), 2)
        usual = abs(nearest) + abs(self.value) / (length + EPS * (length == 0))
        is_regular = ops.all(
            (abs(further - nearest) <= 1e-9 * usual) & ops.isfinite(nearest), axis=1
        )
        self.drags = is_finite & ~is_regular
        self.edge_values = ops.where((is_finite & is_regular)[:, None], nearest, 0.0)

    def moved(self, x: Tensor, limits: Tensor, shifts: Tensor, *consts: Tensor) -> Tensor:
        """The integrand, after the limits have dragged the points by `shifts`."""
        if not self.moves:
            return replay(self.integrand, [x, *consts])[0]
        # Beside an infinite limit, all points move as the other limit does.
        is_bounded = ops.all(ops.isfinite(limits))
        a, b = ops.where(is_bounded, limits, np.array([0.0, 1.0]))
        stretch = ops.where(is_bounded, (shifts[1] - shifts[0]) / (b - a), 0.0)
        shift = ops.where(is_bounded, shifts[0] + chain(stretch, x - a), ops.sum(shifts))
        return replay(self.integrand, [x + shift, *consts])[0] * (1 + stretch)

    def of(self, f: Callable[..., Tensor], extras: Sequence[Tensor], epsabs: Tensor) -> Tensor:
        """The integral of `f(x, limits, *consts, *extras)`.

        The integrand itself goes along, so that whatever peak it has is found again.
        """
        count, operands = len(self.consts), [self.limits, *self.consts, *extras]

        def both(x: Tensor, limits: Tensor, *rest: Tensor) -> Tensor:
            return ops.concatenate(
                [*replay(self.integrand, [x, *rest[:count]]), f(x, limits, *rest)]
            )

        graph = build(both, [self.integrand.inputs[0], *operands]).pruned()
        epsabs = ops.concatenate([ops.broadcast_to(self.epsabs, self.value.shape), epsabs])
        settings = UNLIMITED, epsabs, self.epsrel
        value, _, converged, _ = quad_p(
            *settings, *self.limits, *operands, integrand=graph, limit=self.limit
        )
        return value[len(self.value) :] * nan_unless(converged)


def _jvp(tangents: Any, out: Any, args: Any, **params: Any) -> list[Any]:
    d_limits, d_consts = tangents[3:5], tangents[5:]
    whole, seeded = _Integral(out, args, present(d_limits), **params), present(d_consts)
    d_limits = ops.stack([or_zeros(x, y) for x, y in zip(d_limits, args[3:5])])
    seeds = [ops.where(whole.drags, d_limits, 0.0), *map(as_tensor, select(d_consts, seeded))]

    def change(x: Tensor, limits: Tensor, *rest: Tensor) -> Tensor:
        operands = [x, limits, ops.zeros(2), *rest[: len(seeded)]]
        run = linearized(whole.moved, operands, [False, False, True, *seeded])
        return run.push(rest[len(seeded) :])[0]

    size = relative_size(seeds, [ops.nan_to_num(whole.limits), *select(whole.consts, seeded)])
    inside = whole.of(change, seeds, ops.broadcast_to(whole.epsabs * size, whole.value.shape))
    lower, upper = chain(d_limits[:, None], whole.edge_values)
    return [(inside + upper - lower) * whole.factor, None, None, None]


def _vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
    whole, needed, cotangent = (
        _Integral(out, args, needs[3:5], **params),
        needs[5:],
        as_tensor(g[0]),
    )

    def gradients(x: Tensor, limits: Tensor, *rest: Tensor) -> Tensor:
        *consts, drags, cotangent = rest
        run = linearized(
            whole.moved, [x, limits, ops.zeros(2), *consts], [False, False, True, *needed]
        )
        by_shifts, *by_consts = run.pull([cotangent])
        return as_reals([ops.where(drags, by_shifts, 0.0), *by_consts])

    sources = [ops.nan_to_num(whole.limits), *select(whole.consts, needed)]
    epsabs = ops.max(abs(cotangent.detach()) * whole.epsabs) / magnitudes(sources)
    inside = whole.of(gradients, [whole.drags, cotangent], epsabs) * whole.factor
    by_limits, *by_consts = from_reals(inside, sources)
    lower, upper = ops.sum(chain(cotangent, whole.edge_values), axis=1)
    return [None] * 3 + [by_limits[0] - lower, by_limits[1] + upper, *spread(by_consts, needed)]


def _specs(*_: Any, integrand: Graph, limit: int) -> list[Spec]:
    vector = Spec(integrand.outputs[0].shape, np.dtype(np.float64))
    return [vector, vector, Spec((), np.dtype(bool)), Spec((), np.dtype(np.int64))]


def _flow(flags: Flags, integrand: Graph, limit: int) -> list[bool]:
    return [
        any(flags[3:5]) or tangent_flags(integrand, [False, *flags[5:]])[0],
        False,
        False,
        False,
    ]


quad_p = solver("quad", integrate, spec=_specs, jvp=_jvp, vjp=_vjp, flow=_flow)
