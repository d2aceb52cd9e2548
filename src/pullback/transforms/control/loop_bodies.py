"""What the rules of all loops share: their bodies, differentiated or batched.

A body goes from `(*consts, *carry, *xs)` to `(*carry, *ys)`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pullback.core.ir import Graph, Var
from pullback.core.tensor import Tensor
from pullback.ops.creation.filled import zeros_like
from pullback.ops.rules import or_zeros
from pullback.transforms.batching import batched_loop_body, run_batched, widened
from pullback.transforms.control.cond_rules import any_example, choose, stand_ins
from pullback.transforms.control.residuals import residuals
from pullback.transforms.control.undoing import undo
from pullback.transforms.subgraphs import (
    Flags,
    cotangent_flags,
    descendants,
    jvp_graph,
    linearized_graph,
    present,
    rewired,
    saturated,
    select,
    split,
    spread,
    tangent_flags,
)
from pullback.transforms.tracing import build


def loop_tangent_flags(body: Graph, seeded: Flags, n_consts: int, n_carry: int) -> list[bool]:
    """Which inputs of a loop's body have a tangent on some turn."""
    consts, carry, xs = split(seeded, n_consts, n_carry)
    carry = saturated(carry, lambda flags: tangent_flags(body, consts + flags + xs))
    return consts + carry + xs


def loop_flow(seeded: Flags, body: Graph, n_consts: int, n_carry: int, **_: Any) -> list[bool]:
    """Which results of a loop have a tangent."""
    seeded = loop_tangent_flags(body, seeded, n_consts, n_carry)
    return seeded[n_consts : n_consts + n_carry] + tangent_flags(body, seeded)[n_carry:]


def loop_jvp(
    body: Graph, args: Sequence[Any], tangents: Sequence[Any], n_consts: int, n_carry: int
) -> tuple[Graph, list[list[Any]], list[bool]]:
    """A body that takes and gives tangents after the values in each group.

    Returns it, its operands in three groups (consts, carry, xs), and which outputs have tangents.
    """
    seeded = loop_tangent_flags(body, present(tangents), n_consts, n_carry)
    flags = split(seeded, n_consts, n_carry)
    wanted = loop_flow(seeded, body, n_consts, n_carry)
    graph = jvp_graph(body, seeded, wanted, is_part=True)

    def grouped(items: Sequence[Any]) -> list[list[Any]]:
        values, seeds = split(items, len(args))
        counts = sum(flags[0]), sum(flags[1])
        return [a + b for a, b in zip(split(values, n_consts, n_carry), split(seeds, *counts))]

    carry, ys, d_carry, d_ys = split(
        graph.outputs, n_carry, len(body.outputs) - n_carry, sum(flags[1])
    )
    inputs = [var for group in grouped(graph.inputs) for var in group]
    seeds = map(or_zeros, select(tangents, seeded), select(args, seeded))
    return rewired(graph, inputs, carry + d_carry + ys + d_ys), grouped([*args, *seeds]), wanted


def with_tangents_ignored(test: Graph, body: Graph, n_consts: int, n_both: int) -> Graph:
    """A loop's test for the `body` that `loop_jvp` made, which has `n_both` consts."""
    unused = [Var(x.shape, x.dtype) for x in body.inputs]
    consts, carry = split(test.inputs, n_consts)
    inputs = consts + unused[n_consts:n_both] + carry + unused[n_both + len(carry) :]
    return Graph(inputs, test.constants, test.equations, test.outputs).pruned(effects=False)


def _active(
    body: Graph, needs: Flags, given: Flags, n_consts: int, n_carry: int
) -> tuple[list[bool], list[bool]]:
    """The body's inputs and outputs that lie on a path from a needed operand to a cotangent."""
    forward = loop_tangent_flags(body, needs, n_consts, n_carry)
    carry, ys = split(given, n_carry)
    carry = saturated(carry, lambda flags: cotangent_flags(body, flags + ys)[n_consts:])
    backward = cotangent_flags(body, carry + ys)
    backward[n_consts : n_consts + n_carry] = carry
    inputs = [a and b for a, b in zip(forward, backward)]
    ys = [a and b for a, b in zip(ys, tangent_flags(body, forward)[n_carry:])]
    return inputs, inputs[n_consts : n_consts + n_carry] + ys


class ReversedLoop(NamedTuple):
    """The two bodies of a loop's backward pass.

    Attributes:
        forward: The body again, with residuals in the place of its `ys`.
        backward: From `(*consts, *seeds, *xs, *residuals)` to the restored arrays, and then a
            gradient for each active input.
        restored: The leaves of the carry that `backward` gets by undoing writes.
        active: The body's inputs that get a gradient.
        seeded: Its outputs that have a cotangent.
    """

    forward: Graph
    backward: Graph
    restored: list[bool]
    active: list[bool]
    seeded: list[bool]

    def seeds(self, consts: Sequence[Any], g: Sequence[Any], out: Sequence[Any]) -> list[Any]:
        """The final arrays to restore, the consts' gradients so far, and the cotangents."""
        totals = map(zeros_like, select(consts, self.active))
        cotangents = map(or_zeros, select(g, self.seeded), select(out, self.seeded))
        return [*select(out, self.restored), *totals, *cotangents]

    def gradients(self, results: Sequence[Any]) -> list[Any]:
        """One for each operand, or None, from the results of the backward loop."""
        return spread(results[sum(self.restored) :], self.active)


