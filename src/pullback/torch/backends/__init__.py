"""`torch.backends`: libraries that are not there. Their switches can be set, to no effect."""

from types import SimpleNamespace

from pullback.cuda import is_available as _never
from pullback.torch._spelling import absent
from pullback.torch.backends import cuda, cudnn, mps

__all__ = ["cuda", "cudnn", "mkl", "mkldnn", "mps", "openmp"]

mkl = SimpleNamespace(is_available=_never)
mkldnn = SimpleNamespace(is_available=_never, enabled=True, deterministic=False)
openmp = SimpleNamespace(is_available=_never)

__getattr__ = absent(__name__)
