"""Splitting a product in a loop, so that the part which needs no sequence can leave it.

A cell written as `concatenate([x, h]) @ W` hides `x @ W[:n]`, which can run before the loop. Its
backward pass hides the gradient of `x`, a slice of `g @ W.T`, which can run after.
"""

import functools
import itertools
from collections import defaultdict

from pullback.compiler.passes.builder import GraphBuilder
from pullback.core.ir import Equation, Graph, Var
from pullback.core.primitive import PRIMITIVES
from pullback.ops.contract.products import contract_p
from pullback.ops.shape.joining import concatenate_p
from pullback.ops.shape.slices import along, slice_p
from pullback.transforms.subgraphs import descendants, split


def split_products(body: Graph, n_consts: int, n_carry: int) -> Graph:
    """The body of a scan, with such products taken apart."""
    _, carry, xs = split(body.inputs, n_consts, n_carry)
    sequential, varying = descendants(body, carry), descendants(body, carry + xs)
    carried = {y for eq in body.pruned(body.outputs[:n_carry]).equations for y in eq.outputs}
    makers = {y: eq for eq in body.equations for y in eq.outputs}
    users: dict[Var, list[Equation]] = defaultdict(list)
    for equation in body.equations:
        for operand in equation.operands:
            users[operand].append(equation)

    builder, replaced = GraphBuilder(constants=body.constants), set()
    for equation in body.equations:
        if equation in replaced:
            continue
        builder.source = equation
        fixed = [x not in varying for x in equation.operands]
        if equation.primitive is contract_p and sum(fixed) == 1:
            side, (out,) = fixed.index(True), equation.outputs
            joined = makers.get(equation.operands[1 - side])
            if joined and _split_sum(builder, equation, side, joined, sequential):
                continue
            if out not in body.outputs and _split_result(
                builder, equation, side, users[out], carried
            ):
                replaced.update(users[out])
                continue
        builder.equations.append(equation)
    return builder.graph(body.inputs, body.outputs)


def _partial(
    builder: GraphBuilder, product: Equation, side: int, x: Var, label: str, part: range
) -> Var:
    """The product of `x` with a part of the weights, which are the operand at `side`."""
    weights, labels = product.inputs[side], product.params["labels"]
    rows = builder.emit(
        slice_p, weights, index=along(weights.shape, labels[side].index(label), part)
    )
    return builder.emit(contract_p, *((x, rows) if side else (rows, x)), labels=labels)


def _split_sum(
    builder: GraphBuilder, product: Equation, side: int, joined: Equation, sequential: set[Var]
) -> bool:
    """`[x, h] @ W = x @ W[:n] + h @ W[n:]`, if only some of the parts need the carry."""
    if joined.primitive is not concatenate_p:
        return False
    axis, parts, labels = joined.params["axis"], joined.operands, product.params["labels"]
    label = labels[1 - side][axis]
    if label in labels[2] or len({x in sequential for x in parts}) < 2:
        return False
    edges = itertools.pairwise(itertools.accumulate((x.shape[axis] for x in parts), initial=0))
    terms = [
        _partial(builder, product, side, x, label, range(*edge)) for x, edge in zip(parts, edges)
    ]
    total = functools.reduce(functools.partial(builder.emit, PRIMITIVES["add"]), terms)
    builder.define(product.outputs, [total])
    return True


def _split_result(
    builder: GraphBuilder, product: Equation, side: int, users: list[Equation], carried: set[Var]
) -> bool:
    """`(g @ W)[:, part] = g @ W[:, part]`, if the carry needs only one such part."""
    (out,), labels = product.outputs, product.params["labels"]
    needed = [eq for eq in users if not carried.isdisjoint(eq.outputs)]
    if len(needed) != 1 or len(users) > 2 or any(eq.primitive is not slice_p for eq in users):
        return False
    indices = [eq.params["index"] for eq in users]
    for axis, label in enumerate(labels[2]):
        parts = [index[axis] for index in indices]
        is_cut = all(
            type(part) is range and index == along(out.shape, axis, part)
            for index, part in zip(indices, parts)
        )
        if is_cut and label not in labels[1 - side]:
            x = product.inputs[1 - side]
            for user, part in zip(users, parts):
                builder.define(user.outputs, [_partial(builder, product, side, x, label, part)])
            return True
    return False
