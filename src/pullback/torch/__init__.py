"""PyTorch's spellings over Pullback's engine: `import pullback.torch as torch`.

Every name here has PyTorch's meaning, signature, promotion and defaults. One that is not offered
raises an error that says so. `_askers` explains how its tensors mix with the rest of Pullback.
"""

import importlib as _importlib
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from pullback.compiler.cpu.threads import get_num_threads as get_num_threads
from pullback.compiler.cpu.threads import set_num_threads as set_num_threads
from pullback.core.mode import enable_grad as enable_grad
from pullback.core.mode import is_grad_enabled as is_grad_enabled
from pullback.core.mode import no_grad as no_grad
from pullback.torch import _conversions, _in_place, _methods, _sharing, _spelling, _types
from pullback.torch._functions import *
from pullback.torch._modes import *
from pullback.torch._printing import set_printoptions as set_printoptions
from pullback.torch._tensor import Tensor as Tensor
from pullback.torch._types import *

if _TYPE_CHECKING:
    from pullback.torch import accelerator as accelerator
    from pullback.torch import amp as amp
    from pullback.torch import autograd as autograd
    from pullback.torch import backends as backends
    from pullback.torch import cuda as cuda
    from pullback.torch import distributed as distributed
    from pullback.torch import distributions as distributions
    from pullback.torch import fft as fft
    from pullback.torch import func as func
    from pullback.torch import linalg as linalg
    from pullback.torch import nn as nn
    from pullback.torch import optim as optim
    from pullback.torch import special as special
    from pullback.torch import utils as utils
    from pullback.torch.amp import autocast as autocast
    from pullback.torch.compiler import compile as compile
    from pullback.torch.func import vmap as vmap
    from pullback.torch.serialization import load as load
    from pullback.torch.serialization import save as save

__version__ = "2.13.0"  # of the PyTorch whose meanings these are
newaxis = None

bool = _types.DTYPES["bool"]
uint8 = _types.DTYPES["uint8"]
uint16 = _types.DTYPES["uint16"]
uint32 = _types.DTYPES["uint32"]
uint64 = _types.DTYPES["uint64"]
int8 = _types.DTYPES["int8"]
int16 = short = _types.DTYPES["int16"]
int32 = int = _types.DTYPES["int32"]
int64 = long = _types.DTYPES["int64"]
float16 = half = _types.DTYPES["float16"]
bfloat16 = _types.DTYPES["bfloat16"]
float32 = float = _types.DTYPES["float32"]
float64 = double = _types.DTYPES["float64"]
complex64 = cfloat = _types.DTYPES["complex64"]
complex128 = cdouble = _types.DTYPES["complex128"]

detach, detach_ = _sharing.detach, _in_place.detach_
fill_, zero_ = _in_place.fill_, _in_place.zero_
globals().update(_conversions.TENSOR_TYPES)
globals().update({f"{name}_": _in_place.writing(globals()[name]) for name in _methods.IN_PLACE})

_SUBMODULES = (
    "accelerator", "amp", "autograd", "backends", "compiler", "cpu", "cuda", "distributed",
    "distributions", "fft", "func", "fx", "hub", "jit", "linalg", "mps", "multiprocessing", "nn",
    "onnx", "optim", "profiler", "random", "serialization", "special", "testing", "types", "utils",
    "version", "xpu", "_dynamo", "_inductor",
)  # fmt: skip
# What else loads on first use, and the module that holds it.
_LAZY = {
    **dict.fromkeys(("load", "save"), "serialization"),
    **dict.fromkeys((
        "GradScaler", "autocast", "get_autocast_cpu_dtype", "get_autocast_dtype",
        "get_autocast_gpu_dtype", "is_autocast_cpu_enabled", "is_autocast_enabled",
    ), "amp"),
    **dict.fromkeys((
        "adaptive_avg_pool1d", "avg_pool1d", "bilinear", "channel_shuffle",
        "celu", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
        "conv_transpose2d", "conv_transpose3d", "cosine_similarity", "group_norm", "hardshrink",
        "layer_norm", "max_pool1d", "max_pool2d", "max_pool3d", "pairwise_distance",
        "pixel_shuffle", "pixel_unshuffle", "prelu", "rms_norm", "selu", "threshold",
    ), "nn.functional"),
    "compile": "compiler",
    "vmap": "func",
}  # fmt: skip

__all__ = [name for name in globals() if not name.startswith("_")]  # pyright: ignore[reportUnsupportedDunderAll]


def _assert(condition: _Any, message: str) -> None:
    assert condition, message


def __getattr__(name: str) -> _Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name.startswith("_foreach_"):
        found = _importlib.import_module(f"{__name__}._foreach").FUNCTIONS
        return found.get(name) or _spelling.absent(__name__)(name)
    if name not in _LAZY:
        return _spelling.absent(__name__)(name)
    globals()[name] = getattr(_importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_SUBMODULES, *_LAZY})
