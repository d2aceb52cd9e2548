"""Layers that are one array: linear maps and embeddings."""

import math
from typing import Any, Self

import numpy as np

from pullback import ops
from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn import init
from pullback.nn.arguments import check_choice, check_shape, floating
from pullback.nn.functional.dense import padding_row
from pullback.nn.members import keep_place
from pullback.nn.module import Module
from pullback.nn.parameter import Parameter, assign


def blank(module: Module, shape: tuple[int, ...], dtype: np.dtype) -> Parameter:
    """A parameter of zeros, for the module's `reset_parameters` to fill."""
    return module._own_class(Parameter)(ops.zeros(shape, dtype))


def optional(module: Module, name: str, shape: Any, dtype: np.dtype, wanted: bool) -> Any:
    """The same, or None that keeps the parameter's place in the order."""
    if wanted:
        return blank(module, shape, dtype)
    keep_place(module, name, "parameter")
    return None


def fill_uniformly(fan: int, *parameters: Tensor | None) -> None:
    """PyTorch's usual start: uniform within `1 / sqrt(fan)`."""
    bound = 1 / math.sqrt(fan) if fan else 0.0
    for parameter in parameters:
        if parameter is not None:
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
        dtype = self._own_dtype(device, dtype)
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank(self, (out_features, in_features), dtype)
        self.bias = optional(self, "bias", (out_features,), dtype, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly(self.in_features, self.weight, self.bias)

    def forward(self, input: Any) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Bilinear(Module):
    """`input1 @ weight[k] @ input2 + bias[k]` for each output `k`."""

    _shown = ("in1_features", "in2_features", "out_features", "bias")

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        dtype = self._own_dtype(device, dtype)
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        self.weight = blank(self, (out_features, in1_features, in2_features), dtype)
        self.bias = optional(self, "bias", (out_features,), dtype, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_uniformly(self.in1_features, self.weight, self.bias)

    def forward(self, input1: Any, input2: Any) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)


class _Table(Module):
    _shown: tuple[str, ...] = ("num_embeddings", "embedding_dim", "padding_idx")
    max_norm: float | None = None
    norm_type, scale_grad_by_freq, sparse = 2.0, False, False

    def _set_table(self, shape: tuple[int, int], padding_idx: Any, given: Any, dtype: Any) -> None:
        self.num_embeddings, self.embedding_dim = shape
        self.padding_idx = padding_row(padding_idx, self.num_embeddings)
        if given is None:
            self.weight = blank(self, shape, dtype)
            self.reset_parameters()
        else:
            self.weight = self._own_class(Parameter)(
                check_shape(as_tensor(given), shape, "_weight")
            )

    def reset_parameters(self) -> None:
        init.normal_(self.weight)
        if self.padding_idx is not None:
            assign(self.weight[self.padding_idx], 0)

    @classmethod
    def _with_table(cls, embeddings: Any, freeze: bool, **options: Any) -> Self:
        table = floating(embeddings)
        if table.ndim != 2:
            raise ShapeError(f"An embedding table is a matrix, not of shape {table.shape}.")
        make: Any = cls
        return make(*table.shape, _weight=table, **options).requires_grad_(not freeze)


class Embedding(_Table):
    """A table with one row for each index. The row `padding_idx` starts at zero and stays put."""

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
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        dtype = self._own_dtype(device, dtype)
        self._set_table((num_embeddings, embedding_dim), padding_idx, _weight, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Any,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer with this table, frozen by default."""
        return cls._with_table(
            embeddings,
            freeze,
            padding_idx=padding_idx,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            sparse=sparse,
        )

    def forward(self, input: Any) -> Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq)
        return F.embedding(input, self.weight, self.padding_idx, *options)


class EmbeddingBag(_Table):
    """The sum, mean or maximum of a table's rows in each bag. See `functional.embedding_bag`."""

    _shown = (*_Table._shown, "mode")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode = check_choice("mode", mode, "sum", "mean", "max")
        self.include_last_offset, dtype = include_last_offset, self._own_dtype(device, dtype)
        self._set_table((num_embeddings, embedding_dim), padding_idx, _weight, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Any,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer with this table, frozen by default."""
        return cls._with_table(
            embeddings,
            freeze,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            mode=mode,
            sparse=sparse,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx,
        )

    def forward(self, input: Any, offsets: Any = None, per_sample_weights: Any = None) -> Tensor:
        options = (self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse)
        bags = (per_sample_weights, self.include_last_offset, self.padding_idx)
        return F.embedding_bag(input, self.weight, offsets, *options, *bags)
