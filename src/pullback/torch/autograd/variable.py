"""Where some programs import `Variable` from."""

from pullback.torch.autograd import Variable

__all__ = ["Variable"]
