"""A graph, written out as a program."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pullback.core.ir import Equation, Graph, Var
from pullback.printing.text import ATOM, Phrase, literal, phrase, printable, shortened, type_text


def subgraphs(equation: Equation) -> dict[str, Graph]:
    """The graphs among an equation's parameters, such as a loop's body."""
    found = {}
    for key, value in equation.params.items():
        parts = value if isinstance(value, list | tuple) else [value]
        for i, part in enumerate(parts):
            if isinstance(graph := getattr(part, "graph", part), Graph):
                found[key if part is value else f"{key}{i}"] = graph
    return found


def equation_phrase(equation: Equation, operands: Sequence[Phrase]) -> Phrase:
    """The equation's right side, in NumPy's spelling where there is one."""
    name, params = equation.primitive.name, equation.params
    if name == "contract":
        return _product(params["labels"], *operands)
    if name == "transpose" and params["axes"] == (1, 0):
        return phrase(name, operands)
    if name == "slice":
        index = ", ".join(literal(_as_slice(part)).text for part in params["index"])
        return Phrase(f"{operands[0].at_least(ATOM)}[{index or '...'}]")
    if name == "full":
        return phrase(name, [literal(params["shape"]), literal(params["value"])])
    if set(params) == {"axes", "keepdims"}:
        axes = params["axes"]
        whole = len(axes) == equation.inputs[0].ndim
        options = [] if whole else [f"axis={axes[0] if len(axes) == 1 else axes}"]
        return phrase(name, operands, options + ["keepdims=True"] * params["keepdims"])
    bodies = subgraphs(equation)
    options = [
        f"{key}={literal(value).text}"
        for key, value in params.items()
        if key not in bodies and f"{key}0" not in bodies
    ]
    return phrase(printable(name), operands, options)


def _as_slice(part: Any) -> Any:
    if type(part) is not range:
        return part
    return slice(part.start, None if part.stop < 0 else part.stop, part.step)


def _product(labels: Sequence[str], a: Phrase, b: Phrase) -> Phrase:
    left, right, out = labels
    summed = [label for label in left if label not in out]
    if len(summed) == 1 and max(len(left), len(right)) <= 2:
        rows, columns = left.replace(summed[0], ""), right.replace(summed[0], "")
        if out == columns + rows != rows + columns:
            return _product((right, left, out), b, a)
        if out == rows + columns:
            a = a if left[-1] == summed[0] else phrase("transpose", [a])
            b = b if right[0] == summed[0] else phrase("transpose", [b])
            return phrase("matmul", [a, b])
    return phrase("einsum", [Phrase(repr(f"{left},{right}->{out}")), a, b])


def listing(graph: Graph, name: str, input_names: Sequence[str]) -> str:
    """The graph as a function, with one equation and its type on each line."""
    numbers = itertools.count()
    return "\n".join(_lines(graph, name, dict(zip(graph.inputs, input_names)), numbers))


def _lines(graph: Graph, title: str, given: Mapping[Var, str], numbers: Iterator[int]) -> list[str]:
    names, taken = {var: Phrase(name) for var, name in given.items()}, set(given.values())

    def declared(var: Var) -> str:
        while var not in names:
            if (name := f"v{next(numbers)}") not in taken:
                names[var] = Phrase(name)
        return names[var].text

    parameters = [f"{declared(var)}: {type_text(var)}" for var in graph.inputs]
    lines = [f"def {title}({', '.join(parameters)}):"]
    if len(lines[0]) > 100:
        lines = [f"def {title}(", *(f"    {text}," for text in parameters), "):"]
    for var, value in graph.constants.items():
        if var.shape:
            lines.append(_line(f"{declared(var)} = {literal(value).text}", type_text(var)))
        else:
            names[var] = literal(value)
    for equation in graph.equations:
        operands = [names[x] if type(x) is Var else literal(x) for x in equation.inputs]
        bodies = subgraphs(equation)
        for key, body in bodies.items():
            lines += [f"    {line}" for line in _lines(body, key, {}, numbers)]
        right = equation_phrase(equation, [*map(Phrase, bodies), *operands]).text
        left = ", ".join(map(declared, equation.outputs)) or "_"
        note = shortened(", ".join(map(type_text, equation.outputs)), 60)
        lines.append(_line(f"{left} = {right}", note + ", gradient" * equation.derivative))
    return [*lines, f"    return {', '.join(names[var].text for var in graph.outputs)}".rstrip()]


def _line(code: str, note: str) -> str:
    return f"    {code:<44}  # {note}"
