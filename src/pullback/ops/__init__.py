"""The primitives, by family, and the array functions that are made from them.

The loose modules are what every family needs. Then each folder imports only those before it:
`shape`, `elementwise`, `creation`, `index`, `reduce`, `contract`, then `linalg`, `fft` and
`special`, then `stats`, `numerics`, and last `numpy_api` and `torch_api`. Outside this package
it imports only `core`.

The packages above write `ops.sum` where a user writes `pb.sum`.
"""

from pullback.ops import (
    contract,
    creation,
    dtypes,
    elementwise,
    index,
    numerics,
    numpy_api,
    reduce,
    shape,
    torch_api,
)
from pullback.ops.contract import *
from pullback.ops.creation import *
from pullback.ops.dtypes import *
from pullback.ops.elementwise import *
from pullback.ops.index import *
from pullback.ops.numerics import *
from pullback.ops.numpy_api import *
from pullback.ops.reduce import *
from pullback.ops.shape import *
from pullback.ops.torch_api import *

# isort: split
# What Tensor's methods need besides the public functions.
from pullback.core.labelled.tensors import keeping_matrices as keeping_matrices
from pullback.ops.dtypes import API_VERSIONS as API_VERSIONS
from pullback.ops.index.indexing import assign as assign
from pullback.ops.index.indexing import getitem as getitem
from pullback.ops.index.writing import detached_view as detached_view
from pullback.ops.index.writing import replace_data as replace_data
from pullback.ops.index.writing import update as update
from pullback.ops.numpy_api.conversions import conversion_error as conversion_error
from pullback.ops.numpy_api.protocols import call_function as call_function
from pullback.ops.numpy_api.protocols import call_ufunc as call_ufunc
from pullback.ops.queries import iscomplexobj as iscomplexobj
from pullback.ops.torch_api.meanings import split_by_size as split_by_size
from pullback.ops.torch_api.spellings import positions as positions

__all__: list[str] = []
__all__ += dtypes.__all__
__all__ += shape.__all__
__all__ += elementwise.__all__
__all__ += creation.__all__
__all__ += index.__all__
__all__ += reduce.__all__
__all__ += contract.__all__
__all__ += numerics.__all__
__all__ += numpy_api.__all__
__all__ += torch_api.__all__
