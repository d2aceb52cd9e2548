"""The loop that solves an initial value problem, and keeps the solution at some points."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.ir import Graph, Spec
from pullback.core.tensor import Tensor, as_tensor
from pullback.integrate.events import EventRule, Watcher
from pullback.integrate.explicit import RungeKutta
from pullback.integrate.jumps import jumps_between
from pullback.integrate.radau import Radau
from pullback.integrate.stepping import Field, Method, Piece, Walk, attempt, first_step
from pullback.ops.index.gathers import gather_p, scatter_p
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.jacobians import jacobian
from pullback.transforms.tracing import build, replay

# How a solve can end.
FINISHED, TERMINATED, STUCK, TOO_MANY_STEPS, TOO_MANY_EVENTS, BAD_INPUT = 0, 1, -1, -2, -3, -4
JUMPED = -5

# The kinds of point. That of an event is the number of its function, from 1.
UNREACHED, GIVEN = -1, 0


class Settings(NamedTuple):
    """A solver's first operands. `first_step` is NaN if it is to choose one."""

    most_trials: Any
    rtol: Any
    atol: Any
    max_step: Any
    first_step: Any


class System(NamedTuple):
    """A solver's parameters.

    Attributes:
        rate: From `(t, y, *consts)` to the derivative of `y`.
        jac: The Jacobian, or None to derive it. It may take only the first part of `y` and the
            first consts, and is then each of the diagonal's blocks.
        events: From `(t, y, *consts)` to a number.
        every_step: Keep the solution after each step, and not at the given times.
        switches: `rate` with its switches. If it is given, the solve ends where they make a jump.
    """

    method: str
    rate: Graph
    jac: Graph | None = None
    events: tuple[Graph, ...] = ()
    rules: tuple[EventRule, ...] = ()
    every_step: bool = False
    switches: Graph | None = None

    def with_jacobian(self) -> "System":
        if self.method != "Radau" or self.jac is not None:
            return self
        by_y = jacobian(lambda *args: replay(self.rate, args)[0], argnums=1)
        return self._replace(jac=build(by_y, self.rate.inputs).pruned())

    def stepper(self) -> Method:
        if self.jac is None:
            return RungeKutta(self.method, len(self.rate.equations))
        return Radau(self.jac.inputs[1].size)

    def field(self, consts: Sequence[Tensor], settings: Settings, direction: Tensor) -> Field:
        def rate(t: Tensor, y: Tensor) -> Tensor:
            return replay(self.rate, [t, y, *consts])[0]

        def block(t: Tensor, y: Tensor) -> Tensor:
            assert self.jac is not None
            inputs = self.jac.inputs
            return replay(self.jac, [t, y[: inputs[1].size], *consts][: len(inputs)])[0]

        tolerances = settings.rtol, settings.atol, settings.max_step
        return Field(rate, block, self.rate.inputs[1].size, True, direction, *tolerances)


class Solved(NamedTuple):
    """The solution at the given times, then at the end, and then in each place for an event.

    A point that was not reached holds NaN.
    """

    times: Any
    states: Any
    kinds: Any
    code: Any
    first_step: Any
    steps: Any
    rates: Any
    jacobians: Any
    trials: Any


def solved_specs(*args: Any, rules: Sequence[EventRule], **_: Any) -> list[Spec]:
    y0, times = args[len(Settings._fields) + 1], args[len(Settings._fields) + 3]
    count, real = times.size + 1 + sum(rule.room for rule in rules), np.dtype(np.float64)
    points = Spec((count,), real), Spec((count, y0.size), real), Spec((count,), np.dtype(np.int64))
    integer = Spec((), np.dtype(np.int64))
    return [*points, integer, Spec((), real), *[integer] * 4]


