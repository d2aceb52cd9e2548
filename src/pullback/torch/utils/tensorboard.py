"""`torch.utils.tensorboard`. Scripts import it even if they do not log, so only a use fails."""

from typing import Any

from pullback.torch._spelling import absent, unsupported

__all__ = ["SummaryWriter"]


class SummaryWriter:
    """Raises when it is made."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        unsupported("torch.utils.tensorboard", "The package tensorboardX has the same writer.")


__getattr__ = absent(__name__)
