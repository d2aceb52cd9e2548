"""Loops, branches and checks."""

from collections.abc import Callable, Sequence
from typing import Any

from pullback.core.ir import Graph
from pullback.onnx.rules.shapes import reversed_along
from pullback.onnx.rules.table import Site, rule, write_graph
from pullback.onnx.writer import Value, Writer
from pullback.transforms.subgraphs import split


@rule("cond", moves=True)
def _cond(site: Site, predicate: Value, *operands: Value, branches: Sequence[Graph]) -> list[Value]:
    writer, (if_false, if_true) = site.writer, branches
    return writer.branch(
        predicate,
        lambda: write_graph(writer, if_true, operands),
        lambda: write_graph(writer, if_false, operands),
    )


@rule("scan", moves=True)
def _scan(
    site: Site, *args: Value, body: Graph, n_consts: int, n_carry: int, length: Any, reverse: bool
) -> list[Value]:
    writer, (consts, carry, xs) = site.writer, split(args, n_consts, n_carry)
    stacks = site.equation.outputs[n_carry:]

    def step(turn: Value, carry: list[Value]) -> list[Value]:
        row = -1 - turn if reverse else turn
        return write_graph(writer, body, [*consts, *carry, *(x.op("Gather", row) for x in xs)])

    carry, ys = split(writer.loop(length, carry, step), n_carry)
    ys = [y.reshape(stack.shape) for y, stack in zip(ys, stacks)]
    return carry + [reversed_along(y, 0) if reverse else y for y in ys]


def _tester(writer: Writer, test: Graph, consts: list[Value]) -> Callable[[Any], Value]:
    return lambda carry: write_graph(writer, test, [*consts, *carry])[0]


@rule("while", moves=True)
def _while(site: Site, *args: Value, test: Graph, body: Graph, n_consts: int) -> list[Value]:
    writer, (consts, carry) = site.writer, split(args, n_consts)
    return writer.loop(
        None,
        carry,
        lambda _, carry: write_graph(writer, body, consts + carry),
        _tester(writer, test, consts),
    )


@rule("retrace", moves=True)
def _retrace(
    site: Site, *args: Value, test: Graph, forward: Graph, backward: Graph, counts: Any
) -> list[Value]:
    """A loop that counts its turns and stacks what they save, and one that reads that back."""
    writer, (consts, carry, back_consts, back) = site.writer, split(args, *counts)
    holds = _tester(writer, test, consts)

    def there(turn: Value, state: list[Value]) -> list[Value]:
        return [state[0] + 1, *write_graph(writer, forward, consts + state[1:])]

    results = writer.loop(None, [writer.size(0), *carry], there, lambda state: holds(state[1:]))
    (turns,), _, saved = split(results, 1, len(carry))

    def home(turn: Value, back: list[Value]) -> list[Value]:
        rows = [stack.op("Gather", -1 - turn) for stack in saved]
        return write_graph(writer, backward, back_consts + back + rows)

    return writer.loop(turns, back, home)


@rule("check_finished", moves=True)
def _check_finished(site: Site, running: Value, max_steps: int) -> Value:
    site.writer.check(running, f"a while_loop has not finished after max_steps={max_steps} steps")
    return running


@rule("check_labels", moves=True)
def _check_labels(site: Site, is_outside: Value, size: Any) -> Value:
    site.writer.check(is_outside, f"bincount got an integer outside [0, {size})")
    return is_outside


@rule("refuse", moves=True)
def _refuse(site: Site, is_bad: Value, error: str, message: str) -> Value:
    site.writer.check(is_bad, f"{error}: {message}")
    return is_bad
