"""`torch.onnx.export`, over `pullback.onnx.export`."""

import importlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pullback.core import tree
from pullback.core.tensor import Tensor
from pullback.nn.module import Module
from pullback.onnx import exporting
from pullback.tools.checkpoint_files import write
from pullback.torch._spelling import absent, refuse, unsupported

__all__ = ["export"]

Axes = Mapping[int, str] | Sequence[int]


def _named_axes(name: str, axes: Axes) -> dict[int, str]:
    if isinstance(axes, Mapping):
        return dict(axes)
    return {axis: f"{name}_axis_{axis}" for axis in axes}


def _rename(graph: Any, names: Mapping[str, str]) -> None:
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)


def _adapted(
    path: Path, inputs: list[str], outputs: list[str], axes: Mapping[str, Axes], opset: int | None
) -> bytes:
    """The model in this file, with the names and the opset that were asked for."""
    onnx = importlib.import_module("onnx")
    if len(os.listdir(path.parent)) > 1:
        unsupported("torch.onnx.export of 2 GB or more", "Call pullback.onnx.export.")
    model = onnx.load(path)
    graph = model.graph
    if len(outputs) > len(graph.output):
        raise ValueError(f"There are {len(outputs)} output_names for {len(graph.output)} outputs.")
    pairs = [*zip(graph.input, inputs), *zip(graph.output, outputs)]
    _rename(graph, {value.name: name for value, name in pairs})
    for value in graph.output:
        for axis, name in _named_axes(value.name, axes.get(value.name, {})).items():
            if (size := value.type.tensor_type.shape.dim[axis]).HasField("dim_param"):
                size.dim_param = name
    onnx.checker.check_model(model)  # a given name may be in use already
    if opset not in (None, own := model.opset_import[0].version):
        try:
            model = onnx.version_converter.convert_version(model, opset)
        except (RuntimeError, onnx.version_converter.ConvertError):
            unsupported(f"opset_version={opset} for this model", f"Leave it out, or give {own}.")
    return model.SerializeToString()


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_axes: Mapping[str, Axes] | None = None,
    export_params: bool = True,
    do_constant_folding: bool = True,
    dynamo: bool = True,
    optimize: bool = True,
    verbose: bool | None = None,
    **others: Any,
) -> None:
    """Writes the model, in evaluation mode, to a path or an open file.

    Its tensor arguments are the inputs, and `dynamic_axes` calls them by their `input_names`. The
    last four options choose among PyTorch's exporters, and change nothing that is computed.
    """
    refuse("torch.onnx.export", **others)
    if f is None or not export_params:
        unsupported("torch.onnx.export without a file, or with export_params=False,")
    leaves, structure = tree.flatten((args if type(args) is tuple else (args,), dict(kwargs or {})))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
    inputs, outputs, axes = list(input_names or ()), list(output_names or ()), dynamic_axes or {}
    if len(inputs) > len(places):
        raise ValueError(f"There are {len(inputs)} input_names for {len(places)} tensors.")
    if unknown := sorted(set(axes) - {*inputs, *outputs}):
        raise ValueError(f"dynamic_axes has {unknown}, which are no input_names or output_names.")

    def call(*tensors: Tensor) -> Any:
        given = dict(zip(places, tensors))
        parts, keywords = tree.unflatten(structure, [given.get(i, x) for i, x in enumerate(leaves)])
        return model(*parts, **keywords)

    by_position = {
        i: _named_axes(name, axes[name]) for i, name in enumerate(inputs) if name in axes
    }
    modes = {x: x.training for x in model.modules()} if isinstance(model, Module) else {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            if modes:
                model.eval()
            path = Path(folder, "model.onnx")
            exporting.export(call, tuple(leaves[i] for i in places), path, by_position)
        finally:
            for module, is_training in modes.items():
                module.training = is_training
        write(f, _adapted(path, inputs, outputs, axes, opset_version))


__getattr__ = absent(__name__)
