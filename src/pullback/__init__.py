"""Pullback: automatic differentiation and deep learning for NumPy, compiled to native code."""

import importlib as _importlib
import os as _os
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

# `ops` comes first: `core.seam` imports it back while it loads.
from pullback import ops as _ops

# isort: split
from pullback import _moved, autograd
from pullback._version import __version__ as __version__
from pullback.compiler.cpu.threads import get_num_threads, set_num_threads
from pullback.core.errors import CaptureError, GradientError, ShapeError
from pullback.core.interpreter import allocator as _allocator
from pullback.core.mode import enable_grad, is_grad_enabled, no_grad
from pullback.core.tensor import Tensor
from pullback.core.tree import tree_map
from pullback.ops import *
from pullback.ops.queries import iscomplexobj, isrealobj, isscalar, ndim, shape, size
from pullback.transforms.checkpoint import checkpoint
from pullback.transforms.control.cond import cond
from pullback.transforms.control.fori_loop import fori_loop
from pullback.transforms.control.scan import scan
from pullback.transforms.control.switch import switch
from pullback.transforms.control.while_loop import while_loop
from pullback.transforms.derivatives import grad, jvp, value_and_grad, vjp
from pullback.transforms.function import Function
from pullback.transforms.gradcheck import gradcheck
from pullback.transforms.jacobians import hessian, jacfwd, jacobian, jacrev
from pullback.transforms.lifting import map, ravel_tree, reduce, zip_with
from pullback.transforms.vmap import vmap

_allocator.keep_freed_memory()

if _TYPE_CHECKING:
    from pullback import cuda as cuda
    from pullback import data as data
    from pullback import distributed as distributed
    from pullback import fft as fft
    from pullback import graph as graph
    from pullback import integrate as integrate
    from pullback import interpolate as interpolate
    from pullback import linalg as linalg
    from pullback import ndimage as ndimage
    from pullback import nn as nn
    from pullback import onnx as onnx
    from pullback import optim as optim
    from pullback import optimize as optimize
    from pullback import random as random
    from pullback import signal as signal
    from pullback import sparse as sparse
    from pullback import special as special
    from pullback import stats as stats
    from pullback import torch as torch
    from pullback import utils as utils
    from pullback.adapting import adapt as adapt
    from pullback.nn.stateless import functional_call as functional_call
    from pullback.ops.torch_api.bfloat import bfloat16 as bfloat16
    from pullback.ops.torch_api.dtypes import float as float
    from pullback.ops.torch_api.dtypes import half as half
    from pullback.ops.torch_api.dtypes import int as int
    from pullback.ops.torch_api.dtypes import long as long
    from pullback.random import Generator as Generator
    from pullback.random import manual_seed as manual_seed
    from pullback.random.torch_api import *
    from pullback.staging.captured import capture as capture
    from pullback.staging.function import jit as jit
    from pullback.tools.anomaly import AnomalyError as AnomalyError
    from pullback.tools.anomaly import detect_anomaly as detect_anomaly
    from pullback.tools.checkpoint import CheckpointError as CheckpointError
    from pullback.tools.checkpoint import load as load
    from pullback.tools.checkpoint import save as save
    from pullback.tools.drawing import draw as draw
    from pullback.transforms.custom import custom_jvp as custom_jvp
    from pullback.transforms.custom import custom_root as custom_root
    from pullback.transforms.custom import custom_vjp as custom_vjp
    from pullback.transforms.taylor import jet as jet

# What loads on first use: a name, and the module that it is or that holds it.
_LAZY: dict[str, str] = {
    **{name: f"pullback.{name}" for name in (
        "cuda", "data", "distributed", "fft", "graph", "integrate", "interpolate", "linalg",
        "ndimage", "nn", "onnx", "optim", "optimize", "random", "signal", "sparse", "special",
        "stats", "torch", "utils",
    )},
    **dict.fromkeys(("float", "half", "int", "long"), "pullback.ops.torch_api.dtypes"),
    "bfloat16": "pullback.ops.torch_api.bfloat",
    **dict.fromkeys(("Generator", "manual_seed"), "pullback.random"),
    **dict.fromkeys((
        "bernoulli", "get_rng_state", "multinomial", "rand", "rand_like", "randint", "randn",
        "randn_like", "randperm", "set_rng_state",
    ), "pullback.random.torch_api"),
    **dict.fromkeys(("custom_jvp", "custom_root", "custom_vjp"), "pullback.transforms.custom"),
    "jet": "pullback.transforms.taylor",
    "adapt": "pullback.adapting",
    "jit": "pullback.staging.function",
    "capture": "pullback.staging.captured",
    "functional_call": "pullback.nn.stateless",
    **dict.fromkeys(("AnomalyError", "detect_anomaly"), "pullback.tools.anomaly"),
    **dict.fromkeys(("CheckpointError", "load", "save"), "pullback.tools.checkpoint"),
    "draw": "pullback.tools.drawing",
}  # fmt: skip


def __getattr__(name: str) -> _Any:
    if name not in _LAZY:
        if name in _numpy.__all__ and not name.startswith("_"):
            return getattr(_numpy, name)  # so that `import pullback as np` lacks nothing
        raise AttributeError(f"module 'pullback' has no attribute {name!r}")
    module = _importlib.import_module(_LAZY[name])
    globals()[name] = module if module.__name__ == f"pullback.{name}" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY})


__array_api_version__ = _ops.dtypes.API_VERSIONS[-1]
__array_namespace_info__ = _ops.dtypes.NamespaceInfo

__all__ = [
    "CaptureError", "Function", "GradientError", "ShapeError", "Tensor", "autograd", "bernoulli",
    "checkpoint", "cond", "enable_grad", "fori_loop", "get_num_threads", "get_rng_state", "grad",
    "gradcheck", "hessian", "is_grad_enabled", "iscomplexobj", "isrealobj", "isscalar", "jacfwd",
    "jacobian", "jacrev", "jvp", "map", "multinomial", "ndim", "no_grad", "rand", "rand_like",
    "randint", "randn", "randn_like", "randperm", "ravel_tree", "reduce", "scan", "set_num_threads",
    "set_rng_state", "shape", "size", "switch", "tree_map", "value_and_grad", "vjp", "vmap",
    "while_loop", "zip_with",
]  # fmt: skip
__all__ += _ops.__all__

_moved.install()

if "PMI_SIZE" in _os.environ:
    # Under MPICH's launcher, a rank that fails before it has used MPI would hang the others.
    _importlib.import_module("pullback.distributed")
