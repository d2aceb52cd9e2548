"""Boxes and arrows for each thing that can be drawn. Nothing here knows about Graphviz."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pullback.core import tape
from pullback.core.ir import Graph, Var
from pullback.core.primitive import PYTHON_SCALARS
from pullback.core.tensor import Tensor
from pullback.graph.node import Node, ancestry
from pullback.graph.origins import Call, Gradients
from pullback.printing.text import Phrase, counted, literal, phrase, type_text
from pullback.transforms.walks import history

if TYPE_CHECKING:
    from pullback.compiler.program import Program
    from pullback.nn import Module

Kind = Literal["input", "state", "constant", "op", "gradient", "output"]


class Box(NamedTuple):
    lines: tuple[str, ...]
    kind: Kind
    group: int | None = None  # an index into `Diagram.groups`


@dataclass
class Diagram:
    """Boxes in an order that the arrows follow, the arrows' labels, and the groups' titles."""

    boxes: dict[Hashable, Box] = field(default_factory=dict)
    arrows: dict[tuple[Hashable, Hashable], str] = field(default_factory=dict)
    groups: list[str] = field(default_factory=list)
    caption: str = ""
    sideways: bool = False

    def summarized(self, max_boxes: int) -> Diagram:
        """This diagram if it is small enough, else one whose boxes each count a run of these."""
        if len(self.boxes) <= max_boxes:
            return self
        ops = [key for key, box in self.boxes.items() if box.kind in ("op", "gradient")]
        length = len(ops) // min(max_boxes, 12) + 1
        block: dict[Hashable, Hashable] = {key: box.kind for key, box in self.boxes.items()}
        block.update({key: (i // length, self.boxes[key].kind) for i, key in enumerate(ops)})
        members: dict[Hashable, list[Box]] = {}
        for key, box in self.boxes.items():
            members.setdefault(block[key], []).append(box)
        summary = Diagram(caption=f"A summary of {counted(len(self.boxes), 'node')}")
        for key, boxes in members.items():
            summary.boxes[key] = _tally(boxes)
        labels: dict[tuple[Hashable, Hashable], list[str]] = {}
        for (tail, head), label in self.arrows.items():
            if block[tail] != block[head]:
                labels.setdefault((block[tail], block[head]), []).append(label)
        for pair, texts in labels.items():
            summary.arrows[pair] = texts[0] if len(texts) == 1 else counted(len(texts), "edge")
        return summary


def _tally(boxes: Sequence[Box]) -> Box:
    kind = boxes[0].kind
    if len(boxes) == 1:
        return Box(boxes[0].lines, kind)
    counts = Counter(box.lines[0] for box in boxes)
    common = [name if n == 1 else f"{n:,} × {name}" for name, n in counts.most_common(3)]
    title = counted(len(boxes), {"gradient": "gradient op", "state": "variable"}.get(kind, kind))
    return Box((title, *common, *["..."] * (len(counts) > 3)), kind)


def _op_lines(name: str, args: Sequence[Any]) -> tuple[str, ...]:
    """An op's name, and below it the numbers among its operands, as in `_ + 5`."""
    name = "matmul" if name == "contract" else name
    if len(args) > 3 or not any(type(x) in PYTHON_SCALARS for x in args):
        return (name,)
    blank = Phrase("_")
    text = phrase(name, [literal(x) if type(x) in PYTHON_SCALARS else blank for x in args]).text
    return name, text.removeprefix(name)


def _shape_text(shape: Sequence[int | None] | None) -> str:
    return "?" if shape is None else str(tuple(shape))


def of_history(tensors: Sequence[Tensor], names: Sequence[str], known: dict[int, str]) -> Diagram:
    """The tape behind the tensors. `known` has a name for the id of any leaf."""
    diagram = Diagram()
    source: dict[tape.Node | None, tape.Node] = {}  # picks and aliases get no box of their own
    for node in history(tensor._node for tensor in tensors):
        if node.primitive is None and node.parents and node.parents[0] is not None:
            source[node] = source[node.parents[0]]
            continue
        source[node] = node
        if node.primitive is None:
            owner = node.owner() if node.owner else None
            name = known.get(id(owner), "leaf" if owner is None else type(owner).__name__)
            diagram.boxes[node] = Box((name,), "state")
            continue
        lines = _op_lines(node.primitive.name, node.args or ())
        if node.args is None:
            lines = (*lines, "(freed by backward)")
        for i, (parent, arg) in enumerate(zip(node.parents, node.args or ())):
            if parent is not None:
                diagram.arrows[source[parent], node] = _shape_text(arg.shape)
            elif type(arg) not in PYTHON_SCALARS:
                diagram.boxes[node, i] = Box((str(arg.dtype),), "constant")
                diagram.arrows[(node, i), node] = _shape_text(arg.shape)
        diagram.boxes[node] = Box(lines, "gradient" if node.derivative else "op")
    for i, (tensor, name) in enumerate(zip(tensors, names)):
        diagram.boxes["output", i] = Box((name, type_text(tensor)), "output")
        if tensor._node is not None:
            diagram.arrows[source[tensor._node], ("output", i)] = _shape_text(tensor.shape)
    return diagram


