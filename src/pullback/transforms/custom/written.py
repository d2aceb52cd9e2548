"""A rule that the user has written for one mode. The other mode is its transpose."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pullback.core.errors import GradientError
from pullback.core.ir import Equation, Graph
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce.reductions import sum_p
from pullback.ops.rules import or_zeros, zeros_of
from pullback.transforms.custom.call import Rule, Seeds, Tensors, for_batch, is_inexact
from pullback.transforms.custom.linearity import nonlinearity
from pullback.transforms.subgraphs import (
    Flags,
    descendants,
    linearized,
    present,
    select,
    split,
    spread,
)
from pullback.transforms.tracing import apply, build, replay


@dataclass(eq=False, repr=False)
class Written(Rule):
    """The rule of a call on `(*consts, *arguments)`.

    Attributes:
        is_forward: It maps tangents of the arguments to those of the results, and not cotangents
            the other way. Only floating and complex arrays have either.
        source: Gives the graph from the operands and then those seeds, once that is needed.
        unruled: The consts that the value depends on, and for which the rule cannot speak.
        key: Tells the function and its other arguments.
    """

    name: str
    is_forward: bool
    source: Callable[[], Graph]
    unruled: Sequence[bool]
    key: Hashable
    is_implicit = False

    @property
    def identity(self) -> Hashable:
        return self.key

    @functools.cached_property
    def graph(self) -> Graph:
        return self.source()

    def flow(self, seeded: Flags, count: int) -> list[bool]:
        consts, arguments = split(seeded, len(self.unruled))
        return [any(arguments) or any(select(consts, self.unruled))] * count

    def push(self, args: Tensors, out: Tensors, tangents: Seeds) -> Seeds:
        self._refuse_closures(present(tangents))
        inputs, outputs = self._ends(args), [*map(is_inexact, out)]
        walk = self._applied if self.is_forward else self._transposed
        found = walk(args, select(args, inputs), select(tangents, inputs), select(out, outputs))
        return spread(found, outputs)

    def pull(self, args: Tensors, out: Tensors, cotangents: Seeds, needs: Flags) -> Seeds:
        self._refuse_closures(needs)
        inputs, outputs = self._ends(args), [*map(is_inexact, out)]
        walk = self._transposed if self.is_forward else self._applied
        found = walk(args, select(out, outputs), select(cotangents, outputs), select(args, inputs))
        return spread(found, inputs)

    def batched(self, flags: Flags, size: int) -> Rule:
        def source() -> Graph:
            own = select(flags, self._ends(self.graph.inputs[: len(flags)]))
            if self.is_forward:
                return for_batch(self.graph, [*flags, *own], size)
            each = for_batch(self.graph, flags, size)

            def summed(*inputs: Tensor) -> list[Tensor]:
                pairs = zip(replay(each, inputs), own)
                return [g if flag else sum_p(g, axes=(0,), keepdims=False) for g, flag in pairs]

            return build(summed, each.inputs)

        return replace(self, source=source, key=(self.key, *flags))

    def _ends(self, operands: Sequence[Any]) -> list[bool]:
        return [i >= len(self.unruled) and is_inexact(x) for i, x in enumerate(operands)]

    def _refuse_closures(self, varied: Flags) -> None:
        if any(select(varied, self.unruled)):
            raise GradientError(
                f"{self.name} has its own rule, but uses a value that needs a gradient and that "
                "the rule says nothing of: one that it closes over, or one in nondiff_argnums. "
                "Make it an ordinary argument, or wrap it in pb.stop_gradient."
            )

    def _run(self, *inputs: Tensor) -> Tensors:
        return replay(self.graph, inputs)

    def _applied(self, args: Tensors, starts: Tensors, seeds: Seeds, ends: Tensors) -> Seeds:
        """The rule on seeds like `starts`. It gives one like each of `ends`."""
        if not any(given := present(seeds)):
            return [None] * len(ends)
        # A rule that hands its seeds to a rule, perhaps itself, would be differentiated for ever.
        if _flaw(self.graph, len(args)) or any(
            map(_calls_a_rule, _on_seeds(self.graph, len(args)))
        ):
            return self._run(*args, *map(or_zeros, seeds, starts))
        # A linear map is its own derivative, in which zero is strong and absent seeds cost nothing.
        run = linearized(functools.partial(self._run, *args), [*map(zeros_of, starts)], given)
        return run.push(select(seeds, given))

    def _transposed(self, args: Tensors, starts: Tensors, seeds: Seeds, ends: Tensors) -> Seeds:
        """The same for a rule that goes from `ends` to `starts`."""
        graph = self._without_recursion(len(args))
        if flaw := _flaw(graph, len(args)):
            raise self._not_linear(flaw)
        zeros = [*map(zeros_of, ends)]
        run = linearized(lambda *u: replay(graph, [*args, *u]), zeros, [True] * len(ends))
        return run.pull(seeds)

    def _without_recursion(self, count: int) -> Graph:
        """A forward rule that applies its own function to tangents is transposed by its body."""
        own = {
            id(equation)
            for equation in _on_seeds(self.graph, count)
            if isinstance(rule := equation.params.get("rule"), Written)
            and rule.is_forward
            and rule.name == self.name
        }
        if not own:
            return self.graph

        def step(eq: Equation, operands: list[Any]) -> Tensors:
            return replay(eq.params["body"], operands) if id(eq) in own else apply(eq, operands)

        return build(lambda *inputs: replay(self.graph, inputs, step), self.graph.inputs)

    def _not_linear(self, flaw: str) -> GradientError:
        mode, seeds, remedy = (
            ("Reverse", "tangents", "Give it a custom_vjp instead, or solve with pb.custom_root")
            if self.is_forward
            else ("Forward", "cotangents", "Use reverse mode, as pb.grad and pb.jacrev do")
        )
        return GradientError(
            f"{mode} mode needs the rule of {self.name} to be linear in its {seeds}, but the "
            f"rule {flaw}. If that is meant: {remedy}."
        )


def _flaw(rule: Graph, count: int) -> str | None:
    """What keeps a rule from being linear in its seeds, which follow `count` operands."""
    return nonlinearity(rule, [i >= count for i in range(len(rule.inputs))])


def _on_seeds(rule: Graph, count: int) -> list[Equation]:
    varied = descendants(rule, rule.inputs[count:])
    return [equation for equation in rule.equations if not varied.isdisjoint(equation.outputs)]


def _calls_a_rule(equation: Equation) -> bool:
    inner = (step for graph in equation.subgraphs for step in graph.equations)
    return isinstance(equation.params.get("rule"), Written) or any(map(_calls_a_rule, inner))


@dataclass(eq=False, repr=False)
class WrittenInPython(Written):
    """The rule of an eager call, which needs its arguments' numbers and so has no graph."""

    function: Callable[..., Tensors]

    def _run(self, *inputs: Tensor) -> Tensors:
        return self.function(*inputs[len(self.unruled) :])

    def _applied(self, args: Tensors, starts: Tensors, seeds: Seeds, ends: Tensors) -> Seeds:
        return self._run(*args, *map(or_zeros, seeds, starts))

    def _transposed(self, args: Tensors, starts: Tensors, seeds: Seeds, ends: Tensors) -> Seeds:
        """A linear rule equals its own derivative, which one unremarkable point must show."""
        point = [
            as_tensor(np.cos(np.arange(1, x.size + 1)).reshape(x.shape), x.dtype) for x in ends
        ]
        run = linearized(functools.partial(self._run, *args), point, [True] * len(ends))
        for value, slope in zip(run.outputs, run.push(point)):
            value, slope = value.numpy(), slope.numpy()
            if np.any(abs(value - slope) > 1e-3 * np.max(abs(value), initial=0)):
                raise self._not_linear("is not")
        return run.pull(seeds)
