"""The two primitives behind `solve_ivp`, and their derivatives of any order.

A tangent `s` of the state obeys `s' = df/dy s + df/dp dp`, so forward mode is a solve of `y` and
`s` together. Reverse mode is `adjoint`, and a derivative of that is reverse mode over forward mode.

Times need no solve. Moving a point's time by `dt` moves its state by `f dt`, and an event's time
moves so that its function stays 0.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.ir import Graph, Spec
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.adjoint import adjoint
from pullback.integrate.capturing import nan_unless, relative_size
from pullback.integrate.forward import (
    GIVEN,
    JUMPED,
    UNREACHED,
    Settings,
    Solved,
    System,
    solve,
    solved_specs,
)
from pullback.integrate.jumps import refuse_jump_p
from pullback.integrate.solvers import UNLIMITED, solver
from pullback.integrate.switches import depends_on, with_switches
from pullback.ops.elementwise.family import chain
from pullback.ops.rules import or_zeros
from pullback.transforms.derivatives import Linearization
from pullback.transforms.subgraphs import (
    Flags,
    cotangent_flags,
    linearized,
    linearized_graph,
    present,
    select,
    specs_of,
    split,
    spread,
)
from pullback.transforms.tracing import build, replay
from pullback.transforms.vmap import vmap

_SETTINGS = len(Settings._fields)
_REMEDY = "End a solve there, with t_span or a terminal event, and give each part its own function."


def _tensors(values: Sequence[Any]) -> list[Any]:
    return [x if x is None else as_tensor(x) for x in values]


def _sum(a: Any, b: Any) -> Any:
    return b if a is None else a if b is None else a + b


def _at_points(graph: Graph) -> Callable[..., Tensor]:
    """The graph as a function of `(times, states, *consts)`."""
    return lambda times, states, *consts: vmap(lambda t, y: replay(graph, [t, y, *consts])[0])(
        times, states
    )


def _read_by(graph: Graph, flags: Flags) -> list[bool]:
    """Those of the flagged consts on which the graph depends."""
    return [a and b for a, b in zip(flags, cotangent_flags(graph, [True])[2:])]


# Forward mode, for sorted times that are given


def _with_tangent(system: System, seeded: Flags) -> System:
    """The system for `y` and `s` joined, whose consts end with the `seeded` ones' tangents."""
    system = system.with_jacobian()
    t, y, *consts = system.rate.inputs

    def rate(t: Tensor, both: Tensor, *rest: Tensor) -> Tensor:
        values, tangents = split(rest, len(consts))
        run = linearized_graph(system.rate, [t, both[: y.size], *values], [False, True, *seeded])
        return ops.concatenate([*run.outputs, *run.push([both[y.size :], *tangents])])

    inputs = [t, Spec((2 * y.size,), y.dtype), *consts, *select(consts, seeded)]
    return System(system.method, build(rate, inputs).pruned(), system.jac)


def _pushed(
    system: System, settings: Settings, primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Tensor, Tensor]:
    """The states and their tangents. Both lists are `(t0, y0, times, *consts)`."""
    (t0, y0, times, *consts), (d_t0, d_y0, d_times, *d_consts) = primals, tangents
    start, seeded = or_zeros(d_y0, y0), _read_by(system.rate, present(d_consts))
    if d_t0 is not None:
        start = start - chain(d_t0, replay(system.rate, [t0, y0, *consts])[0])
    d_consts = select(d_consts, seeded)
    size = relative_size([start, *d_consts], [y0, *select(consts, seeded)])
    atol = ops.concatenate([settings.atol, settings.atol * size])
    settings = settings._replace(most_trials=UNLIMITED, atol=atol, first_step=np.nan)
    operands = t0, ops.concatenate([y0, start]), times[-1], times, *consts, *d_consts
    solved = Solved(*solve_p(*settings, *operands, **_with_tangent(system, seeded)._asdict()))
    both = solved.states[:-1] * nan_unless(solved.code >= 0)
    states, changes = both[:, : len(y0)], both[:, len(y0) :]
    if d_times is not None:
        changes = changes + chain(d_times[:, None], _at_points(system.rate)(times, states, *consts))
    return states, changes


# The rules of a solve


