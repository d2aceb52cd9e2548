"""Activations as layers."""

from typing import Any

from pullback.core.errors import ShapeError
from pullback.core.tensor import Tensor, as_tensor
from pullback.nn import functional as F
from pullback.nn.layers.dense import blank
from pullback.nn.layers.stateless import Configured
from pullback.nn.module import Module
from pullback.nn.parameter import assign


class ReLU(Configured):
    """`max(x, 0)`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.relu, inplace=inplace)


class ReLU6(Configured):
    """`x` limited to [0, 6]."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.relu6, inplace=inplace)


class LeakyReLU(Configured):
    """`x` where it is positive, else `negative_slope * x`."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(F.leaky_relu, negative_slope=negative_slope, inplace=inplace)


class Hardtanh(Configured):
    """`x` limited to an interval."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.hardtanh, min_val=min_val, max_val=max_val, inplace=inplace)


class Hardsigmoid(Configured):
    """`relu6(x + 3) / 6`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.hardsigmoid, inplace=inplace)


class Hardswish(Configured):
    """`x * hardsigmoid(x)`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.hardswish, inplace=inplace)


class ELU(Configured):
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.elu, alpha=alpha, inplace=inplace)


class CELU(Configured):
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.celu, alpha=alpha, inplace=inplace)


class SELU(Configured):
    """The scaled ELU that keeps mean 0 and variance 1."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.selu, inplace=inplace)


class GELU(Configured):
    """`x` times the normal distribution function of `x`."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(F.gelu, approximate=approximate)


class Sigmoid(Configured):
    """`1 / (1 + exp(-x))`."""

    def __init__(self) -> None:
        super().__init__(F.sigmoid)


class LogSigmoid(Configured):
    """`log(sigmoid(x))`."""

    def __init__(self) -> None:
        super().__init__(F.logsigmoid)


class Tanh(Configured):
    """The hyperbolic tangent."""

    def __init__(self) -> None:
        super().__init__(F.tanh)


class SiLU(Configured):
    """`x * sigmoid(x)`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.silu, inplace=inplace)


class Mish(Configured):
    """`x * tanh(softplus(x))`."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.mish, inplace=inplace)


class Softplus(Configured):
    """`log(1 + exp(beta * x)) / beta`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__(F.softplus, beta=beta, threshold=threshold)


class Softsign(Configured):
    """`x / (1 + abs(x))`."""

    def __init__(self) -> None:
        super().__init__(F.softsign)


class GLU(Configured):
    """The first half of `dim`, times the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(F.glu, dim=dim)


class Softmax(Configured):
    """`exp(x) / sum(exp(x))` along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.softmax, dim=dim)


class Softmin(Configured):
    """`softmax(-x)` along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.softmin, dim=dim)


class LogSoftmax(Configured):
    """`x - logsumexp(x)` along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.log_softmax, dim=dim)


class Threshold(Configured):
    """`x` where it is above the threshold, else `value`."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(F.threshold, threshold=threshold, value=value, inplace=inplace)


class Hardshrink(Configured):
    """`x`, but 0 within `lambd` of zero."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(F.hardshrink, lambd=lambd)


class Softshrink(Configured):
    """`x` moved toward zero by `lambd`, and no further than zero."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__(F.softshrink, lambd=lambd)


class Tanhshrink(Configured):
    """`x - tanh(x)`."""

    def __init__(self) -> None:
        super().__init__(F.tanhshrink)


class RReLU(Configured):
    """A leaky ReLU whose slopes are drawn in training, and are their mean otherwise."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__(F.rrelu, lower=lower, upper=upper, inplace=inplace)

    def forward(self, input: Any) -> Tensor:
        return self._function(input, training=self.training, **self._settings())


class Softmax2d(Module):
    """Softmax over the channels of (batch, channels, height, width)."""

    def forward(self, input: Any) -> Tensor:
        if (x := as_tensor(input)).ndim not in (3, 4):
            raise ShapeError(f"Softmax2d needs (batch, channels, height, width), not {x.shape}.")
        return F.softmax(x, -3)


class PReLU(Module):
    """A leaky ReLU that learns its slope, or one slope for each channel."""

    _shown = ("num_parameters",)

    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = blank(self, (num_parameters,), self._own_dtype(device, dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        assign(self.weight, self.init)

    def forward(self, input: Any) -> Tensor:
        return F.prelu(input, self.weight)
