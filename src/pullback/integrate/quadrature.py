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
from pullback.integrate.jumps import jumps_between, refuse_jump_p
from pullback.integrate.kronrod import NODES, integrate, stretched
from pullback.integrate.solvers import UNLIMITED, solver
from pullback.integrate.stepping import EPS
from pullback.integrate.switches import depends_on, with_switches
from pullback.ops.elementwise.family import chain
from pullback.ops.rules import or_zeros
from pullback.transforms.boundary import Boundary
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.subgraphs import (
    Flags,
    linearized_graph,
    present,
    select,
    split,
    spread,
)
from pullback.transforms.tracing import build, replay
from pullback.transforms.vmap import vmap

_LIMIT = 200  # intervals
_CELLS = 128  # in which to look for a jump
_REMEDY = "Pass the place in quad's points."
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
        func: Gives one number. It is captured, once for each path through it.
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
            raise ShapeError(f"quad integrates one number, not shape {y.shape}. Use pb.vmap.")
        if y.dtype.kind == "c" and not complex_func:
            raise TypeError("The integrand is complex. Pass complex_func=True.")
        return as_reals([as_tensor(y, like.dtype)])

    with Boundary((a, b, args, points)) as boundary:
        given = a, b
        a, b, epsabs, epsrel = (_real_number(x) for x in (a, b, epsabs, epsrel))
        (graph,), consts = captured("quad", [integrand], [stretched(0.5, a, b)[0]])
        twins = tuple(_place_among(consts, x) if points is None else None for x in given)

        def between(a: Tensor, b: Tensor, epsabs: Tensor) -> list[Tensor]:
            operands = UNLIMITED, epsabs, epsrel, a, b, *consts
            value, error, ok, turns = quad_p(*operands, integrand=graph, limit=limit, twins=twins)
            return [value, error, ops.sum(~ok), turns, turns + 1]

        if points is None:
            totals = between(a, b, epsabs)
        else:
            edges = _edges(a, b, as_tensor(points, np.float64).reshape(-1))
            parts = vmap(between, (0, 0, None))(edges[:-1], edges[1:], epsabs / (len(edges) - 1))
            totals = [ops.sum(x, axis=0) for x in parts]
        value, error, failures, turns, last = totals
        converged = failures == 0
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


def _place_among(consts: Sequence[Tensor], limit: Any) -> int | None:
    """Which of the consts is this very limit, as `r` is in an integral of `f(x, r)` up to `r`."""
    if not isinstance(limit, Tensor) or limit.shape:
        return None
    same = (x._value is limit._value and x._node is limit._node for x in consts)
    return next((i for i, flag in enumerate(same) if flag), None)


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

    def __init__(
        self, out: Any, args: Any, moves: Flags, integrand: Graph, limit: int, **_: Any
    ) -> None:
        self.epsabs, self.epsrel, a, b, *self.consts = map(as_tensor, args[1:])
        self.integrand, self.limit, self.moves = integrand, max(limit, _LIMIT), any(moves[3:5])
        self.value, self.converged = as_tensor(out[0]), as_tensor(out[2])
        # After a failure the integrals for derivatives fail too, and at once.
        self.limits = ops.stack([a, b]) * nan_unless(ops.any(self.converged))
        self.drags, self.edge_values = ops.zeros(2, bool), ops.zeros((2, len(self.value)))
        if self.moves:
            self._look_at_limits()
        # A jump that stays is harmless, unless the points are dragged across it.
        is_dragged = ops.any(self.drags & np.array(moves[3:5]))
        by_x = [self.moves] + [False] * len(self.consts)
        for flags, matters in ([False, *moves[5:]], True), (by_x, is_dragged):
            if switches := with_switches(integrand, flags):
                jumps = refuse_jump_p(self._jumps(switches) & matters, remedy=_REMEDY)
                self.converged = self.converged & ~jumps

    def _jumps(self, switches: Graph) -> Tensor:
        (a, b), consts = ops.stop_gradient((self.limits, self.consts))

        def probe(u: Tensor) -> list[Tensor]:
            return replay(switches, [stretched(u, a, b)[0], *consts])

        def look(carry: Any) -> Any:
            cell = ops.argmax(left := carry[0])
            jumps = jumps_between(probe, edges[cell], edges[cell + 1], 1.0)
            return left & (ops.arange(_CELLS) != cell), jumps

        edges = ops.linspace(1e-7, 1 - 1e-7, _CELLS + 1)
        with np.errstate(all="ignore"):
            _, outcomes, *hidden = vmap(probe)(edges)
            cells = ops.any(outcomes[1:] != outcomes[:-1], axis=1) | bool(hidden)
            start = cells, as_tensor(False)
            return while_loop(lambda carry: ops.any(carry[0]) & ~carry[1], look, start)[1]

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
            *settings,
            *self.limits,
            *operands,
            integrand=graph,
            limit=self.limit,
            twins=(None, None),
        )
        return value[len(self.value) :] * nan_unless(converged[len(self.value) :])