class _Points:
    """A solve's operands and results. A point that was not reached stands at the start.

    Attributes:
        is_sound: The solve has succeeded. If it has crossed a jump that moves, that raises.
        t0: NaN after a failure, so that the solves for derivatives fail too, and at once.
        order: Sorts the points as the solve met them.
    """

    def __init__(self, out: Any, args: Any, moving: Flags, params: dict[str, Any]) -> None:
        self.system, self.solved = System(**params), Solved(*_tensors(out))
        settings, (t0, self.y0, t1, given, *self.consts) = split(_tensors(args), _SETTINGS)
        self.settings, self.n_given = Settings(*settings), len(given)
        self.reached = self.solved.kinds != UNREACHED
        self.times = ops.where(self.reached, self.solved.times, t0)
        self.states = ops.where(self.reached[:, None], self.solved.states, self.y0)
        self.is_sound = self.solved.code >= 0
        d_t0, d_y0, _, _, *d_consts = moving[_SETTINGS:]
        state_moves = d_t0 or d_y0 or any(_read_by(self.system.rate, d_consts))
        if switches := with_switches(self.system.rate, [False, state_moves, *d_consts]):
            again = solve_p(*ops.stop_gradient(list(args)), **params | {"switches": switches})
            self.is_sound = self.is_sound & ~refuse_jump_p(
                Solved(*again).code == JUMPED, remedy=_REMEDY
            )
        self.t0 = t0 * nan_unless(self.is_sound)
        self.order: Any = slice(None)
        if self.system.events or self.system.every_step:
            self.order = ops.argsort(ops.where(t1 < t0, -self.times, self.times))

    def unsorted(self, rows: Tensor) -> Tensor:
        return rows if isinstance(self.order, slice) else rows[ops.argsort(self.order)]

    def rates(self) -> Tensor:
        return _at_points(self.system.rate)(self.times, self.states, *self.consts)

    def crossings(self, rates: Tensor, flags: Flags) -> list[tuple[Tensor, Linearization, Tensor]]:
        """For each event: its points, its function there, and that function's slope in time."""
        found, args = [], [self.times, self.states, *self.consts]
        for number, graph in enumerate(self.system.events, 1):
            run = linearized(_at_points(graph), args, [True, True, *flags])
            (slope,) = run.push([ops.ones_like(self.times), rates])
            # A function that has jumped across 0 does not say how its event moves.
            has_jumped = abs(run.value) > 1e-4 * abs(slope * (self.times - self.t0)) + 1e-12
            is_own, slope = self.solved.kinds == number, slope * nan_unless(~has_jumped)
            found.append((is_own, run, ops.where(is_own, slope, 1.0)))
        return found


def _solve_jvp(tangents: Any, out: Any, args: Any, **params: Any) -> list[Any]:
    points = _Points(out, args, present(tangents), params)
    d_t0, d_y0, d_t1, d_given, *d_consts = _tensors(tangents[_SETTINGS:])
    primals = points.t0, points.y0, points.times[points.order], *points.consts
    _, changes = _pushed(points.system, points.settings, primals, [d_t0, d_y0, None, *d_consts])
    changes, shifts = points.unsorted(changes), None
    if points.system.events or d_t1 is not None or d_given is not None:
        given = or_zeros(d_given, points.times[: points.n_given])
        shifts = ops.concatenate([given, or_zeros(d_t1, points.t0).reshape(1)])
        shifts, rates = ops.pad(shifts, (0, len(changes) - len(shifts))), points.rates()
        for is_own, run, slope in points.crossings(rates, seeded := present(d_consts)):
            (change,) = run.push([None, changes, *select(d_consts, seeded)])
            shifts = ops.where(is_own, -change / slope, shifts)
        changes = changes + chain(shifts[:, None], rates)
    factor = nan_unless(points.reached & points.is_sound)
    moved = [None if shifts is None else shifts * factor, changes * factor[:, None]]
    return moved + [None] * (len(out) - 2)


