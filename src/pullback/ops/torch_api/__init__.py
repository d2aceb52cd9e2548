"""PyTorch's names and keywords for the families' functions, wherever NumPy leaves them free.

It may import every family. The names that draw random numbers are in `pullback.random.torch_api`.
"""

from pullback.ops.torch_api import spellings
from pullback.ops.torch_api.spellings import *

__all__: list[str] = []
__all__ += spellings.__all__
