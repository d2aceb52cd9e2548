"""Padding as layers. `padding` is one amount, or a pair for each axis from the last."""

from typing import Any

from pullback.core.tensor import Tensor
from pullback.nn import functional as F
from pullback.nn.arguments import Sizes
from pullback.nn.module import Module
from pullback.ops.axes import as_ints


class _Pad(Module):
    _rank: int
    _mode = "constant"
    _shown: tuple[str, ...] = ("padding",)
    value: Any = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        amounts = as_ints(padding)
        self.padding = amounts * (2 * self._rank) if len(amounts) == 1 else amounts

    def forward(self, input: Any) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    _shown = ("padding", "value")

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ConstantPad1d(_ConstantPad):
    """Pads the last axis with a constant."""

    _rank = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two axes with a constant."""

    _rank = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three axes with a constant."""

    _rank = 3


class ZeroPad1d(ConstantPad1d):
    """Pads the last axis with zeros."""

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ZeroPad2d(ConstantPad2d):
    """Pads the last two axes with zeros."""

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ZeroPad3d(ConstantPad3d):
    """Pads the last three axes with zeros."""

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ReflectionPad1d(_Pad):
    """Pads the last axis with a mirror image of the inside."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two axes with a mirror image of the inside."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three axes with a mirror image of the inside."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last axis with copies of the edge."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two axes with copies of the edge."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three axes with copies of the edge."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads the last axis with what lies at the other end."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads the last two axes with what lies at the other end."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads the last three axes with what lies at the other end."""

    _rank, _mode = 3, "circular"
