"""`torch.linalg`: linear algebra."""

from pullback.torch._spelling import absent
from pullback.torch.linalg import _factoring, _products, _solving
from pullback.torch.linalg._factoring import *
from pullback.torch.linalg._operands import LinAlgError
from pullback.torch.linalg._products import *
from pullback.torch.linalg._solving import *

__all__ = ["LinAlgError"]
__all__ += _factoring.__all__
__all__ += _products.__all__
__all__ += _solving.__all__

__getattr__ = absent(__name__)
