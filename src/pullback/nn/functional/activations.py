"""Activations, element by element. At a kink each takes the slope that PyTorch does."""

from typing import Any

import numpy as np

from pullback import ops, random
from pullback.core.dispatch import dispatched
from pullback.core.errors import ShapeError
from pullback.core.native import on_floats
from pullback.core.primitive import PRIMITIVES
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn.arguments import cast_like, check_choice, floating, wide
from pullback.nn.functional.gaussian import gelu_p, gelu_tanh_p
from pullback.ops.axes import normalize_axis
from pullback.ops.elementwise.family import Elementwise, formula
from pullback.ops.index.writing import update
from pullback.ops.operands import inexact
from pullback.ops.shape.slices import along, slice_p, stretch


def deliver(result: Tensor, input: Any, inplace: bool) -> Tensor:
    """The result, which with `inplace` also replaces the value of an input tensor."""
    if not (inplace and isinstance(input, Tensor)):
        return result
    update(input, lambda _, new: new, result)
    return input


@dispatched
def relu(input: Any, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return deliver(ops.relu(input), input, inplace)


@dispatched
def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `negative_slope * x`."""
    x = floating(input)
    return deliver(ops.where(x > 0, x, negative_slope * x), input, inplace)


@dispatched
def prelu(input: Any, weight: Any) -> Tensor:
    """`leaky_relu` with one slope, or one for each channel on axis 1."""
    slopes = floating(weight)
    x = cast_like(input, slopes)
    if slopes.size != 1 and slopes.shape != x.shape[1:2]:
        raise ShapeError(f"prelu has {slopes.size} slopes for input of shape {x.shape}.")
    slopes = slopes.reshape(() if slopes.size == 1 else (-1, *(1,) * (x.ndim - 2)))
    return ops.where(x > 0, x, slopes * x)


# Unlike `clip`, it has slope 0 on its bounds.
hardtanh_p = Elementwise(
    "nn.hardtanh",
    lambda x, low, high: np.clip(x, low, high).astype(x.dtype, copy=False),  # it widens bfloat16
    (
        lambda x, low, high, out: ~((x <= low) | (x >= high)),
        lambda x, low, high, out: x <= low,
        lambda x, low, high, out: (x >= high) & (x > low),
    ),
    native=on_floats(lambda m, x, low, high: (x < low).select(low, (x > high).select(high, x))),
    cost=2,
)


@dispatched
def hardtanh(
    input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x` limited to an interval."""
    if min_val > max_val:
        raise ValueError(f"min_val {min_val} is above max_val {max_val}.")
    return deliver(hardtanh_p(floating(input), min_val, max_val), input, inplace)


@dispatched
def relu6(input: Any, inplace: bool = False) -> Tensor:
    """`x` limited to [0, 6]."""
    return hardtanh(input, 0.0, 6.0, inplace)


@dispatched
def hardsigmoid(input: Any, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return deliver(relu6(floating(input) + 3) / 6, input, inplace)


@dispatched
def hardswish(input: Any, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return deliver(floating(input) * hardsigmoid(input), input, inplace)


@dispatched
def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    x = floating(input)
    positive = x > 0
    bent = alpha * ops.expm1(ops.where(positive, 0, x))
    return deliver(ops.where(positive, x, bent), input, inplace)


@dispatched
def celu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`. Its slope is continuous."""
    if alpha == 0:
        raise ValueError("celu divides by alpha, which must be positive or negative, not 0.")
    x = floating(input)
    positive = x > 0
    bent = alpha * ops.expm1(ops.where(positive, 0, x) / alpha)
    return deliver(ops.where(positive, x, bent), input, inplace)


@dispatched
def selu(input: Any, inplace: bool = False) -> Tensor:
    """The scaled `elu` that keeps mean 0 and variance 1."""
    return deliver(1.0507009873554805 * elu(input, 1.6732632423543772), input, inplace)


@dispatched
def gelu(input: Any, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or with "tanh" GPT-2's approximation."""
    exact = check_choice("approximate", approximate, "none", "tanh") == "none"
    return (gelu_p if exact else gelu_tanh_p)(floating(input))


@dispatched
def sigmoid(input: Any) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return ops.sigmoid(input)


@dispatched
def tanh(input: Any) -> Tensor:
    """The hyperbolic tangent."""
    return ops.tanh(input)


# For recurrent layers. Slopes from the output alone spare a loop storing each turn's input too.
gate_p = Elementwise(
    "nn.gate",
    PRIMITIVES["sigmoid"].evaluate,
    (lambda x, out: out * (1 - out),),
    decompose=ops.sigmoid,
)
squash_p = Elementwise("nn.squash", np.tanh, (lambda x, out: 1 - out * out,), decompose=ops.tanh)


@dispatched
def silu(input: Any, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    x = inexact(input)
    return deliver(x * ops.sigmoid(x), input, inplace)


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


# The stable formula has a kink at 0 that the function has not, so the derivative is given.
softplus_p = Elementwise(
    "nn.softplus", _softplus, (lambda x, out: ops.sigmoid(x),), decompose=_softplus
)


@dispatched
def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, which is taken as `x` beyond the threshold."""
    x = floating(input)
    scaled = beta * x
    return ops.where(scaled > threshold, x, softplus_p(scaled) / beta)


@dispatched
def logsigmoid(input: Any) -> Tensor:
    """`log(sigmoid(x))`, accurate for any `x`."""
    return -softplus_p(-floating(input))


@dispatched
def mish(input: Any, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    x = floating(input)
    return deliver(x * ops.tanh(softplus_p(x)), input, inplace)


softsign_p = formula(
    "nn.softsign", lambda x: x / (1 + np.abs(x)), lambda x, out: (1 + np.abs(x)) ** -2
)


@dispatched
def softsign(input: Any) -> Tensor:
    """`x / (1 + abs(x))`."""
    x = inexact(input)
    return x / (1 + ops.abs(x)) if x.dtype.kind == "c" else softsign_p(x)


@dispatched
def threshold(input: Any, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above the threshold, else `value`."""
    x = as_tensor(input)
    return deliver(ops.where(x <= threshold, as_tensor(value, x.dtype), x), input, inplace)


@dispatched
def hardshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """`x`, but 0 within `lambd` of zero."""
    x = floating(input)
    return ops.where(ops.abs(x) <= lambd, 0, x)


@dispatched
def softshrink(input: Any, lambd: float = 0.5) -> Tensor:
    """`x` moved toward zero by `lambd`, and no further than zero."""
    if lambd < 0:
        raise ValueError(f"lambd cannot be negative, but is {lambd}.")
    x = floating(input)
    return ops.where(ops.abs(x) <= lambd, 0, x - lambd * ops.sign(x))


@np.errstate(over="ignore", invalid="ignore")
def _tanhshrink(x: Any) -> Any:
    """Near 0 the difference cancels. There `tanh(x)` is `x / (1 + rest)`, a continued fraction."""
    square, rest = x * x, 0
    for odd in range(15, 1, -2):
        rest = square / (odd + rest)
    return np.where(np.abs(x) < 0.5, x * (rest / (1 + rest)), x - np.tanh(x))


tanhshrink_p = formula("nn.tanhshrink", _tanhshrink, lambda x, out: np.square(np.tanh(x)))


@dispatched
def tanhshrink(input: Any) -> Tensor:
    """`x - tanh(x)`."""
    x = inexact(input)
    return as_tensor(tanhshrink_p(wide(x)), x.dtype)


@dispatched
def rrelu(
    input: Any,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with a uniformly drawn slope for each element, or outside training the mean."""
    if lower > upper:
        raise ValueError(f"lower {lower} is above upper {upper}.")
    x = floating(input)
    slope = random.uniform(lower, upper, x.shape, x.dtype) if training else (lower + upper) / 2
    return deliver(ops.where(x > 0, x, slope * x), input, inplace)


def split_evenly(x: Tensor, count: int, axis: int = -1) -> list[Tensor]:
    """`count` equal parts of one axis."""
    axis = normalize_axis(axis, x.ndim)
    size, left_over = divmod(x.shape[axis], count)
    if left_over:
        raise ShapeError(f"Axis {axis} of {x.shape} does not split into {count} equal parts.")
    parts = (stretch(i * size, (i + 1) * size) for i in range(count))
    return [slice_p(x, index=along(x.shape, axis, part)) for part in parts]


@dispatched
def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half of `dim`, times the sigmoid of the second."""
    values, gates = split_evenly(floating(input), 2, dim)
    return values * ops.sigmoid(gates)
