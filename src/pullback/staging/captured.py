"""`pb.capture`: what a function computes, as a graph to read."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pullback.compiler.program import Program
from pullback.core import tree
from pullback.core.ir import Graph
from pullback.core.live import LiveFloat
from pullback.core.tensor import Tensor, as_tensor, wrap
from pullback.printing.formula import formula
from pullback.printing.listing import listing
from pullback.printing.text import Report, counted, printable
from pullback.staging.rehearsal import rehearsal
from pullback.transforms.boundary import is_numeric

_SHOWN_LINES = 120


class Captured:
    """A function's graph. Printing it shows its formula, its program and the optimized program.

    Attributes:
        graph: The equations as they were captured. Its inputs are the array arguments and then
            what the function read from outside. Its outputs are the results and then what the
            function would have written outside.
        name: The function's name.
        input_names: What each input is called.
    """

    def __init__(self, graph: Graph, name: str, input_names: list[str]) -> None:
        self.graph, self.name, self.input_names = graph, name, input_names

    @functools.cached_property
    def _compiled(self) -> Program:
        return Program(self.graph)

    @property
    def program(self) -> str:
        """Every captured equation, one on each line."""
        return Report(listing(self.graph, self.name, self.input_names))

    @property
    def optimized(self) -> str:
        """The program after the compiler has simplified it."""
        return Report(listing(self._compiled.graph, self.name, self.input_names))

    @property
    def formula(self) -> str | None:
        """The results as simplified expressions, or None if they are not short."""
        return formula(self.graph, self.input_names)

    def __repr__(self) -> str:
        parts = [] if (text := self.formula) is None else [f"# Formula\n{text}"]
        for title, graph, code in (
            ("As captured", self.graph, self.program),
            ("Optimized", self._compiled.graph, self.optimized),
        ):
            parts.append(f"# {title}: {counted(len(graph.equations), 'equation')}\n{_cut(code)}")
        return "\n\n".join(parts)


def _cut(code: str) -> str:
    lines, half = code.splitlines(), _SHOWN_LINES // 2
    if len(lines) > _SHOWN_LINES:
        lines[half:-half] = [f"    # ... {len(lines) - 2 * half:,} more lines ..."]
    return "\n".join(lines)


def capture(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Captured:
    """Records what `f(*args, **kwargs)` computes, without computing it or changing anything.

    Arrays and floats, alone or in lists, tuples and dicts, become the graph's inputs: only their
    shapes and dtypes matter. Other arguments, integers among them, are fixed.

    Example:
        >>> import pullback as pb
        >>> capture(pb.grad(lambda x: x**3 + pb.sin(x)), 1.0).formula
        'cos(x) + 3 * x**2'
    """
    leaves, structure = tree.flatten((args, kwargs))
    paths = [
        path
        for name, value in (*zip(_parameter_names(f, len(args)), args), *kwargs.items())
        for path in _paths(name, tree.flatten(value)[1])
    ]
    names: dict[Any, str] = {}
    with rehearsal() as recording:
        assert recording.host is not None
        for i, (leaf, path) in enumerate(zip(leaves, paths)):
            if type(leaf) is float and _has_narrow_arrays(leaves):
                leaves[i] = recording.host.argument(leaf)  # as under jit, it never widens float32
                names[id(leaves[i])] = path
            elif isinstance(leaf, Tensor) and leaf.requires_grad:
                names[id(leaf)] = path  # it stays itself, so that `backward` can reach it
            elif isinstance(leaf, Tensor | np.ndarray | np.generic | float | complex):
                like = leaf if isinstance(leaf, Tensor) else np.asarray(leaf)
                leaves[i] = wrap(var := recording.input(like.shape, like.dtype, like))
                names[var] = path
        args, kwargs = tree.unflatten(structure, leaves)
        results = [x for x in tree.flatten(f(*args, **kwargs))[0] if is_numeric(x)]
        graph = recording.graph
        graph.outputs = [recording.read(as_tensor(x)) for x in results]
    graph.outputs += [change.value for change in recording.changes]
    grads = [grad._value for _, grad in recording.grads if grad is not None]
    graph.outputs += [var for var in grads if getattr(var, "graph", None) is graph]
    if hasattr(f, "named_parameters"):
        owned = (*f.named_parameters(), *f.named_buffers())  # pyright: ignore[reportFunctionMemberAccess]
        names.update({id(tensor): name for name, tensor in owned})
    for i, (var, source) in enumerate(recording.closed.items()):
        kind = "number" if type(source) is LiveFloat else type(source).__name__.lower()
        names[var] = names.get(id(source), f"{kind}{i}")
    title = getattr(f, "__name__", type(f).__name__)
    return Captured(
        graph, title if title.isidentifier() else "f", [printable(names[x]) for x in graph.inputs]
    )


def _has_narrow_arrays(leaves: list[Any]) -> bool:
    return any(isinstance(x, Tensor | np.ndarray) and x.dtype.itemsize < 8 for x in leaves)


def _parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
    except (TypeError, ValueError):  # a builtin may have no signature
        parameters = []
    named = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return [named[i] if i < len(named) else f"arg{i}" for i in range(count)]


def _paths(name: str, structure: tree.Structure) -> Iterator[str]:
    """How Python would reach each leaf of an argument."""
    if structure is None:
        yield name
        return
    _, keys, parts = structure
    for key, part in zip(keys or range(len(parts)), parts):
        yield from _paths(f"{name}[{key!r}]", part)
