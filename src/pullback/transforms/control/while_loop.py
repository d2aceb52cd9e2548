"""`while_loop`: a loop whose length depends on the numbers."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback.core import tree
from pullback.core.dispatch import dispatched
from pullback.core.errors import CaptureError, user_line
from pullback.core.ir import Graph
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.rules import same_spec
from pullback.transforms.batching import Shared
from pullback.transforms.bodies import Bodies
from pullback.transforms.boundary import Boundary, handles
from pullback.transforms.control.carry import is_python_number, trace_loop
from pullback.transforms.control.cond import as_predicate
from pullback.transforms.control.cond_rules import any_example
from pullback.transforms.control.tables import with_tables_made
from pullback.transforms.control.while_rules import while_p
from pullback.transforms.repeated_draws import warning_of_draws
from pullback.transforms.tracing import build, replay, trace


@dispatched
def while_loop(
    cond_fun: Callable[[Any], Any],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    *,
    max_steps: int | None = None,
) -> Any:
    """Repeats `value = body_fun(value)` while `cond_fun(value)` holds, and returns the value.

    Args:
        cond_fun: Gives one truth value.
        body_fun: Gives the next value, with the same shapes and dtypes.
        init_val: A tree of arrays. A Python number takes the dtype that the body gives it.
        max_steps: A loop that would go on past this many turns raises `RuntimeError`. It costs
            nothing: time and memory follow the turns taken, in reverse mode too.

    Example:
        >>> while_loop(lambda x: x < 100, lambda x: 2 * x, 1.0)
        array(128.)
    """
    if max_steps is not None and operator.index(max_steps) < 0:
        raise ValueError(f"max_steps cannot be negative, and it is {max_steps}.")
    with Boundary(init_val) as boundary:
        run = _in_python if mode.capture is None else _captured
        results = run(cond_fun, body_fun, init_val, max_steps)
    return boundary.export(tree.unflatten(tree.flatten_all(init_val)[1], results))


def _in_python(test: Any, body: Any, init: Any, max_steps: int | None) -> list[Tensor]:
    leaves, structure = tree.flatten_all(init)

    def own() -> Any:
        """Writes to it reach neither the caller's arrays nor another leaf."""
        return tree.unflatten(
            structure, [x if is_python_number(x) else handles([x])[0] for x in leaves]
        )

    steps = 0
    while as_predicate(test(own()), "while_loop"):
        if steps == max_steps:
            _check_finished(np.True_, steps)
        what = "The carry that the body of while_loop returns"
        leaves, steps = tree.flatten_like(structure, body(own()), what), steps + 1
    return handles(leaves)


def _captured(test: Any, body: Any, init: Any, max_steps: int | None) -> list[Tensor]:
    structure = tree.flatten_all(init)[1]
    with warning_of_draws("while_loop", body):
        stepping, carry, _ = trace_loop(
            "while_loop", lambda value: (body(value), None), init, may_not_run=True
        )
    testing, _ = trace(
        lambda *leaves: as_predicate(test(tree.unflatten(structure, leaves)), "while_loop"),
        carry,
        carry,
    )
    if testing.changes:
        raise CaptureError(
            f"The test of the while_loop at {user_line()} changes a tensor from outside, or draws "
            "random numbers. Do that in the body, and carry the result."
        )
    bodies = Bodies("while_loop", testing, stepping)
    (holds, step), consts = with_tables_made(bodies.graphs, bodies.consts, runs=False)
    holds, carry = holds.pruned(holds.outputs[-1:]), bodies.state + carry
    if max_steps is None:
        results = while_p(*consts, *carry, test=holds, body=step, n_consts=len(consts))
    else:
        results = _bounded(holds, step, consts, carry, operator.index(max_steps))
    return bodies.finish(results)


def _bounded(
    test: Graph, body: Graph, consts: list[Tensor], carry: list[Tensor], max_steps: int
) -> list[Tensor]:
    """The loop with a count of its turns, which raises if it stops for that count alone."""

    def goes_on(*args: Tensor) -> Tensor:
        return replay(test, args[:-1])[0] & (args[-1] < max_steps)

    def advance(*args: Tensor) -> list[Tensor]:
        return [*replay(body, args[:-1]), args[-1] + 1]

    operands = [*consts, *carry, as_tensor(0)]
    holds, step = build(goes_on, operands), build(advance, operands)
    results = while_p(*operands, test=holds, body=step, n_consts=len(consts))[:-1]
    _check_finished_p(replay(test, consts + results)[0], max_steps=max_steps)
    return results


def _check_finished(running: Any, max_steps: int) -> Any:
    if np.any(running):
        raise RuntimeError(
            f"A while_loop has not finished after max_steps={max_steps} steps. Raise max_steps, "
            "or count the steps in the carry and stop in the test."
        )
    return running


_check_finished_p: Primitive = Primitive(
    "check_finished",
    _check_finished,
    spec=same_spec,
    batch=lambda args, _, max_steps: Shared(
        _check_finished_p(any_example(args[0]), max_steps=max_steps)
    ),
    has_effect=True,
    lowering="check",
)
