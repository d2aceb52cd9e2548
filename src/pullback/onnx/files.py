"""From nodes to a file. This is the one module that imports `onnx`."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from pullback._version import __version__
from pullback.onnx.expressions import Expression
from pullback.onnx.writer import Block, Node, Value, Writer

OPSET, IR_VERSION = 20, 9
MAX_BYTES = 2**31 - 2**26  # of weights; a protobuf message ends at 2 GiB, and the nodes need room
_MIN_EXTERNAL, _ALIGNMENT = 1024, 4096  # bytes; a runtime can map whole pages


def save(writer: Writer, title: str, path: Path) -> None:
    """Writes the model, and its weights beside it if they are too large. It is all or nothing."""
    needed = _prune(writer.main)
    arrays = {name: x for name, x in writer.initializers.items() if name in needed}
    model = helper.make_model(
        _graph(writer.main, title, names_sizes=True),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="pullback",
        producer_version=__version__,
    )
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft, data = Path(folder, path.name), Path(folder, f"{path.name}.data")
        is_large = sum(x.nbytes for x in arrays.values()) > MAX_BYTES
        for name, array in arrays.items():
            is_external = is_large and array.nbytes >= _MIN_EXTERNAL
            model.graph.initializer.append(_tensor(array, name, data if is_external else None))
        draft.write_bytes(model.SerializeToString())
        if data.exists():
            data.replace(path.with_name(data.name))
        draft.replace(path)


def _prune(block: Block) -> set[str]:
    """Drops the nodes that no output or check needs, and returns the names that the rest read.

    The empty name is among those if there is a check.
    """
    needed, kept = {y.name for y in block.outputs}, []
    for node in reversed(block.nodes):
        inner = [_prune(x) for x in node.attributes.values() if type(x) is Block]
        checks = bool(node.message) or any("" in names for names in inner)
        if checks or not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(filter(None, node.inputs), *inner, [""] * checks)
    block.nodes = kept[::-1]
    return needed


def _element_type(dtype: np.dtype) -> int:
    is_bfloat = dtype.name == "bfloat16"
    return TensorProto.BFLOAT16 if is_bfloat else helper.np_dtype_to_tensor_dtype(dtype)


def _tensor(array: np.ndarray, name: str = "", data: Path | None = None) -> TensorProto:
    tensor = TensorProto(name=name, data_type=_element_type(array.dtype), dims=array.shape)
    if data is None:
        tensor.raw_data = array.tobytes()
        return tensor
    with data.open("ab") as file:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        place = {"location": data.name, "offset": file.tell(), "length": array.nbytes}
        file.write(array.ravel().view(np.uint8).data)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in place.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _graph(block: Block, name: str, names_sizes: bool = False) -> Any:
    def described(values: Iterable[Value]) -> list[Any]:
        return [
            helper.make_tensor_value_info(
                x.name, _element_type(x.dtype), None if x.shape is None else [*map(size, x.shape)]
            )
            for x in values
        ]

    def size(n: Any) -> Any:
        return n if type(n) is not Expression else str(n) if names_sizes else None

    nodes = list(map(_node, block.nodes))
    return helper.make_graph(nodes, name, described(block.inputs), described(block.outputs))


def _node(node: Node) -> Any:
    def attribute(name: str, value: Any) -> Any:
        if type(value) is Block:
            return _graph(value, f"{name}{node.outputs[0]}")
        if isinstance(value, np.dtype):
            return _element_type(value)
        return _tensor(value) if isinstance(value, np.ndarray) else value

    attributes = {name: attribute(name, value) for name, value in node.attributes.items()}
    return helper.make_node(node.op, node.inputs, node.outputs, node.message or None, **attributes)
