"""`torch.nn.init`: the functions of `pullback.nn.init`, and PyTorch's other names."""

from typing import Any

from pullback.nn import init as _plain
from pullback.nn.arguments import check_choice as _check_choice
from pullback.nn.init import *  # noqa: F403
from pullback.torch._spelling import absent as _absent

__all__: list[str] = []
__all__ += _plain.__all__

# The older names, without the underscore.
globals().update({name[:-1]: getattr(_plain, name) for name in __all__ if name.endswith("_")})


def _calculate_fan_in_and_fan_out(tensor: Any) -> tuple[int, int]:
    return _plain._fans(tensor)


def _calculate_correct_fan(tensor: Any, mode: str) -> int:
    _check_choice("mode", mode.lower(), "fan_in", "fan_out")
    return _plain._fans(tensor)[mode.lower() == "fan_out"]


__getattr__ = _absent(__name__)
