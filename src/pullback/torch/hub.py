"""`torch.hub`. Files of models import it even if they never download, so only a call fails."""

from typing import Any, NoReturn

from pullback.torch._spelling import absent, unsupported

__all__ = ["load_state_dict_from_url"]


def load_state_dict_from_url(*args: Any, **kwargs: Any) -> NoReturn:
    """Raises, since such a file is a pickle."""
    unsupported("Loading weights from a URL", "Download them as safetensors, for torch.load.")


__getattr__ = absent(__name__)
