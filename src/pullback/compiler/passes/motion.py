"""Moving work out of a loop: before it, or after it.

A small matrix product on each turn is slow, and one large product for all turns is fast. So:

- what is the same on every turn is computed once, before the loop;
- `x_t @ W`, which needs no carry, is computed for all steps before the loop;
- so is `sin(t)`, and any other costly function of a few numbers that needs no carry;
- `h_t @ V`, which no carry needs, is computed for all steps after the loop;
- `total += a_t.T @ b_t`, a weight's gradient, is one product of stacked operands after the loop.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pullback.compiler.passes.builder import GraphBuilder
from pullback.core.ir import Equation, Graph, Var
from pullback.core.native import POLYNOMIAL
from pullback.core.primitive import PRIMITIVES
from pullback.ops.contract.products import contract_p
from pullback.ops.reduce.reductions import sum_p
from pullback.ops.rules import full_p
from pullback.ops.shape.reshaping import reshape_p
from pullback.transforms.batching import batched_graph
from pullback.transforms.subgraphs import descendants, rewired, split

# New stacks may take this many bytes, or this multiple of those that the loop has already.
_STACK_BYTES, _GROWTH = 32 << 20, 2
_TINY = 4  # elements, which fill no vector
_SIZEABLE = 64  # elements; a smaller result is as quick to compute inside the loop


def hoist_invariants(
    body: Graph, consts: Sequence[Var], before: GraphBuilder, runs: bool
) -> tuple[Graph, list[Var]]:
    """Computes in `before` what depends only on the body's first inputs, which are `consts`.

    Unless the body surely `runs`, only what cannot raise is moved. Returns the body, and the
    outer variables that it now reads: the caller adds them to its inputs.
    """
    fixed = {*body.inputs[: len(consts)], *body.constants}
    movable = []
    for equation in body.equations:
        is_safe = not equation.has_effect if runs else not equation.primitive.can_raise
        if is_safe and fixed.issuperset(equation.operands):
            fixed.update(equation.outputs)
            movable.append(equation)
    staying = [eq for eq in body.equations if fixed.isdisjoint(eq.outputs)]
    needed = {*body.outputs, *(x for eq in staying for x in eq.operands)}
    wanted, moved = [], set()
    for equation in reversed(movable):
        if equation.primitive.cost:
            wanted += [y for y in equation.outputs if y in needed]
            moved.add(equation)
        elif equation.outputs[0] in needed:
            needed.update(equation.operands)
    piece = Graph(body.inputs[: len(consts)], body.constants, movable).pruned(wanted)
    hoisted = before.splice(piece, consts)
    inner = GraphBuilder()
    rest = Graph(wanted, body.constants, [eq for eq in body.equations if eq not in moved])
    outputs = inner.splice(rest.pruned(body.outputs), hoisted)
    return inner.graph(body.inputs, outputs), hoisted


class _Carry(NamedTuple):
    var: Var  # in the body
    next: Var
    init: Var  # outside
    final: Var


def _is_batchable(equation: Equation) -> bool:
    """Whether it can run for all steps at once, without a loop of its own."""
    has_rule = equation.primitive.batch is not None or not equation.operands
    return has_rule and not equation.has_effect and not equation.subgraphs


class ScanMover:
    """Rewrites one scan into the builder, with what can leave the loop around it."""

    def __init__(self, scan: Equation, builder: GraphBuilder) -> None:
        params, self.scan, self.before, self.after = (
            scan.params,
            scan,
            builder,
            GraphBuilder(source=scan),
        )
        builder.source, self.length = scan, params["length"]
        consts, init, xs = split(scan.inputs, params["n_consts"], params["n_carry"])
        body, hoisted = hoist_invariants(params["body"], consts, builder, runs=True)
        const_vars, carry_vars, x_vars = split(body.inputs, len(consts), len(init))
        self.body = GraphBuilder(body.equations, body.constants, scan)
        self.consts = dict(zip(hoisted + const_vars, hoisted + consts))  # inner: outer
        self.xs = dict(zip(x_vars, xs))
        self.carry = list(map(_Carry, carry_vars, body.outputs, init, scan.outputs))
        self.results = list(zip(body.outputs, scan.outputs))[len(init) :]  # still to be placed
        self.ys: dict[Var, Var] = {}
        self.makers = {y: eq for eq in body.equations for y in eq.outputs}
        self.sequential = descendants(body, carry_vars)
        for equation in body.equations:
            if not _is_batchable(equation) or not self.sequential.isdisjoint(equation.operands):
                self.sequential.update(equation.outputs)
        self.varying = descendants(body, self.sequential | set(x_vars))
        self.budget = max(
            _STACK_BYTES, _GROWTH * sum(x.nbytes for x in xs + scan.outputs[len(init) :])
        )
        self.paid = {*x_vars, *(y for y, _ in self.results)}

    def run(self) -> None:
        self._sink_accumulators()
        self._sink_results()
        early = [eq.outputs[0] for eq in self.body.equations if self._gains_early(eq)]
        for var in reversed(early):
            wanted = var not in self.sequential and var in self._ancestors(self._outputs())
            if wanted and self._afford(self._ancestors([var]) & self.varying):
                self.xs[var] = self._stacked(var)
        carry, outputs = self.carry, self._outputs()
        inputs = [*self.consts, *(c.var for c in carry), *self.xs]
        counts = {"n_consts": len(self.consts), "n_carry": len(carry)}
        body = rewired(self.body.graph([], []), inputs, outputs, effects=True)
        self.before.equations.append(
            replace(
                self.scan,
                inputs=[*self.consts.values(), *(c.init for c in carry), *self.xs.values()],
                params={**self.scan.params, "body": body, **counts},
                outputs=[*(c.final for c in carry), *self.ys.values()],
            )
        )
        self.before.equations += self.after.equations
        self.before.constants.update(self.after.constants)

    def _outputs(self) -> list[Var]:
        return [*(c.next for c in self.carry), *self.ys]

    def _ancestors(self, variables: Iterable[Var]) -> set[Var]:
        """The variables, and all in the body that they are computed from."""
        found = set(variables)
        for equation in reversed(self.body.equations):
            if any(y in found and y not in self.xs for y in equation.outputs):
                found.update(equation.operands)
        return found

    def _afford(self, variables: Iterable[Var]) -> bool:
        """Whether there is memory to keep these for all steps. If so, it is reserved."""
        new = set(variables) - self.paid
        cost = self.length * sum(x.nbytes for x in new)
        if cost > self.budget:
            return False
        self.budget -= cost
        self.paid |= new
        return True

    def _is_weight_product(self, equation: Equation) -> bool:
        """Whether it multiplies something that changes by a sizeable matrix that does not."""
        fixed = [x for x in equation.operands if x not in self.varying]
        return equation.primitive is contract_p and len(fixed) == 1 and fixed[0].size >= _SIZEABLE

    def _gains_early(self, equation: Equation) -> bool:
        """Whether it is much quicker for all steps at once, if it needs no carry."""
        primitive, values = equation.primitive, [*equation.operands, *equation.outputs]
        if primitive.multiple or equation.outputs[0] not in self.varying:
            return False
        is_costly = (
            primitive.cost >= POLYNOMIAL if primitive.elementwise else not primitive.lowering
        )
        is_tiny = all(x.size <= _TINY for x in values if x in self.varying)
        return (is_costly and is_tiny) or self._is_weight_product(equation)

    def _all_steps(
        self, builder: GraphBuilder, outputs: list[Var], stacks: dict[Var, Var]
    ) -> list[Var]:
        """Computes `outputs` for all steps at once, from the consts and these stacks."""
        piece = rewired(self.body.graph([], []), [*self.consts, *stacks], outputs)
        batched = [False] * len(self.consts) + [True] * len(stacks)
        graph, _ = batched_graph(piece, batched, self.length, [True] * len(outputs))
        return builder.splice(graph, [*self.consts.values(), *stacks.values()])

    def _stacked(self, var: Var) -> Var:
        """An outer variable with the value of `var` at each step."""
        if var in self.xs:
            return self.xs[var]
        sources = self._ancestors([var]) & self.varying if var not in self.sequential else None
        if sources is not None and self._afford(sources):
            return self._all_steps(self.before, [var], self.xs)[0]
        return self.ys.setdefault(var, Var((self.length, *var.shape), var.dtype))

    def _sink_results(self) -> None:
        """Stacks each result; or its operands, if it comes of a product that no carry needs."""
        needed, late = self._ancestors(self._outputs()), set()
        for equation in self.body.equations:
            starts = self._is_weight_product(equation) and equation.outputs[0] in self.sequential
            if (starts or not late.isdisjoint(equation.operands)) and needed.isdisjoint(
                equation.outputs
            ):
                late.update(equation.outputs)
        for var, outer in self.results:
            steps = [self.makers[y] for y in self._ancestors([var]) & late]
            operands = {x for eq in steps for x in eq.operands if x in self.varying}
            if steps and all(map(_is_batchable, steps)) and self._afford(operands):
                order = [x for eq in self.body.equations for x in eq.operands]
                stacks = {x: self._stacked(x) for x in order if x in operands and x not in late}
                self.after.define([outer], self._all_steps(self.after, [var], stacks))
            else:
                self.after.define([outer], [self._stacked(var)])

    # Sums over all steps

    def _sink_accumulators(self) -> None:
        outputs = [*(c.next for c in self.carry), *(y for y, _ in self.results)]
        uses = Counter([*outputs, *(x for eq in self.body.equations for x in eq.operands)])
        terms = {c: term for c in self.carry if (term := self._term(c, uses)) is not None}
        others = self._ancestors(set(outputs) - {c.next for c in terms})
        sunk: set[Var] = set()
        for name in ("contract", "sum"):  # a sum is moved only if a product stacks its operand
            for term in terms.values():
                self._plan(term, name, others, sunk)
        for carry, term in terms.items():
            if term in sunk:
                self.carry.remove(carry)
                total = self.after.emit(PRIMITIVES["add"], carry.init, self._total(term, sunk))
                self.after.define([carry.final], [total])

    def _term(self, carry: _Carry, uses: Counter[Var]) -> Var | None:
        """What each step adds to the carry, if nothing else is done with it."""
        add = self.makers.get(carry.next)
        if add is None or add.primitive.name != "add" or carry.var not in add.operands:
            return None
        terms = [x for x in add.operands if x is not carry.var]
        is_alone = uses[carry.var] == uses[carry.next] == 1 and carry.var.dtype.kind not in "biu"
        fits = terms and (terms[0].shape, terms[0].dtype) == (carry.var.shape, carry.var.dtype)
        return terms[0] if is_alone and fits else None

    def _linear_in(self, equation: Equation) -> list[Var]:
        """The operands whose sums over all steps give the sum of the result, if there are such."""
        additive, operands = equation.primitive.additive, equation.operands
        varying = [x for x in operands if x in self.varying]
        if any(x.dtype != equation.outputs[0].dtype for x in varying):
            return []
        if additive == "together" and len(varying) == len(equation.inputs):
            return varying
        is_outside = all(x in self.varying or x in self.consts for x in operands)
        return varying if additive == "each" and len(varying) == 1 and is_outside else []

    def _plan(self, var: Var, name: str, others: set[Var], sunk: set[Var]) -> None:
        """Adds to `sunk` the sizeable products or sums in `var`, and the way to them."""
        pending, order = [var], {}
        while pending:
            var = pending.pop()
            if var in self.makers and var not in others and var not in order:
                order[var] = None
                pending += self._linear_in(self.makers[var])
        for equation in self.body.equations:
            if not equation.outputs or (var := equation.outputs[0]) not in order:
                continue
            if linear := self._linear_in(equation):
                gains = not sunk.isdisjoint(linear)
            elif equation.primitive.name != name or not self.varying.issuperset(equation.operands):
                gains = False
            elif name == "sum":
                gains = self.paid.issuperset(equation.operands)
            else:
                gains = var.size >= _SIZEABLE and self._afford(equation.operands)
            if gains:
                sunk.add(var)

    def _total(self, term: Var, sunk: set[Var]) -> Var:
        """An outer variable with the sum of `term` over all steps."""
        totals: dict[Var, Var] = {}
        needed, steps = {term}, []
        for equation in reversed(self.body.equations):
            if equation.outputs and equation.outputs[0] in needed & sunk:
                steps.append(equation)
                needed.update(self._linear_in(equation))
        for equation in reversed(steps):
            if not (linear := self._linear_in(equation)):
                totals[equation.outputs[0]] = self._over_time(equation)
                continue
            totals.update((x, self._accumulated(x)) for x in linear if x not in totals)
            outer = self.consts | totals
            inputs = [outer[x] if type(x) is Var else x for x in equation.inputs]
            out = self.after.emit(equation.primitive, *inputs, **equation.params)
            totals[equation.outputs[0]] = out
        return totals[term]

    def _over_time(self, equation: Equation) -> Var:
        """A contraction or a sum, with time as one more axis to sum over."""
        stacks = [self._stacked(x) for x in equation.operands]
        if equation.primitive is sum_p:
            axes = (0, *(axis + 1 for axis in equation.params["axes"]))
            total = self.after.emit(sum_p, *stacks, axes=axes, keepdims=False)
            return self.after.emit(reshape_p, total, shape=equation.outputs[0].shape)
        left, right, out = equation.params["labels"]
        time = chr(max(map(ord, left + right + "A")) + 1)
        return self.after.emit(contract_p, *stacks, labels=(time + left, time + right, out))

    def _accumulated(self, term: Var) -> Var:
        """The sum of a term that stays in the loop, in a carry of its own."""
        var, final = Var(term.shape, term.dtype), Var(term.shape, term.dtype)
        zeros = self.before.emit(full_p, shape=term.shape, dtype=term.dtype, value=0.0)
        self.carry.append(_Carry(var, self.body.emit(PRIMITIVES["add"], var, term), zeros, final))
        return final
