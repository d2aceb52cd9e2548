"""The loop that finds a solve's gradient, by solving the adjoint equation backward.

For `y' = f(t, y, p)`, the gradients `a` by the state and `b` by the parameters obey `a' = -a df/dy`
and `b' = -a df/dp`, and `a` gains each cotangent as its time is passed. They take steps of their
own. `y` is never integrated backward, which can be unstable: it is read from the pieces of a
forward solve.

Only so many pieces are held. A longer run leaves a checkpoint halfway, and again halfway through
the rest, until what remains fits. So n steps take a fixed memory, and time like n log n.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor, as_tensor
from pullback.core.tree import tree_map
from pullback.integrate.capturing import as_reals, from_reals, magnitudes, nan_unless
from pullback.integrate.forward import Settings, System
from pullback.integrate.stepping import EPS, TINY, Field, Piece, Walk, attempt
from pullback.ops.index.gathers import gather_p, scatter_p
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.subgraphs import select, vjp_graph
from pullback.transforms.tracing import replay

_HELD_NUMBERS = 1 << 23
_FEWEST_PIECES, _MOST_PIECES = 16, 512
_CHECKPOINTS = 16


class _Checkpoints(NamedTuple):
    """A stack of places from which the forward solve can go on, with the steps taken to each."""

    t: Tensor
    y: Tensor
    size: Tensor
    steps: Tensor


class _Back(NamedTuple):
    """Where the way back stands: `walk` is at time `t`, and `left` cotangents are still to come."""

    t: Tensor
    walk: Walk
    left: Tensor


def adjoint(*args: Tensor, wanted: Sequence[bool], **params: Any) -> list[Tensor]:
    """The gradient of `sum(cotangents * y(times))` by `y0` and the `wanted` consts; the trials.

    The operands are `(*Settings, steps, t0, y0, times, cotangents, *consts)`. The times are sorted,
    and the forward solve has taken about that many `steps`. If a solve fails, the gradient is NaN.
    """
    count = len(Settings._fields)
    sweep = _Sweep(System(**params).with_jacobian(), Settings(*args[:count]), wanted, *args[count:])
    return sweep.run()


class _Sweep:
    def __init__(
        self, system: System, settings: Settings, wanted: Sequence[bool], *args: Tensor
    ) -> None:
        self.steps, self.t0, self.y0, self.times, self.cotangents, *self.consts = args
        self.settings, self.method = settings, system.stepper()
        self.sources = [self.y0, *select(self.consts, wanted)]
        self.field = system.field(
            self.consts, settings, ops.where(self.times[-1] < self.t0, -1.0, 1.0)
        )
        self.pull = vjp_graph(system.rate, [True], [False, True, *wanted])
        self.atol = self._tolerances()
        fitting = _HELD_NUMBERS // (len(self.y0) * (self.method.degree + 1))
        self.room = min(max(fitting, _FEWEST_PIECES), _MOST_PIECES)

    def _tolerances(self) -> Tensor:
        """Absolute ones for the gradients, in proportion to the cotangents."""
        atol, rtol = self.settings.atol, self.settings.rtol
        loss = ops.max(abs(self.cotangents) * atol)  # its error, from errors of `atol` in the state
        fraction = ops.minimum(ops.maximum(ops.min(atol), 100 * EPS), rtol)
        tolerances = [loss / atol * fraction]
        tolerances += [loss / magnitudes(self.sources[1:])] if self.sources[1:] else []
        return ops.concatenate(tolerances) + TINY**2

    def run(self) -> list[Tensor]:
        n, end, first = len(self.y0), self.times[-1], (self.t0, self.y0, self.settings.first_step)
        stack = [ops.broadcast_to(x, (_CHECKPOINTS + 1, *x.shape)) for x in (*first, as_tensor(0))]
        shapes = (), (), (n,), (self.method.degree, n)
        pieces = Piece(*(ops.zeros((self.room, *shape)) for shape in shapes))

        gradient, size = ops.zeros(len(self.atol)), 1e-6 * abs(end - self.t0) + TINY
        field = self._backward_field(Piece(*(x[0] for x in pieces)), end)
        memory = tree_map(ops.zeros_like, self.method.start(field, end, gradient))
        back = _Back(end, Walk.starting(end, gradient, size, memory), as_tensor(len(self.times)))
        carry = back, _Checkpoints(*stack), as_tensor(0), self.steps, pieces
        back, *_ = while_loop(lambda carry: self._goes_on(carry[0]), self._round, carry)

        at_start = ops.sum(
            ops.where((self.times == self.t0)[:, None], self.cotangents, 0.0), axis=0
        )
        gradient = self._gained(back.walk.y, at_start) * nan_unless(back.t == self.t0)
        return [*from_reals(gradient, self.sources), back.walk.trials]

    def _goes_on(self, back: _Back) -> Tensor:
        most = self.settings.most_trials
        return back.walk._replace(t=self.t0).goes_on(self.field, back.t, most)

    def _gained(self, gradient: Tensor, cotangent: Tensor) -> Tensor:
        return gradient + ops.pad(cotangent, (0, len(gradient) - len(cotangent)))

    def _round(self, carry: Any) -> Any:
        """Solves forward from the top checkpoint, and either leaves another or goes back."""
        back, stack, top, total, pieces = carry
        t, y, size, before = (gather_p(x, top) for x in stack)
        is_far = (total - before > self.room) & (top + 1 < _CHECKPOINTS)
        most_steps = ops.where(is_far, (total - before) // 2, self.settings.most_trials)
        walk = Walk.starting(t, y, size, self.method.start(self.field, t, y), back.walk.trials)
        walk, pieces = self._advance(walk, back.t, most_steps, pieces)

        arrived = walk.t == back.t
        count = ops.where(arrived, ops.minimum(walk.steps, self.room), 0)
        size = ops.where(walk.size > 0, back.walk.size, np.nan)
        back = back._replace(walk=back.walk._replace(size=size, trials=walk.trials))
        back = self._retreat(back, pieces, walk.steps - 1, walk.steps - count)

        place = walk.t, walk.y, walk.size, (after := before + walk.steps)
        stack = _Checkpoints(*(scatter_p(x, new, top + 1) for x, new in zip(stack, place)))
        top = ops.where(arrived, ops.where(count == walk.steps, top - 1, top), top + 1)
        return back, stack, top, ops.where(arrived, after - count, total), pieces

    def _advance(self, walk: Walk, end: Tensor, most_steps: Tensor, pieces: Piece) -> Any:
        """Solves forward, and holds the latest pieces in a ring."""

        def goes_on(carry: Any) -> Tensor:
            walk = carry[0]
            return walk.goes_on(self.field, end, self.settings.most_trials) & (
                walk.steps < most_steps
            )

        def turn(carry: Any) -> Any:
            walk, pieces = carry
            following, piece = attempt(self.method, self.field, walk, end)
            place = walk.steps % self.room
            return following, Piece(*(scatter_p(x, new, place) for x, new in zip(pieces, piece)))

        return while_loop(goes_on, turn, (walk, pieces))

    def _retreat(self, back: _Back, pieces: Piece, last: Tensor, first: Tensor) -> _Back:
        """Goes back over these pieces. It stops at the start of each, and at each cotangent."""

        def turn(carry: Any) -> Any:
            (t, walk, left), i, jumped = carry
            piece = Piece(*(gather_p(x, i % self.room) for x in pieces))
            place = ops.maximum(left - 1, 0)
            time = gather_p(self.times, place)
            gains = (left > 0) & (self.field.direction * (time - piece.t) >= 0) & (time != self.t0)
            stop = ops.where(gains, time, piece.t)
            walk = self._across(walk, self._backward_field(piece, t), stop - t, jumped)
            cotangent = ops.where(gains, gather_p(self.cotangents, place), 0.0)
            t = ops.where(walk.t == stop - t, stop, np.nan)
            back = _Back(t, walk._replace(y=self._gained(walk.y, cotangent)), left - gains)
            return back, i - (stop == piece.t), ops.any(cotangent != 0)

        start = back, last, as_tensor(True)
        return while_loop(lambda carry: self._goes_on(carry[0]) & (carry[1] >= first), turn, start)[
            0
        ]

    def _across(self, walk: Walk, field: Field, span: Tensor, jumped: Tensor) -> Walk:
        zero = as_tensor(0.0)
        memory = self.method.resume(field, zero, walk.y, walk.memory, jumped)
        return while_loop(
            lambda walk: walk.goes_on(field, span, self.settings.most_trials),
            lambda walk: attempt(self.method, field, walk, span)[0],
            walk._replace(t=zero, memory=memory),
        )

    def _backward_field(self, piece: Piece, origin: Tensor) -> Field:
        """Its time counts from `origin`, so that a brief transient fits after a late cotangent."""
        offset, pace = origin - piece.t, 1 / piece.h

        def forward_at(t: Tensor) -> tuple[Tensor, Tensor]:
            # Not quite at the start, where df/dy may be infinite, as for sqrt(y) from y = 0.
            fraction = ops.clip((offset + t) * pace, 1e-14, 1.0)
            return piece.t + fraction * piece.h, piece.at(fraction)

        def rate(t: Tensor, a: Tensor) -> Tensor:
            return as_reals(replay(self.pull, [*forward_at(t), *self.consts, -a]))

        return self.field._replace(
            rate=rate,
            jacobian=lambda t, _: -self.field.jacobian(*forward_at(t)).T,
            is_dense=False,
            direction=-self.field.direction,
            atol=self.atol,
        )
