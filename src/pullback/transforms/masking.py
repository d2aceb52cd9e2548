"""When a batch should take a loop one example after another.

Where examples branch or stop apart, a batched loop masks all their arrays on every turn. If a turn
only indexes a long array, that makes the loop quadratic.
"""

from collections.abc import Iterator

from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import mode
from pullback.transforms.subgraphs import Flags, either, saturated, select, split

# Elements. Masking fewer takes less time than a turn for one example, compiled or in Python.
_LONG_COMPILED, _LONG_EAGER = 512, 8192


def results_if_apart(equation: Equation, batched: Flags) -> list[bool] | None:
    """Which results differ among the examples, or None if they should go together."""
    if equation.primitive.name not in ("scan", "while", "retrace"):
        return None
    search, inner = _Search(), list(_inside(equation))
    if not any(map(search.indexes_long, inner)) or any(map(search.multiplies_long, inner)):
        return None
    flags = search.through(equation, list(batched))
    return flags if search.masks_long else None


def _inside(equation: Equation) -> Iterator[Equation]:
    for graph in equation.subgraphs:
        for inner in graph.equations:
            yield inner
            yield from _inside(inner)


class _Search:
    """Follows which values differ among the examples, and notes a mask over a long one."""

    def __init__(self) -> None:
        self.long = _LONG_EAGER if mode.capture is None else _LONG_COMPILED
        self.masks_long = False

    def _is_long(self, x: Var) -> bool:
        return type(x.size) is int and x.size >= self.long

    def indexes_long(self, equation: Equation) -> bool:
        is_index = equation.primitive.name in ("gather", "scatter", "scatter_add")
        return is_index and self._is_long(equation.inputs[0])

    def multiplies_long(self, equation: Equation) -> bool:
        """Such a product gains more from the batch than masks cost."""
        is_product = equation.primitive.name == "contract"
        return is_product and any(x.shape[1:] and self._is_long(x) for x in equation.operands)

    def through(self, equation: Equation, flags: list[bool]) -> list[bool]:
        name, params, count = equation.primitive.name, equation.params, len(equation.outputs)
        if name == "cond":
            results = either(*(self._run(branch, flags[1:]) for branch in equation.subgraphs))
            is_masked = flags[0]
        elif name == "scan":
            _, results = self._loop(params["body"], flags, params["n_consts"], params["n_carry"])
            is_masked = False
        elif name == "while":
            inputs, results = self._loop(params["body"], flags, params["n_consts"], count)
            (is_masked,) = self._run(params["test"], inputs)
        elif name == "retrace":
            n_consts, n_carry, n_back_consts = params["counts"]
            there, back = split(flags, n_consts + n_carry)
            inputs, saved = self._loop(params["forward"], there, n_consts, n_carry)
            _, results = self._loop(
                params["backward"], back + saved[n_carry:], n_back_consts, count
            )
            (is_masked,) = self._run(params["test"], inputs)
        else:
            return [any(flags)] * count
        if not is_masked:
            return results
        self.masks_long |= any(
            map(self._is_long, select(equation.inputs, flags) + equation.outputs)
        )
        return [True] * count

    def _run(self, graph: Graph, flags: Flags) -> list[bool]:
        differing = set(select(graph.inputs, flags))
        for equation in graph.equations:
            if not differing.isdisjoint(equation.operands):
                given = [type(x) is Var and x in differing for x in equation.inputs]
                differing.update(select(equation.outputs, self.through(equation, given)))
        return [y in differing for y in graph.outputs]

    def _loop(
        self, body: Graph, flags: Flags, n_consts: int, n_carry: int
    ) -> tuple[list[bool], list[bool]]:
        """Which inputs of the body differ on some turn, and which results of the loop."""
        consts, carry, xs = split(flags, n_consts, n_carry)
        carry = saturated(carry, lambda carry: self._run(body, consts + carry + xs))
        inputs = consts + carry + xs
        return inputs, carry + self._run(body, inputs)[n_carry:]
