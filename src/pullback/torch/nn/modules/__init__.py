"""`torch.nn.modules`: the layers. Each of its submodules has all of them, and their bases."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from pullback import nn as _plain
from pullback.nn import saving
from pullback.nn.layers import lazy, normalization, plumbing, pooling
from pullback.torch._spelling import absent
from pullback.torch.nn import _layers
from pullback.torch.nn._aliases import submodule
from pullback.torch.nn._module import twin


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that gives a sequence as a tuple, and repeats anything else n times."""
    return lambda x: tuple(x if isinstance(x, Iterable) else itertools.repeat(x, n))


def _consume_prefix(state_dict: dict[str, Any], prefix: str) -> None:
    """Takes a prefix such as "module." off the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)


LAYERS: dict[str, Any] = {
    name: twin(kind)
    for name in _plain.__all__
    if isinstance(kind := getattr(_plain, name), type) and issubclass(kind, _plain.Module)
}

_BASES = {
    "LazyModuleMixin": twin(lazy.LazyModuleMixin),
    "_AvgPoolNd": twin(pooling._AvgPool),
    "_BatchNorm": twin(normalization._BatchNorm),
    "_ConvNd": _layers._ConvNd,
    "_ConvTransposeNd": _layers._ConvTransposeNd,
    "_DropoutNd": twin(plumbing._Dropout),
    "_IncompatibleKeys": saving.IncompatibleKeys,
    "_InstanceNorm": twin(normalization._InstanceNorm),
    "_Loss": _layers._Loss,
    "_MaxPoolNd": twin(pooling._MaxPool),
    "_NormBase": _layers._NormBase,
    "_WeightedLoss": _layers._WeightedLoss,
}
_TUPLES = {
    **{name: _ntuple(n) for n, name in enumerate(("_single", "_pair", "_triple", "_quadruple"), 1)},
    "_ntuple": _ntuple,
    "consume_prefix_in_state_dict_if_present": _consume_prefix,
}
_SUBMODULES = (
    "activation", "adaptive", "batchnorm", "channelshuffle", "container", "conv", "distance",
    "dropout", "flatten", "fold", "instancenorm", "lazy", "linear", "loss", "module",
    "normalization", "padding", "pixelshuffle", "pooling", "rnn", "sparse", "transformer",
    "upsampling", "utils",
)  # fmt: skip

globals().update(LAYERS)
globals().update({x: submodule(f"{__name__}.{x}", LAYERS | _BASES | _TUPLES) for x in _SUBMODULES})

__all__ = [*LAYERS]  # pyright: ignore[reportUnsupportedDunderAll]
__getattr__ = absent(__name__)
