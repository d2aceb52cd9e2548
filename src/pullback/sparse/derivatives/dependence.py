"""The pattern of a linear function, from its graph.

The walk knows two things of a variable: which inputs can reach each of its elements, and, for
indices and masks that do not depend on the point, its numbers. It notes whose numbers it has
used, since the pattern holds only while they stay as they are.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import suspended
from pullback.sparse.derivatives import links
from pullback.sparse.derivatives.links import Reach
from pullback.transforms.subgraphs import split
from pullback.transforms.tracing import decomposed, last_uses

_MOST_STEPS = 50_000  # equations that a loop is followed for, turn by turn


class Fact(NamedTuple):
    """What is known of an array.

    Attributes:
        reach: None if no input reaches it.
        numbers: None if they are not known.
        origins: The variables of the outermost graph that those follow from, unless constant.
        is_origin: It is that variable itself.
    """

    reach: Reach | None = None
    numbers: np.ndarray | None = None
    origins: frozenset[Var] = frozenset()
    is_origin: bool = False


class Dependence(NamedTuple):
    """A pattern, and what it assumes of the graph's variables.

    Attributes:
        numbers: Those that must keep these numbers.
        nonzeros: Those that must be 0 wherever this is False.
    """

    pattern: Reach
    numbers: dict[Var, np.ndarray]
    nonzeros: dict[Var, np.ndarray]


def dependence(graph: Graph, known: dict[Var, np.ndarray]) -> Dependence:
    """How the graph's output depends on its last input, given the numbers of some other inputs."""
    *others, tangent = graph.inputs
    facts = [Fact(None, known[x], frozenset([x]), True) if x in known else Fact() for x in others]
    walk = _Walk(known)
    with suspended(grad=False), np.errstate(all="ignore"):
        identity = scipy.sparse.eye_array(tangent.size, format="csr").astype(np.bool_)
        (result,) = walk.through(graph, [*facts, Fact(identity)], is_outermost=True)
    pattern = result.reach
    if pattern is None:
        pattern = scipy.sparse.csr_array((graph.outputs[0].size, tangent.size), dtype=np.bool_)
    return Dependence(pattern, walk.numbers, walk.nonzeros)


def _union(reaches: Sequence[Reach | None]) -> Reach | None:
    distinct = {id(x): x for x in reaches if x is not None}
    return functools.reduce(operator.add, distinct.values()) if distinct else None


def _count(facts: Sequence[Fact]) -> int:
    return sum(x.reach.nnz for x in facts if x.reach is not None)


class _Operands(NamedTuple):
    walk: _Walk
    facts: Sequence[Fact]

    def numbers(self, place: int) -> np.ndarray | None:
        return self.walk.use(self.facts[place])

    def nonzeros(self, place: int) -> np.ndarray | None:
        """None too if it has no zeros, since then there is nothing to assume."""
        fact = self.facts[place]
        if fact.numbers is None or (nonzeros := fact.numbers != 0).all():
            return None
        if fact.is_origin:
            (var,) = fact.origins
            self.walk.nonzeros[var] = nonzeros
        else:
            self.walk.use(fact)
        return nonzeros


