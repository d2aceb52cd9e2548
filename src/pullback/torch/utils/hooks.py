"""`torch.utils.hooks`: the class of what registering a module's hook returns."""

from pullback.nn.hooks import HookHandle as RemovableHandle
from pullback.torch._spelling import absent

__all__ = ["RemovableHandle"]

__getattr__ = absent(__name__)
