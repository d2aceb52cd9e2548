"""Refusing a derivative that needs the vectors of a repeated eigenvalue or singular value.

Those vectors have no derivative. Their rules give NaN, and a zero cotangent wins over it so that
the other vectors stay usable. But a zero may be an accident: in `(v * log(w)) @ v.T` at the
identity it is `log(1)`, and the term that it hides is a finite 0 / 0. No number at the rule tells
the two apart, so this module follows which elements the result is made from, whatever they hold.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pullback.core.errors import GradientError
from pullback.core.ir import Equation, Graph, Var
from pullback.core.mode import mode, setting
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tape import MultiNode, Node, Pick
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.ops.creation.filled import ones
from pullback.ops.elementwise.arithmetic import isnan, where
from pullback.ops.elementwise.identity import stop_gradient_p
from pullback.ops.reduce import reductions
from pullback.ops.reduce.refusals import refuse
from pullback.ops.rules import TIES
from pullback.ops.shape.reshaping import broadcast_to, expand_dims, transpose

_MESSAGE = (
    "This derivative depends on the vectors of a repeated eigenvalue or singular value (or of a "
    "singular value of 0), and those have no derivative. For a function of a symmetric matrix, "
    "such as (v * f(w)) @ v.T, write pb.linalg.eigh_function(f, a), which is exact at ties; "
    "sum(f(w)) is its trace. In place of svd(a), apply it to a.T @ a. In place of eig, there are "
    "sqrtm, logm and expm."
)

# A mask says which elements reach the result: a boolean tensor, or True for all of them.
Mask = Any

_SELECTING = ("where", "maximum", "minimum", "relu")  # a slope of 0 stays 0 nearby
_PRODUCTS = ("multiply", "chain", "scale")  # and so does a constant factor's
_MOVING = ("concatenate", "update_slice", "gather", "scatter", "scatter_add")


def tie_check(nodes: Sequence[Node], ends: Iterable[Node | None]) -> Callable[[Any], None]:
    """Looks at a walk beforehand. Returns what to call with the derivatives, which it may rebind.

    `ends` are the nodes of the function's results.
    """
    if not TIES or TIES.keys().isdisjoint(map(operator.attrgetter("primitive"), nodes)):
        return _nothing
    picked = {(node.parents[0], node.index) for node in nodes if type(node) is Pick}
    with np.errstate(all="ignore"), setting(grad=False, differentiating=True):
        vectors, values = _tied_and_used(nodes, ends, picked)
    if not vectors:
        return _nothing
    related = _related(nodes, [node for node in nodes if node.primitive in TIES])

    def check(derivatives: dict[Node, Tensor]) -> None:
        in_order = sorted(derivatives, key=operator.attrgetter("order"))  # so that captures repeat
        signs = [*values, *(reductions.any(isnan(derivatives[node])) for node in in_order)]
        is_refused = refuse(_either(vectors) & _either(signs), _MESSAGE, GradientError)
        if mode.capture is None:
            return
        with setting(grad=True, differentiating=True):  # so that no pruning drops the refusal
            for node in filter(related.__contains__, in_order):
                derivatives[node] = where(is_refused, np.nan, derivatives[node])

    return check


def forward_params(nodes: Sequence[Node]) -> dict[Node, dict[str, Any]]:
    """New parameters for the nodes whose graphs give results that nothing uses.

    Forward mode takes all that a graph returns to be wanted, so it would refuse unused vectors.
    """
    unused: dict[Any, set[int]] = {
        node: set(range(len(node.out)))
        for node in nodes
        if type(node) is MultiNode and node.args and node.primitive and node.primitive.with_graphs
    }
    for node in nodes if unused else ():
        if type(node) is Pick and node.parents[0] in unused:
            unused[node.parents[0]].discard(node.index)
    return {
        node: change(functools.partial(_detached, frozenset(places)), **node.params)
        for node, places in unused.items()
        if places and (change := node.primitive and node.primitive.with_graphs)
    }


# Kept, since what is made from a graph is found by its identity.
_variants = weakref.WeakKeyDictionary[Graph, dict[Any, Graph | None]]()


def _detached(places: frozenset[int], graph: Graph, first: int) -> Graph:
    """The graph with no derivative for these outputs, if it can have ties."""
    known = _variants.setdefault(graph, {})
    if (places, first) not in known:
        equations, outputs = list(graph.equations), list(graph.outputs)
        for i in (i for i in sorted(places) if i >= first):
            outputs[i] = Var(outputs[i].shape, outputs[i].dtype)
            equations.append(Equation(stop_gradient_p, [graph.outputs[i]], {}, [outputs[i]]))
        variant = Graph(graph.inputs, graph.constants, equations, outputs)
        known[places, first] = variant if _has_ties(graph) else None
    return known[places, first] or graph


def _has_ties(graph: Graph) -> bool:
    return any(x.primitive in TIES or any(map(_has_ties, x.subgraphs)) for x in graph.equations)


def is_decomposition(node: Node | None) -> bool:
    """Whether it is one of the very results of an op that can have ties."""
    return type(node) is Pick and getattr(node.parents[0], "primitive", None) in TIES


def _descendants(nodes: Sequence[Node], sources: Iterable[Node]) -> set[Node]:
    found = set(sources)
    for node in nodes:
        if not found.isdisjoint(node.parents):
            found.add(node)
    return found


def _related(nodes: Sequence[Node], sources: list[Node]) -> set[Any]:
    """The nodes that lead to the sources, and those that follow from them."""
    before: set[Any] = set(sources)
    for node in filter(before.__contains__, reversed(nodes)):
        before.update(node.parents)
    return before | _descendants(nodes, sources)


def _nothing(derivatives: Any) -> None:
    pass


def _either(flags: list[Tensor]) -> Any:
    return functools.reduce(operator.or_, flags, False)


def _tied_and_used(
    nodes: Sequence[Node], ends: Iterable[Node | None], picked: set[Any]
) -> tuple[list[Tensor], list[Tensor]]:
    """For each output of vectors, and for each of values, whether a tied one reaches an end."""
    outputs = [
        (node, i, i != TIES[node.primitive].values)
        for node in nodes
        if node.primitive in TIES and node.args is not None
        for i in range(len(_outputs(node)))
        if type(node) is not MultiNode or (node, i) in picked
    ]
    if not any(is_vectors for _, _, is_vectors in outputs):
        return [], []
    tied = {node: TIES[node.primitive].find(*_outputs(node)) for node, _, _ in outputs}  # pyright: ignore[reportArgumentType]
    if mode.capture is None and not any(mask.any() for masks in tied.values() for mask in masks):
        return [], []
    reach, vectors, values = _reach(nodes, set(tied), ends), [], []
    for node, i, is_vectors in outputs:
        if (mask := reach.get((node, i))) is not None:
            (vectors if is_vectors else values).append(reductions.any(tied[node][i] & mask))
    return vectors, values


def _outputs(node: Node) -> list[Tensor]:
    return [wrap(y) for y in (node.out if type(node) is MultiNode else [node.out])]


def _reach(nodes: Sequence[Node], sources: set[Node], ends: Iterable[Any]) -> dict[Any, Mask]:
    """The masks of the sources' outputs, by the node and the output's position."""
    after = _descendants(nodes, sources)
    masks: dict[Any, Mask] = {(end, 0): True for end in ends}

    def add(key: Any, mask: Mask) -> None:
        known = masks.get(key, mask)
        masks[key] = True if known is True or mask is True else known | mask

    for node in filter(after.__contains__, reversed(nodes)):
        count = len(node.out) if type(node) is MultiNode else 1
        needs = [parent in after for parent in node.parents]
        for i in range(count if any(needs) and node.args is not None else 0):
            if (mask := masks.get((node, i))) is None:
                continue
            for parent, needed, found in zip(node.parents, needs, _pull(node, mask, needs)):
                if needed and found is not None:
                    add((parent, node.index if type(node) is Pick else 0), found)
    return masks


def _pull(node: Node, mask: Mask, needs: list[bool]) -> Sequence[Mask]:
    """The operands' masks. Where nothing is known of an op, all that it is given counts."""
    primitive, params = node.primitive, node.params
    if primitive is None:
        return [mask]
    args = [x if type(x) in PYTHON_SCALARS else wrap(x) for x in node.args or ()]
    if primitive.elementwise:
        return [_through_slope(node, mask, args, i) if x else None for i, x in enumerate(needs)]
    if primitive.view or primitive.name in _MOVING or (primitive.linear and primitive.lowering):
        assert primitive.vjp is not None
        if mask is True and primitive.name in ("reshape", "transpose", "broadcast", "sum"):
            return [True]
        (out,) = _outputs(node)
        counts = ones(out.shape, out.dtype) * mask  # their rules move and add, so none cancels
        found = primitive.vjp(counts, out, args, needs, **params)
        return [None if x is None else _fitted(as_tensor(x) != 0, y) for x, y in zip(found, args)]
    if mask is True:
        return [True] * len(args)
    if primitive.name == "contract":
        *given, made = params["labels"]
        return [_by_labels(mask, made, labels, x) for labels, x in zip(given, args)]
    if primitive.name.startswith("linalg."):  # the matrices of a stack are independent
        lead = reductions.any(mask, tuple(range(args[0].ndim - 2, mask.ndim)))
        return [_fitted(lead[..., None, None], x) for x in args]
    if params.keys() == {"axes", "keepdims"}:  # a reduction
        return [_fitted(mask if params["keepdims"] else expand_dims(mask, params["axes"]), args[0])]
    return [_fitted(reductions.any(mask), x) for x in args]


