"""The inference workloads in onnxruntime, exported from PyTorch, with all its optimizations."""

import onnxruntime
import torch
from torch.nn import functional as F

from benchmarks import architectures
from benchmarks.cases import Step
from benchmarks.network_problems import model_of


class Past(torch.nn.Module):
    """ONNX cannot write in place, so its decoders join the new key and value to the past ones."""

    def __init__(self, cache, position):
        super().__init__()
        self.register_buffer("keys", cache.keys[:, :, :position].clone())
        self.register_buffer("values", cache.values[:, :, :position].clone())

    def forward(self, q, k, v, position):
        keys, values = torch.cat([self.keys, k], 2), torch.cat([self.values, v], 2)
        return F.scaled_dot_product_attention(q, keys, values)


def inference(problem, compiled):
    model, (x, *positions) = model_of(problem, torch), problem.inputs
    positions = [int(position) for position in positions]
    if problem.options["architecture"] is architectures.decoder:
        for block in model.blocks:
            block.cache = Past(block.cache, *positions)
    example = (torch.from_numpy(x), *positions)
    exported = torch.onnx.export(model.eval(), example, input_names=["x"], verbose=False)
    session = onnxruntime.InferenceSession(
        exported.model_proto.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return Step(session.run, (None, {"x": x}), tuple)
