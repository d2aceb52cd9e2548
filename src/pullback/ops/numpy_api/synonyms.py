"""The second names that NumPy and the Array API have for some functions."""

from typing import Any

from pullback.core.dispatch import FUNCTIONS
from pullback.core.tensor import Tensor
from pullback.ops.axes import Axes
from pullback.ops.elementwise import arithmetic, composed, identity, transcendental
from pullback.ops.reduce import reductions
from pullback.ops.registry import public
from pullback.ops.shape import joining, reshaping

__all__ = [
    "acos", "acosh", "amax", "amin", "around", "asanyarray", "ascontiguousarray", "asin", "asinh",
    "atan", "atan2", "atanh", "bitwise_invert", "bitwise_left_shift", "bitwise_not",
    "bitwise_right_shift", "concat", "degrees", "fix", "mod", "permute_dims", "pow", "radians",
    "true_divide",
]  # fmt: skip

acos, acosh = transcendental.arccos, transcendental.arccosh
asin, asinh = transcendental.arcsin, transcendental.arcsinh
atan, atanh, atan2 = transcendental.arctan, transcendental.arctanh, transcendental.arctan2
around, degrees, radians = composed.round, composed.rad2deg, composed.deg2rad
asanyarray = ascontiguousarray = identity.asarray
bitwise_invert = bitwise_not = arithmetic.invert
bitwise_left_shift, bitwise_right_shift = arithmetic.left_shift, arithmetic.right_shift
concat, permute_dims = joining.concatenate, reshaping.transpose
fix, mod = arithmetic.trunc, arithmetic.remainder
pow, true_divide = arithmetic.power, arithmetic.divide


# These two are functions of their own, since with `dim=` only `max` and `min` return indices too.
@public
def amax(a: Any, axis: Axes = None, **options: Any) -> Tensor:
    """`max`."""
    return reductions.max(a, axis, **options)


@public
def amin(a: Any, axis: Axes = None, **options: Any) -> Tensor:
    """`min`."""
    return reductions.min(a, axis, **options)


FUNCTIONS.update({name: globals()[name] for name in __all__})
