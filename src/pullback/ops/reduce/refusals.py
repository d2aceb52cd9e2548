"""Raising an error that depends on the numbers, in compiled code as in eager code."""

from typing import Any

import numpy as np

from pullback.core.errors import GradientError
from pullback.core.mode import mode
from pullback.core.primitive import Primitive
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.reduce import reductions
from pullback.ops.rules import same_spec

# By name, since a graph's parameters are plain data.
_ERRORS = {
    error.__name__: error
    for error in (ValueError, RuntimeError, GradientError, np.linalg.LinAlgError)
}


def _raise_if(is_bad: Any, error: str, message: str) -> Any:
    if np.any(is_bad):
        raise _ERRORS[error](message)
    return is_bad


def _batch(args: Any, batched: Any, **params: Any) -> Tensor:
    return args[0] | _refuse_p(args[0].any(), **params)


_refuse_p: Primitive = Primitive(
    "refuse", _raise_if, spec=same_spec, batch=_batch, has_effect=True, lowering="check"
)


def refuse(is_bad: Any, message: str, error: type[Exception] = ValueError) -> Any:
    """Raises if any element is true: now, or under a capture whenever its graph is run.

    It returns a false scalar. A derivative's graph keeps no effects, so a rule must use that.
    """
    if mode.capture is None and not isinstance(is_bad, Tensor):
        return np.any(_raise_if(is_bad, error.__name__, message))
    return _refuse_p(reductions.any(as_tensor(is_bad)), error=error.__name__, message=message)