def reversed_loop(
    body: Graph, needs: Flags, given: Flags, n_consts: int, n_carry: int
) -> ReversedLoop | None:
    """None if no cotangent that is `given` reaches an operand that `needs` one."""
    active, seeded = _active(body, needs, given, n_consts, n_carry)
    if not any(active):
        return None
    count, totals = len(body.inputs), select(body.inputs[:n_consts], active)

    def both_ways(*inputs: Tensor) -> list[Tensor]:
        primals, sums, seeds = split(inputs, count, len(totals))
        run = linearized_graph(body, primals, active).as_part(body)
        terms, rest = split(run.pull(spread(seeds, seeded)), len(sums))
        return [*run.outputs[:n_carry], *(a + b for a, b in zip(sums, terms)), *rest]

    step = build(both_ways, [*body.inputs, *totals, *select(body.outputs, seeded)])
    step = step.pruned(effects=False)
    consts, carry, xs, seeds = split(step.inputs, n_consts, n_carry, count - n_consts - n_carry)
    next_carry, gradients = split(step.outputs, n_carry)
    kept = residuals(step, carry, xs, seeds, gradients)
    options = [undo(step, old, new) for old, new in zip(carry, next_carry)]
    restored = [x is not None and not set(kept).isdisjoint(x.versions) for x in options]
    undos = [x for x in select(options, restored) if x is not None]

    versions = {var for x in undos for var in x.versions}
    restoring = [equation for x in undos for equation in x.restoring]
    at_hand = {*consts, *xs, *step.constants, *versions}
    wanted = dict.fromkeys([*kept, *(x for equation in restoring for x in equation.operands)])
    kept = [x for x in wanted if x not in at_hand]
    saving = [equation for x in undos for equation in x.saving]
    forward = Graph(step.inputs[:count], step.constants, step.equations + saving)
    others = [equation for equation in step.equations if versions.isdisjoint(equation.outputs)]
    backward = rewired(
        replace(step, equations=restoring + others),
        consts + select(next_carry, restored) + seeds + xs + kept,
        select(carry, restored) + gradients,
    )
    forward = forward.pruned(next_carry + kept, effects=False)
    return ReversedLoop(forward, backward, restored, active, seeded)


class BatchedWhile(NamedTuple):
    """A while loop for a batch.

    Attributes:
        flags: Which outputs of the original body have a batch axis.
        in_step: All examples take the same turns. If not, and `masks` were asked for, the body's
            last output says which examples took the turn.
    """

    test: Graph
    body: Graph
    operands: list[Any]
    flags: list[bool]
    in_step: bool


def batched_while(
    test: Graph, body: Graph, args: Any, batched: Flags, n_consts: int, size: int, masks: bool
) -> BatchedWhile | None:
    """None if each example would decide for itself, and there is none."""
    (consts, carry), (const_flags, given) = split(args, n_consts), split(batched, n_consts)
    step, flags = batched_loop_body(body, batched, size, n_consts, len(carry))
    in_step = test.outputs[0] not in descendants(test, select(test.inputs, const_flags + flags))
    flags = flags if in_step else [True] * len(flags)
    operands = consts + widened(carry, given, flags, size)
    batched = const_flags + flags[: len(carry)]

    def running(*args: Tensor) -> Tensor:
        return widened(*run_batched(test, args, batched), [True], size)[0]

    def advance(*args: Tensor) -> list[Tensor]:
        mask = running(*args)
        return masked_turn(body, mask, args, batched, n_consts, len(carry)) + [mask] * masks

    if in_step:
        holds = build(lambda *args: run_batched(test, args, batched)[0], operands)
    elif size == 0:
        return None
    else:
        holds, step = build(lambda *x: any_example(running(*x)), operands), build(advance, operands)
    return BatchedWhile(holds, step, operands, flags, in_step)


def masked_turn(
    body: Graph, mask: Tensor, args: Sequence[Tensor], batched: Flags, n_consts: int, n_carry: int
) -> list[Tensor]:
    """One turn for the examples that the mask selects. The others keep their carry."""
    results, flags = run_batched(body, stand_ins(mask, args, batched), batched)
    carry, ys = split(widened(results, flags, [True] * len(flags), len(mask)), n_carry)
    return [choose(mask, new, old) for new, old in zip(carry, args[n_consts:])] + ys
