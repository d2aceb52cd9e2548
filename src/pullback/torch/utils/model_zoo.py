"""`torch.utils.model_zoo`: an older name for part of `torch.hub`."""

from pullback.torch.hub import load_state_dict_from_url as load_url

__all__ = ["load_url"]
