"""Layers that are one matrix: linear maps and embeddings."""

import math
from typing import Any, Self

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor
from pullback.nn import functional as F
from pullback.nn import init
from pullback.nn.arguments import floating, parameter_dtype, refuse
from pullback.nn.functional.dense import padding_row
from pullback.nn.module import Module
from pullback.nn.parameter import Parameter, assign


def blank(shape: tuple[int, ...], dtype: np.dtype) -> Parameter:
    """A parameter of zeros, for `reset_parameters` to fill."""
    return Parameter(ops.zeros(shape, dtype))


def fill_uniformly(module: Module, fan: int) -> None:
    """PyTorch's usual start: the module's own parameters are uniform within `1 / sqrt(fan)`."""
    bound = 1 / math.sqrt(fan) if fan else 0.0
    for parameter in module.parameters(recurse=False):
        init.uniform_(parameter, -bound, bound)


class Linear(Module):
    """`x @ weight.T + bias`, with a weight of shape (out_features, in_features)."""

    _shown = ("in_features", "out_features", "bias")

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        dtype = parameter_dtype(device, dtype)
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank((out_features, in_features), dtype)
        self.bias = blank((out_features,), dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly(self, self.in_features)

    def forward(self, input: Any) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    """A table with one row for each index. The row `padding_idx` starts at zero and stays put."""

    _shown = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        refuse("Embedding", max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        if _weight is None:
            self.weight = blank((num_embeddings, embedding_dim), parameter_dtype(device, dtype))
            self.reset_parameters()
        else:
            self.weight = Parameter(_weight)

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            assign(self.weight[self.padding_idx], 0)

    @classmethod
    def from_pretrained(
        cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer with this table, frozen by default."""
        table = floating(embeddings)
        if table.ndim != 2:
            raise ShapeError(f"An embedding table is a matrix, not of shape {table.shape}.")
        layer = cls(table.shape[0], table.shape[1], padding_idx, _weight=table)
        return layer.requires_grad_(not freeze)

    def forward(self, input: Any) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)
