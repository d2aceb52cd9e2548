"""What the solvers return: named tuples of arrays, so that they pass out of `jit` and `vmap`.

Text is no array, so each is looked up from a number when it is asked for.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pullback.core.tensor import Tensor

ROOT_METHODS = ("brentq", "brenth", "ridder", "toms748", "bisect", "newton", "secant", "halley")


def _text(table: Any, code: Any) -> Any:
    """A string, or nested lists of them for a batch."""
    codes = code.numpy() if isinstance(code, Tensor) else np.asarray(code)
    return [_text(table, row) for row in codes] if codes.ndim else table[int(codes)]


class _Solution(NamedTuple):
    x: Any
    success: Any
    status: Any
    fun: Any
    nit: Any
    nfev: Any
    njev: Any = None
    nhev: Any = None
    jac: Any = None
    hess_inv: Any = None
    cost: Any = None
    grad: Any = None
    optimality: Any = None
    active_mask: Any = None


class OptimizeResult(_Solution):
    """A solver's result, with SciPy's fields. One that the solver lacks is None."""

    __slots__ = ()
    _messages: ClassVar[Mapping[int, str]]

    @property
    def message(self) -> Any:
        """The meaning of `status`."""
        return _text(self._messages, self.status)

    def keys(self) -> list[str]:
        return [name for name, x in zip(self._fields, self) if x is not None] + ["message"]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self.keys():
            raise KeyError(key)
        return getattr(self, key) if isinstance(key, str) else super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        return key in self.keys()

    def __repr__(self) -> str:
        fields = (f"{name}={x!r}" for name, x in zip(self._fields, self) if x is not None)
        return f"OptimizeResult({', '.join(fields)})"


class RootResult(OptimizeResult):
    __slots__ = ()
    _messages: ClassVar = {
        1: "The solution converged.",
        2: "The search has used all of its maxfev evaluations.",
        5: "The search is not making progress, and the point where it stopped is no root.",
    }


class MinimumResult(OptimizeResult):
    __slots__ = ()
    _messages: ClassVar = {
        0: "Optimization terminated successfully.",
        1: "The search has reached its limit of iterations or of evaluations.",
        2: "The search can make no more progress, and has not met the tolerance.",
        3: "The function or its gradient is NaN or infinite.",
        4: "The search has found no point that meets the constraints.",
    }


class SimplexResult(OptimizeResult):
    __slots__ = ()
    _messages: ClassVar = {
        **MinimumResult._messages,
        1: "The search has used all of its maxfev evaluations.",
        2: "The search has used all of its maxiter iterations.",
    }


class FitResult(OptimizeResult):
    __slots__ = ()
    _messages: ClassVar = {
        0: "The search has used all of its max_nfev evaluations, or can make no more progress.",
        1: "The gradient is within `gtol`.",
        2: "The change in the cost is within `ftol`.",
        3: "The step is within `xtol`.",
        4: "The change in the cost is within `ftol`, and the step within `xtol`.",
    }


class RootResults(NamedTuple):
    """The result of a search for the root of a function of one number."""

    root: Any
    converged: Any
    iterations: Any
    function_calls: Any
    method_index: Any

    @property
    def flag(self) -> Any:
        """Why the search ended."""
        return _text(("convergence error", "converged"), self.converged)

    @property
    def method(self) -> Any:
        """The method's name."""
        return _text(ROOT_METHODS, self.method_index)
