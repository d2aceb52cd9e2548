"""The two walks over the tape: backward for cotangents, forward for tangents."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy import ndarray

from pullback.core.errors import GradientError, Line, ShapeError
from pullback.core.halves import kind_of
from pullback.core.ir import Equation, Var
from pullback.core.mode import mode, setting
from pullback.core.primitive import PYTHON_SCALARS, Primitive
from pullback.core.tape import MultiNode, Node, Pick, alias
from pullback.core.tensor import Tensor, as_tensor, value_of, wrap
from pullback.ops.creation.filled import zeros
from pullback.ops.elementwise.family import Elementwise, chain, strong_product
from pullback.ops.elementwise.identity import cast_p
from pullback.ops.reduce.reductions import sum_p
from pullback.ops.shape.reshaping import broadcast_p, reshape_p
from pullback.transforms.curvature import Corners
from pullback.transforms.parts import ACCESSES, Parts
from pullback.transforms.ties import forward_params, is_decomposition, tie_check


def history(roots: Iterable[Node | None], since: int = 0) -> list[Node]:
    """The nodes that the roots depend on, oldest first, without those older than `since`."""
    seen = {root for root in roots if root is not None and root.order >= since}
    pending = list(seen)
    while pending:
        for parent in pending.pop().parents:
            if parent is not None and parent not in seen and parent.order >= since:
                seen.add(parent)
                pending.append(parent)
    return sorted(seen, key=attrgetter("order"))


def downstream(nodes: Sequence[Node], sources: Collection[Node]) -> list[Node]:
    """Those of the sorted nodes that are sources or depend on one."""
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(node.parents):
            reached.add(node)
    return [node for node in nodes if node in reached]


def pull_back(
    nodes: Sequence[Node],
    seeds: Iterable[tuple[Node | None, Tensor]],
    wanted: Collection[Node],
    *,
    create_graph: bool,
    free: bool = False,
    flat: list[Node] | None = None,
    lengths: Collection[Node | None] = (),
) -> dict[Node, Tensor]:
    """Sends cotangents from the seeds back through `nodes`, and returns those of `wanted`.

    With `create_graph` the results have a history. With `free` the nodes give up their values.
    `flat` gains the nodes whose share of a cotangent was zero, and so was never made.
    `lengths` are the results that `Corners` takes as `returned`.
    """
    walk = _ReverseWalk(nodes, wanted, on_tensors=create_graph or mode.capture is not None)
    found, seeds = {}, list(seeds)
    check = tie_check(nodes, (node for node, _ in seeds))
    with np.errstate(all="ignore"), setting(grad=create_graph, differentiating=True):
        corners = Corners(nodes, _rate, seeds, lengths) if create_graph else None
        for node, seed in seeds:
            walk.add(node, seed if walk.on_tensors else _raw(seed))
        order = reversed(nodes)  # so a node's cotangent is complete when its turn comes
        for node in order if mode.capture is None else _crediting_lines(order):
            if (g := walk.cotangents.pop(node, None)) is None:
                continue
            if node.hooks:
                g = walk.through_hooks(node, g)
            if node in wanted:
                found[node] = g if walk.on_tensors else wrap(np.asarray(g))
            if corners is not None and node in corners.masks:
                for parent, term in corners.pulled(node, g, _shares):
                    walk.add(parent, term)
            if (primitive := node.primitive) is None:
                walk.pass_on(node, g)
            elif walk.pull(node, primitive, g) and free and not primitive.linear:
                node.args, node.out, node.parents = None, None, ()
    check(found)
    if flat is not None:
        flat += walk.flat
    return found


def _rate(node: Node, incoming: list[Any]) -> Any:
    """One step forward, aside from any walk."""
    return _tangent(node, None, incoming, on_tensors=True)


def _shares(node: Node, g: Tensor) -> list[tuple[Node, Tensor]]:
    """One step back, aside from any walk: each operand's node and its share of `g`."""
    assert node.primitive is not None and node.primitive.vjp is not None
    args, out = _saved(node, on_tensors=True)
    found = node.primitive.vjp(g, out, args, [x is not None for x in node.parents], **node.params)
    return [
        (parent, fit_gradient(share, arg, node.primitive, True))
        for parent, share, arg in zip(node.parents, found, args)
        if parent is not None and share is not None
    ]