def _through_slope(node: Any, mask: Mask, args: list[Any], i: int) -> Mask:
    name, partials = node.primitive.name, node.primitive.partials
    if not node.primitive.has_own_vjp and partials[i] is None:
        return None
    if name in _SELECTING or (name in _PRODUCTS and node.parents[1 - i] is None):
        slope = partials[i](*args, *_outputs(node))
        if type(slope) not in PYTHON_SCALARS:
            mask = (slope != 0) & mask
    return mask if mask is True else _fitted(mask, args[i])


def _fitted(mask: Tensor, operand: Any) -> Tensor:
    """The mask in the shape of an operand, with which it broadcasts."""
    mask = reductions.any(mask, tuple(range(mask.ndim - operand.ndim)))
    sizes = operand.shape[operand.ndim - mask.ndim :]
    axes = tuple(i for i, size in enumerate(sizes) if size == 1)
    return broadcast_to(reductions.any(mask, axes, keepdims=True), operand.shape)


def _by_labels(mask: Tensor, made: str, labels: str, operand: Any) -> Tensor:
    """For a product: an element counts if any of the results that it has a part in does."""
    kept = [x for x in made if x in labels]
    mask = reductions.any(mask, tuple(i for i, x in enumerate(made) if x not in labels))
    mask = transpose(mask, [kept.index(x) for x in labels if x in kept])
    return _fitted(
        expand_dims(mask, tuple(i for i, x in enumerate(labels) if x not in kept)), operand
    )
