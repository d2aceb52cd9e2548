"""`torch.optim.optimizer`: what a user's own optimizer imports."""

from pullback.optim.optimizer import Optimizer, required
from pullback.optim.optimizer import Params as ParamsT
from pullback.torch._spelling import absent

__all__ = ["Optimizer", "ParamsT", "required"]

__getattr__ = absent(__name__)
