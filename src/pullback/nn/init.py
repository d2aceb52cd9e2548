"""Starting values for parameters. Each function fills a tensor in place and returns it.

Those that draw take a `generator`, which by default is the global one.
"""

import math
from typing import Any

import numpy as np

from pullback import ops
from pullback.core.tensor import Tensor
from pullback.nn.arguments import check_choice
from pullback.nn.parameter import assign
from pullback.random.torch_api import source

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_",
    "normal_", "ones_", "orthogonal_", "sparse_", "trunc_normal_", "uniform_", "xavier_normal_",
    "xavier_uniform_", "zeros_",
]  # fmt: skip

_LINEAR = ("linear", "sigmoid", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3)))
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance steady through this activation."""
    if check_choice("nonlinearity", nonlinearity, *_GAINS, "leaky_relu") == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    return _GAINS[nonlinearity]


def _fans(tensor: Tensor) -> tuple[int, int]:
    """How many inputs reach each output, and how many outputs each input reaches."""
    if tensor.ndim < 2:
        raise ValueError(f"A tensor of shape {tensor.shape} has no fan: that needs two axes.")
    field = math.prod(tensor.shape[2:])
    return max(tensor.shape[1] * field, 1), max(tensor.shape[0] * field, 1)


def _draw_dtype(tensor: Tensor) -> type:
    return np.float32 if tensor.dtype == np.float32 else np.float64


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value everywhere."""
    return assign(tensor, ops.full_like(tensor, val))


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ fills a matrix, not a tensor of shape {tensor.shape}.")
    return assign(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """Draws from the uniform distribution between `a` and `b`."""
    return assign(tensor, source(generator).uniform(a, b, tensor.shape, dtype=_draw_dtype(tensor)))


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """Draws from a normal distribution."""
    return assign(
        tensor, source(generator).normal(mean, std, tensor.shape, dtype=_draw_dtype(tensor))
    )


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies between `a` and `b`."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_ needs a < b and std > 0, not {a=}, {b=}, {std=}.")
    # The distribution function is accurate in its lower tail only, so an upper tail is mirrored.
    side = -1 if a > mean else 1
    low, high = sorted(math.erfc(side * (mean - x) / (std * math.sqrt(2))) / 2 for x in (a, b))
    from pullback.ops.special import ndtri  # SciPy loads on first use

    standard = ndtri(source(generator).uniform(low, high, tensor.shape, dtype=np.float64))
    return assign(tensor, ops.clip(mean + side * std * standard, a, b))


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Uniform draws with variance `2 * gain**2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Normal draws with variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(tensor)[check_choice("mode", mode.lower(), "fan_in", "fan_out") == "fan_out"]
    return calculate_gain(nonlinearity, a) / math.sqrt(fan)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Uniform draws with variance `gain**2 / fan`. `a` is a leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    """Normal draws with variance `gain**2 / fan`. `a` is a leaky ReLU's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """A random matrix with orthonormal rows or columns. The axes after the first count as one."""
    rows, columns = tensor.shape[0], _fans(tensor)[0]
    if tensor.size == 0:
        return tensor
    tall = source(generator).normal(
        0.0, 1.0, (max(rows, columns), min(rows, columns)), dtype=np.float64
    )
    q, r = np.linalg.qr(tall.numpy())
    q = gain * q * np.sign(np.diag(r))  # without the signs, QR favours some matrices
    return assign(tensor, (q.T if rows < columns else q).reshape(tensor.shape))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The weight of a convolution that passes on as many of its input channels as it can."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(f"{tensor.shape} is no convolution's weight in {groups} groups.")
    values, (outputs, inputs, *window) = np.zeros(tensor.shape), tensor.shape
    values[:, :, *(n // 2 for n in window)] = np.tile(
        np.eye(outputs // groups, inputs), (groups, 1)
    )
    return assign(tensor, values)


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Normal draws, with zeros at a random share `sparsity` of each column."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ fills a matrix, not a tensor of shape {tensor.shape}.")
    order = ops.argsort(source(generator).random(tensor.shape), axis=0)
    is_zero = order < math.ceil(sparsity * tensor.shape[0])
    return assign(tensor, ops.where(is_zero, 0, normal_(tensor, 0.0, std, generator).detach()))
