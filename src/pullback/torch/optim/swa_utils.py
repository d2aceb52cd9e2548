"""`torch.optim.swa_utils`: averages of a model's weights."""

from typing import Any

from pullback.optim import swa_utils as plain
from pullback.optim.swa_utils import (
    get_ema_avg_fn,
    get_ema_multi_avg_fn,
    get_swa_avg_fn,
    get_swa_multi_avg_fn,
    update_bn,
)
from pullback.torch._spelling import absent
from pullback.torch._tensor import fresh
from pullback.torch.nn import Module
from pullback.torch.optim.lr_scheduler import LRScheduler

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip


class AveragedModel(plain.AveragedModel, Module):
    __doc__ = plain.AveragedModel.__doc__

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        super().register_buffer(name, fresh(tensor) if name == "n_averaged" else tensor, persistent)


class SWALR(plain.SWALR, LRScheduler):
    __doc__ = plain.SWALR.__doc__


__getattr__ = absent(__name__)
