"""The primitive behind reverse mode through `while_loop`: a loop there, and another back.

Its operands are `(*consts, *carry, *back consts, *back carry)`, and `counts` has the sizes of the
first three groups. While `test` holds, `forward` gives the next carry and values to save. Then,
from the last turn to the first, `backward` takes those and gives the next back carry, which is the
result. So time and memory follow the turns taken, and no array has a row for each.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from pullback.core.ir import Graph, Spec
from pullback.core.primitive import PRIMITIVES, Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.elementwise.arithmetic import minimum
from pullback.ops.rules import same_spec
from pullback.transforms.batching import batch_size, batched_loop_body, marked, widened
from pullback.transforms.control.loop_bodies import (
    batched_while,
    loop_flow,
    loop_jvp,
    masked_turn,
    with_tangents_ignored,
)
from pullback.transforms.control.stepping import Stepper
from pullback.transforms.subgraphs import (
    Flags,
    GraphPrimitive,
    present,
    select,
    specs_of,
    split,
    spread,
    vjp_graph,
)
from pullback.transforms.tracing import build, interpreter, replay

Counts = tuple[int, int, int]

_STRETCHES = (64, 1)  # turns


def _evaluate(
    *args: np.ndarray, test: Graph, forward: Graph, backward: Graph, counts: Counts
) -> list[np.ndarray]:
    consts, carry, back_consts, back = split(args, *counts)
    holds, there, home, saved = interpreter(test), Stepper(forward), Stepper(backward), []
    while holds(*consts, *carry)[0]:
        carry, values = split(there(*consts, *carry), len(carry))
        saved.append(list(map(there.release, values)))
    while saved:
        back = home(*back_consts, *back, *saved.pop())
    return back


def _loop(
    test: Callable[..., Any], body: Callable[..., Any], consts: list[Tensor], carry: list[Tensor]
) -> list[Tensor]:
    """A while loop of two functions of `(consts, carry)`. Its own rules need this module."""
    holds, step = (
        build(lambda *args, f=f: f(*split(args, len(consts))), consts + carry) for f in (test, body)
    )
    return PRIMITIVES["while"](*consts, *carry, test=holds, body=step, n_consts=len(consts))


def _count_turns(
    test: Graph, turn: Callable[..., Any], consts: list[Tensor], carry: list[Tensor]
) -> Tensor:
    return _loop(
        lambda consts, state: replay(test, consts + state[1:]),
        lambda consts, state: [state[0] + 1, *turn(consts + state[1:])],
        consts,
        [as_tensor(0), *carry],
    )[0]


def _count_down(
    turns: Tensor, turn: Callable[..., Any], consts: list[Tensor], carry: list[Tensor]
) -> list[Tensor]:
    """Repeats `carry = turn(i, consts, carry)` for i from `turns - 1` down to 0."""
    return _loop(
        lambda _, state: state[0] > 0,
        lambda consts, state: [state[0] - 1, *turn(state[0] - 1, consts, state[1:])],
        consts,
        [turns, *carry],
    )[1:]


def _on_a_stack(
    *args: Tensor, test: Graph, forward: Graph, backward: Graph, counts: Counts
) -> list[Tensor]:
    consts, carry, back_consts, back = split(args, *counts)

    def save(operands: list[Tensor]) -> list[Tensor]:
        new, values = split(replay(forward, operands), len(carry))
        for value in reversed(values):
            push_p(value)
        return new

    def restore(_: Tensor, consts: list[Tensor], back: list[Tensor]) -> list[Tensor]:
        values = [pop_p(shape=y.shape, dtype=y.dtype) for y in forward.outputs[len(carry) :]]
        return replay(backward, consts + back + values)

    return _count_down(_count_turns(test, save, consts, carry), restore, back_consts, back)


def _by_recomputing(
    *args: Tensor, test: Graph, forward: Graph, backward: Graph, counts: Counts
) -> list[Tensor]:
    """The same with no stack, and so with a derivative.

    It goes back through stretches of turns, and finds each one's carry by running forward from the
    start of the longer stretch around it.
    """
    consts, carry, back_consts, back = split(args, *counts)

    def advance(operands: list[Tensor]) -> list[Tensor]:
        return replay(forward, operands)[: len(carry)]

    def retreat(known: list[Tensor], back: list[Tensor], lengths: Sequence[int]) -> list[Tensor]:
        """Goes back over some turns. `known` is `(*consts, *carry, *back consts, how many)`."""
        if not lengths:
            there, back_consts, _ = split(known, counts[0] + counts[1], counts[2])
            return replay(backward, back_consts + back + replay(forward, there)[len(carry) :])

        def stretch(i: Tensor, known: list[Tensor], back: list[Tensor]) -> list[Tensor]:
            consts, start, back_consts, (turns,) = split(known, *counts)
            skipped = i * lengths[0]
            start = _count_down(skipped, lambda _, a, b: advance(a + b), consts, start)
            own = minimum(turns - skipped, lengths[0])
            return retreat([*consts, *start, *back_consts, own], back, lengths[1:])

        return _count_down(-(-known[-1] // lengths[0]), stretch, known, back)

    turns = _count_turns(test, advance, consts, carry)
    # Each length is one more loop around the bodies, and a further derivative multiplies those.
    is_nested = any(x.primitive.name in ("while", "retrace") for x in backward.equations)
    return retreat([*consts, *carry, *back_consts, turns], back, (1,) if is_nested else _STRETCHES)


def _flow(seeded: Flags, test: Graph, forward: Graph, backward: Graph, counts: Counts) -> Flags:
    there, back = split(seeded, counts[0] + counts[1])
    saved = loop_flow(there, forward, *counts[:2])[counts[1] :]
    return loop_flow(back + saved, backward, counts[2], len(backward.outputs))


def _vjp(g: Any, out: Any, args: Any, needs: Any, **params: Any) -> list[Any]:
    graph = build(lambda *operands: _by_recomputing(*operands, **params), args)
    return spread(
        replay(vjp_graph(graph, present(g), needs), [*args, *select(g, present(g))]), needs
    )


def _jvp(
    tangents: Any, out: Any, args: Any, test: Graph, forward: Graph, backward: Graph, counts: Counts
) -> list[Any]:
    n_consts, n_carry, n_back_consts = counts
    edge = n_consts + n_carry
    there, (consts, carry, _), flags = loop_jvp(
        forward, args[:edge], tangents[:edge], n_consts, n_carry
    )
    saved = forward.outputs[n_carry:]  # they stand in for themselves and for their tangents
    seeds = [*tangents[edge:], *spread(select(saved, flags[n_carry:]), flags[n_carry:])]
    home, (back_consts, back, _), wanted = loop_jvp(
        backward, [*args[edge:], *saved], seeds, n_back_consts, len(out)
    )
    results = retrace_p(
        *consts,
        *carry,
        *back_consts,
        *back,
        test=with_tangents_ignored(test, there, n_consts, len(consts)),
        forward=there,
        backward=home,
        counts=(len(consts), len(carry), len(back_consts)),
    )
    return spread(results[len(out) :], wanted)


def _batch(
    args: Any, batched: Any, test: Graph, forward: Graph, backward: Graph, counts: Counts
) -> list[Any]:
    size, (n_consts, n_carry, n_back_consts) = batch_size(args, batched), counts
    edge = n_consts + n_carry
    back_consts, back = split(args[edge:], n_back_consts)
    const_flags, given = split(batched[edge:], n_back_consts)
    loop = batched_while(test, forward, args[:edge], batched[:edge], n_consts, size, masks=True)
    if loop is None:
        return widened(back, given, [True] * len(back), size)
    saved = loop.flags[n_carry:]
    if loop.in_step:
        home, flags = batched_loop_body(
            backward, const_flags + given + saved, size, n_back_consts, len(back)
        )
        back = widened(back, given, flags, size)
    else:
        flags = [True] * len(back)
        back = widened(back, given, flags, size)
        home = build(  # the last value saved says which examples took that turn
            lambda *xs: masked_turn(
                backward, xs[-1], xs[:-1], const_flags + flags + saved, n_back_consts, len(back)
            ),
            [*back_consts, *back, *loop.body.outputs[n_carry:]],
        )
    operands = loop.operands + back_consts + back
    results = retrace_p(*operands, test=loop.test, forward=loop.body, backward=home, counts=counts)
    return marked(results, flags)


def _spec(*args: Any, counts: Sequence[int], **_: Any) -> list[Spec]:
    return specs_of(args[sum(counts) :])


retrace_p: GraphPrimitive = GraphPrimitive(
    "retrace",
    _evaluate,
    spec=_spec,
    vjp=_vjp,
    jvp=_jvp,
    batch=_batch,
    decompose=_on_a_stack,
    flow=_flow,
)


def _only_compiled(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError("Only compiled code has a stack of saved values.")


push_p = Primitive("push", _only_compiled, spec=same_spec, has_effect=True, lowering="push")
pop_p = Primitive("pop", _only_compiled, spec=Spec, has_effect=True, lowering="pop")