def _crediting_lines(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes. What is captured in a node's turn gets the line of the op that made the node."""
    assert mode.capture is not None
    recorded = mode.capture.graph.equations
    for node in nodes:
        out, start = node.out[0] if type(node.out) is list else node.out, len(recorded)
        yield node
        if type(out) is Var:
            credit(recorded[start:], out.line)


def credit(equations: Iterable[Equation], line: Line | None) -> None:
    """Says that the equations come from this line of the user's, if it is known."""
    for equation in equations if line else ():
        equation.line = line
        for var in equation.outputs:
            var.line = line


class _ReverseWalk:
    """The cotangents that have been summed so far, and the ways to take one step back.

    They are tensors if something will differentiate or capture the walk, and else plain arrays.
    """

    def __init__(self, nodes: Sequence[Node], wanted: Collection[Node], on_tensors: bool) -> None:
        self.active, self.on_tensors = set(nodes), on_tensors
        self.cotangents: dict[Any, Any] = {}
        self.flat: list[Node] = []
        self.observer = mode.observer if mode.capture is None else None
        self.is_plain = not on_tensors and self.observer is None
        self.parts = Parts(self.cotangents, wanted, on_tensors)

    def add(self, node: Node | None, g: Any) -> None:
        if node in self.active:
            known = self.cotangents.get(node)
            self.cotangents[node] = g if known is None else known + g

    def through_hooks(self, node: Node, g: Any) -> Any:
        """What the node's hooks make of its complete cotangent."""
        gradient = wrap(value_of(g), g._node) if self.on_tensors else wrap(np.array(g))
        for hook in node.hooks:
            gradient = hook(gradient)
        return gradient if self.on_tensors else _raw(gradient)

    def pull(self, node: Node, primitive: Primitive, g: Any) -> bool:
        """Gives each operand its share of `g`. It returns whether any needed one."""
        if self.is_plain and type(primitive) is Elementwise:
            is_simple = node.args and not (node.params or primitive.has_own_vjp)
            if is_simple and g.dtype.kind == "f":
                return self._pull_partials(node, primitive, g)
        needs = [*map(self.active.__contains__, node.parents)]
        if True not in needs and node.args is not None:
            return False
        if primitive in ACCESSES and self.parts.suits(node):
            self.parts.pull(node, g, needs, self.add)
            return True
        args, out = _saved(node, self.on_tensors)
        gradients = primitive.vjp(g, out, args, needs, **node.params)  # pyright: ignore[reportOptionalCall]
        if self.observer is not None:
            self.observer.backward(node, g, gradients)
        for parent, needed, gradient, arg in zip(node.parents, needs, gradients, args):
            if needed and gradient is not None:
                self.add(parent, fit_gradient(gradient, arg, primitive, self.on_tensors))
            elif needed and parent and primitive.elementwise:
                self.flat.append(parent)
        return True

    def pass_on(self, node: Node, g: Any) -> None:
        """A node with no primitive: a leaf, an alias, or one result of several."""
        for parent in node.parents:
            if type(node) is not Pick:
                self.add(parent, g)
            elif parent in self.active:
                outputs = _saved(parent, on_tensors=False)[1]
                self.cotangents.setdefault(parent, [None] * len(outputs))[node.index] = g

    def _pull_partials(self, node: Node, primitive: Elementwise, g: Any) -> bool:
        """`pull` for the commonest step, without its overhead: partials on real NumPy arrays."""
        args: Any = node.args
        cotangents, active, was_needed = self.cotangents, self.active, False
        for i, parent in enumerate(node.parents):
            if parent not in active or (partial := primitive.partials[i]) is None:
                continue
            slope, arg, was_needed = partial(*args, node.out), args[i], True
            if slope is None:
                self.flat.append(parent)
                continue
            if type(slope) is ndarray:
                gradient = strong_product(g, slope)
            else:
                gradient = g if type(slope) is int and slope == 1 else chain(g, slope)
            is_raw = type(gradient) is ndarray
            if not (is_raw and gradient.shape == arg.shape and gradient.dtype is arg.dtype):
                gradient = fit_gradient(gradient, arg, primitive, False)
            cotangents[parent] = cotangents[parent] + gradient if parent in cotangents else gradient
        return was_needed


def push_forward(
    nodes: Sequence[Node],
    seeds: Iterable[tuple[Node, Tensor]],
    wanted: Collection[Node | None],
    *,
    create_graph: bool,
    is_final: bool = False,
    lengths: Collection[Node | None] = (),
) -> dict[Node, Tensor]:
    """Sends tangents from the seeds forward through `nodes`, and returns those of `wanted`.

    With `is_final` they go to the user and to no other rule, so no zero can hide a NaN in them.
    """
    params = forward_params(nodes)
    on_tensors = create_graph or mode.capture is not None
    tangents: dict[Any, Any] = {node: seed if on_tensors else _raw(seed) for node, seed in seeds}
    last_user = {parent: node for node in nodes for parent in node.parents}
    parts = Parts(tangents, wanted, on_tensors)
    with np.errstate(all="ignore"), setting(grad=create_graph, differentiating=True):
        corners = Corners(nodes, _rate, None, lengths) if create_graph else None
        for node in nodes if mode.capture is None else _crediting_lines(nodes):
            incoming = [tangents.get(parent) for parent in node.parents]
            if node.args is None:
                _saved(node, on_tensors)  # raises
            if all(tangent is None for tangent in incoming):
                continue
            if node.primitive in ACCESSES and parts.suits(node):
                parts.push(node, incoming, is_last=last_user[node.parents[0]] is node)
            else:
                parts.share(node.parents)
                tangents[node] = _tangent(node, params.get(node), incoming, on_tensors)
            if corners is not None and corners.masks:
                tangents[node] = corners.pushed(node, incoming, tangents.get(node))
            for parent in node.parents:
                if last_user[parent] is node and parent not in wanted:
                    tangents.pop(parent, None)
    found = {node: tangents[node] for node in wanted if node and tangents.get(node) is not None}
    tie_check(nodes, (x for x in wanted if not (is_final and is_decomposition(x))))(found)
    return found if on_tensors else {node: wrap(np.asarray(t)) for node, t in found.items()}


def _tangent(node: Node, params: Any, incoming: list[Any], on_tensors: bool) -> Any:
    if node.primitive is None:
        return incoming[0][node.index] if type(node) is Pick else incoming[0]
    args, out = _saved(node, on_tensors)
    if node.primitive.jvp is not None:
        result = node.primitive.jvp(incoming, out, args, **(params or node.params))
    else:
        result = _transposed_vjp(node, incoming, on_tensors)
    if type(node) is MultiNode:
        return [t if t is None else _stretch(t, y, on_tensors) for t, y in zip(result, out)]
    return result if result is None else _stretch(result, out, on_tensors)


def _transposed_vjp(node: Node, tangents: list[Any], create_graph: bool) -> Any:
    """A `vjp` rule is linear in its cotangent, so pulling back through it is the `jvp`."""
    assert node.primitive is not None and node.primitive.vjp is not None
    multiple, needs = node.primitive.multiple, [t is not None for t in tangents]
    args, out = _saved(node, on_tensors=True)
    probes = [
        wrap(value_of(zeros(y.shape, y.dtype)), alias(None)) if kind_of(y.dtype) in "fc" else None
        for y in (out if multiple else [out])
    ]
    sources = [probe._node for probe in probes if probe is not None and probe._node]
    with setting(grad=True):
        gradients = node.primitive.vjp(
            probes if multiple else probes[0], out, args, needs, **node.params
        )
        seeds = [
            (fit_gradient(gradient, arg, node.primitive, True)._node, as_tensor(tangent))
            for gradient, arg, tangent in zip(gradients, args, tangents)
            if gradient is not None and tangent is not None
        ]
    nodes = downstream(history((seed[0] for seed in seeds), sources[0].order), sources)
    found = pull_back(nodes, seeds, sources, create_graph=create_graph)
    result = [None if probe is None else found.get(probe._node) for probe in probes]  # pyright: ignore[reportArgumentType]
    return result if multiple else result[0]


def _raw(tensor: Tensor) -> np.ndarray:
    return tensor._numbers("A gradient")


def _saved(node: Node, on_tensors: bool) -> tuple[Sequence[Any], Any]:
    """The node's operands and output, as raw values or as tensors with their history."""
    if node.args is None:
        raise GradientError(
            f"The values that {node.primitive} saved were freed by an earlier backward pass. "
            "Compute the result again, or pass retain_graph=True to the first backward."
        )
    if not on_tensors:
        return node.args, node.out
    args = [
        x if type(x) in PYTHON_SCALARS else wrap(x, parent)
        for x, parent in zip(node.args, node.parents)
    ]
    if type(node) is MultiNode:
        return args, [wrap(y, node.pick(i)) for i, y in enumerate(node.out)]
    return args, wrap(node.out, node)


def _as_kind(value: Any, on_tensors: bool) -> Any:
    if on_tensors:
        return as_tensor(value)
    return value._value if isinstance(value, Tensor) else value


def fit_gradient(gradient: Any, arg: Any, op: object, on_tensors: bool) -> Any:
    """The gradient in the shape and dtype of its operand: this undoes broadcasting."""
    if type(gradient) is not np.ndarray or on_tensors:
        gradient = _as_kind(gradient, on_tensors)
    shape = arg.shape
    if gradient.shape != shape:
        extra = gradient.ndim - len(shape)
        sizes = list(zip(shape, gradient.shape[extra:]))
        if extra < 0 or any(own not in (1, got) for own, got in sizes):
            raise ShapeError(
                f"The backward pass of {op} gave a gradient of shape "
                f"{gradient.shape} for an operand of shape {shape}."
            )
        axes = (*range(extra), *(i for i, (own, got) in enumerate(sizes, extra) if own != got))
        gradient = sum_p.on(gradient, axes=axes, keepdims=not extra)
        if gradient.shape != shape:
            gradient = reshape_p.on(gradient, shape=shape)
    return gradient if gradient.dtype == arg.dtype else cast_p.on(gradient, dtype=arg.dtype)


def _stretch(tangent: Any, out: Any, on_tensors: bool) -> Any:
    """The tangent in the shape and dtype of its output."""
    tangent = _as_kind(tangent, on_tensors)
    if tangent.dtype != out.dtype:
        tangent = cast_p.on(tangent, dtype=out.dtype)
    return tangent if tangent.shape == out.shape else broadcast_p.on(tangent, shape=out.shape)
