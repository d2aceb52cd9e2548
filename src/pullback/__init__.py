"""Pullback: automatic differentiation and deep learning for NumPy, compiled to native code."""

import importlib as _importlib
import os as _os
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

from pullback.core.errors import CaptureError, GradientError, ShapeError
from pullback.core.mode import enable_grad, is_grad_enabled, no_grad
from pullback.core.tensor import Tensor
from pullback.core.tree import tree_map

# isort: split
from pullback import autograd, core, ops  # noqa: F401
from pullback.compiler.threads import get_num_threads, set_num_threads
from pullback.ops import arithmetic as _arithmetic
from pullback.ops import arranging as _arranging
from pullback.ops import creation as _creation
from pullback.ops import cumulative as _cumulative
from pullback.ops import dtypes as _dtypes
from pullback.ops import einsums as _einsums
from pullback.ops import grids as _grids
from pullback.ops import identity as _identity
from pullback.ops import numerics as _numerics
from pullback.ops import padding as _padding
from pullback.ops import pointwise as _pointwise
from pullback.ops import products as _products
from pullback.ops import queries as _queries
from pullback.ops import reductions as _reductions
from pullback.ops import selecting as _selecting
from pullback.ops import shapes as _shapes
from pullback.ops import sorting as _sorting
from pullback.ops import statistics as _statistics
from pullback.ops import synonyms as _synonyms
from pullback.ops import torch_spellings as _torch_spellings
from pullback.ops import transcendental as _transcendental
from pullback.ops.arithmetic import *
from pullback.ops.arranging import *
from pullback.ops.creation import *
from pullback.ops.cumulative import *
from pullback.ops.dtypes import *
from pullback.ops.einsums import *
from pullback.ops.grids import *
from pullback.ops.identity import *
from pullback.ops.numerics import *
from pullback.ops.padding import *
from pullback.ops.pointwise import *
from pullback.ops.products import *
from pullback.ops.queries import *
from pullback.ops.reductions import *
from pullback.ops.selecting import *
from pullback.ops.shapes import *
from pullback.ops.sorting import *
from pullback.ops.statistics import *
from pullback.ops.synonyms import *
from pullback.ops.torch_spellings import *
from pullback.ops.transcendental import *
from pullback.transforms.checkpoint import checkpoint
from pullback.transforms.cond import cond
from pullback.transforms.derivatives import grad, jvp, value_and_grad, vjp
from pullback.transforms.function import Function
from pullback.transforms.gradcheck import gradcheck
from pullback.transforms.jacobians import hessian, jacfwd, jacobian, jacrev
from pullback.transforms.lifting import map, ravel_tree, reduce, zip_with
from pullback.transforms.scan import scan
from pullback.transforms.vmap import vmap
from pullback.transforms.while_loop import while_loop

if _TYPE_CHECKING:
    from pullback import cuda as cuda
    from pullback import data as data
    from pullback import distributed as distributed
    from pullback import fft as fft
    from pullback import graph as graph
    from pullback import linalg as linalg
    from pullback import nn as nn
    from pullback import optim as optim
    from pullback import random as random
    from pullback import special as special
    from pullback import stats as stats
    from pullback import utils as utils
    from pullback.compiler.captured import capture as capture
    from pullback.compiler.jit import jit as jit
    from pullback.nn.stateless import functional_call as functional_call
    from pullback.ops.torch_dtypes import float as float
    from pullback.ops.torch_dtypes import half as half
    from pullback.ops.torch_dtypes import int as int
    from pullback.ops.torch_dtypes import long as long
    from pullback.random import Generator as Generator
    from pullback.random import manual_seed as manual_seed
    from pullback.tools.anomaly import AnomalyError as AnomalyError
    from pullback.tools.anomaly import detect_anomaly as detect_anomaly
    from pullback.tools.checkpoint import CheckpointError as CheckpointError
    from pullback.tools.checkpoint import load as load
    from pullback.tools.checkpoint import save as save
    from pullback.tools.drawing import draw as draw

# What loads on first use: a name, and the module that it is or that holds it.
_LAZY: dict[str, str] = {
    "long": "pullback.ops.torch_dtypes",
    "int": "pullback.ops.torch_dtypes",
    "half": "pullback.ops.torch_dtypes",
    "float": "pullback.ops.torch_dtypes",
    "utils": "pullback.utils",
    "cuda": "pullback.cuda",
    "CheckpointError": "pullback.tools.checkpoint",
    "load": "pullback.tools.checkpoint",
    "save": "pullback.tools.checkpoint",
    "distributed": "pullback.distributed",
    "AnomalyError": "pullback.tools.anomaly",
    "capture": "pullback.compiler.captured",
    "jit": "pullback.compiler.jit",
    "detect_anomaly": "pullback.tools.anomaly",
    "draw": "pullback.tools.drawing",
    "graph": "pullback.graph",
    "Generator": "pullback.random",
    "data": "pullback.data",
    "functional_call": "pullback.nn.stateless",
    "manual_seed": "pullback.random",
    "nn": "pullback.nn",
    "optim": "pullback.optim",
    "random": "pullback.random",
    "fft": "pullback.fft",
    "linalg": "pullback.linalg",
    "special": "pullback.special",
    "stats": "pullback.stats",
}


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


__array_api_version__ = _dtypes.API_VERSIONS[-1]
__array_namespace_info__ = _dtypes.NamespaceInfo
__version__ = "0.1.0"

__all__ = [
    "CaptureError",
    "GradientError",
    "ShapeError",
    "Tensor",
    "autograd",
    "enable_grad",
    "get_num_threads",
    "grad",
    "is_grad_enabled",
    "jvp",
    "no_grad",
    "set_num_threads",
    "tree_map",
    "value_and_grad",
    "vjp",
]
__all__ += _arithmetic.__all__
__all__ += _arranging.__all__
__all__ += _cumulative.__all__
__all__ += _dtypes.__all__
__all__ += _einsums.__all__
__all__ += _grids.__all__
__all__ += _numerics.__all__
__all__ += _padding.__all__
__all__ += _pointwise.__all__
__all__ += _queries.__all__
__all__ += _selecting.__all__
__all__ += _sorting.__all__
__all__ += _statistics.__all__
__all__ += _synonyms.__all__
__all__ += _torch_spellings.__all__
__all__ += _creation.__all__
__all__ += _identity.__all__
__all__ += _products.__all__
__all__ += _reductions.__all__
__all__ += _shapes.__all__
__all__ += _transcendental.__all__
__all__ += ["Function", "gradcheck", "hessian", "jacfwd", "jacobian", "jacrev", "vmap"]
__all__ += ["checkpoint", "cond", "map", "ravel_tree", "reduce", "scan", "while_loop", "zip_with"]

if "PMI_SIZE" in _os.environ:
    # Under MPICH's launcher, a rank that fails before it has used MPI would hang the others.
    _importlib.import_module("pullback.distributed")