class _Walk:
    def __init__(self, known: dict[Var, np.ndarray]) -> None:
        self.numbers: dict[Var, np.ndarray] = {}
        self.nonzeros: dict[Var, np.ndarray] = {}
        self._outermost = dict(known)
        self._stack: dict[Any, Reach | None] = {}  # all that loops have pushed, by shape and dtype

    def use(self, fact: Fact) -> np.ndarray | None:
        self.numbers.update((var, self._outermost[var]) for var in fact.origins)
        return fact.numbers

    def through(self, graph: Graph, args: Sequence[Fact], is_outermost: bool = False) -> list[Fact]:
        facts = {var: Fact(None, numbers) for var, numbers in graph.constants.items()}
        facts.update(zip(graph.inputs, args, strict=True))
        for equation, expired in zip(graph.equations, last_uses(graph)):
            operands = [facts[x] if type(x) is Var else Fact(None, x) for x in equation.inputs]
            try:
                results = self._step(equation, operands)
            except links.TooDense:
                raise MemoryError(
                    f"The derivative is not sparse: after {equation.primitive} at {equation.line} "
                    f"it could have more than {links.MOST_ENTRIES:,} entries. Use pb.jvp and "
                    "pb.vjp for products with it."
                ) from None
            for var, fact in zip(equation.outputs, results, strict=True):
                if is_outermost and fact.origins and fact.numbers is not None:
                    self._outermost[var] = fact.numbers
                    fact = Fact(None, fact.numbers, frozenset([var]), True)
                facts[var] = fact if kind_of(var.dtype) in "fc" else fact._replace(reach=None)
            for var in expired:
                del facts[var]
        return [facts[var] for var in graph.outputs]

    def _step(self, equation: Equation, args: list[Fact]) -> list[Fact]:
        primitive, outputs = equation.primitive, equation.outputs
        if primitive.name == "push":
            kind = outputs[0].shape, outputs[0].dtype
            self._stack[kind] = _union([self._stack.get(kind), args[0].reach])
            return args
        if primitive.name == "pop":
            return [Fact(self._stack.get((outputs[0].shape, outputs[0].dtype)))]
        reached = [(i, x.reach) for i, x in enumerate(args) if x.reach is not None]
        if primitive.name in ("scan", "while", "cond") and (reached or equation.has_effect):
            return getattr(self, f"_{primitive.name}")(equation, args, **equation.params)
        if not reached:
            return _evaluated(equation, args)
        if not any(y.size and kind_of(y.dtype) in "fc" for y in outputs):
            return [Fact()] * len(outputs)
        if (rule := links.rule_for(equation)) is not None:
            operands = _Operands(self, args)
            return [Fact(_union([rule(equation, *pair, operands) for pair in reached]))]
        if primitive.decompose is not None:
            own = [fact for fact, x in zip(args, equation.inputs) if type(x) is Var]
            return self.through(decomposed(equation), own)
        return [Fact(_union([links.unlisted(equation, *x, y) for x in reached])) for y in outputs]

    def _cond(self, _: Equation, args: list[Fact], branches: Sequence[Graph]) -> list[Fact]:
        results = zip(*(self.through(branch, args[1:]) for branch in branches))
        return [Fact(_union([fact.reach for fact in facts])) for facts in results]

    def _saturated(
        self, body: Graph, consts: list[Fact], carry: list[Fact], rows: Sequence[Fact] = ()
    ) -> list[Fact]:
        """The body's results, joined over any number of turns, and the carry over none too."""
        carry = [Fact(x.reach) for x in carry]
        while True:
            results = self.through(body, [*consts, *carry, *rows])
            wider = [Fact(_union([old.reach, new.reach])) for old, new in zip(carry, results)]
            if _count(wider) == _count(carry):
                return carry + results[len(carry) :]
            carry = wider

    def _while(
        self, _: Equation, args: list[Fact], test: Graph, body: Graph, n_consts: int
    ) -> list[Fact]:
        consts, carry = split(args, n_consts)
        for _turn in range(_MOST_STEPS // max(len(body.equations), 1)):
            if (holds := self.use(self.through(test, consts + carry)[0])) is None:
                break
            if not holds:
                return carry
            carry = self.through(body, consts + carry)
        return self._saturated(body, consts, carry)

    def _scan(
        self,
        equation: Equation,
        args: list[Fact],
        body: Graph,
        n_consts: int,
        n_carry: int,
        length: int,
        reverse: bool,
        **_: Any,
    ) -> list[Fact]:
        consts, carry, xs = split(args, n_consts, n_carry)
        sizes = [x.size for x in body.inputs[n_consts + n_carry :]]
        if length * len(body.equations) > _MOST_STEPS:
            rows = [
                Fact(None if x.reach is None else links.merged(x.reach, (length, size), [0])[0])
                for x, size in zip(xs, sizes)
            ]
            carry, ys = split(self._saturated(body, consts, carry, rows), n_carry)
            turns = [ys] * length
        else:
            turns: list[list[Fact]] = [[]] * length
            for t in reversed(range(length)) if reverse else range(length):
                rows = [_row(x, t, size) for x, size in zip(xs, sizes)]
                carry, turns[t] = split(self.through(body, consts + carry + rows), n_carry)
        stacks = [
            _stacked([ys[i].reach for ys in turns]) for i in range(len(body.outputs) - n_carry)
        ]
        return [*carry, *map(Fact, stacks)]


def _row(x: Fact, t: int, size: int) -> Fact:
    reach = None if x.reach is None else x.reach[t * size : (t + 1) * size]
    return Fact(reach, None if x.numbers is None else x.numbers[t, ...], x.origins)


def _stacked(reaches: list[Reach | None]) -> Reach | None:
    if not (given := [x for x in reaches if x is not None]):
        return None
    if sum(x.nnz for x in given) > links.MOST_ENTRIES:
        raise links.TooDense
    empty = scipy.sparse.csr_array(given[0].shape, dtype=np.bool_)
    return scipy.sparse.vstack([empty if x is None else x for x in reaches], format="csr")


def _evaluated(equation: Equation, args: list[Fact]) -> list[Fact]:
    """The results of an op that no input reaches. A user's code and loops are not run."""
    primitive, unknown = equation.primitive, [Fact()] * len(equation.outputs)
    is_plain = primitive.elementwise or primitive.lowering or primitive.routine
    if not is_plain or equation.subgraphs or any(x.numbers is None for x in args):
        return unknown
    try:
        results = primitive.evaluate(*[x.numbers for x in args], **equation.params)
    except (IndexError, RuntimeError, ValueError):  # it will raise when, and if, it runs
        return unknown
    origins = frozenset().union(*[x.origins for x in args])
    return [
        Fact(None, np.asarray(y), origins) for y in (results if primitive.multiple else [results])
    ]
