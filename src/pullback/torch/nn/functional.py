"""`torch.nn.functional`: the functions of `pullback.nn.functional`, and PyTorch's other names."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pullback.core.halves import kind_of
from pullback.core.tensor import Tensor
from pullback.nn import functional as _plain
from pullback.torch._promotion import floating, promoted
from pullback.torch._spelling import absent, spelling, unsupported
from pullback.torch._types import torch_dtype
from pullback.torch.nn._module import OWN

if TYPE_CHECKING:
    from pullback.nn.functional import *  # noqa: F403

__all__: list[str] = []

# For the functions that take integers, how many of their first arguments are promoted together.
_PROMOTING = {
    **dict.fromkeys(("sigmoid", "tanh", "softsign", "tanhshrink"), 1),
    **dict.fromkeys(("cosine_similarity", "pairwise_distance", "poisson_nll_loss"), 2),
    **dict.fromkeys(("mse_loss", "l1_loss", "smooth_l1_loss", "cosine_embedding_loss"), 2),
    "margin_ranking_loss": 2,
    **dict.fromkeys(("triplet_margin_loss", "triplet_margin_with_distance_loss"), 3),
}
# Those that give integers for integers. They compute in float64, and round toward zero.
_KEEPING_INTEGERS = ("avg_pool", "bilinear", "conv", "hardtanh", "linear", "max_pool", "relu6")


def _offer(name: str, function: Callable[..., Any]) -> Any:
    spelled: Any = spelling(function)
    spelled.__module__, spelled.__name__, spelled.__qualname__ = __name__, name, name
    globals()[name] = spelled
    __all__.append(name)
    if name in _plain.__all__:
        OWN[getattr(_plain, name)] = spelled
    return spelled


def _refuse_unsigned(name: str, *operands: Any) -> None:
    """PyTorch subtracts these before it casts them, and so wraps round."""
    if operands and all(isinstance(x, Tensor) and x.dtype.kind == "u" for x in operands):
        unsupported(f"{name} of {torch_dtype(operands[0].dtype)}", "Cast it with .float().")


def _promoting(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        first = args[:count]
        if not all(isinstance(x, Tensor) and kind_of(x.dtype) in "fc" for x in first):
            if count > 1:
                _refuse_unsigned(function.__name__, *first)
            first = promoted(*first, floating=True, numbers=False)
        return function(*first, *args[count:], **kwargs)

    return call


def _minding_integers(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Pullback gives float64 for tensors that are all integers, which PyTorch never does."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if args and isinstance(args[0], Tensor) and args[0].dtype.kind == "f":
            return result
        dtypes = [x.dtype for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
        first, *others = result if type(result) is tuple else [result]
        if not dtypes or first.dtype != np.float64 or any(x.kind not in "biu" for x in dtypes):
            return result
        if not name.startswith(_KEEPING_INTEGERS):
            unsupported(f"{name} of {torch_dtype(dtypes[0])}", "Cast it with .float().")
        first = first.astype(dtypes[0])
        return (first, *others) if others else first

    return call


def _with_stack_level(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(input: Any, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
        if function is _plain.softmin:
            _refuse_unsigned("softmin", input)
        return function(input if dtype else floating(input), dim, dtype=dtype)

    call.__doc__ = function.__doc__
    return call


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda input, *args, **kwargs: function(input, *args, **kwargs, inplace=True)


def _with_indices(function: Any) -> Callable[..., Any]:
    """The function, as if its argument `return_indices` were always True."""
    place = list(inspect.signature(function).parameters).index("return_indices")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place:
            return function(*args[:place], True, *args[place + 1 :], **kwargs)
        return function(*args, **{**kwargs, "return_indices": True})

    return call


def _upsample(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Any:
    """An older name for `interpolate`."""
    return _plain.interpolate(input, size, scale_factor, mode, align_corners)


def _upsample_nearest(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    """`interpolate` in the mode "nearest"."""
    return _plain.interpolate(input, size, scale_factor)


def _upsample_bilinear(input: Any, size: Any = None, scale_factor: Any = None) -> Any:
    """`interpolate` in the mode "bilinear", with aligned corners."""
    return _plain.interpolate(input, size, scale_factor, "bilinear", True)


def _conv_tbc(input: Any, weight: Any, bias: Any, pad: int = 0) -> Any:
    """`conv1d` of (length, batch, channels), with a weight (size, in, out)."""
    result = _plain.conv1d(input.transpose(1, 2, 0), weight.transpose(2, 1, 0), bias, 1, pad)
    return result.transpose(2, 0, 1).copy()


def _offer_all() -> None:
    for name in _plain.__all__:
        function = getattr(_plain, name)
        if name in ("softmax", "softmin", "log_softmax"):
            function = _with_stack_level(function)
        elif name in _PROMOTING:
            function = _promoting(function, _PROMOTING[name])
        else:
            function = _minding_integers(name, function)
        _offer(name, function)
        if "max_pool" in name:
            _offer(f"{name}_with_indices", _with_indices(function))
    for name in ("celu", "elu", "hardtanh", "leaky_relu", "relu", "rrelu", "selu", "threshold"):
        _offer(f"{name}_", _in_place(globals()[name]))
    for function in (_upsample, _upsample_nearest, _upsample_bilinear, _conv_tbc):
        _offer(function.__name__[1:], _minding_integers(function.__name__[1:], function))
    _offer("native_channel_shuffle", _plain.channel_shuffle)


_offer_all()
__getattr__ = absent(__name__)
