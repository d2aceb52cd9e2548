"""PyTorch's spellings over Pullback's engine: `import pullback.torch as torch`."""

from pullback.torch._tensor import Tensor as Tensor
