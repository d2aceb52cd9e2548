"""`torch.distributions`: probability distributions, with PyTorch's classes and meanings.

They are written in PyTorch's spellings. A draw takes Pullback's random numbers, and a check of a
parameter or a value is an op, so both work in compiled code.
"""

import re
import sys

from pullback.torch._spelling import absent
from pullback.torch.distributions import (
    _choices,
    _composed,
    _counts,
    _located,
    _positive,
    _relaxed,
    _transformed,
    _vectors,
    constraints,
    transforms,
    utils,
)
from pullback.torch.distributions._choices import *
from pullback.torch.distributions._composed import *
from pullback.torch.distributions._counts import *
from pullback.torch.distributions._located import *
from pullback.torch.distributions._positive import *
from pullback.torch.distributions._relaxed import *
from pullback.torch.distributions._transformed import *
from pullback.torch.distributions._vectors import *
from pullback.torch.distributions.constraint_registry import biject_to, transform_to
from pullback.torch.distributions.distribution import Distribution
from pullback.torch.distributions.kl import kl_divergence, register_kl
from pullback.torch.distributions.transforms import *

__all__ = [
    "Distribution", "biject_to", "constraints", "kl_divergence", "register_kl", "transform_to",
    "utils",
]  # fmt: skip
__all__ += _choices.__all__
__all__ += _composed.__all__
__all__ += _counts.__all__
__all__ += _located.__all__
__all__ += _positive.__all__
__all__ += _relaxed.__all__
__all__ += _transformed.__all__
__all__ += _vectors.__all__
__all__ += transforms.__all__

__getattr__ = absent(__name__)


def _add_module_names() -> None:
    """PyTorch has a module for each class, and programs import from those: `normal.Normal`."""
    irregular = {
        "LowRankMultivariateNormal": "lowrank_multivariate_normal",
        "RelaxedOneHotCategorical": "relaxed_categorical",
        "StudentT": "studentT",
    }
    scalars = _counts, _located, _positive, _transformed
    for family in (*scalars, _choices, _composed, _relaxed, _vectors):
        for kind in family.__all__:
            name = irregular.get(kind) or re.sub(r"(?<=.)([A-Z])", r"_\1", kind).lower()
            sys.modules[f"{__name__}.{name}"] = globals()[name] = family


_add_module_names()