def _shares(x: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
    """How far each limit drags the point `x`, for each unit that it moves, and that one's slope.

    Beside an infinite limit, all points move as the other limit does.
    """
    is_bounded = ops.all(ops.isfinite(limits))
    a, b = ops.where(is_bounded, limits, np.array([0.0, 1.0]))
    shares, slopes = ops.stack([b - x, x - a]) / (b - a), np.array([-1.0, 1.0]) / (b - a)
    return ops.where(is_bounded, shares, 1.0), ops.where(is_bounded, slopes, 0.0)


def _jvp(tangents: Any, out: Any, args: Any, **params: Any) -> list[Any]:
    d_limits, d_consts = tangents[3:5], tangents[5:]
    whole, seeded = _Integral(out, args, present(tangents), **params), present(d_consts)
    d_limits = ops.stack([or_zeros(x, y) for x, y in zip(d_limits, args[3:5])])
    seeds = [ops.where(whole.drags, d_limits, 0.0), *map(as_tensor, select(d_consts, seeded))]

    def change(x: Tensor, limits: Tensor, *rest: Tensor) -> Tensor:
        consts, (shifts,), d_consts = split(rest, len(seeded), 1)
        run = linearized_graph(whole.integrand, [x, *consts], [whole.moves, *seeded])
        if not whole.moves:
            return run.push(d_consts)[0]
        shift, stretch = (ops.sum(chain(shifts, y)) for y in _shares(x, limits))
        return run.push([shift, *d_consts])[0] + chain(stretch, run.outputs[0])

    size = relative_size(seeds, [ops.nan_to_num(whole.limits), *select(whole.consts, seeded)])
    inside = whole.of(change, seeds, ops.broadcast_to(whole.epsabs * size, whole.value.shape))
    lower, upper = chain(d_limits[:, None], whole.edge_values)
    return [(inside + upper - lower) * nan_unless(whole.converged), None, None, None]


def _vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
    whole = _Integral(out, args, needs, **params)
    needed, cotangent = needs[5:], as_tensor(g[0])

    def gradients(x: Tensor, limits: Tensor, *rest: Tensor) -> Tensor:
        *consts, drags, cotangent = rest
        run = linearized_graph(whole.integrand, [x, *consts], [whole.moves, *needed])
        terms, by_shifts = run.pull([cotangent]), ops.zeros(2)
        if whole.moves:
            shares, slopes = _shares(x, limits)
            by_shifts = terms.pop(0) * shares + ops.sum(chain(cotangent, run.outputs[0])) * slopes
        by_limits, by_consts = list(ops.where(drags, by_shifts, 0.0)), spread(terms, needed)
        # If a singularity moves with a limit, only the sum of these two has an integral.
        for i, twin in enumerate(params["twins"]):
            if twin is not None and needed[twin] and needs[3 + i]:
                by_limits[i], by_consts[twin] = by_limits[i] + by_consts[twin], ops.zeros(())
        return as_reals(by_limits + select(by_consts, needed))

    sources = [ops.nan_to_num(whole.limits), *select(whole.consts, needed)]
    epsabs = ops.max(abs(cotangent.detach()) * whole.epsabs) / magnitudes(sources)
    factor = nan_unless(ops.all(whole.converged | (cotangent == 0)))
    inside = whole.of(gradients, [whole.drags, cotangent], epsabs) * factor
    by_limits, *by_consts = from_reals(inside, sources)
    lower, upper = ops.sum(chain(cotangent, whole.edge_values), axis=1)
    return [None] * 3 + [by_limits[0] - lower, by_limits[1] + upper, *spread(by_consts, needed)]


def _specs(*args: Any, integrand: Graph, **_: Any) -> list[Spec]:
    vector = Spec(integrand.outputs[0].shape, np.dtype(np.float64))
    return [vector, vector, Spec(vector.shape, np.dtype(bool)), Spec((), np.dtype(np.int64))]


def _flow(flags: Flags, integrand: Graph, **_: Any) -> list[bool]:
    moves = any(flags[3:5]) or depends_on(integrand, [False, *flags[5:]])
    return [moves, False, False, False]


quad_p = solver("quad", integrate, spec=_specs, jvp=_jvp, vjp=_vjp, flow=_flow)
