"""Layers without parameters that drop, rearrange or resize their input."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.arguments import Sizes, check_probability
from pullback.nn.layers.stateless import Configured
from pullback.nn.module import Module
from pullback.ops.axes import normalize_axis


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class _Dropout(Configured):
    _drop: Callable[..., Tensor]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        check_probability("The dropout probability", p)
        super().__init__(type(self)._drop, p=p, inplace=inplace)

    def forward(self, input: Any) -> Tensor:
        return self._function(input, training=self.training, **self._settings())


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales the others up."""

    _drop = F.dropout


class Dropout1d(_Dropout):
    """Dropout of whole channels of (batch, channels, length)."""

    _drop = F.dropout1d


class Dropout2d(_Dropout):
    """Dropout of whole channels of (batch, channels, height, width)."""

    _drop = F.dropout2d


def _flatten(input: Any, start_dim: int, end_dim: int) -> Tensor:
    x = as_tensor(input)
    start, stop = normalize_axis(start_dim, x.ndim), normalize_axis(end_dim, x.ndim) + 1
    if start >= stop:
        raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim} in {x.shape}.")
    return x.reshape((*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def _unflatten(input: Any, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    x = as_tensor(input)
    axis = normalize_axis(dim, x.ndim)
    return x.reshape((*x.shape[:axis], *unflattened_size, *x.shape[axis + 1 :]))


class Flatten(Configured):
    """Merges a run of axes: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__(_flatten, start_dim=start_dim, end_dim=end_dim)


class Unflatten(Configured):
    """Splits one axis into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__(_unflatten, dim=dim, unflattened_size=tuple(unflattened_size))


class Upsample(Configured):
    """Resamples the axes after the channels. See `functional.interpolate`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        super().__init__(
            F.interpolate,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
        )
