"""PyTorch's top-level functions, by family. Each is a spelling of Pullback's ops."""

from pullback.torch._functions import (
    arithmetic,
    creation,
    draws,
    joining,
    matrices,
    pointwise,
    products,
    queries,
    reductions,
    scattering,
    shapes,
    sorting,
    spectra,
)
from pullback.torch._functions.arithmetic import *
from pullback.torch._functions.creation import *
from pullback.torch._functions.draws import *
from pullback.torch._functions.joining import *
from pullback.torch._functions.matrices import *
from pullback.torch._functions.pointwise import *
from pullback.torch._functions.products import *
from pullback.torch._functions.queries import *
from pullback.torch._functions.reductions import *
from pullback.torch._functions.scattering import *
from pullback.torch._functions.shapes import *
from pullback.torch._functions.sorting import *
from pullback.torch._functions.spectra import *

__all__: list[str] = []
__all__ += arithmetic.__all__
__all__ += creation.__all__
__all__ += draws.__all__
__all__ += joining.__all__
__all__ += matrices.__all__
__all__ += pointwise.__all__
__all__ += products.__all__
__all__ += queries.__all__
__all__ += reductions.__all__
__all__ += scattering.__all__
__all__ += shapes.__all__
__all__ += sorting.__all__
__all__ += spectra.__all__