def solve(*args: Tensor, **params: Any) -> list[Tensor]:
    """From `(*Settings, t0, y0, t1, times, *consts)` and a `System` to a `Solved`."""
    count, system = len(Settings._fields), System(**params).with_jacobian()
    settings, (t0, y0, t1, times, *consts) = Settings(*args[:count]), args[count:]
    method, field = system.stepper(), system.field(consts, settings, ops.where(t1 < t0, -1.0, 1.0))
    watcher = Watcher(system.events, system.rules, consts) if system.events else None
    keeper = (_EveryStep if system.every_step else _GivenTimes)(times, field.direction)

    is_valid = keeper.fits(t0, t1) & ops.isfinite(t0) & (settings.max_step > 0)
    chooses = ops.isnan(settings.first_step)
    size = ops.where(chooses, first_step(field, t0, y0, t1, method.order), settings.first_step)

    def goes_on(carry: Any) -> Tensor:
        walk, _, found, jumped = carry
        running = walk.goes_on(field, t1, settings.most_trials) & is_valid & ~jumped
        return running & (found.cause == 0) & ~watcher.overflows(found) if watcher else running

    def turn(carry: Any) -> Any:
        walk, kept, found, jumped = carry
        walk, piece = attempt(method, field, walk, t1)
        if watcher:
            walk, found = watcher.after(walk, piece, found)
        if system.switches is not None:
            jumped = _jumps(system.switches, consts, field, walk, piece)
        return walk, keeper.after(walk, piece, kept), found, jumped

    walk = Walk.starting(t0, y0, size, method.start(field, t0, y0))
    start = walk, keeper.start(t0, y0), watcher.start(t0, y0) if watcher else None, as_tensor(False)
    walk, kept, found, jumped = while_loop(goes_on, turn, start)

    code = ops.where(walk.t == t1, FINISHED, ops.where(walk.size > 0, TOO_MANY_STEPS, STUCK))
    end_kind, events = as_tensor(GIVEN), []
    if watcher:
        code, end_kind = ops.where(found.cause > 0, TERMINATED, code), found.cause
        code = ops.where(watcher.overflows(found), TOO_MANY_EVENTS, code)
        events = [(found.times[:-1], found.states[:-1], watcher.kinds(found))]
    code = ops.where(is_valid, ops.where(jumped, JUMPED, code), BAD_INPUT)
    kept_kinds = ops.where(ops.arange(len(times)) < kept.filled, GIVEN, UNREACHED)
    end = walk.t[None], walk.y[None], ops.where(code < 0, UNREACHED, end_kind)[None]
    times, states, kinds = map(ops.concatenate, zip((*kept[:2], kept_kinds), end, *events))
    is_reached = (kinds != UNREACHED) & is_valid
    rates, jacobians = method.work(field, walk.trials, walk.memory)
    return [
        ops.where(is_reached, times, np.nan),
        ops.where(is_reached[:, None], states, np.nan),
        ops.where(is_reached, kinds, UNREACHED),
        *map(as_tensor, (code, size, walk.steps, rates + chooses, jacobians, walk.trials)),
    ]


def _jumps(switches: Graph, consts: list[Tensor], field: Field, walk: Walk, piece: Piece) -> Tensor:
    def probe(fraction: Tensor) -> list[Tensor]:
        return replay(switches, [piece.t + fraction * piece.h, piece.at(fraction), *consts])

    # The walk has not moved if the step was rejected, and has stopped short at a terminal event.
    return jumps_between(probe, 0.0, (walk.t - piece.t) / piece.h, field.scale(piece.y, walk.y))


class _Kept(NamedTuple):
    times: Tensor
    states: Tensor
    filled: Tensor


class _GivenTimes:
    """Keeps the solution at sorted times, from the piece that holds each."""

    def __init__(self, times: Tensor, direction: Tensor) -> None:
        self._times, self._direction = times, direction
        self._padded = ops.concatenate([times, [np.nan]])  # no walk gets past the last

    def fits(self, t0: Tensor, t1: Tensor) -> Tensor:
        ordered = self._direction * ops.concatenate([t0[None], self._times, t1[None]])
        return ops.all(ordered[:-1] <= ordered[1:])

    def start(self, t0: Tensor, y0: Tensor) -> _Kept:
        states = ops.broadcast_to(y0, (len(self._times), len(y0)))
        return _Kept(self._times, states, ops.sum(self._times == t0))

    def after(self, walk: Walk, piece: Piece, kept: _Kept) -> _Kept:
        def is_passed(carry: Any) -> Tensor:
            return self._direction * (gather_p(self._padded, carry[1]) - walk.t) <= 0

        def keep(carry: Any) -> Any:
            states, i = carry
            fraction = (gather_p(self._padded, i) - piece.t) / piece.h
            return scatter_p(states, piece.at(fraction), i), i + 1

        return (
            _Kept(kept.times, *while_loop(is_passed, keep, kept[1:])) if len(kept.times) else kept
        )


class _EveryStep:
    """Keeps the end of each step, in as many places as there are `times`."""

    def __init__(self, times: Tensor, direction: Tensor) -> None:
        self._room = len(times)

    def fits(self, t0: Tensor, t1: Tensor) -> Tensor:
        return ~ops.isnan(t1)

    def start(self, t0: Tensor, y0: Tensor) -> _Kept:
        return _Kept(ops.zeros(self._room), ops.zeros((self._room, len(y0))), as_tensor(0))

    def after(self, walk: Walk, piece: Piece, kept: _Kept) -> _Kept:
        i = ops.clip(walk.steps - 1, 0, self._room - 1)
        return _Kept(
            scatter_p(kept.times, walk.t, i), scatter_p(kept.states, walk.y, i), walk.steps
        )
