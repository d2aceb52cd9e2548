"""Defining special functions, with SciPy's values and Pullback's dtypes."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # its subpackages load on first use

from pullback.core.halves import promote
from pullback.core.ir import Spec
from pullback.core.mode import mode
from pullback.core.native import LIBRARY_CALL, LONG_POLYNOMIAL, Lanes, Native, on_floats
from pullback.core.primitive import Rule
from pullback.core.tensor import Tensor, as_tensor
from pullback.ops.axes import broadcast_shapes
from pullback.ops.elementwise.arithmetic import where
from pullback.ops.elementwise.family import Elementwise
from pullback.ops.registry import public


def floats(*args: Any) -> list[Tensor]:
    """The operands as tensors of one inexact dtype, which Python numbers do not widen."""
    operands = [x if _is_number(x) else as_tensor(x) for x in args]
    kinds = [
        x.dtype if isinstance(x, Tensor) else 0j if type(x) is complex else 0 for x in operands
    ]
    dtype = promote(*kinds, 0.0)
    return [as_tensor(x, dtype) for x in operands]


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | complex) and not isinstance(x, np.generic)


def amended(usual: Tensor, is_rare: Tensor, rare: Callable[[], Tensor]) -> Tensor:
    """`rare()` where the mask holds. Eagerly it runs only if that is anywhere."""
    if mode.capture is None and not is_rare.any():
        return usual
    return where(is_rare, rare(), usual)


def in_double(function: Rule) -> Rule:
    """`function` computed in double precision, and rounded to the dtype of its operands."""

    def evaluate(*args: Any, **params: Any) -> Any:
        dtype = promote(*args, 0.0)
        wide = [np.asarray(x, np.result_type(x, np.float64)) for x in args]
        with np.errstate(all="ignore"):
            return np.asarray(function(*wide, **params)).astype(dtype, copy=False)

    return evaluate


class _Special(Elementwise):
    def _spec(self, *args: Any, **params: Any) -> Spec:
        """Real floats keep their dtype. To ask SciPy would import it, which takes 0.2 s."""
        dtype, *others = {getattr(x, "dtype", None) for x in args}
        if others or dtype is None or dtype.kind != "f":
            return super()._spec(*args, **params)
        return Spec(broadcast_shapes(*[x.shape for x in args], name=self.name), dtype)


def special(
    name: str,
    *partials: Rule | None,
    doc: str,
    real_first: bool = False,
    value: Rule | None = None,
    mend: Rule | None = None,
    **traits: Any,
) -> Callable[..., Tensor]:
    """Defines `scipy.special.<name>` from one derivative `(*args, out)` for each operand.

    With `real_first` the first operand is an order, which stays real beside a complex argument.
    `value` takes the place of SciPy's function, where that loses digits.
    `mend(result, *operands)` may replace parts of the result, and so their derivatives too.
    Unless it is given `native` vector code, compiled code calls SciPy's own for each element.
    """
    traits = {"cost": LIBRARY_CALL, **traits, "native": or_scipys(name, traits.get("native"))}
    evaluate = in_double(value or (lambda *args: getattr(scipy.special, name)(*args)))
    primitive = _Special(f"special.{name}", evaluate, partials, **traits)
    names = ["x"] if len(partials) == 1 else [f"x{i + 1}" for i in range(len(partials))]

    def function(*args: Any) -> Tensor:
        if len(args) != len(names):
            raise TypeError(f"{name} takes {len(names)} operand(s), but got {len(args)}.")
        operands = floats(*args)
        if real_first and operands[0].dtype.kind == "c" and not np.iscomplexobj(args[0]):
            operands[0] = operands[0].real
        result = primitive(*operands)
        return result if mend is None else mend(result, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    parameters = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_ONLY) for x in names]
    vars(function)["__signature__"] = inspect.Signature(parameters)
    hooked = public(function)
    hooked.__module__ = "pullback.special"  # where pickle looks for its name
    return hooked


def or_scipys(name: str, native: Native | None) -> Native:
    """A call of this function of SciPy's, except on real numbers where there is `native` code."""

    def formula(m: Any, *operands: Lanes) -> Lanes:
        if native is None or operands[0].dtype.kind == "c":
            return m.scipy(name, *operands)
        return native.formula(m, *operands)

    # Windows passes complex numbers in another way.
    return Native("f" if sys.platform == "win32" else "fc", formula, compares=False)


def vector_code(name: str) -> dict[str, Any]:
    """The traits of a primitive that is this function of the back end."""
    return {"native": on_floats(name), "cost": LONG_POLYNOMIAL}


def no_derivative(name: str, operand: str) -> Rule:
    """A partial derivative that is not known: asking for it is an error, never a zero."""

    def partial(*_: Any) -> Any:
        raise NotImplementedError(
            f"{name} cannot be differentiated with respect to {operand}. If that is meant to "
            "be a constant, wrap it in pb.stop_gradient."
        )

    return partial