def _solve_vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
    points, (by_times, by_states) = _Points(out, args, needs, params), _tensors(g[:2])
    needs_t0, needs_y0, needs_t1, needs_given, *needed = needs[_SETTINGS:]
    system, consts, reached = points.system, points.consts, points.reached
    by_times, cotangents = or_zeros(by_times, points.times), or_zeros(by_states, points.states)
    # A result that uses a point which was never reached has no gradient.
    is_sound = ops.all(reached | ((by_times == 0) & ops.all(cotangents == 0, axis=1)))
    by_t0 = by_y0 = by_t1 = by_given = None
    by_consts: list[Any] = [None] * len(consts)

    if system.events or needs_t1 or needs_given:
        rates = points.rates()
        by_times = by_times + ops.sum(chain(cotangents, rates), axis=1)
        for is_own, run, slope in points.crossings(rates, needed):
            weights = ops.where(is_own, chain(by_times, -1 / slope), 0.0)
            _, by_state, *terms = run.pull([weights])
            cotangents = cotangents + by_state
            by_consts = list(map(_sum, by_consts, spread(terms, needed)))
            is_sound = is_sound & ops.all(ops.isfinite(weights))
        by_times = ops.where(points.solved.kinds == GIVEN, by_times, 0.0)
        by_given, by_t1 = by_times[: points.n_given], by_times[points.n_given]

    wanted = _read_by(system.rate, needed)
    if (needs_t0 or needs_y0 or any(wanted)) and (system.events or by_states is not None):
        settings = points.settings._replace(
            most_trials=UNLIMITED, first_step=points.solved.first_step
        )
        ordered = points.times[points.order], cotangents[points.order]
        operands = *settings, points.solved.steps, points.t0, points.y0, *ordered, *consts
        plain = System(system.method, system.rate, system.jac)
        by_y0, *terms, _ = adjoint_p(*operands, wanted=tuple(wanted), **plain._asdict())
        by_consts = list(map(_sum, by_consts, spread(terms, wanted)))
        by_t0 = _by_start(system, by_y0, points.t0, points.y0, consts) if needs_t0 else None

    factor = nan_unless(is_sound & points.is_sound)
    gradients = zip(
        [by_t0, by_y0, by_t1, by_given, *by_consts], args[_SETTINGS:], needs[_SETTINGS:]
    )
    return [None] * _SETTINGS + [
        or_zeros(x, y) * factor if flag else None for x, y, flag in gradients
    ]


def _by_start(system: System, by_y0: Tensor, t0: Tensor, y0: Tensor, consts: Any) -> Tensor:
    return -ops.sum(chain(by_y0, replay(system.rate, [t0, y0, *consts])[0]))


def _solve_flow(flags: Flags, rate: Graph, events: Sequence[Graph], **_: Any) -> list[bool]:
    t0, y0, t1, given, *consts = flags[_SETTINGS:]
    reads = [depends_on(graph, [False, False, *consts]) for graph in (rate, *events)]
    moves = t0 or y0 or t1 or given or any(reads)
    return [moves if events else t1 or given, moves] + [False] * (len(Solved._fields) - 2)


solve_p = solver(
    "solve_ivp", solve, spec=solved_specs, jvp=_solve_jvp, vjp=_solve_vjp, flow=_solve_flow
)


# The rules of a gradient. Its operands after `steps` are (t0, y0, times, cotangents, *consts).


def _adjoint_jvp(
    tangents: Any, out: Any, args: Any, wanted: Flags, **params: Any
) -> list[Tensor | None]:
    """The gradient of `sum(cotangents * y)` changes by the gradient of that sum's change."""
    settings, _, (*starts, cotangents), consts = split(_tensors(args), _SETTINGS, 1, 4)
    _, (*d_starts, d_cotangents), d_consts = split(_tensors(tangents), _SETTINGS + 1, 4)

    def pushed(*primals: Tensor) -> tuple[Tensor, Tensor]:
        return _pushed(System(**params), Settings(*settings), primals, d_starts + d_consts)

    run = linearized(pushed, starts + consts, [False, True, False, *wanted])
    return [*run.pull([d_cotangents, cotangents]), None]


def _adjoint_vjp(
    g: Any, out: Any, args: Any, needs: Any, wanted: Flags, **params: Any
) -> list[Any]:
    """The gradient's product with `g` is `sum(cotangents * dy)`, where `dy` is along `g`."""
    settings, _, (*starts, cotangents), consts = split(_tensors(args), _SETTINGS, 1, 4)
    _, (*needs_starts, needs_cotangents), needed = split(needs, _SETTINGS + 1, 4)
    along_y0, *along = _tensors(g[:-1])

    def pushed(*primals: Tensor) -> Tensor:
        tangents = [None, along_y0, None, *spread(along, wanted)]
        return _pushed(System(**params), Settings(*settings), primals, tangents)[1]

    run = linearized(pushed, starts + consts, flags := needs_starts + needed)
    by_starts, by_consts = split(spread(run.pull([cotangents]), flags), 3)
    by_cotangents = run.value if needs_cotangents else None
    return [*[None] * (_SETTINGS + 1), *by_starts, by_cotangents, *by_consts]


def _adjoint_specs(*args: Any, wanted: Flags, **_: Any) -> list[Spec]:
    (steps, _t0, y0, _times, _cotangents), consts = split(args[_SETTINGS:], 5)
    return specs_of([y0, *select(consts, wanted), steps])


adjoint_p = solver(
    "ivp_adjoint",
    adjoint,
    spec=_adjoint_specs,
    jvp=_adjoint_jvp,
    vjp=_adjoint_vjp,
    flow=lambda flags, wanted, **_: [any(flags[_SETTINGS + 1 :])] * (1 + sum(wanted)) + [False],
)
