"""Which functions PyTorch's autocast changes on the CPU, and how.

Products run in the low dtype, and what needs range or precision in float32. All other functions
follow their operands. float64 is never cast.
"""

import functools
import importlib
import inspect
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.halves import SINGLE, widened
from pullback.core.mode import mode, setting
from pullback.core.tensor import Tensor
from pullback.nn.functional.convolution import convolve, convolve_transposed
from pullback.torch._spelling import unsupported

_LOWERED = {
    "": "addbmm addmm baddbmm bmm einsum matmul matrix_power mm tensordot",
    ".linalg": "matmul matrix_power multi_dot vecdot",
    ".nn.functional": """
        conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d linear
        prelu scaled_dot_product_attention""",
}
_IN_SINGLE = {
    "": """
        cdist cholesky cholesky_inverse cholesky_solve geqrf inverse lu_solve nanquantile orgqr
        ormqr pinverse polar prod qr quantile stft svd trace triangular_solve view_as_complex""",
    ".fft": "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn",
    ".linalg": """
        cholesky cholesky_ex cond eig eigh eigvals eigvalsh householder_product inv inv_ex lstsq
        matrix_rank qr solve svd svdvals tensorinv tensorsolve""",
    ".nn.functional": """
        adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy
        binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss
        fractional_max_pool2d fractional_max_pool3d grid_sample hinge_embedding_loss huber_loss
        kl_div l1_loss margin_ranking_loss max_pool3d max_unpool1d max_unpool2d max_unpool3d
        mse_loss multi_margin_loss multilabel_margin_loss nll_loss pad poisson_nll_loss
        smooth_l1_loss soft_margin_loss triplet_margin_loss""",
}
# Pullback's norms give their weight's dtype, and PyTorch's their input's.
_LIKE_INPUT = {".nn.functional": "batch_norm group_norm instance_norm layer_norm rms_norm"}
# PyTorch lowers the products inside these, which are not the ones that are made here.
_REFUSED = {
    "": "corrcoef cov pca_lowrank svd_lowrank",
    ".linalg": "pinv",
    ".nn.functional": "linear_cross_entropy",
}


def _has_product(equation: Any, *operands: Any) -> bool:
    """Whether an einsum sums over a label that two operands share."""
    if not isinstance(equation, str):
        unsupported("einsum with lists of labels under autocast", "Give the equation as a string.")
    inputs, _, output = equation.partition("->")
    counts = Counter(label for term in inputs.split(",") for label in set(term) if label.isalpha())
    return any(count > 1 and label not in output for label, count in counts.items())


def _multiplies(input: Any, n: int) -> bool:
    if n < -1:
        unsupported("matrix_power with n < -1 under autocast", "Take the inverse first.")
    return n > 1


def _keeps_an_axis(a: Any, b: Any, dims: Any = 2) -> bool:
    """Otherwise PyTorch takes a `dot`, which it leaves alone."""
    dims = np.asarray(dims)
    summed = range(a.ndim - dims.item(), a.ndim) if dims.size == 1 else np.ravel(dims[0])
    return a.size * b.size > math.prod(a.shape[axis] for axis in summed) ** 2


def _copies_edges(input: Any, pad: Any, mode: str = "constant", value: Any = None) -> bool:
    return mode == "replicate" or (mode == "reflect" and len(pad) < 6)


# The functions that are changed only for some arguments.
_CONDITIONS: dict[str, Callable[..., bool]] = {
    "einsum": _has_product,
    "matrix_power": _multiplies,
    "max_pool3d": lambda *args, return_indices=False, **_: not (return_indices or any(args[6:])),
    "tensordot": _keeps_an_axis,
    "pad": _copies_edges,
}


@functools.cache
def _rules() -> dict[Any, tuple[Any, str]]:
    """Each function's table and name. A layer calls the same function, in other wrappers."""
    of_layers = {inspect.unwrap(f): (_LOWERED, "") for f in (convolve, convolve_transposed)}
    return of_layers | {
        inspect.unwrap(function): (table, name)
        for table in (_LOWERED, _IN_SINGLE, _LIKE_INPUT, _REFUSED)
        for module, names in table.items()
        for name in names.split()
        if (function := getattr(importlib.import_module(f"pullback.torch{module}"), name, None))
    }


def cast_all(value: Any, dtype: np.dtype) -> Any:
    """The value, in which the tensors of float32 or of half its size have this dtype."""
    if isinstance(value, Tensor):
        return ops.astype(value, dtype, copy=False) if widened(value.dtype) == SINGLE else value
    if type(value) is dict:
        return {key: cast_all(x, dtype) for key, x in value.items()}
    return type(value)(cast_all(x, dtype) for x in value) if type(value) in (tuple, list) else value


class Casting:
    """An enabled region, as `mode.casting` holds it."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype

    def call(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        table, name = _rules().get(inspect.unwrap(function), (None, ""))
        if table is None or (name in _CONDITIONS and not _CONDITIONS[name](*args, **kwargs)):
            return _observed(function, args, kwargs)
        if table is _REFUSED:
            unsupported(f"{name} under autocast", "Call it inside autocast('cpu', enabled=False).")
        with setting(casting=None):
            if table is _LIKE_INPUT:
                given = args[0] if args else kwargs["input"]
                result = _observed(function, args, kwargs)
                return cast_all(result, given.dtype) if widened(given.dtype) == SINGLE else result
            dtype = self.dtype if table is _LOWERED else SINGLE
            return _observed(function, *cast_all((args, kwargs), dtype))


def _observed(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    if mode.observer is None:
        return function(*args, **kwargs)
    return mode.observer.call(function, args, kwargs)


# One for each dtype, since `jit` tells them apart by identity.
casting_to: Callable[[np.dtype], Casting] = functools.cache(Casting)
