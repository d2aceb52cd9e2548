"""`pb.draw`: pictures of computations, through Graphviz."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pullback import nn
from pullback.core import tree
from pullback.core.tensor import Tensor
from pullback.graph import Executor, Node
from pullback.printing.text import printable, shortened
from pullback.staging.captured import Captured
from pullback.tools import diagrams

_FONT = {"fontname": "Helvetica,Arial,sans-serif"}
_STYLES = {
    "input": {"fillcolor": "#d9f0d3", "color": "#5a9a52", "style": "filled"},
    "state": {"fillcolor": "#fff2c2", "color": "#b99a2e", "style": "filled"},
    "constant": {"fillcolor": "#f2f2f2", "color": "#aaaaaa", "style": "filled"},
    "op": {"fillcolor": "#dbe9f6", "color": "#4f83b5"},
    "gradient": {"fillcolor": "#fddbc7", "color": "#d6604d"},
    "output": {"fillcolor": "#ffffff", "color": "#333333", "style": "filled,bold"},
}
_FORMATS = (".dot", ".svg", ".png")
_NO_DOT = (
    "Making a picture needs Graphviz's `dot` program, which is not on the PATH. Install it with "
    "`apt install graphviz`, `brew install graphviz`, `conda install graphviz` or "
    "`winget install graphviz`. Saving a .dot file works without it."
)


class Drawing:
    """A picture. A notebook shows it, and `save` writes it to a file."""

    def __init__(self, diagram: diagrams.Diagram) -> None:
        self._digraph = _digraph(diagram)
        self._box_count = len(diagram.boxes)

    @property
    def source(self) -> str:
        """The picture in Graphviz's DOT language."""
        return self._digraph.source

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .dot, .svg or .png file."""
        suffix = Path(path).suffix.lower()
        if suffix not in _FORMATS:
            raise ValueError(f"A drawing is saved as .dot, .svg or .png, not as {str(path)!r}.")
        Path(path).write_bytes(
            self.source.encode() if suffix == ".dot" else self._render(suffix[1:])
        )

    def _render(self, kind: str) -> bytes:
        try:
            return self._digraph.pipe(format=kind)
        except _graphviz().ExecutableNotFound:
            raise RuntimeError(_NO_DOT) from None

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def __repr__(self) -> str:
        return f"<Drawing of {self._box_count} nodes: save it as .dot, .svg or .png>"


def draw(
    thing: Any,
    *,
    names: Mapping[str, Tensor] | None = None,
    optimized: bool = True,
    max_nodes: int = 150,
) -> Drawing:
    """Draws a computation, with shapes on its edges and gradient nodes in orange.

    Args:
        thing: A tensor, for its history; a static graph's node or `Executor`; a list or dict of
            tensors or of nodes; the result of `pb.capture`; a compiled function that has been
            called; or a module, for its tree.
        names: What to call the leaves of a history, such as `dict(model.named_parameters())`.
        optimized: Draws a captured function as it is compiled, with a box around each kernel.
            False draws it as it was captured.
        max_nodes: A graph with more nodes is summarized.
    """
    if max_nodes < 1:
        raise ValueError(f"max_nodes must be at least 1, not {max_nodes}.")
    return Drawing(_diagram(thing, names or {}, optimized).summarized(max_nodes))


def _diagram(thing: Any, names: Mapping[str, Tensor], optimized: bool) -> diagrams.Diagram:
    if isinstance(thing, Captured):
        if optimized:
            return diagrams.of_program(thing._compiled, thing.input_names)
        return diagrams.of_graph(thing.graph, thing.input_names)
    if isinstance(thing, nn.Module):
        return diagrams.of_module(thing)
    if hasattr(thing, "_last_program"):
        if (program := thing._last_program) is None:
            raise ValueError("This function has not been compiled yet. Call it once first.")
        return diagrams.of_program(
            program, [f"input {i}" for i in range(len(program.graph.inputs))]
        )
    if isinstance(thing, Executor):
        thing = thing._fetches + thing._updates
    leaves = tree.flatten(thing)[0]
    if isinstance(thing, dict) and len(thing) == len(leaves):
        titles = [str(key) for key in thing]
    else:
        titles = ["result"] if len(leaves) == 1 else [f"result {i}" for i in range(len(leaves))]
    if leaves and all(isinstance(leaf, Node) for leaf in leaves):
        return diagrams.of_static_graph(leaves, titles)
    if leaves and all(isinstance(leaf, Tensor) for leaf in leaves):
        return diagrams.of_history(leaves, titles, {id(x): name for name, x in names.items()})
    raise TypeError(
        f"draw takes tensors, graph nodes, a module, or a captured or compiled function, not a "
        f"{type(thing).__name__}. For a plain function, write pb.draw(pb.capture(f, *args))."
    )


def _graphviz() -> Any:
    try:
        import graphviz
    except ImportError:
        raise ImportError("Drawing needs one more package: pip install 'pullback[plot]'") from None
    return graphviz


def _digraph(diagram: diagrams.Diagram) -> Any:
    digraph = _graphviz().Digraph(
        graph_attr={
            **_FONT,
            "label": _label(diagram.caption),
            "rankdir": "LR" if diagram.sideways else "TB",
            "fontsize": "11",
            "nodesep": "0.25",
            "ranksep": "0.25",
            "pad": "0.15",
        },
        node_attr={
            **_FONT,
            "shape": "box",
            "style": "filled,rounded",
            "fontsize": "11",
            "height": "0.3",
        },
        edge_attr={
            **_FONT,
            "color": "#777777",
            "fontcolor": "#555555",
            "fontsize": "9",
            "arrowsize": "0.6",
        },
    )
    ids = {key: f"n{i}" for i, key in enumerate(diagram.boxes)}
    clusters: dict[int, Any] = {}
    for key, box in diagram.boxes.items():
        if box.group is not None and box.group not in clusters:
            cluster = clusters[box.group] = _graphviz().Digraph(f"cluster_{box.group}")
            title = _label(diagram.groups[box.group])
            cluster.attr(label=title, labeljust="l", style="dashed,rounded", color="#888888")
        home = digraph if box.group is None else clusters[box.group]
        home.node(ids[key], _label(*box.lines), **_STYLES[box.kind])
    for cluster in clusters.values():
        digraph.subgraph(cluster)
    for (tail, head), text in diagram.arrows.items():
        digraph.edge(ids[tail], ids[head], _label(f" {text} "))
    return digraph


def _label(*lines: str) -> str:
    """Lines that stay text: Graphviz would read backslashes, entities and `<...>` as markup."""
    graphviz = _graphviz()
    shown = [shortened(printable(line), 48).replace("&", "&amp;") for line in lines]
    return graphviz.nohtml("\\n".join(map(graphviz.escape, shown)))
