"""`export`: the stages in order, and the branches between the cases that need their own graphs."""

import functools
import importlib.util
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pullback.core.errors import CaptureError
from pullback.onnx import cases
from pullback.onnx.arguments import Arguments, DynamicAxes, distinct, paths
from pullback.onnx.capturing import Call, Captured
from pullback.onnx.cases import Outcome
from pullback.onnx.comparing import serves
from pullback.onnx.errors import ExportError
from pullback.onnx.expressions import Atom, FloatInput, of_atom, with_sizes
from pullback.onnx.preparing import check_writable, folded, inlined
from pullback.onnx.rules import is_real, write_graph
from pullback.onnx.symbols import Formula, dimension, frozen
from pullback.onnx.writer import INT, Value, Writer, carrier

_MAX_GRAPHS = 32

Group = list[Outcome]  # cases that the first one's graph serves


def export(
    f: Callable[..., Any],
    args: Any,
    path: str | os.PathLike[str],
    dynamic_axes: DynamicAxes | None = None,
) -> None:
    """Writes what `f(*args)` computes as an ONNX model. It changes nothing but the file.

    Args:
        f: A function, a module or a gradient. The weights that it reads go into the model.
        args: A tuple of example arguments. Their arrays and floats, alone or in lists, tuples,
            dicts and dataclasses, become the inputs. The rest are fixed.
        path: The file. Weights of about 2 GB or more go beside it, with ".data" added to its name.
        dynamic_axes: Maps an argument's position to `{axis: name}`. The model takes any size on
            those axes, and axes with one name have one size.

    Raises:
        ExportError: The function does something that a model cannot repeat. No file is written.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ImportError('pb.onnx.export needs the onnx package: pip install "pullback[onnx]"')
    from pullback.onnx.files import save

    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        problem = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise (IsADirectoryError if path.is_dir() else FileNotFoundError)(
            f"A model cannot be written to {str(path)!r}: {problem}."
        )
    call = Call(f, Arguments(f, args, dynamic_axes))
    outcomes = _capture_every_case(call)
    groups = _grouped([x for x in outcomes if x.error is None])
    writer = _write(call, groups, [x for x in outcomes if x.error is not None])
    save(writer, getattr(f, "__name__", type(f).__name__), path)


def _least(arguments: Arguments) -> dict[str, int]:
    """An axis may be empty only if it is in the example. Few models mean anything there."""
    return {name: min(size, 1) for name, size in arguments.sizes.items()}


def _capture_every_case(call: Call) -> list[Outcome]:
    sizes = call.arguments.sizes

    def capture(path: cases.Path) -> Captured:
        graph, structure = call.capture(
            functools.partial(dimension, path), lambda x: Formula(path, FloatInput(x.name))
        )
        return Captured(with_sizes(inlined(graph), frozen), structure)

    if sizes:  # so that a mistake in the function is raised as it would be without an export
        call.capture(sizes.__getitem__, lambda x: x.example)
    outcomes = cases.over_all_sizes(capture, _least(call.arguments))
    for outcome in outcomes:
        error = outcome.error
        if error is None:
            graph = folded(outcome.result.graph)
            check_writable(graph)
            outcome.result = outcome.result._replace(graph=graph)
        elif not sizes:
            raise error
        elif outcome.covers(sizes) or isinstance(error, TypeError | AttributeError | CaptureError):
            when = f", when {outcome.path}" if outcome.path.answers else ""
            raise ExportError(
                f"The function runs on the example, but raises {error!r} on dynamic sizes{when}. "
                "Those are no real ints. Change the code that raises, or fix the axis."
            ) from error
    return outcomes


def _grouped(outcomes: list[Outcome]) -> list[Group]:
    def equations(outcome: Outcome) -> int:
        return sum(x.relation == "==" and x.is_true for x in outcome.path.answers)

    groups: list[Group] = []
    for outcome in sorted(outcomes, key=equations):  # the general cases first
        if groups:
            _check_alike(groups[0][0], outcome)
        graph, facts = outcome.result.graph, outcome.path._facts
        own = next((x for x in groups if serves(x[0].result.graph, graph, facts)), None)
        if own is None:
            groups.append(own := [])
        own.append(outcome)
        if len(groups) > _MAX_GRAPHS:
            raise ExportError(
                f"The function computes more than {_MAX_GRAPHS} different things, depending on its "
                "dynamic sizes. Give one name to the axes that are always equal, or fix some."
            )
    return groups


def _check_alike(a: Outcome, b: Outcome) -> None:
    def results(outcome: Outcome) -> Any:
        graph, structure = outcome.result
        return structure, [(y.ndim, y.dtype) for y in graph.outputs]

    if results(a) != results(b):
        raise ExportError(
            f"The function returns {a.result.graph.outputs} when {a.path}, but "
            f"{b.result.graph.outputs} when {b.path}. A model's results have one structure, rank "
            "and dtype. If squeeze() is the cause, give it an axis."
        )


def _write(call: Call, groups: list[Group], refusals: list[Outcome]) -> Writer:
    inputs, (graph, structure) = call.arguments.inputs.values(), groups[0][0].result
    if not graph.outputs:
        raise ExportError("The function returns no array, so a model would have no output.")
    for x in (*inputs, *graph.outputs):
        if not is_real(x.dtype):
            raise ExportError(f"A model cannot take or return an array of {x.dtype}.")
    taken = [x.name for x in inputs]
    names = distinct(paths("output", structure), taken)
    writer = Writer(taken + names, call.names)
    arrays = _declare_inputs(writer, call.arguments)
    for outcome in refusals:
        message = f"the function raises {type(outcome.error).__name__} when {outcome.path}"
        writer.check(_applies(writer, [outcome]), message)
    results = _branches(writer, groups, arrays)
    for i, (name, y) in enumerate(zip(names, results)):
        twins = [group[0].result.graph.outputs[i] for group in groups]
        sizes = zip(*(twin.shape for twin in twins))
        shape = tuple(own[0] if len(set(own)) == 1 else None for own in sizes)
        output = Value(writer, name, twins[0].dtype, shape)
        writer.node("Identity", [y.cast(output.dtype)], [output])
        writer.main.outputs.append(output)
    return writer


def _declare_inputs(writer: Writer, arguments: Arguments) -> list[Value]:
    """Declares them and checks their dynamic sizes. It returns the arrays."""
    arrays, least = [], _least(arguments)
    for given in arguments.inputs.values():
        x = Value(writer, given.name, given.dtype, given.shape(lambda name: of_atom(Atom(name))))
        writer.main.inputs.append(x)
        if given.is_float:
            writer.floats[x.name] = x
            continue
        arrays.append(x.cast(carrier(x.dtype)))
        for axis, name in given.axes.items():
            size = x.op("Shape", dtype=INT).op("Gather", axis)
            if (first := writer.axes.setdefault(name, size)) is not size:
                writer.check(size != first, f"the axes named {name} differ in size")
            elif least[name]:
                writer.check(size == 0, f"the axis {name} is empty, but was not in the example")
    return arrays


def _applies(writer: Writer, outcomes: Sequence[Outcome]) -> Value:
    """Whether the sizes of a run fall in one of these cases."""
    tests = [
        functools.reduce(operator.and_, [x.holds(writer.size) for x in outcome.path.answers])
        for outcome in outcomes
    ]
    return functools.reduce(operator.or_, tests)


def _branches(writer: Writer, groups: list[Group], arrays: list[Value]) -> list[Value]:
    *others, last = groups

    def own() -> list[Value]:
        results = write_graph(writer, last[0].result.graph, arrays)
        return [replace(y, shape=None) for y in results]

    if not others:
        return own()
    return writer.branch(_applies(writer, last), own, lambda: _branches(writer, others, arrays))