def of_static_graph(fetches: Sequence[Node], names: Sequence[str | None]) -> Diagram:
    """The nodes behind the fetches. They are keyed by id, since `==` on them makes more nodes."""
    diagram = Diagram()
    kinds: dict[str, Kind] = {"placeholder": "input", "variable": "state", "constant": "constant"}
    for node in ancestry(fetches):
        origin = node._origin
        if not node.inputs:
            unnamed = node.op == "constant" and node._name is None
            box = Box((str(node) if unnamed else node.name,), kinds.get(node.op, "op"))
        elif type(origin) is Gradients:
            box = Box((node.op, f"by {node.inputs[-1]._name or node.inputs[-1].op}"), "gradient")
        else:
            is_plain = type(origin) is Call and origin.structure is None
            box = Box(_op_lines(node.op, origin.leaves if is_plain else ()), "op")  # pyright: ignore
        if node.inputs and node._name is not None:
            box = box._replace(lines=(*box.lines, node.name))
        diagram.boxes[id(node)] = box
        for parent in node.inputs:
            diagram.arrows[id(parent), id(node)] = _shape_text(parent.shape)
    for i, (node, name) in enumerate(zip(fetches, names)):
        diagram.boxes["output", i] = Box((name or "result",), "output")
        diagram.arrows[id(node), ("output", i)] = _shape_text(node.shape)
    return diagram


def of_program(program: Program, input_names: Sequence[str]) -> Diagram:
    """The optimized graph, with a group for each kernel.

    A cheap equation that several kernels compute for themselves is drawn in each of them.
    """
    graph, diagram = program.graph, Diagram()
    homes: list[list[int | None]] = [[] for _ in graph.equations]
    for number, kernel in enumerate(program.kernels()):
        kind = "NumPy" if kernel.kind == "numpy" else kernel.kind
        diagram.groups.append(f"kernel {number}: {kind}")
        for index in dict.fromkeys(kernel.equations):
            homes[index].append(number)
    _add_graph(diagram, graph, input_names, [kernels or [None] for kernels in homes])
    return diagram


def of_graph(graph: Graph, input_names: Sequence[str]) -> Diagram:
    """A graph as it was captured."""
    diagram = Diagram()
    _add_graph(diagram, graph, input_names, [[None]] * len(graph.equations))
    return diagram


def _add_graph(
    diagram: Diagram, graph: Graph, names: Sequence[str], homes: Sequence[Sequence[int | None]]
) -> None:
    used = {*graph.outputs, *(x for equation in graph.equations for x in equation.operands)}
    makers: dict[Var, dict[int | None, Hashable]] = {}  # the box that makes it, in each group
    for var, name in zip(graph.inputs, itertools.chain(names, itertools.repeat("input"))):
        if var in used:
            diagram.boxes[var], makers[var] = Box((name, str(var.dtype)), "input"), {None: var}
    for var, value in graph.constants.items():
        if var in used:
            diagram.boxes[var], makers[var] = Box((literal(value).text,), "constant"), {None: var}

    def connect(var: Var, head: Hashable, group: int | None) -> None:
        tail = makers[var].get(group, next(iter(makers[var].values())))
        diagram.arrows[tail, head] = _shape_text(var.shape)

    for index, (equation, groups) in enumerate(zip(graph.equations, homes)):
        lines = _op_lines(equation.primitive.name, equation.inputs)
        for group in groups:
            diagram.boxes[index, group] = Box(
                lines, "gradient" if equation.derivative else "op", group
            )
            for var in equation.operands:
                connect(var, (index, group), group)
        for var in equation.outputs:
            makers[var] = {group: (index, group) for group in groups}
    for i, var in enumerate(graph.outputs):
        name = "result" if len(graph.outputs) == 1 else f"result {i}"
        diagram.boxes["output", i] = Box((name,), "output")
        connect(var, ("output", i), None)


def of_module(root: Module) -> Diagram:
    """The tree of modules, each with its own parameters. A shared module has several arrows."""
    diagram = Diagram(sideways=True)
    for module in root.modules():
        own = [f"{name} {p.shape}" for name, p in module.named_parameters(recurse=False)]
        lines = (type(module).__name__, *own[:6], *["..."] * (len(own) > 6))
        diagram.boxes[id(module)] = Box(lines, "state" if own else "op")
        for name, child in module.named_children():
            diagram.arrows[id(module), id(child)] = name
    diagram.caption = counted(sum(p.size for p in root.parameters()), "parameter")
    return diagram
