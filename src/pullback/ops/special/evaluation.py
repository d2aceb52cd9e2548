"""Evaluating special functions with Pullback's dtypes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # its subpackages load on first use

from pullback.core.primitive import Rule
from pullback.core.tensor import Tensor
from pullback.ops.families import binary, unary


def in_double(function: Rule) -> Rule:
    """`function` computed in double precision, and rounded to the dtype of its operands."""

    def evaluate(*args: Any, **params: Any) -> Any:
        dtype = np.result_type(*args, 0.0)
        wide = [np.asarray(x, np.result_type(x, np.float64)) for x in args]
        with np.errstate(all="ignore"):
            return np.asarray(function(*wide, **params)).astype(dtype, copy=False)

    return evaluate


def from_scipy(name: str) -> Rule:
    """The evaluation of `scipy.special.<name>`."""
    return in_double(lambda *args: getattr(scipy.special, name)(*args))


def scipy_unary(name: str, partial: Rule | None, doc: str) -> Callable[[Any], Tensor]:
    """Defines SciPy's function of one operand, from its derivative `(x, out)`."""
    return unary(f"special.{name}", from_scipy(name), partial, doc=doc)


def scipy_binary(name: str, *partials: Rule | None, doc: str) -> Callable[[Any, Any], Tensor]:
    """Defines SciPy's function of two operands, from its derivatives `(x, y, out)`."""
    return binary(f"special.{name}", from_scipy(name), *partials, doc=doc)
